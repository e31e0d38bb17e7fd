"""The public function `write_metrics`: a run directory's state in Prometheus's text format."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.workflow.health import OUTCOMES, Health, check_health
from lexmill.workflow.status import Status, status

_HEADER = b"# HELP lexmill_"
_COUNT_FIELDS = ("files", "documents", "empty_records", "skipped_records", "tokens", "words")
_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class _Gauge(NamedTuple):
    name: str
    description: str
    samples: list[tuple[dict[str, str], float | None]]
    """The labels and the value of each series. A value of None is omitted."""


@translate_os_errors("write the metrics")
def write_metrics(out: PathLike, file: PathLike, health: Health | None = None) -> None:
    """Atomically replace `file` with the timings, counts and scores of the run directory `out`.

    Pass the result of `check_health(out, max_age)` as `health` to apply a maximum age.
    """
    path, health = validate_metrics_file(file), health or check_health(out)
    try:
        result = status(out)
    except InputError:  # `health` reports that there is no intact model
        result = Status()
    common_labels = {"directory": StoragePath.parse_path(out).location}
    gauges = [*_build_health_gauges(health), *_build_status_gauges(result)]
    text = "".join(_format_gauge(gauge, common_labels) for gauge in gauges)
    path.write_bytes(text.encode(errors="replace"))


def validate_metrics_file(file: PathLike) -> StoragePath:
    """Return the path of `file`; raise `InputError` if it cannot be created, or has other data."""
    path = StoragePath.parse_path(file)
    if path.is_local and not path.parent.is_directory():
        raise InputError(f"cannot write the metrics file {path}: {path.parent} is not a directory")
    if path.is_directory():
        raise InputError(f"{path} is a directory; give a metrics file such as lexmill.prom")
    if (status := path.stat_file()) and status.size:
        with path.open_input() as stream:
            if stream.read(len(_HEADER)) != _HEADER:
                raise InputError(f"{path} holds other data than lexmill's metrics; choose another")
    return path


def _build_health_gauges(health: Health) -> Iterator[_Gauge]:
    yield _Gauge("healthy", "1 if `status --check` passes.", [({}, not health.problems)])
    yield _Gauge("input_changed", "1 if the corpus has changed.", [({}, health.input_changed)])
    if run := health.last_run:
        outcomes = [{"outcome": outcome} for outcome in OUTCOMES]
        yield _Gauge(
            "last_run_outcome",
            "1 for the outcome of the last run.",
            [(labels, labels["outcome"] == run.outcome) for labels in outcomes],
        )
        yield _Gauge(
            "last_run_start_timestamp_seconds",
            "When the last run started.",
            [({}, datetime.fromisoformat(run.started).timestamp())],
        )
        yield _Gauge(
            "last_run_duration_seconds",
            "The duration of each stage of the last run, and the total.",
            [({"stage": stage}, seconds) for stage, seconds in run.seconds.items()],
        )
    if health.model_version and health.model_created:
        yield _Gauge("model_info", "The published model.", [({"version": health.model_version}, 1)])
        yield _Gauge(
            "model_created_timestamp_seconds",
            "When the published model was trained.",
            [({}, datetime.fromisoformat(health.model_created).timestamp())],
        )


def _build_status_gauges(result: Status) -> Iterator[_Gauge]:
    for name in _COUNT_FIELDS if result.vocab else ():
        description = f"The number of {name.replace('_', ' ')} of the latest shards."
        yield _Gauge(f"corpus_{name}", description, [({}, getattr(result, name))])
    final_loss = result.losses[-1] if result.losses else None
    yield _Gauge("model_loss", "The published model's loss in its last epoch.", [({}, final_loss)])
    yield _Gauge(
        "model_score",
        "The published model's evaluation results.",
        [
            ({"task": task, "dataset": dataset, "metric": metric}, value)
            for task, datasets in (result.scores or {}).items()
            for dataset, summary in datasets.items()
            for metric, value in summary.items()
            if isinstance(value, int | float)
        ],
    )


def _format_gauge(gauge: _Gauge, common_labels: dict[str, str]) -> str:
    name = f"lexmill_{gauge.name}"
    lines = [
        f"{name}{{{_format_labels(common_labels | labels)}}} {value + 0}\n"  # a bool becomes an int
        for labels, value in gauge.samples
        if value is not None
    ]
    header = f"# HELP {name} {gauge.description}\n# TYPE {name} gauge\n"
    return header + "".join(lines) if lines else ""


def _format_labels(labels: dict[str, str]) -> str:
    return ",".join(f'{name}="{value.translate(_LABEL_ESCAPES)}"' for name, value in labels.items())
