"""Queries on Gaussian mixture embeddings: word senses and their disambiguation."""

import functools

import numpy as np

from lexmill.models.arguments import Key
from lexmill.models.capabilities import SupportsSenses
from lexmill.models.gaussian import GaussianModel, compute_energy, compute_temperature
from lexmill.models.text_vectors import tokenize_text
from lexmill.numerics.top_k import compute_norms, normalize_rows
from lexmill.numerics.types import Float32Array, IndexArray, Ranking

SENSE_MEANS = "sense_means.npy"
SENSE_VARIANCES = "sense_variances.npy"
SENSE_WEIGHTS = "sense_weights.npy"
CONTEXT_MEANS = "context_means.npy"
CONTEXT_VARIANCES = "context_variances.npy"
KEEP_PROBABILITIES = "keep_chances.npy"

_MIN_SENSE_WEIGHT = 0.03  # a sense with less weight is never returned as a neighbor


class MixtureModel(GaussianModel, SupportsSenses):
    """Each word is a mixture with one Gaussian per sense, in descending order of weight.

    `vectors` and `variances` are weighted averages over the senses. A word too rare to be split
    has weight 1 on its first sense, and the others are copies of it.
    """

    display_name = "Gaussian mixtures"

    @property
    def sense_weights(self) -> Float32Array:
        """(words, senses): the fraction of a word's occurrences assigned to each sense."""
        return self.tables[SENSE_WEIGHTS]

    @property
    def sense_vectors(self) -> Float32Array:
        """(words, senses, dim): the means."""
        return self.tables[SENSE_MEANS].reshape(*self.sense_weights.shape, -1)

    @property
    def sense_variances(self) -> Float32Array:
        """(words, senses, dim): the variances."""
        stored = self.tables[SENSE_VARIANCES].reshape(*self.sense_weights.shape, -1)
        return np.broadcast_to(stored, self.sense_vectors.shape)

    def sense_neighbours(self, word: Key, topn: int = 10) -> list[Ranking]:
        """For each sense of `word`, rank the other words by the cosine of their nearest sense."""
        queries = normalize_rows(self.sense_vectors[self.get_index(word)])
        cosines = self.sense_vectors.reshape(-1, self.vector_size) @ queries.T
        cosines = cosines.reshape(len(self), -1, len(queries)) / self._sense_norms[..., None]
        cosines[self.sense_weights < _MIN_SENSE_WEIGHT] = -1
        return [self._rank_scores(scores, [word], topn) for scores in cosines.max(1).T]

    def sense_probabilities(self, word: Key, context: str) -> Float32Array:
        """Return (senses,): the posterior over the senses of `word` in the text `context`.

        With no known context word, this is the prior, `sense_weights`.
        """
        row, settings = self.get_index(word), self.settings["mixture"]
        context_rows, context_weights = self._select_context(row, context, settings["reach"])
        energies = compute_energy(
            settings["energy"],
            self.sense_vectors[row, :, None],
            self.sense_variances[row, :, None],
            self.tables[CONTEXT_MEANS][context_rows],
            self.tables[CONTEXT_VARIANCES][context_rows],
        )
        prior = self.sense_weights[row]
        scale = settings["sharpness"] * compute_temperature(self.vector_size)
        log_likelihoods = np.where(prior > 0, scale * energies @ context_weights, -np.inf)
        unnormalized = prior * np.exp(log_likelihoods - log_likelihoods.max())
        posterior: Float32Array = unnormalized / unnormalized.sum()
        return posterior

    @functools.cached_property
    def _sense_norms(self) -> Float32Array:
        return compute_norms(self.sense_vectors)

    def _select_context(
        self, row: int, text: str, window_radius: int
    ) -> tuple[IndexArray, Float32Array]:
        """Return the rows of the context words of `row`, and their subsampling keep probabilities.

        The window is centered on the occurrence nearest the middle of `text`, and covers
        `window_radius` expected kept tokens on each side. With no occurrence, it is all of `text`.
        """
        tokens = tokenize_text(self, text)
        rows = np.array([self.get_index(token, -1) for token in tokens], np.intp)
        weights = np.where(rows < 0, 0, self.tables[KEEP_PROBABILITIES][rows, 0])
        if len(occurrences := np.flatnonzero(rows == row)):
            center = occurrences[np.abs(occurrences - len(rows) // 2).argmin()]
            weights[center] = 0
            for side in (weights[center:], weights[center::-1]):
                side[side.cumsum() > window_radius] = 0
        return rows[weights > 0], weights[weights > 0]
