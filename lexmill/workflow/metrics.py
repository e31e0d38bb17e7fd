"""Evaluation scores as named metrics, and each metric's drop from the best published version.

Two models answer different items, so their scores differ even at equal quality. The drop from
the best version is therefore the sum of the changes between consecutive versions, each measured
on the items that both answer. Every version stores that sum, so the best one need not be retained.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.eval.suite import Scores
from lexmill.eval.tasks import TASKS
from lexmill.storage.version_entry import BestScore


class Metric(NamedTuple):
    """One score of an evaluation task. Higher is better."""

    task: str
    name: str
    dataset: str | None = None
    """None stands for every data set of the task."""

    def __str__(self) -> str:
        return f"{self.task}.{self.name}" + (f":{self.dataset}" if self.dataset else "")


class MetricChange(NamedTuple):
    """A metric of two models: on the items that both answer, if the task has a paired test."""

    before: float
    after: float
    baseline_score: float
    """The first model's score on all the items that it answers."""


def parse_metric(text: str, setting: str) -> Metric:
    """Parse `TASK[.NAME][:DATASET]`. The default name is the task's primary metric."""
    selector, _, dataset = map(str.strip, text.partition(":"))
    task, _, name = selector.partition(".")
    if task not in TASKS:
        raise InputError(f"{setting}: {task} is not a task; choose from {', '.join(TASKS)}")
    names = TASKS[task].metrics
    if name and name not in names:
        choices = ", ".join(f"{task}.{known}" for known in names)
        raise InputError(f"{setting}: {selector} is not a metric; choose from {choices}")
    return Metric(task, name or names[0], dataset or None)


def parse_minimum(text: str) -> tuple[Metric, float]:
    """Parse an item of `gate.min_scores`."""
    match = re.fullmatch(r"(.+?)>?=\s*(-?\d*\.?\d+)\s*", text)
    if not match or abs(minimum := float(match[2])) > 1:
        raise InputError(
            f"gate.min_scores: write {text} as METRIC=VALUE, with a value from -1 to 1, such as"
            " similarity.spearman=0.6"
        )
    return parse_metric(match[1], "gate.min_scores"), minimum


def flatten_scores(scores: Scores) -> dict[Metric, float]:
    """Return every metric of every data set in `scores` that is not null."""
    return {
        Metric(task, name, dataset): summary[name]
        for task, summaries in scores.items()
        for dataset, summary in summaries.items()
        for name in TASKS[task].metrics
        if summary.get(name) is not None
    }


def compute_changes(baseline: Scores, scores: Scores, paired: Scores) -> dict[Metric, MetricChange]:
    """Compare `scores` with `baseline`; `paired` is `Suite.compare` of the two models."""
    baseline_scores, changes = flatten_scores(baseline), {}
    for metric, score in flatten_scores(scores).items():
        if (baseline_score := baseline_scores.get(metric)) is None:
            continue
        test = paired[metric.task][str(metric.dataset)]
        if test["measure"] != metric.name:
            changes[metric] = MetricChange(baseline_score, score, baseline_score)
        elif test["difference"] is not None:
            changes[metric] = MetricChange(test["first"], test["second"], baseline_score)
    return changes


def reset_best_scores(version: str, scores: Scores) -> dict[str, BestScore]:
    """Return the best scores of a history that starts at `version`."""
    return {str(key): BestScore(version, score) for key, score in flatten_scores(scores).items()}


def update_best_scores(
    version: str,
    scores: Scores,
    changes: Mapping[Metric, MetricChange],
    previous_version: str,
    previous_best: Mapping[str, BestScore],
    *,
    is_same_suite: bool,
) -> dict[str, BestScore]:
    """Return the best scores after `version`, whose `changes` are from `previous_version`.

    Unless `is_same_suite`, the scores in `previous_best` are from other data, and only their
    drops carry over.
    """
    result = reset_best_scores(version, scores)
    for metric, change in changes.items():
        key = str(metric)
        best = previous_best.get(key) or BestScore(previous_version, change.baseline_score)
        best_score = best.score if is_same_suite else change.baseline_score + best.drop
        drop = best.drop + change.before - change.after
        # A score that regains the best one ends the sum, so that sampling noise cannot accumulate.
        if drop > 0 and result[key].score < best_score:
            result[key] = BestScore(best.version, best_score, drop)
    return result
