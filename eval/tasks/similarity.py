"""Word similarity: Spearman's correlation between a model's scores and human ratings."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexmill.eval.datasets.similarity import RatedPair
from lexmill.eval.statistics import Z_95, Interval, Statistic, compare_statistics, compute_mean
from lexmill.eval.vocabulary_lookup import VocabularyLookup
from lexmill.models.capabilities import SupportsSenses
from lexmill.numerics.top_k import normalize_rows
from lexmill.numerics.types import BoolArray, FloatArray

_SENSE_METRICS = ("spearman_all_senses", "spearman_in_context", "spearman_likeliest_sense")
METRICS = ("spearman", "spearman_known", "spearman_all", *_SENSE_METRICS, "coverage")


@dataclass(frozen=True)
class SimilarityResult:
    ratings: FloatArray
    scores: FloatArray
    answered: BoolArray
    """The pairs with two vectors, including vectors built from n-grams."""
    known: BoolArray
    """The pairs with both words in the vocabulary."""
    sense_scores: dict[str, FloatArray]
    """By metric name; empty unless the model has senses and the dataset has contexts."""

    def summarize(self) -> dict[str, Any]:
        """Return the correlations over the answered, the known and all pairs, and the counts."""
        spearman = make_spearman_statistic(self.scores, self.ratings)
        answered = self.answered.astype(float)
        return {
            "spearman": spearman(answered),
            "interval": _compute_fisher_interval(spearman(answered), int(answered.sum())),
            "spearman_known": spearman(self.known.astype(float)),
            "spearman_all": spearman(np.ones(len(answered))),
            **{
                metric: make_spearman_statistic(scores, self.ratings)(answered)
                for metric, scores in self.sense_scores.items()
            },
            "answered": int(answered.sum()),
            "known": int(self.known.sum()),
            "total": len(answered),
            "coverage": compute_mean(answered),
        }

    def compare(self, second: SimilarityResult) -> dict[str, Any]:
        """Test the change in Spearman's correlation by a paired bootstrap."""
        before, after = (make_spearman_statistic(r.scores, self.ratings) for r in (self, second))
        shared = self.answered & second.answered
        return {"measure": "spearman"} | compare_statistics(before, after, shared)


def evaluate_similarity(lookup: VocabularyLookup, pairs: list[RatedPair]) -> SimilarityResult:
    """Score each pair by its cosine, which is 0 if either word has no vector."""
    model, left, right = lookup.model, [pair.a for pair in pairs], [pair.b for pair in pairs]
    scores, answered = lookup.compute_cosines(left, right)
    known = (lookup.get_indices(left) >= 0) & (lookup.get_indices(right) >= 0)
    sense_scores: dict[str, FloatArray] = {}
    if isinstance(model, SupportsSenses) and pairs[0].contexts:
        similarities = np.zeros((len(pairs), len(_SENSE_METRICS)))
        for index in np.flatnonzero(known):
            similarities[index] = _compute_sense_similarities(model, pairs[index])
        sense_scores |= zip(_SENSE_METRICS, similarities.T, strict=True)
    ratings = np.array([pair.rating for pair in pairs])
    return SimilarityResult(ratings, scores, answered, known, sense_scores)


def _compute_sense_similarities(model: SupportsSenses, pair: RatedPair) -> tuple[float, ...]:
    """Return AvgSim, AvgSimC and MaxSimC from the cosines between the two words' senses.

    They are the mean, the mean weighted by each sense's probability in its context, and the
    cosine of the most probable senses.
    """
    words = (pair.a, pair.b)
    left, right = (normalize_rows(model.sense_vectors[model.get_index(word)]) for word in words)
    p, q = map(model.sense_probabilities, words, pair.contexts, strict=False)
    cosines = left @ right.T
    return tuple(map(float, (cosines.mean(), p @ cosines @ q, cosines[p.argmax(), q.argmax()])))


def make_spearman_statistic(x: FloatArray, y: FloatArray) -> Statistic:
    """Return Spearman's rho as a function of item weights, with average ranks for ties.

    The function returns None if `x` or `y` is constant over the weighted items.
    """
    dense_ranks = [np.unique(values, return_inverse=True)[1] for values in (x, y)]

    def compute_spearman(weights: FloatArray) -> float | None:
        centered_ranks = []
        for ranks in dense_ranks:
            counts = np.bincount(ranks, weights)
            centered_ranks.append((counts.cumsum() - (counts + counts.sum()) / 2)[ranks])
        u, v = centered_ranks
        norm = math.sqrt((weights * u * u).sum() * (weights * v * v).sum())
        return float((weights * u * v).sum() / norm) if norm else None

    return compute_spearman


def _compute_fisher_interval(rho: float | None, pair_count: int) -> Interval:
    """Return the interval by Fisher's z, with Bonett and Wright's variance (1 + rho²/2)/(n - 3)."""
    if rho is None or pair_count <= 3:
        return None
    margin = math.tanh(Z_95 * math.sqrt((1 + rho**2 / 2) / (pair_count - 3)))
    return [(rho - margin) / (1 - rho * margin), (rho + margin) / (1 + rho * margin)]
