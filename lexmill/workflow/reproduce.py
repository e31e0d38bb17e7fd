"""The public function `reproduce`: rebuild a version from its build record, and compare bytes."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from lexmill.config import Settings, load_settings
from lexmill.config.loading import flatten_settings
from lexmill.config.settings import SETTING_TYPES
from lexmill.errors import InputError
from lexmill.io.edge_list import read_edges
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.progress import ProgressCallback
from lexmill.storage.build_records import (
    DataBuild,
    ModelBuild,
    find_current_record,
    read_build_record,
)
from lexmill.storage.checkpoint import delete_checkpoint
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.manifest import (
    MANIFEST_FILE,
    Manifest,
    compute_fingerprint,
    read_versioned_json,
    verify_checksum,
)
from lexmill.storage.run_directory import RunDirectory, compute_search_digest
from lexmill.storage.version_entry import VersionEntry, VersionNotes
from lexmill.workflow.corpus_input import CorpusInputs
from lexmill.workflow.corpus_task import create_corpus_task
from lexmill.workflow.environment import describe_environment, list_environment_differences
from lexmill.workflow.initial_model import InitialModelSource
from lexmill.workflow.model_builder import ModelBuilder
from lexmill.workflow.prepare import run_prepare_stage
from lexmill.workflow.recorded_inputs import locate_initial_model, locate_input_files
from lexmill.workflow.run_context import RunContext, start_run
from lexmill.workflow.saved_settings import ResolvedSettings, SavedSettings, select_sections
from lexmill.workflow.task import TrainingTask
from lexmill.workflow.taxonomy import create_taxonomy_task


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`."""

    version: str
    is_identical: bool
    """Every file of the rebuilt version, its manifest included, has the original's bytes."""
    model: str | None
    """The directory of the rebuilt version; None if an input differs, so nothing was built."""
    differences: list[str]
    """One message for each input, library, CPU feature or model file that differs."""


@translate_os_errors("reproduce the model")
def reproduce(
    directory: PathLike,
    version: str | None = None,
    *,
    out: PathLike,
    corpus: PathLike | list[PathLike] | None = None,
    threads: int | None = None,
    on_progress: ProgressCallback | None = None,
) -> Reproduction:
    """Rebuild `version` (default: the current one) of `directory` in `out`, and compare the bytes.

    `corpus` is searched, by content hash, for input files that have moved. `directory` is only
    read. Raise `InputError` for a version that cannot be rebuilt.
    """
    source, target = RunDirectory.from_path(directory), RunDirectory.from_path(out)
    entry = _find_entry(source, version)
    original = source.models.directory / entry.name
    build, data = _read_build(source, entry)
    _validate_target(source, target)
    manifest = source.models.read_manifest(entry)
    for name, checksum in manifest.files.items():
        verify_checksum(original / name, checksum, full_hash=True)
    manifest_bytes = (original / MANIFEST_FILE).read_bytes()
    settings = _restore_settings(build, manifest, original, threads)
    shards_initial_model = locate_initial_model(data.initial_model, source, corpus)
    initial_model = locate_initial_model(build.initial_model, source, corpus)
    sources, differences = locate_input_files(data.inputs, corpus)
    if differences:
        return Reproduction(entry.name, False, None, differences)

    with start_run("reproduce", target, ResolvedSettings(settings, SavedSettings())) as context:
        current = describe_environment(context)
        for recorded in (data.environment, build.environment):
            differences += list_environment_differences(recorded, current)
        task = _rebuild_task(context, manifest, sources, shards_initial_model, initial_model)
        builder = ModelBuilder(
            context, task, initial_model, build.rotation, on_progress, original=(original, build)
        )
        path = target.models.directory / _publish_rebuilt_model(builder).name
        changed = _list_changed_files(path, manifest, manifest_bytes)
    differences = [f"{name} differs" for name in changed] + list(dict.fromkeys(differences))
    return Reproduction(entry.name, not changed, path.location, differences)


def _list_changed_files(
    rebuilt: StoragePath, original: Manifest, original_json: bytes
) -> list[str]:
    """Return the names of the data files that differ or, if none does, of a differing manifest."""
    files = read_versioned_json(rebuilt / MANIFEST_FILE, Manifest).files
    names = [name for name in files | original.files if files.get(name) != original.files.get(name)]
    if not names and (rebuilt / MANIFEST_FILE).read_bytes() != original_json:
        return [MANIFEST_FILE]
    return names


def _find_entry(directory: RunDirectory, version: str | None) -> VersionEntry:
    """Return the index entry of `version`, or of the current version."""
    entries = {entry.name: entry for entry in directory.models.list_retained()}
    if version is None or not entries:
        return directory.get_current_model()
    if version not in entries:
        raise InputError(
            f"{directory.root} retains no version {version}; --version can name"
            f" {', '.join(sorted(entries))}"
        )
    return entries[version]


def _read_build(directory: RunDirectory, entry: VersionEntry) -> tuple[ModelBuild, DataBuild]:
    """Return the records of `entry`, or raise `InputError` if they do not allow a rebuild."""
    prefix = f"{entry.name} cannot be rebuilt"
    if not (build := read_build_record(directory.models, entry, ModelBuild)):
        raise InputError(
            f"{prefix}: it has no build record in {directory.root}/builds, as is the case for"
            " every version that lexmill 0.1.0 trained"
        )
    if not build.data:
        raise InputError(
            f"{prefix}: its shards had no build record, as is the case for all that lexmill 0.1.0"
            " prepared, so its input files are unknown"
        )
    if build.data.is_in_memory:
        raise InputError(
            f"{prefix}: its documents were given in memory, and were not stored; train from files"
            " to get a version that can be rebuilt"
        )
    return build, build.data


def _validate_target(source: RunDirectory, target: RunDirectory) -> None:
    """Refuse a `target` in which the rebuild would replace anything but an earlier rebuild."""
    previous = find_current_record(target.models, ModelBuild)
    is_rebuild = previous is not None and previous.reproduces is not None
    is_used = target.models.list_retained() or target.settings_file.exists()
    if target.root.real_path == source.root.real_path or (is_used and not is_rebuild):
        raise InputError(f"{target.root} holds versions of its own; give --out a new directory")


def _restore_settings(
    build: ModelBuild, manifest: Manifest, original: StoragePath, threads: int | None
) -> Settings:
    """Return the recorded settings that determine the model, and defaults for the others."""
    sections = {*manifest.settings} - {"publish"}
    values = select_sections(flatten_settings(build.settings), sections)
    if unknown := sorted(values.keys() - SETTING_TYPES.keys()):
        raise InputError(
            f"the version has the unknown setting {unknown[0]}; install lexmill"
            f" {build.environment.versions['lexmill']}, which built it"
        )
    if values.get("vocab.file"):  # the model's vocabulary has the same words, in the same order
        values["vocab.file"] = original.location
    values["publish.align"] = build.rotation is not None
    return load_settings(None, values | {"run.threads": threads})


def _rebuild_task(
    context: RunContext,
    manifest: Manifest,
    sources: list[SourceFile],
    shards_initial_model: InitialModelSource,
    initial_model: InitialModelSource,
) -> TrainingTask:
    """Rebuild the training data from `sources`, and describe the model to train on it."""
    settings = context.settings
    if manifest.settings["train"]["model"] == "taxonomy":
        edge_list = read_edges(sources[0].path, settings.taxonomy, settings.tokenizer.lowercase)
        return create_taxonomy_task(edge_list, settings, sources[0])
    inputs = CorpusInputs(sources, compute_fingerprint(sources), settings)
    prepared = run_prepare_stage(context, inputs, shards_initial_model, rebuild=True)
    return create_corpus_task(context, prepared, initial_model)


def _publish_rebuilt_model(builder: ModelBuilder) -> VersionEntry:
    """Train and publish the model, with no evaluation and no gate; return its index entry."""
    start_time, task, directory = time.perf_counter(), builder.task, builder.context.directory
    delete_checkpoint(directory.checkpoints)  # it may be past the epoch at which the original ended
    with builder.build_draft() as draft:
        rotation, record = draft.build.rotation, builder.context.record
        notes = VersionNotes(
            fingerprint=draft.build.fingerprint,
            shards=task.shards_digest,
            search_index=compute_search_digest(task.prepared) if task.prepared else None,
            created=datetime.now(UTC),
            aligned_to=rotation.aligned_to if rotation else None,
        )
        record.seconds["train"] = seconds = time.perf_counter() - start_time
        entry = VersionEntry(draft.directory.name, {"train": seconds}, notes)
        directory.models.publish_version(entry)
        record.model = entry.name
    delete_checkpoint(directory.checkpoints)
    return entry
