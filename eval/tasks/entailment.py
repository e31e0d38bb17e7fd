"""Lexical entailment: how well a score detects "a is a kind of b", and its direction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lexmill.eval.datasets.entailment import EntailmentPair
from lexmill.eval.statistics import (
    compare_proportions,
    compare_statistics,
    compute_bootstrap_interval,
    compute_mean,
    compute_proportion_interval,
)
from lexmill.eval.vocabulary_lookup import VocabularyLookup
from lexmill.models.capabilities import SupportsEntailment
from lexmill.numerics.types import BoolArray, FloatArray

METRICS = (
    "best_f1",
    "average_precision",
    "direction",
    "accuracy",
    "best_f1_known",
    "best_f1_all",
    "coverage",
)


class ThresholdClassifier:
    """Predicts entailment where a pair's score is at least a threshold.

    `scores` are for (a, b), and `reverse_scores` for (b, a). The metrics take a weight for each
    pair, and are None unless the weighted pairs include both labels.
    """

    def __init__(self, scores: FloatArray, reverse_scores: FloatArray, labels: BoolArray) -> None:
        self.scores, self.labels = scores, labels
        self.direction_credit = (scores > reverse_scores) + (scores == reverse_scores) / 2
        negated, self._threshold_indices = np.unique(-scores, return_inverse=True)
        self._thresholds = -negated

    def compute_best_f1(self, weights: FloatArray) -> float | None:
        """Return the maximum F1 over all thresholds."""
        true_positives, predicted = self._count_positives(weights)
        if not 0 < true_positives[-1] < predicted[-1]:
            return None
        return float((2 * true_positives / (predicted + true_positives[-1])).max())

    def compute_average_precision(self, weights: FloatArray) -> float | None:
        """Return the mean of the precision at each positive pair's rank."""
        true_positives, predicted = self._count_positives(weights)
        if not 0 < true_positives[-1] < predicted[-1]:
            return None
        terms = np.diff(true_positives, prepend=0) * true_positives / np.maximum(predicted, 1)
        return float(terms.sum() / true_positives[-1])

    def check_predictions(self, is_dev: BoolArray) -> BoolArray:
        """Return which predictions are correct at the most accurate threshold on `is_dev` pairs."""
        true_positives, predicted = self._count_positives(is_dev.astype(float))
        net_correct = np.where(predicted > 0, 2 * true_positives - predicted, -np.inf)
        correct: BoolArray = (self.scores >= self._thresholds[net_correct.argmax()]) == self.labels
        return correct

    def _count_positives(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the true positives and predicted positives at each threshold, highest first."""
        true_positives = np.bincount(self._threshold_indices, weights * self.labels)
        return true_positives.cumsum(), np.bincount(self._threshold_indices, weights).cumsum()


@dataclass(frozen=True)
class EntailmentResult:
    scorer: str
    """`model` or `cosine`."""
    classifier: ThresholdClassifier
    baselines: dict[str, ThresholdClassifier]
    answered: BoolArray
    known: BoolArray
    """The pairs with both words in the vocabulary."""
    is_dev: BoolArray

    def summarize(self) -> dict[str, Any]:
        """Return the metrics on the test split, with their intervals and the baselines' metrics."""
        tested, classifier = self.answered & ~self.is_dev, self.classifier
        scores = np.where(self.answered, classifier.scores, -np.inf)  # unanswered pairs rank last
        with_unanswered = ThresholdClassifier(scores, scores, classifier.labels)
        direction_credit = classifier.direction_credit[tested & classifier.labels]
        correct = self._check_test_predictions(classifier)
        return {
            **self._compute_metrics(classifier),
            "interval": compute_bootstrap_interval(classifier.compute_best_f1, tested),
            "average_precision_interval": compute_bootstrap_interval(
                classifier.compute_average_precision, tested
            ),
            "direction_interval": compute_proportion_interval(direction_credit),
            "accuracy_interval": compute_proportion_interval(correct),
            "best_f1_known": classifier.compute_best_f1((tested & self.known).astype(float)),
            "best_f1_all": with_unanswered.compute_best_f1((~self.is_dev).astype(float)),
            "answered": int(tested.sum()),
            "known": int((tested & self.known).sum()),
            "total": int((~self.is_dev).sum()),
            "coverage": compute_mean(self.answered[~self.is_dev]),
            "scorer": self.scorer,
            "baselines": {name: self._compute_metrics(c) for name, c in self.baselines.items()},
        }

    def compare(self, second: EntailmentResult) -> dict[str, Any]:
        """Test the change in average precision, or in direction if no pair is negative."""
        shared = self.answered & second.answered & ~self.is_dev
        before, after = self.classifier, second.classifier
        if before.labels.all():
            metric = "direction"
            result = compare_proportions(before.direction_credit, after.direction_credit, shared)
        else:
            metric = "average_precision"
            result = compare_statistics(
                before.compute_average_precision, after.compute_average_precision, shared
            )
        return {"measure": metric, **result, "total": int((~self.is_dev).sum())}

    def _compute_metrics(self, classifier: ThresholdClassifier) -> dict[str, float | None]:
        """Return the metrics of `classifier` on the answered test pairs."""
        tested = self.answered & ~self.is_dev
        return {
            "best_f1": classifier.compute_best_f1(tested.astype(float)),
            "average_precision": classifier.compute_average_precision(tested.astype(float)),
            "direction": compute_mean(classifier.direction_credit[tested & classifier.labels]),
            "accuracy": compute_mean(self._check_test_predictions(classifier)),
        }

    def _check_test_predictions(self, classifier: ThresholdClassifier) -> BoolArray:
        """Return which answered test pairs are correct; empty without a development split."""
        is_dev = self.answered & self.is_dev
        return classifier.check_predictions(is_dev)[self.answered & ~self.is_dev & is_dev.any()]


def evaluate_entailment(lookup: VocabularyLookup, pairs: list[EntailmentPair]) -> EntailmentResult:
    """Score `pairs` by the model's `entailments` if it has them, and otherwise by the cosine."""
    model = lookup.model
    hyponyms, hypernyms = [pair.a for pair in pairs], [pair.b for pair in pairs]
    labels, is_dev = np.array([(pair.label, pair.is_dev) for pair in pairs]).T
    a, b = lookup.get_indices(hyponyms), lookup.get_indices(hypernyms)
    (cosines, answered), known = lookup.compute_cosines(hyponyms, hypernyms), (a >= 0) & (b >= 0)
    baselines = {"cosine": ThresholdClassifier(cosines, cosines, labels)}
    if model.counts is not None or not isinstance(model, SupportsEntailment):
        # Vector files are sorted by frequency, and counts fall about as 1 / rank (Zipf's law).
        counts = 1 / np.arange(1, len(model) + 1) if model.counts is None else model.counts
        ratio = counts[b] / counts[a]  # index -1, a word known only by its n-grams, is the rarest
        baselines["frequency"] = ThresholdClassifier(ratio, 1 / ratio, labels)
    baselines["always_yes"] = ThresholdClassifier(np.zeros(len(a)), np.zeros(len(a)), labels)
    if not isinstance(model, SupportsEntailment):
        return EntailmentResult("cosine", baselines["cosine"], baselines, answered, known, is_dev)
    scores, reverse_scores = np.zeros((2, len(pairs)))
    if known.any():
        a, b = a[known], b[known]
        scores[known], reverse_scores[known] = model.entailments(a, b), model.entailments(b, a)
    classifier = ThresholdClassifier(scores, reverse_scores, labels)
    return EntailmentResult("model", classifier, baselines, known, known, is_dev)
