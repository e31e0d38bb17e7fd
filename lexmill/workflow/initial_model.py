"""The model in `train.init_from`: locating, validating and loading it."""

from dataclasses import dataclass

from lexmill.errors import InputError, redact_credentials
from lexmill.formats.loading import ensure_loaded
from lexmill.io.path import StoragePath
from lexmill.models import MODEL_CLASSES
from lexmill.models.base import StoredModel
from lexmill.models.keyed_vectors import Model, require_word_vectors
from lexmill.models.serialization import ModelManifest, find_model_directory
from lexmill.storage.build_records import (
    DataBuild,
    InitialModelReference,
    ModelBuild,
    find_current_record,
)
from lexmill.storage.content_hashes import InputFile, hash_sources
from lexmill.storage.file_discovery import find_sources
from lexmill.storage.manifest import (
    MANIFEST_FILE,
    Manifest,
    compute_fingerprint,
    read_versioned_json,
)
from lexmill.workflow.publish import ModelVersion
from lexmill.workflow.run_context import RunContext


@dataclass
class InitialModelSource:
    """The model that training starts from. With the default values, it starts from scratch."""

    digest: str | None = None
    """A hash that changes with the model."""
    path: StoragePath | None = None
    """A version directory or a vector file."""
    is_own_run: bool = False
    """`train.init_from` names this run directory, so the model is the baseline at training time."""
    cached_model: Model | None = None
    file: InputFile | None = None
    """Set for a vector file."""

    @property
    def fingerprint_key(self) -> str | None:
        """The value that stands for `train.init_from` in fingerprints.

        It is constant for a run's own model; otherwise each publish would make every stage stale.
        """
        return "own" if self.is_own_run else self.digest

    def get_reference(self) -> InitialModelReference | None:
        """Describe the model for a build record; None if training starts from scratch."""
        if not (self.digest and self.path):
            return None
        return InitialModelReference(self.digest, redact_credentials(self.path.location), self.file)

    def load_model(self) -> Model | None:
        """Return the model, reading it only once: a vector file can take minutes to parse."""
        if self.cached_model is None and self.path:
            self.cached_model = ensure_loaded(self.path.location)
        return self.cached_model

    def bind_baseline(
        self, context: RunContext, baseline: ModelVersion | None
    ) -> InitialModelSource:
        """Return the source of `baseline` if `is_own_run`, and otherwise this source."""
        if not (self.is_own_run and baseline):
            return self
        path = context.directory.models.directory / baseline.name
        model = require_word_vectors(baseline.model)
        return InitialModelSource(compute_model_digest(path), path, cached_model=model)


def resolve_initial_model(context: RunContext) -> InitialModelSource:
    """Locate and hash the model in `train.init_from`, without loading it."""
    if not (name := context.settings.train.init_from):
        return InitialModelSource()
    path, directory = StoragePath.parse_path(name), context.directory
    if path.real_path == directory.root.real_path:
        return InitialModelSource(is_own_run=True)
    if path.real_path.parent == directory.models.directory.real_path:
        raise InputError(
            f"train.init_from: {name} would be deleted as new versions are published; copy it"
            f" elsewhere, or set train.init_from={directory.root} to continue the current version"
        )
    try:
        if not path.is_directory():
            (file,) = hash_sources(find_sources([name])[:1], _list_known_files(context))
            return InitialModelSource(compute_fingerprint(file.xxh3_128), path, file=file)
        version = find_model_directory(name)
        return InitialModelSource(compute_model_digest(version), version)
    except InputError as error:
        raise InputError(f"train.init_from: {error}") from None


def validate_initial_model(context: RunContext, source: InitialModelSource) -> None:
    """Reject an initial model of the wrong kind or dimension, before the corpus is read.

    For a version directory, only the manifest is read. A vector file is loaded, unless the
    current model started from it at the same dimension, so a run with nothing stale stays fast.
    """
    models = context.directory.models
    current = models.get_current()
    if current and source.fingerprint_key and not models.find_corruption(current):
        stored, dim = models.read_manifest(current).settings["train"], context.settings.train.dim
        if source.is_own_run:
            source = InitialModelSource(path=models.directory / current.name)
        elif stored.get("init_from") == source.digest and stored["dim"] == dim:
            return
    if source.path and source.path.is_directory():
        manifest = read_versioned_json(source.path / MANIFEST_FILE, ModelManifest)
        _validate_shape(context, MODEL_CLASSES[manifest.settings["train"]["model"]], manifest.dim)
    else:
        load_initial_model(context, source)


def load_initial_model(context: RunContext, source: InitialModelSource) -> Model | None:
    """Load the model of `source`, and raise `InputError` if training cannot start from it."""
    if (model := source.load_model()) is not None:
        _validate_shape(context, type(model), model.vector_size)
    return model


def continues_current_model(context: RunContext, source: InitialModelSource) -> bool:
    """Return whether `source` is the current model, a copy of it, or the copy that it continued."""
    models = context.directory.models
    current = models.get_current()
    if not current or not source.digest or models.find_corruption(current):
        return source.is_own_run
    current_digest = compute_model_digest(models.directory / current.name)
    return source.digest in (current_digest, current.notes.continued_from)


def compute_model_digest(version: StoragePath) -> str:
    """Hash the file checksums in the manifest of the directory `version`."""
    return compute_fingerprint(read_versioned_json(version / MANIFEST_FILE, Manifest).files)


def _list_known_files(context: RunContext) -> list[InputFile]:
    """Return the vector files that the current model and shards started from, with their hashes."""
    builds = (
        find_current_record(context.directory.models, ModelBuild),
        find_current_record(context.directory.prepared, DataBuild),
    )
    references = [build.initial_model for build in builds if build]
    return [reference.file for reference in references if reference and reference.file]


def _validate_shape(context: RunContext, model_class: type[StoredModel], dim: int) -> None:
    """Require plain word vectors with `train.dim` dimensions."""
    options = context.settings.train
    if model_class is not Model:
        kind = next(kind for kind in MODEL_CLASSES if MODEL_CLASSES[kind] is model_class)
        raise InputError(f"train.init_from: {options.init_from} is a {kind} model, not vectors")
    if dim != options.dim:
        raise InputError(
            f"train.init_from: {options.init_from} has {dim} dimensions, and"
            f" train.dim = {options.dim}; set train.dim={dim}"
        )
