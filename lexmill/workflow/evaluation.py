"""The public functions `evaluate`, `compare` and `bias`, which take models or paths."""

from typing import Any

from lexmill.config import ConfigPaths, Overrides, load_settings
from lexmill.errors import InputError
from lexmill.eval.datasets.bias import WordListSources
from lexmill.eval.suite import Scores, Suite
from lexmill.eval.tasks import TASKS
from lexmill.eval.tasks.bias import BiasSources, audit_bias
from lexmill.formats.loading import ensure_loaded
from lexmill.io.path import PathLike, StoragePath
from lexmill.models.keyed_vectors import Model
from lexmill.storage.run_directory import RunDirectory


def evaluate(
    model: Model | PathLike, config: ConfigPaths = None, settings: Overrides = None
) -> Scores:
    """Score `model`. If no data set is named, a run directory is scored on those of its run."""
    return _require_scores(_read_suite([model], config, settings).score(ensure_loaded(model)))


def compare(
    first: Model | PathLike,
    second: Model | PathLike,
    config: ConfigPaths = None,
    settings: Overrides = None,
) -> Scores:
    """Measure how much better `second` is, by paired tests on the items that both can answer.

    If no data set is named, those of the run of `second` are used, or else those of `first`.
    """
    suite = _read_suite([second, first], config, settings)
    return _require_scores(suite.compare(ensure_loaded(first), ensure_loaded(second)))


def bias(
    model: Model | PathLike,
    sets: BiasSources = (),
    *,
    groups: WordListSources = (),
    targets: WordListSources = (),
    top: int = 10,
) -> dict[str, Any]:
    """Audit a model with the tests in `sets`, with two `groups` of words, or the built-in lists."""
    return audit_bias(ensure_loaded(model), sets, groups, targets, top)


def _require_scores(scores: Scores) -> Scores:
    """Return `scores`, or raise `InputError` if no data set applied to the model."""
    if not any(scores.values()):
        raise InputError("this model has no built-in test set; name one in eval.entailment")
    return scores


def _read_suite(models: list[Model | PathLike], config: ConfigPaths, settings: Overrides) -> Suite:
    """Read the `eval` section, layered over that of the first run in `models` with data sets."""
    explicit = load_settings(config, settings).eval
    paths = (StoragePath.parse_path(model) for model in models if not isinstance(model, Model))
    entries = (RunDirectory(path).models.get_current() for path in paths if path.is_directory())
    stored = [entry.notes.eval for entry in entries if entry]
    base: dict[str, Any] = max(stored, key=lambda values: any(map(values.get, TASKS)), default={})
    if any(getattr(explicit, task) for task in TASKS):  # replace the run's data sets only
        base = {key: value for key, value in base.items() if key not in TASKS}
    return Suite.read(load_settings(config, settings, {"eval": base}).eval)
