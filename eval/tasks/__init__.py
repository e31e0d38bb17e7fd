"""`TASKS`, the table of evaluation tasks that `Suite` runs.

The bias audit is not in it: it has no scores to compare or gate on, and a command of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

from lexmill.config import EvalSettings
from lexmill.eval.datasets.analogy import read_analogy_datasets
from lexmill.eval.datasets.discovery import BUILT_IN_ANALOGIES, DatasetFiles
from lexmill.eval.datasets.entailment import read_entailment_datasets
from lexmill.eval.datasets.similarity import read_similarity_datasets
from lexmill.eval.tasks import analogy, entailment, similarity
from lexmill.eval.vocabulary_lookup import VocabularyLookup
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.types import BoolArray


class TaskOutcome(Protocol):
    """One model's result on each item of one dataset."""

    @property
    def answered(self) -> BoolArray:
        """Which items the model could answer."""

    def summarize(self) -> dict[str, Any]:
        """Return the metrics, intervals and counts, as JSON values."""

    def compare(self, second: Self) -> dict[str, Any]:
        """Return a paired test of `second` against this outcome, on the items both answered."""


@dataclass(frozen=True, kw_only=True)
class Task[ModelT, AdapterT, ItemT]:
    capability: type[ModelT]
    """The task applies to instances of this type: a capability protocol, or `Model` for vectors."""
    adapter: Callable[[ModelT], AdapterT]
    """Wraps the model for `evaluate`. Tasks with the same adapter share one instance."""
    metrics: tuple[str, ...]
    """The summary's scores, for which higher is better. The first is the primary metric."""
    read_datasets: Callable[[list[DatasetFiles]], dict[str, list[ItemT]]]
    evaluate: Callable[[AdapterT, list[ItemT], EvalSettings], TaskOutcome]
    ignored_files: str = r"\.json$"
    """A pattern for the files in a directory that are not datasets."""
    default_datasets: tuple[str, ...] = ()
    """If the setting is empty, the one of these that the model covers best is reported."""


TASKS: dict[str, Task[Any, Any, Any]] = {
    "analogies": Task(
        capability=Model,
        adapter=VocabularyLookup,
        metrics=analogy.METRICS,
        read_datasets=read_analogy_datasets,
        evaluate=lambda lookup, questions, settings: analogy.evaluate_analogies(
            lookup, questions, settings.max_words
        ),
        default_datasets=BUILT_IN_ANALOGIES,
    ),
    "similarity": Task(
        capability=Model,
        adapter=VocabularyLookup,
        metrics=similarity.METRICS,
        read_datasets=read_similarity_datasets,
        evaluate=lambda lookup, pairs, _: similarity.evaluate_similarity(lookup, pairs),
    ),
    "entailment": Task(
        capability=Model,
        adapter=VocabularyLookup,
        metrics=entailment.METRICS,
        read_datasets=read_entailment_datasets,
        evaluate=lambda lookup, pairs, _: entailment.evaluate_entailment(lookup, pairs),
        ignored_files=r"\.json$|(^|[_-])(train|vocab|count)\.",
    ),
}
"""By the name of the task's setting in `EvalSettings`, which is also its key in the scores."""
