"""Publishing a stored model: evaluation, the gate, the report and the index entry."""

import functools
import logging
import re
import time
from collections.abc import Callable

from msgspec import to_builtins
from msgspec.structs import replace

from lexmill.errors import DamagedError, GateError, InputError
from lexmill.eval.suite import Suite
from lexmill.models.base import StoredModel
from lexmill.models.serialization import read_model
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.prepared_corpus import VOCAB_FILE, PreparedCorpus, open_parquet
from lexmill.storage.run_directory import REPORT_PATTERN, RunDirectory, compute_search_digest
from lexmill.storage.version_entry import CorpusSize, VersionEntry
from lexmill.workflow.gate import find_collapse, find_score_violations
from lexmill.workflow.gate_command import run_gate_command
from lexmill.workflow.report import write_version_report
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.scoring import ModelVersion as ModelVersion
from lexmill.workflow.scoring import evaluate_version
from lexmill.workflow.status import read_losses

log = logging.getLogger(__name__)


def load_baseline_model(
    context: RunContext, exclude: str = "", *, required: bool = False
) -> ModelVersion | None:
    """Load the first intact version in index order that is neither withdrawn nor `exclude`.

    Raise `DamagedError` if all are corrupt, and `required` or a setting needs a baseline.
    """
    models, settings, corruption = context.directory.models, context.settings, None
    for entry in models.list_entries():
        if entry.name != exclude and not entry.withdrawn:
            try:
                return ModelVersion(entry.name, read_model(models.directory / entry.name))
            except DamagedError as error:
                corruption = corruption or error
    if corruption and (required or settings.publish.align or settings.gate.max_drop is not None):
        raise DamagedError(
            f"{corruption.path} is corrupt, and there is no other model to compare with; restore"
            " it, or run once with publish.align, gate.max_drop and train.init_from unset"
        )
    return None


def enforce_gate(context: RunContext, violation: str | None, remedy: str) -> None:
    """Raise `GateError` for `violation`. If the run is forced, log and record it instead."""
    if not violation:
        return
    if not context.force:
        raise GateError(f"{violation}; nothing new was published. {remedy}")
    log.warning("%s; publishing anyway, as forced", violation)
    context.record.forced.append(violation)


def check_corpus_size(context: RunContext, size: CorpusSize, *, is_continued: bool) -> CorpusSize:
    """Enforce `gate.min_size_ratio`, and return the size to store in the new entry.

    A model that `is_continued` from the current one keeps what that learned, and so its size.
    """
    baseline = _read_current_corpus_size(context.directory)
    if is_continued and baseline:
        size = CorpusSize(max(size.tokens, baseline.tokens), max(size.words, baseline.words))
    enforce_gate(
        context,
        find_collapse(context.settings.gate, size, baseline),
        "Check that the input is complete, or use --force to publish anyway",
    )
    return size


def publish_draft(
    context: RunContext,
    entry: VersionEntry,
    model: StoredModel,
    baseline: ModelVersion | None,
    suite: Suite,
    prepared: PreparedCorpus | None,
) -> None:
    """Evaluate the newly trained `model`, and publish its `entry` if it passes the gate."""
    entry, drops = evaluate_version(context, entry, model, baseline, suite)
    _gate_and_publish(context, entry, lambda: model, prepared, drops)


def publish_retained_version(
    context: RunContext, entry: VersionEntry, suite: Suite, prepared: PreparedCorpus | None
) -> None:
    """Publish a stored version without training; evaluate it first if its scores are stale."""
    log.info("the model is up to date")
    models, drops = context.directory.models, list[str]()
    load_model = functools.cache(lambda: read_model(models.directory / entry.name))
    if are_scores_stale(context, entry, suite):
        baseline = load_baseline_model(context, entry.name)
        entry, drops = evaluate_version(context, entry, load_model(), baseline, suite)
    _gate_and_publish(context, entry, load_model, prepared, drops)
    models.delete_unindexed()


def are_scores_stale(context: RunContext, entry: VersionEntry, suite: Suite) -> bool:
    """Return whether the stored version `entry` must be evaluated again."""
    return not _is_current(context, entry) or entry.notes.suite != suite.fingerprint


def is_report_stale(
    context: RunContext, entry: VersionEntry, prepared: PreparedCorpus | None
) -> bool:
    """Return whether the report of `entry` is missing, or was written from other inputs."""
    is_changed = entry.notes.report != _compute_report_digest(context, entry, prepared)
    return is_changed or not context.directory.get_report_path(entry).exists()


def keep_rollback(context: RunContext, withdrawn: VersionEntry) -> None:
    """Keep the current version, since this run has the corpus and settings of `withdrawn`."""
    models, current = context.directory.models, context.directory.get_current_model()
    if corruption := models.find_corruption(current):
        raise DamagedError(
            f"{corruption.path} is corrupt, and this run would reproduce {withdrawn.name}, which"
            " was rolled back; restore the file, or choose a version with `lexmill rollback --to`"
        )
    log.warning(
        "this run has the corpus and settings of %s, which was rolled back, so %s stays current;"
        " to undo the rollback, run: lexmill rollback %s --to %s",
        *(withdrawn.name, current.name, context.directory.root, withdrawn.name),
    )
    context.record.model = current.name
    models.update_entry(withdrawn)  # its provenance may come from a record, which will be pruned
    models.delete_unindexed()


def _read_current_corpus_size(directory: RunDirectory) -> CorpusSize | None:
    """Return the size of the current model's corpus, or None if it is unknown."""
    if not (entry := directory.models.get_current()):
        return None
    if entry.notes.corpus_size:
        return entry.notes.corpus_size
    try:  # lexmill 0.1.0 stored no size; the vocabulary's counts are a lower bound
        with open_parquet(directory.models.directory / entry.name / VOCAB_FILE) as file:
            counts = file.read(["count"], use_threads=False)["count"].to_pylist()
        has_corpus = "corpus" in directory.models.read_manifest(entry).settings
    except DamagedError:
        return None
    return CorpusSize(sum(counts) if has_corpus else 0, len(counts))


def _is_current(context: RunContext, entry: VersionEntry) -> bool:
    current = context.directory.models.get_current()
    return current is not None and current.name == entry.name


def _compute_report_digest(
    context: RunContext, entry: VersionEntry, prepared: PreparedCorpus | None
) -> str:
    search_digest = compute_search_digest(prepared) if prepared else None
    return compute_fingerprint(
        entry.notes.change, entry.notes.scores, context.settings.dump_sections("report")
    ) + compute_fingerprint(prepared and prepared.manifest.totals, search_digest)


def _gate_and_publish(
    context: RunContext,
    entry: VersionEntry,
    load_model: Callable[[], StoredModel],
    prepared: PreparedCorpus | None,
    drop_violations: list[str],
) -> None:
    """Apply the gate, write the report, and make `entry` current, or the candidate.

    If nothing is stale, `load_model` is not called and no file is written.
    """
    directory, settings, record = context.directory, context.settings, context.record
    notes, is_new = entry.notes, not _is_current(context, entry)
    record.scores, record.change, record.aligned_to = notes.scores, notes.change, notes.aligned_to
    record.losses = read_losses(directory, entry)
    violations = [*find_score_violations(settings.gate, notes.scores), *drop_violations]
    if settings.gate.command and is_new and (context.force or not violations):
        version = directory.models.directory / entry.name
        violations += filter(None, [run_gate_command(settings.gate, version)])
        if corruption := directory.models.find_corruption(entry):
            raise InputError(f"gate.command changed {corruption.path}; it must only read the model")
    rejected_path = directory.reports / "rejected.html"
    if violations and not context.force:
        write_version_report(rejected_path, directory, entry, load_model(), settings, prepared)
    for violation in violations:
        enforce_gate(context, violation, f"Its report is {rejected_path}; --force publishes it")

    if is_new or is_report_stale(context, entry, prepared):
        start_time, report_path = time.perf_counter(), directory.get_report_path(entry)
        write_version_report(report_path, directory, entry, load_model(), settings, prepared)
        record.seconds["report"] = time.perf_counter() - start_time

    notes = replace(
        notes,
        search_index=compute_search_digest(prepared) if prepared else None,
        report=_compute_report_digest(context, entry, prepared),
        replaces=None,
        saved_settings={},
    )
    if is_new and not context.publish:
        _store_candidate(context, replace(entry, notes=notes))
    else:
        _publish_entry(context, replace(entry, notes=notes))
    delete_unreferenced_reports(directory)


def _publish_entry(context: RunContext, entry: VersionEntry) -> None:
    models, is_new = context.directory.models, not _is_current(context, entry)
    if not context.publish:
        log.info("%s is already published, so there is no candidate", entry.name)
        models.set_candidate(None)
    if entry != models.get_current():
        models.publish_version(entry)
    context.record.model = entry.name
    if is_new:
        log.info("published %s", models.directory / entry.name)


def _store_candidate(context: RunContext, entry: VersionEntry) -> None:
    models, current = context.directory.models, context.directory.models.get_current()
    notes = replace(
        entry.notes,
        replaces=current.name if current else None,
        saved_settings=to_builtins(context.to_save) or {},
    )
    models.set_candidate(replace(entry, notes=notes))
    context.record.candidate = entry.name
    log.info(
        "the candidate is %s; to publish it, run: lexmill promote %s",
        *(models.directory / entry.name, context.directory.root),
    )


def delete_unreferenced_reports(directory: RunDirectory) -> None:
    """Delete the reports of deleted versions and of a rejected model."""
    referenced = set(map(directory.get_report_path, directory.models.list_retained()))
    for path in directory.reports.list_children():
        if re.fullmatch(REPORT_PATTERN, path.name) and path not in referenced:
            path.delete_tree()
    directory.reports.delete_temporary_files()
