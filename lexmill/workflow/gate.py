"""The publishing gate: validating its settings, and finding the reason for a rejection."""

from collections.abc import Iterator, Mapping

from lexmill.config import Settings
from lexmill.config.sections.publish import GateSettings
from lexmill.errors import InputError
from lexmill.eval.suite import Scores, Suite
from lexmill.eval.tasks import TASKS
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import BestScore, CorpusSize
from lexmill.workflow.gate_command import validate_gate_command
from lexmill.workflow.metrics import (
    Metric,
    MetricChange,
    flatten_scores,
    parse_metric,
    parse_minimum,
)

_MIN_EDGE_FIT = 0.9
_ROUNDING_TOLERANCE = 1e-9


def validate_gate(directory: RunDirectory, settings: Settings, suite: Suite) -> None:
    """Raise `InputError`, before any work, for a gate that no model could be checked against."""
    gate = settings.gate
    validate_gate_command(gate)
    if gate.metrics and gate.max_drop is None:
        raise InputError("gate.metrics names what gate.max_drop checks; set gate.max_drop too")
    metrics = [parse_metric(text, "gate.metrics") for text in gate.metrics]
    for metric in metrics + [parse_minimum(text)[0] for text in gate.min_scores]:
        if not (getattr(settings.eval, metric.task) or TASKS[metric.task].default_datasets):
            raise InputError(f"the gate checks {metric}; name a data set in eval.{metric.task}")
        if metric.dataset and metric.dataset not in (names := suite.datasets[metric.task]):
            raise InputError(
                f"the gate checks {metric}, but the data sets of eval.{metric.task} are"
                f" {', '.join(names)}"
            )
    if version := get_baseline_version(gate):
        pinned = [entry.name for entry in directory.models.list_entries() if entry.notes.pinned]
        if version not in pinned:
            raise InputError(
                f"gate.baseline = {version}: choose from {', '.join(['best', 'current', *pinned])},"
                f" or first run: lexmill pin {directory.root} VERSION"
            )


def get_baseline_version(gate: GateSettings) -> str | None:
    """Return the version that `gate.baseline` names, or None for `best` and `current`."""
    return None if gate.baseline in ("best", "current") else gate.baseline


def find_collapse(gate: GateSettings, size: CorpusSize, baseline: CorpusSize | None) -> str | None:
    """Reject a `size` below `gate.min_size_ratio` times `baseline`, the published model's."""
    if baseline is None:
        return None
    counts = {"tokens": (size.tokens, baseline.tokens), "words": (size.words, baseline.words)}
    for unit, (count, baseline_count) in counts.items():
        if count < gate.min_size_ratio * baseline_count:
            return (
                f"the input has {count:,} {unit} and the published model's had {baseline_count:,},"
                f" a ratio below gate.min_size_ratio = {gate.min_size_ratio:g}"
            )
    return None


def find_score_violations(gate: GateSettings, scores: Scores) -> Iterator[str]:
    """Check the minimum scores, and that each metric of `gate.max_drop` has a score to compare."""
    minimums: list[tuple[Metric, float | None, str]] = [
        (*parse_minimum(text), "gate.min_scores") for text in gate.min_scores
    ]
    if gate.min_analogy is not None:
        minimums.append((_get_analogy_metric(scores), gate.min_analogy, "gate.min_analogy"))
    minimums += [(metric, None, "gate.max_drop") for metric in _list_drop_metrics(gate, scores)]
    values = flatten_scores(scores)
    for selector, minimum, setting in minimums:
        for metric in _expand_datasets(selector, scores):
            if (score := values.get(metric)) is None:
                yield (
                    f"{_explain_missing_score(metric, scores)}, so {setting} cannot be evaluated;"
                    f" give eval.{metric.task} in the corpus's words, or gate on another metric"
                )
            elif minimum is not None and score < minimum:
                yield f"the model scored {score:.3f} on {metric}, short of {setting} = {minimum:g}"


def find_drop_violations(
    gate: GateSettings,
    scores: Scores,
    baseline: str,
    changes: Mapping[Metric, MetricChange],
    best: Mapping[str, BestScore],
) -> Iterator[str]:
    """Check `gate.max_drop` against the version `baseline`, and against `best` if that is set.

    A metric without a score is left to `find_score_violations`.
    """
    if gate.max_drop is None:
        return
    values, limit = flatten_scores(scores), gate.max_drop + _ROUNDING_TOLERANCE
    excess = f"a drop of more than gate.max_drop = {gate.max_drop:g}"
    for selector in _list_drop_metrics(gate, scores):
        for metric in filter(values.__contains__, _expand_datasets(selector, scores)):
            if not (change := changes.get(metric)):
                yield (
                    f"the model and {baseline} answer no question of {metric} in common, so"
                    " gate.max_drop cannot be evaluated"
                )
            elif change.before - change.after > limit:
                yield (
                    f"the model scored {change.after:.3f} on {metric} and {baseline}"
                    f" {change.before:.3f}, {excess}"
                )
            elif gate.baseline == "best" and (record := best[str(metric)]).drop > limit:
                yield (
                    f"{metric} has fallen by {record.drop:.3f} since the best version,"
                    f" {record.version}, scored {record.score:.3f}: {excess}"
                )


def find_fit_violation(edge_fit: float) -> str | None:
    """Reject a taxonomy model that reproduces too small a fraction, `edge_fit`, of its edges."""
    if edge_fit < _MIN_EDGE_FIT:
        return f"the boxes hold {edge_fit:.1%} of the edges, below {_MIN_EDGE_FIT:.0%}"
    return None


def _list_drop_metrics(gate: GateSettings, scores: Scores) -> list[Metric]:
    """Return the metrics that `gate.max_drop` checks."""
    if gate.max_drop is None:
        return []
    metrics = [parse_metric(text, "gate.metrics") for text in gate.metrics]
    return metrics or [_get_analogy_metric(scores)]


def _get_analogy_metric(scores: Scores) -> Metric:
    """Return the accuracy on the first analogy set."""
    return Metric("analogies", "accuracy", next(iter(scores["analogies"]), None))


def _expand_datasets(metric: Metric, scores: Scores) -> list[Metric]:
    """Return `metric` for each data set that it selects, or unchanged if the task has none."""
    datasets = [] if metric.dataset else list(scores.get(metric.task, {}))
    return [metric._replace(dataset=dataset) for dataset in datasets] or [metric]


def _explain_missing_score(metric: Metric, scores: Scores) -> str:
    summary = scores.get(metric.task, {}).get(str(metric.dataset))
    if not summary:
        return f"no data set of {metric} applies to the model"
    if not summary["answered"]:
        return f"the model answered no question of {metric}"
    return f"the model has no score for {metric}"
