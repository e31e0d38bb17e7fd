"""Queries on Gaussian embeddings: uncertainty, generality and entailment."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lexmill.models.arguments import Key, check_row_pairs
from lexmill.models.capabilities import SupportsEntailment, SupportsSpread, SupportsUncertainty
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.top_k import normalize_rows
from lexmill.numerics.types import Float32Array, IndexArray, Ranking

VARIANCES = "variances.npy"
MEAN_CONTEXT_VARIANCES = "company.npy"

_CONTEXT_VARIANCE_WEIGHT = 4
_BREADTH_WEIGHT = 0.3


def compute_temperature(dim: int) -> float:
    """Return the factor that scales training energies to those of a 10-dimensional model.

    Without it, the log-variance terms outweigh the distance between the means. The variance then
    acts as a bias, and a general word gets a smaller one than an equally frequent specific word.
    """
    return 10 / dim


def compute_energy(
    kind: str,
    mean: Float32Array,
    variance: Float32Array,
    context_mean: Float32Array,
    context_variance: Float32Array,
) -> Float32Array:
    """Return -KL(context || word) if `kind` is "kl", and otherwise the log expected likelihood.

    The Gaussians are diagonal, with their dimensions on the last axis.
    """
    squared_distance = (mean - context_mean) ** 2
    costs: Any
    if kind == "kl":
        log_ratio = np.log(variance / context_variance)
        costs = (squared_distance + context_variance) / variance - 1 + log_ratio
    else:
        total_variance = variance + context_variance
        costs = squared_distance / total_variance + np.log(2 * np.pi * total_variance)
    energies: Float32Array = costs.sum(-1) / -2
    return energies


class GaussianModel(Model, SupportsEntailment, SupportsSpread, SupportsUncertainty):
    """Each word is a spherical or diagonal Gaussian. `vectors` holds the means."""

    display_name = "Gaussians"

    @property
    def variances(self) -> Float32Array:
        """(words, dim). A spherical model's one variance is broadcast to every dimension."""
        return np.broadcast_to(self.tables[VARIANCES], self.vectors.shape)

    @functools.cached_property
    def uncertainties(self) -> Float32Array:
        """(words,): the geometric mean of each word's variances."""
        means: Float32Array = np.exp(np.log(self.tables[VARIANCES]).mean(1))
        return means

    @functools.cached_property
    def breadths(self) -> Float32Array:
        """(words,): each word's generality, as a z-score.

        A general word has a large variance, and so do its context words.
        """
        log_context_variances = np.log(self.tables[MEAN_CONTEXT_VARIANCES][:, 0])
        scores = np.log(self.uncertainties) + _CONTEXT_VARIANCE_WEIGHT * log_context_variances
        # Weighting by frequency makes the scale independent of the number of rare words.
        weights = None if self.counts is None else self.counts**0.5
        scores -= np.average(scores, weights=weights)
        deviation = np.average(scores**2, weights=weights) ** 0.5
        breadths: Float32Array = scores / np.float32(deviation or 1)
        return breadths

    def compute_spreads(self, rows: IndexArray) -> Float32Array:
        """Return the `uncertainties` of `rows`."""
        return self.uncertainties[rows]

    def uncertainty(self, word: Key) -> float:
        """Return the geometric mean of the variances of `word`."""
        return float(self.uncertainties[self.get_index(word)])

    def breadth(self, word: Key) -> float:
        """Return the generality of `word`, in standard deviations from the average word."""
        return float(self.breadths[self.get_index(word)])

    def kl_divergence(self, a: Key, b: Key) -> float:
        """Return KL(a || b), which is small if the Gaussian of `b` covers that of `a`."""
        p, q = ((self.vectors[row], self.variances[row]) for row in map(self.get_index, (a, b)))
        return float(abs(compute_energy("kl", *q, *p)))

    def entailment(self, a: Key, b: Key) -> float:
        """Score `a` as a hyponym of `b`: cos(a, b) + 0.3 tanh(breadth(b) - breadth(a))."""
        return float(self.entailments([self.get_index(a)], [self.get_index(b)])[0])

    def entailments(self, a_rows: ArrayLike, b_rows: ArrayLike) -> Float32Array:
        """Return `entailment` for each pair of row indices."""
        a, b = check_row_pairs(a_rows, b_rows, len(self))
        a_vectors, b_vectors = normalize_rows(self.vectors[a]), normalize_rows(self.vectors[b])
        cosines = np.einsum("...d,...d->...", a_vectors, b_vectors)
        return _compute_entailment(cosines, self.breadths[b] - self.breadths[a])

    def broader(self, word: Key, topn: int = 10) -> Ranking:
        """Return the likeliest hypernyms of `word`, with their entailment scores."""
        return self._rank_by_entailment(word, 1, topn)

    def narrower(self, word: Key, topn: int = 10) -> Ranking:
        """Return the likeliest hyponyms of `word`, with their entailment scores."""
        return self._rank_by_entailment(word, -1, topn)

    def _rank_by_entailment(self, word: Key, sign: int, topn: int) -> Ranking:
        """Rank the words that are broader than `word` if `sign` is 1, or narrower if it is -1."""
        differences = sign * (self.breadths - self.breadth(word))
        cosines = self._compute_cosines(self.get_vector(word, norm=True))
        scores = np.where(differences > 0, _compute_entailment(cosines, differences), -np.inf)
        ranking = self._rank_scores(scores, [word], topn)
        return [(other, score) for other, score in ranking if np.isfinite(score)]


def _compute_entailment(cosines: Float32Array, breadth_differences: NDArray[Any]) -> Float32Array:
    """Combine similarity and relative generality into the score of `GaussianModel.entailment`."""
    return np.asarray(cosines + _BREADTH_WEIGHT * np.tanh(breadth_differences), np.float32)
