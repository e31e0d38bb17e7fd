"""Queries on box embeddings.

As in training, a box [z, Z] has the volume ∏ softplus(Z - z - 2γ) over its dimensions. Queries use
the hard intersection of the corners, so that P(x | x) = 1.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike

from lexmill.errors import InputError
from lexmill.models.arguments import KEY_TYPES, Key, KeyOrKeys, check_row_pairs, to_list
from lexmill.models.capabilities import SupportsContainment, SupportsEntailment, SupportsSpread
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import Float32Array, IndexArray, Ranking

LOWER, UPPER = "lower.npy", "upper.npy"

_BLOCK_ELEMENTS = 1 << 16
_EXCLUSION_WEIGHT = 0.65  # at 1, distance from the excluded words alone would rank a word high
_RARITY_PENALTY = 0.15


def compute_log_volume(widths: Float32Array) -> Float32Array:
    """Return the log volumes of boxes with `widths` (..., dim), which are negative if disjoint."""
    x = widths - np.float32(2 * np.euler_gamma)
    # Below -20, ln softplus(x) is x; above 20, softplus(x) is x.
    sides = np.log1p(np.exp(np.clip(x, -20, 20))) + np.maximum(x - 20, 0)
    log_volume: Float32Array = (np.log(sides) + np.minimum(x + 20, 0)).sum(-1)
    return log_volume


class BoxModel(Model, SupportsContainment, SupportsEntailment, SupportsSpread):
    """Each word is an axis-aligned box. `vectors` holds the centers."""

    display_name = "Boxes"

    @property
    def lower(self) -> Float32Array:
        """(words, dim): the minimum corners."""
        return self.tables[LOWER]

    @property
    def upper(self) -> Float32Array:
        """(words, dim): the maximum corners."""
        return self.tables[UPPER]

    @functools.cached_property
    def log_volumes(self) -> Float32Array:
        """(words,): the natural logarithm of each box's volume."""
        return self._compute_log_intersections([])

    def compute_spreads(self, rows: IndexArray) -> Float32Array:
        """Return the log volumes of `rows`, without reading the other boxes."""
        return compute_log_volume(self.upper[rows] - self.lower[rows])

    def probability(self, b: KeyOrKeys, given: KeyOrKeys) -> float:
        """Return P(b | given) = Vol(b ∩ given) / Vol(given). A list means its intersection."""
        event_rows, condition_rows = self._get_indices(b), self._get_indices(given)
        log_joint, log_condition = (
            compute_log_volume(self.upper[rows].min(0) - self.lower[rows].max(0))
            for rows in (event_rows + condition_rows, condition_rows)
        )
        return min(1.0, float(np.exp(float(log_joint - log_condition))))

    def entailment(self, a: Key, b: Key) -> float:
        """Return ln P(b | a): 0 if the box of `b` contains that of `a`, and otherwise negative."""
        return float(self.entailments([self.get_index(a)], [self.get_index(b)])[0])

    def entailments(self, a_rows: ArrayLike, b_rows: ArrayLike) -> Float32Array:
        """Return `entailment` for each pair of row indices."""
        a, b = check_row_pairs(a_rows, b_rows, len(self))
        lower, upper = self.lower[a], self.upper[a]
        intersection = np.minimum(upper, self.upper[b]) - np.maximum(lower, self.lower[b])
        return compute_log_volume(intersection) - compute_log_volume(upper - lower)

    def select(self, words: KeyOrKeys, without: KeyOrKeys = (), topn: int = 10) -> Ranking:
        """Rank words by their overlap with all of `words` and with none of `without`."""
        included, excluded = self._get_indices(words), self._get_indices(without, allow_empty=True)
        log_scores = self._score_membership(included, excluded)
        return self._rank_selection(log_scores, included + excluded, topn)

    def _score_membership(self, included: list[int], excluded: list[int]) -> Float32Array:
        """Return each box's log overlap with the intersection of the `included` rows, penalized
        by its log overlaps with the `excluded` rows. Overlap is Vol(x ∩ y) / sqrt(Vol(x) Vol(y)).

        In high dimensions two boxes share a negligible fraction of their volume, so an exact set
        difference would not change the ranking. Words rarer than the included ones are penalized,
        because a box that is still near its initialization overlaps every other.
        """

        def compute_log_overlaps(rows: list[int]) -> Float32Array:
            intersections = self._compute_log_intersections(rows)
            return intersections - (self.log_volumes + float(intersections[rows[0]])) / 2

        scores = compute_log_overlaps(included)
        for row in excluded:
            scores -= _EXCLUSION_WEIGHT / len(excluded) * compute_log_overlaps([row])
        if self.counts is not None:
            counts = np.maximum(self.counts, 1)  # a word of `vocab.file` may have count 0
            relative_counts = np.minimum(counts / counts[included].min(), 1)
            scores += _RARITY_PENALTY * np.log(relative_counts, dtype="f4")
        return scores

    def _compute_log_intersections(self, rows: list[int]) -> Float32Array:
        """Return (words,): the log volume of each box's intersection with all boxes of `rows`."""
        lower = self.lower[rows].max(0, initial=-np.inf)
        upper = self.upper[rows].min(0, initial=np.inf)
        widths = (
            np.minimum(self.upper[block], upper) - np.maximum(self.lower[block], lower)
            for block in split_range(len(self), _BLOCK_ELEMENTS // self.vector_size + 1)
        )
        return np.concatenate([*map(compute_log_volume, widths)])

    def _rank_selection(
        self, log_scores: Float32Array, query_rows: list[int], topn: int
    ) -> Ranking:
        """Return the `topn` best words other than `query_rows`, with exponentiated scores."""
        ranking = self._rank_scores(log_scores, query_rows, topn)
        return [(word, float(np.exp(log_score))) for word, log_score in ranking]

    def _get_indices(self, keys: KeyOrKeys, allow_empty: bool = False) -> list[int]:
        """Return the row indices of one key or of a list of keys."""
        key_list = [keys] if isinstance(keys, KEY_TYPES) else to_list(keys, "words")
        if not key_list and not allow_empty:
            raise InputError("the query is empty; give at least one word")
        return [self.get_index(key) for key in key_list]
