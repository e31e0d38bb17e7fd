"""Queries on box embeddings that were trained from (child, parent) edges."""

import functools

import numpy as np

from lexmill.io.node_names import normalize_name
from lexmill.models.arguments import Key, clamp_count
from lexmill.models.box import BoxModel
from lexmill.models.capabilities import SupportsHierarchy
from lexmill.numerics.types import Float32Array, Ranking

_LOG_PROBABILITY_THRESHOLD = np.log(0.9)  # in a large taxonomy, siblings often exceed 0.5


class TaxonomyModel(BoxModel, SupportsHierarchy):
    """The words are node names, which may contain spaces. `counts` holds the subtree sizes."""

    display_name = "Taxonomy boxes"
    is_trained_on_text = False

    def find_index(self, key: Key) -> int | None:
        """Return the row of a node name, exact or else normalized, or None if it is unknown."""
        if not isinstance(key, str):
            return super().find_index(key)
        row = self.key_to_index.get(key)
        return self._normalized_name_to_index.get(self._normalize_name(key)) if row is None else row

    def ancestors(self, name: Key, topn: int = 10) -> Ranking:
        """Return (x, P(x | name)): those above 0.9 by ascending volume, then by probability."""
        row = self.get_index(name)
        log_probabilities = self._compute_log_intersections([row]) - self.log_volumes[row]
        return self._rank_by_probability(log_probabilities, [row], topn, volume_sign=1)

    def descendants(self, name: Key, topn: int = 10) -> Ranking:
        """Return (x, P(name | x)): those above 0.9 by descending volume, then by probability."""
        return self.select(name, topn=topn)

    def _score_membership(self, included: list[int], excluded: list[int]) -> Float32Array:
        """Return ln P(all of `included` | x) + Σ ln(1 - P(e | x)) over e in `excluded`."""
        scores = self._compute_log_intersections(included) - self.log_volumes
        for row in excluded:
            complement = -np.expm1(self._compute_log_intersections([row]) - self.log_volumes)
            scores += np.log(np.maximum(complement, np.finfo(np.float32).tiny))
        return scores

    def _rank_selection(
        self, log_scores: Float32Array, query_rows: list[int], topn: int
    ) -> Ranking:
        return self._rank_by_probability(log_scores, query_rows, topn, volume_sign=-1)

    def _rank_by_probability(
        self, log_probabilities: Float32Array, query_rows: list[int], topn: int, volume_sign: int
    ) -> Ranking:
        """Rank by probability capped at 0.9, and break ties by ascending `volume_sign` x volume."""
        capped = np.minimum(log_probabilities, _LOG_PROBABILITY_THRESHOLD)
        order = np.lexsort((volume_sign * self.log_volumes, -capped))
        rows = order[: clamp_count(topn, "topn") + len(query_rows)]
        probabilities = np.exp(np.minimum(log_probabilities[rows], 0))
        return self._build_ranking(rows, probabilities, query_rows, topn)

    @functools.cached_property
    def _normalized_name_to_index(self) -> dict[str, int]:
        return {self._normalize_name(name): row for row, name in enumerate(self.index_to_key)}

    def _normalize_name(self, name: str) -> str:
        return normalize_name(name, self.settings["tokenizer"]["lowercase"])

    def _format_unknown_word_error(self, key: Key) -> str:
        advice = self._suggest_spellings(str(key)) or "check the table"
        return f"{key!r} is not in the taxonomy; {advice}"
