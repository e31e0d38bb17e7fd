"""Running every task in `TASKS` on the datasets that the `eval` settings name."""

import functools
import hashlib
from typing import Any
from weakref import WeakKeyDictionary

from lexmill.config import EvalSettings
from lexmill.errors import InputError
from lexmill.eval.datasets.discovery import (
    DatasetFiles,
    find_dataset_files,
    index_files,
    is_dataset_name,
)
from lexmill.eval.tasks import TASKS, TaskOutcome
from lexmill.io.path import StoragePath
from lexmill.models.base import StoredModel
from lexmill.storage.manifest import compute_fingerprint

Scores = dict[str, dict[str, dict[str, Any]]]
"""By task name, then by dataset name. A task that does not apply to the model has no datasets."""

_Outcomes = dict[str, dict[str, TaskOutcome]]


class Suite:
    """The datasets of all tasks. `fingerprint` is a hash of the settings and the files' bytes."""

    def __init__(self, settings: EvalSettings) -> None:
        self.settings = settings
        self._entries = {task_name: _find_datasets(task_name, settings) for task_name in TASKS}
        files = (
            item for entries in self._entries.values() for item in index_files(entries).items()
        )
        digests = [(name, _hash_file(path)) for name, path in files]
        self.fingerprint = compute_fingerprint(settings.model_dump(), digests)
        self._outcomes: WeakKeyDictionary[StoredModel, _Outcomes] = WeakKeyDictionary()

    @classmethod
    def read(cls, settings: EvalSettings, checked: str | None = None) -> Suite:
        """Find the datasets and validate them, unless their fingerprint equals `checked`."""
        suite = cls(settings)
        if suite.fingerprint != checked:
            suite.datasets  # noqa: B018
        return suite

    @functools.cached_property
    def datasets(self) -> dict[str, dict[str, list[Any]]]:
        """The parsed items, by task name and then by dataset name."""
        return {name: task.read_datasets(self._entries[name]) for name, task in TASKS.items()}

    def score(self, model: StoredModel) -> Scores:
        """Return the summary of `model` on each dataset."""
        self._outcomes[model] = self._evaluate(model)
        return {
            task_name: {name: outcome.summarize() for name, outcome in outcomes.items()}
            for task_name, outcomes in self._select_datasets(model, self._outcomes[model]).items()
        }

    def compare(self, first: StoredModel, second: StoredModel) -> Scores:
        """Run paired tests on the items that both can answer. Reuses the outcomes of `score`."""
        baseline, candidate = map(self._get_outcomes, (first, second))
        return {
            task_name: {
                name: baseline[task_name][name].compare(outcome)
                for name, outcome in outcomes.items()
                if name in baseline[task_name]
            }
            for task_name, outcomes in self._select_datasets(second, candidate).items()
        }

    def score_baseline(self, baseline: StoredModel, scores: Scores) -> Scores:
        """Return the summary of `baseline` on the datasets in another model's `scores`."""
        return {
            task_name: {
                name: outcome.summarize()
                for name, outcome in outcomes.items()
                if name in scores[task_name]
            }
            for task_name, outcomes in self._get_outcomes(baseline).items()
        }

    def _get_outcomes(self, model: StoredModel) -> _Outcomes:
        if model not in self._outcomes:
            self._outcomes[model] = self._evaluate(model)
        return self._outcomes[model]

    def _evaluate(self, model: StoredModel) -> _Outcomes:
        """Evaluate `model` on every dataset of the tasks whose capability it has."""
        adapt_model = functools.cache(lambda adapter: adapter(model))
        return {
            task_name: {
                name: task.evaluate(adapt_model(task.adapter), items, self.settings)
                for name, items in self.datasets[task_name].items()
                if isinstance(model, task.capability)
            }
            for task_name, task in TASKS.items()
        }

    def _select_datasets(self, model: StoredModel, outcomes: _Outcomes) -> _Outcomes:
        """Of a task's default datasets keep the best covered, or none if `model` saw no text."""
        selected = dict(outcomes)
        for task_name, defaults in outcomes.items():
            if defaults and not getattr(self.settings, task_name):
                best = max(defaults, key=lambda name: defaults[name].answered.sum())
                selected[task_name] = {best: defaults[best]} if model.is_trained_on_text else {}
        return selected


def resolve_dataset_paths(settings: EvalSettings) -> dict[str, Any]:
    """Return `settings` as a dict with absolute paths, which work from any working directory."""
    values = settings.model_dump()
    for task_name in TASKS:
        values[task_name] = [
            entry if is_dataset_name(entry) else str(StoragePath.parse_path(entry))
            for entry in values[task_name]
        ]
    return values


def _find_datasets(task_name: str, settings: EvalSettings) -> list[DatasetFiles]:
    """Resolve each entry of the setting `eval.<task_name>`, and name the setting in any error."""
    task = TASKS[task_name]
    names = getattr(settings, task_name) or task.default_datasets
    try:
        entries = [find_dataset_files(task_name, name, task.ignored_files) for name in names]
        index_files(entries)
    except InputError as error:
        raise InputError(f"eval.{task_name}: {error}") from None
    return entries


def _hash_file(path: StoragePath) -> str:
    with path.open_input() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
