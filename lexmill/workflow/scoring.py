"""Scoring a version that is about to be published, and checking its drop from the baseline."""

import time
from typing import NamedTuple

from msgspec.structs import replace

from lexmill.eval.suite import Scores, Suite, resolve_dataset_paths
from lexmill.models.base import StoredModel
from lexmill.models.serialization import read_model
from lexmill.storage.version_entry import BestScore, VersionEntry
from lexmill.workflow.gate import find_drop_violations, get_baseline_version
from lexmill.workflow.metrics import (
    MetricChange,
    compute_changes,
    flatten_scores,
    reset_best_scores,
    update_best_scores,
)
from lexmill.workflow.run_context import RunContext


class ModelVersion(NamedTuple):
    name: str
    model: StoredModel


def evaluate_version(
    context: RunContext,
    entry: VersionEntry,
    model: StoredModel,
    previous: ModelVersion | None,
    suite: Suite,
) -> tuple[VersionEntry, list[str]]:
    """Return `entry` with the scores of `model`, and its violations of `gate.max_drop`.

    `previous` is the version that `model` replaces, or replaced if `entry` is already current.
    """
    start_time, models, gate = time.perf_counter(), context.directory.models, context.settings.gate
    scores, current = suite.score(model), models.get_current()
    paired = suite.compare(previous.model, model) if previous else None
    best, violations = reset_best_scores(entry.name, scores), []
    if current and current.name == entry.name:
        best = _rebase_best_scores(entry, scores)
    elif previous and paired:
        notes = next(other.notes for other in models.list_entries() if other.name == previous.name)
        changes = compute_changes(suite.score_baseline(previous.model, scores), scores, paired)
        is_same_suite = notes.suite == suite.fingerprint
        best = update_best_scores(
            entry.name, scores, changes, previous.name, notes.best, is_same_suite=is_same_suite
        )
        baseline_name = get_baseline_version(gate) or previous.name
        if baseline_name != previous.name and gate.max_drop is not None:
            pinned = read_model(models.directory / baseline_name)
            changes = compute_changes(
                suite.score_baseline(pinned, scores), scores, suite.compare(pinned, model)
            )
        violations = list(find_drop_violations(gate, scores, baseline_name, changes, best))
    notes = replace(
        entry.notes,
        suite=suite.fingerprint,
        eval=resolve_dataset_paths(context.settings.eval),
        scores=scores,
        change=paired,
        # A drop that is published can only have been forced, which accepts it.
        best=reset_best_scores(entry.name, scores) if violations else best,
    )
    context.record.seconds["eval"] = seconds = time.perf_counter() - start_time
    return VersionEntry(entry.name, entry.seconds | {"eval": seconds}, notes), violations


def _rebase_best_scores(entry: VersionEntry, scores: Scores) -> dict[str, BestScore]:
    """Keep the drops of `entry`, whose model has the new `scores` on changed data sets."""
    unchanged = {key: MetricChange(*[score] * 3) for key, score in flatten_scores(scores).items()}
    return update_best_scores(
        entry.name, scores, unchanged, entry.name, entry.notes.best, is_same_suite=False
    )
