"""The train stage for every model kind: staleness, training, post-processing and publishing."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from lexmill.errors import DamagedError
from lexmill.eval.suite import Suite
from lexmill.models.serialization import read_model
from lexmill.progress import ProgressCallback
from lexmill.storage.checkpoint import delete_checkpoint
from lexmill.storage.version_entry import VersionEntry, VersionNotes
from lexmill.workflow.initial_model import (
    continues_current_model,
)
from lexmill.workflow.model_builder import EpochCallback, ModelBuilder, compute_stopped_fingerprint
from lexmill.workflow.publish import (
    check_corpus_size,
    keep_rollback,
    load_baseline_model,
    publish_draft,
    publish_retained_version,
)
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.staleness import create_provenance, find_equivalent_version
from lexmill.workflow.task import TrainingTask

log = logging.getLogger(__name__)


def run_train_stage(
    context: RunContext,
    task: TrainingTask,
    suite: Suite,
    on_progress: ProgressCallback | None,
    on_epoch: EpochCallback | None = None,
) -> None:
    """Publish the model of `task`, training it only if no equivalent version is stored.

    No fingerprint covers `on_epoch`, so with it the model is trained again, unless that would undo
    a rollback or continue the run's own model on the same data twice.
    """
    entry, is_own_run = find_equivalent_version(context, task), task.initial_model.is_own_run
    if on_epoch and is_own_run and not entry:
        entry = context.directory.models.find_by_fingerprint(compute_stopped_fingerprint(task))
    if entry and (entry.withdrawn or is_own_run or not on_epoch):
        _reuse_version(context, task, entry, suite)
    else:
        _train_and_publish(context, task, suite, on_progress, on_epoch)
    delete_checkpoint(context.directory.checkpoints)


def _reuse_version(
    context: RunContext, task: TrainingTask, entry: VersionEntry, suite: Suite
) -> None:
    """Publish the stored version `entry`, unless it was withdrawn."""
    context.record.fingerprints["model"] = _read_fingerprint(context, entry) or task.fingerprint
    if entry.withdrawn:
        keep_rollback(context, entry)
        return
    notes = replace(entry.notes, shards=task.shards_digest)  # a rebuilt index has no notes
    if entry != context.directory.models.get_current():
        notes = _check_size_and_build_notes(context, task, notes)
    publish_retained_version(context, replace(entry, notes=notes), suite, task.prepared)


def _check_size_and_build_notes(
    context: RunContext, task: TrainingTask, notes: VersionNotes
) -> VersionNotes:
    """Apply the corpus size gate, and return `notes` with the description of `task` added."""
    is_continued = continues_current_model(context, task.initial_model)
    return replace(
        notes,
        fingerprint=task.fingerprint,
        shards=task.shards_digest,
        provenance=create_provenance(context, task),
        corpus_size=check_corpus_size(context, task.corpus_size, is_continued=is_continued),
        continued_from=task.initial_model.digest if is_continued else None,
    )


def _train_and_publish(
    context: RunContext,
    task: TrainingTask,
    suite: Suite,
    on_progress: ProgressCallback | None,
    on_epoch: EpochCallback | None,
) -> None:
    """Train and post-process a model, write it as a draft, and publish it if the gate passes."""
    start_time, models = time.perf_counter(), context.directory.models
    notes = _check_size_and_build_notes(context, task, VersionNotes())
    baseline = load_baseline_model(context, required=task.initial_model.is_own_run)
    source = task.initial_model.bind_baseline(context, baseline)
    if source.is_own_run:
        log.info("there is no model to continue from yet, so training starts from scratch")
    models.delete_unindexed()  # frees disk space for checkpoints
    builder = ModelBuilder(context, task, source, baseline, on_progress, on_epoch)
    with builder.build_draft() as draft:
        context.record.seconds["train"] = seconds = time.perf_counter() - start_time
        duplicate = on_epoch and models.find_by_fingerprint(draft.build.fingerprint)
        if not duplicate or _read_fingerprint(context, duplicate) != draft.fingerprint:
            model, rotation = read_model(draft.directory), draft.build.rotation
            task.check_fit(context, model)
            notes = replace(
                notes,
                fingerprint=draft.build.fingerprint,
                created=datetime.now(UTC),
                aligned_to=rotation.aligned_to if rotation else None,
            )
            entry = VersionEntry(draft.directory.name, {"train": seconds}, notes)
            publish_draft(context, entry, model, baseline, suite, task.prepared)
            return
    _reuse_version(context, task, duplicate, suite)


def _read_fingerprint(context: RunContext, entry: VersionEntry) -> str | None:
    """Return the fingerprint in the manifest of `entry`, or None if that cannot be read."""
    with suppress(DamagedError):  # a withdrawn version may have been deleted
        return context.directory.models.read_manifest(entry).fingerprint
    return None
