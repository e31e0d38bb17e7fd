"""The scores of each task as uniform table rows, with their change from the baseline model."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lexmill.eval.tasks import TASKS

JsonObject = Mapping[str, Any]

_MAX_ROWS = 300
_ENTAILMENT_LABELS = {
    "best_f1": "best F1",
    "average_precision": "average precision",
    "direction": "right direction",
    "accuracy": "accuracy at a tuned threshold",
}
_SIMILARITY_LABELS = {
    "spearman_known": "pairs in the vocabulary",
    "spearman_all": "all pairs, unknown ones as 0",
    "spearman_in_context": "by the senses in context",
    "spearman_likeliest_sense": "by the likeliest senses",
    "spearman_all_senses": "by all senses alike",
}


class ScoreRow(NamedTuple):
    name: str
    value: float | None
    interval: list[float] | None = None
    answered: int | None = None
    total: int | None = None
    change: JsonObject | None = None
    is_dataset: bool = False
    """False for a detail row, such as a section or a baseline."""


class ScoreTable(NamedTuple):
    heading: str
    """The heading of the value column."""
    is_percentage: bool
    rows: list[ScoreRow]
    omitted_count: int


def build_score_tables(scores: JsonObject, changes: JsonObject) -> dict[str, ScoreTable]:
    """Return a table for each task that has scores. Past `_MAX_ROWS`, detail rows go first."""
    tables = {}
    for task_name in TASKS:
        heading, is_percentage, make_rows = _LAYOUTS[task_name]
        rows = [
            row
            for name, score in scores.get(task_name, {}).items()
            for row in make_rows(name, score, changes.get(task_name, {}).get(name, {}))
        ]
        by_priority = sorted(range(len(rows)), key=lambda index: not rows[index].is_dataset)
        if shown := [rows[index] for index in sorted(by_priority[:_MAX_ROWS])]:
            tables[task_name] = ScoreTable(heading, is_percentage, shown, len(rows) - len(shown))
    return tables


def _make_row(
    name: str, score: JsonObject, metric: str, change: JsonObject | None, is_dataset: bool = False
) -> ScoreRow:
    """Return the row of `metric`. The key `interval` belongs to the task's primary metric."""
    interval = score.get(f"{metric}_interval", score.get("interval"))
    counts = score["answered"], score["total"]
    return ScoreRow(name, score[metric], interval, *counts, change, is_dataset)


def _make_analogy_rows(name: str, score: JsonObject, change: JsonObject) -> Iterator[ScoreRow]:
    """Yield the dataset's row, a row for each section, and the alternative accuracies."""
    yield _make_row(name, score, "accuracy", change, is_dataset=True)
    if score["answered"] and len(score["sections"]) > 1:
        for section, summary in score["sections"].items():
            yield _make_row(section, summary, "accuracy", change.get("sections", {}).get(section))
    if score["answered"]:
        yield ScoreRow("the whole set by 3CosMul", score["accuracy_3cosmul"])
    if summary := score.get("with_unknown"):
        yield _make_row("the whole set, with rarer and unknown words", summary, "accuracy", None)


def _make_similarity_rows(name: str, score: JsonObject, change: JsonObject) -> Iterator[ScoreRow]:
    """Yield the dataset's row, and each alternative correlation that differs from it."""
    yield _make_row(name, score, "spearman", change, is_dataset=True)
    for metric, label in _SIMILARITY_LABELS.items():
        if score.get(metric) not in (None, score["spearman"]):
            yield ScoreRow(label, score[metric])


def _make_entailment_rows(name: str, score: JsonObject, change: JsonObject) -> Iterator[ScoreRow]:
    """Yield a row for each defined metric, followed by its baselines."""
    metrics = [metric for metric in _ENTAILMENT_LABELS if score[metric] is not None]
    for metric in metrics or ["best_f1"]:
        metric_change = change if change.get("measure") == metric else None
        label = f"{name}: {_ENTAILMENT_LABELS[metric]}"
        yield _make_row(label, score, metric, metric_change, is_dataset=True)
        for baseline, summary in score["baselines"].items():
            if baseline != score["scorer"] and summary[metric] is not None:
                yield ScoreRow(f"baseline: {baseline.replace('_', ' ')}", summary[metric])


# By task name: the value column's heading, whether values are percentages, and the row builder.
_LAYOUTS = {
    "analogies": ("Accuracy", True, _make_analogy_rows),
    "similarity": ("Spearman", False, _make_similarity_rows),
    "entailment": ("Score", False, _make_entailment_rows),
}
