"""Training and post-processing a model, and writing it as a draft with its build record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from lexmill.config import PREPARE_SECTIONS
from lexmill.io.path import StoragePath
from lexmill.models.serialization import TrainingResult, materialize_model, write_model
from lexmill.progress import Progress, ProgressCallback, create_progress_logger
from lexmill.storage.build_records import ModelBuild, StoredRotation, write_build_record
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.prepared_corpus import PHRASES_FILE, read_tokenizer
from lexmill.text.tokenizer import Tokenizer
from lexmill.workflow.environment import describe_environment
from lexmill.workflow.initial_model import InitialModelSource, load_initial_model
from lexmill.workflow.publish import ModelVersion
from lexmill.workflow.records import sanitize_strings
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.task import TrainingTask

_PROGRESS_LOG_SECONDS = 60

type EpochCallback = Callable[[Any, Progress], object]
"""Receives the model and the progress after each epoch. A true result stops training."""


class ModelDraft(NamedTuple):
    directory: StoragePath
    build: ModelBuild
    fingerprint: str
    """The manifest's fingerprint, which covers the contents of the model's files."""


def compute_stopped_fingerprint(task: TrainingTask) -> str:
    """Return the lookup key of a model of `task` that stopped early, which is not up to date."""
    return compute_fingerprint(task.fingerprint, "stopped early")


@dataclass(frozen=True)
class ModelBuilder:
    """Builds the model of `task`."""

    context: RunContext
    task: TrainingTask
    initial_model: InitialModelSource
    """With `train.init_from` bound to one model."""
    alignment: ModelVersion | StoredRotation | None
    """The baseline that `publish.align` rotates onto, or the rotation of an earlier build."""
    on_progress: ProgressCallback | None = None
    on_epoch: EpochCallback | None = None
    original: tuple[StoragePath, ModelBuild] | None = None
    """The version that is being reproduced, and its record."""

    @contextmanager
    def build_draft(self) -> Iterator[ModelDraft]:
        """Train the model and yield its draft, which is deleted on exit unless it was published."""
        models, prepared = self.context.directory.models, self.task.prepared
        result, stopped_at_epoch = self._train_with_checkpoints()
        result, rotation = self._postprocess_model(result)
        key = compute_stopped_fingerprint(self.task) if stopped_at_epoch else self.task.fingerprint
        build = ModelBuild(
            fingerprint=self.original[1].fingerprint if self.original else key,
            settings=self._dump_settings(),
            environment=describe_environment(self.context),
            data=self.task.describe_data(self.context),
            initial_model=self.initial_model.get_reference(),
            rotation=rotation,
            stopped_at_epoch=stopped_at_epoch,
            reproduces=sanitize_strings(self.original and self.original[0].location),
        )
        copies = []
        if prepared and PHRASES_FILE in prepared.manifest.files:
            copies.append(prepared.directory / PHRASES_FILE)
        with models.create_draft() as draft:
            fingerprint = write_model(
                draft,
                result.vocabulary,
                result.matrices,
                result.settings,
                build.fingerprint,
                result.losses,
                copies,
            )
            del result  # evaluation needs the memory
            self.initial_model.cached_model = None
            write_build_record(models, draft.name, build)
            self.context.record.fingerprints["model"] = fingerprint
            yield ModelDraft(draft, build, fingerprint)

    def _train_with_checkpoints(self) -> tuple[TrainingResult, int | None]:
        """Run the training loop, resuming from the checkpoint of the same task and initial model.

        Return the model, and the epoch after which it stopped if that was not the last.
        """
        from lexmill.trainer.checkpoints import CheckpointManager
        from lexmill.trainer.training import train_model

        context, task, settings = self.context, self.task, self.context.settings
        initial_model, stopped_at_epoch = load_initial_model(context, self.initial_model), None

        def should_stop(progress: Progress, export_model: Callable[[], TrainingResult]) -> bool:
            nonlocal stopped_at_epoch
            if self.original:
                is_stopping = progress.epoch == self.original[1].stopped_at_epoch
            else:
                is_stopping = bool(
                    self.on_epoch and self.on_epoch(self._snapshot_model(export_model()), progress)
                )
            if is_stopping and progress.epoch < progress.epochs:
                stopped_at_epoch = progress.epoch
            return stopped_at_epoch is not None

        key = compute_fingerprint(task.training_fingerprint, self.initial_model.digest)
        on_progress = self.on_progress or create_progress_logger(_PROGRESS_LOG_SECONDS)
        store = context.directory.checkpoints
        with CheckpointManager(store, key, settings.checkpoint.seconds) as checkpoints:
            try:
                result = train_model(
                    *(task.kind, task.data, settings, initial_model),
                    *(checkpoints, on_progress, should_stop),
                )
            finally:
                context.record.resumed_at = checkpoints.resumed_at
                context.record.checkpoints = checkpoints.saved_count
        return result, stopped_at_epoch

    def _postprocess_model(
        self, result: TrainingResult
    ) -> tuple[TrainingResult, StoredRotation | None]:
        digest = self.initial_model.digest
        return self.task.postprocess_model(self.context, result, digest, self.alignment)

    def _snapshot_model(self, result: TrainingResult) -> Any:
        """Return an in-memory copy of the model that stopping now would publish."""
        result, _ = self._postprocess_model(result)
        if prepared := self.task.prepared:
            return materialize_model(result, read_tokenizer(prepared.directory, prepared.manifest))
        return materialize_model(result, Tokenizer(**result.settings["tokenizer"]))

    def _dump_settings(self) -> dict[str, dict[str, Any]]:
        """Return every setting without credentials, but the shards' sections exactly as stored."""
        settings = dict(sanitize_strings(self.context.record.settings))
        if prepared := self.task.prepared:
            stored = prepared.manifest.settings
            settings |= {name: stored[name] for name in PREPARE_SECTIONS if name in stored}
        return settings
