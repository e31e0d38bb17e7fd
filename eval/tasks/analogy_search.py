"""Exact analogy search by branch and bound, in bounded memory.

3CosAdd and 3CosMul both combine a term of c with a term of (a, b), and questions share few words
and pairs. So each term is computed once, and its maximum over a group of candidates bounds every
score in the group. A question scores only the groups whose bound reaches its correct answer's
score, and stops as soon as a candidate exceeds that score.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lexmill.models.keyed_vectors import COSMUL_EPSILON
from lexmill.numerics.top_k import normalize_rows
from lexmill.numerics.types import BoolArray, Float32Array, IndexArray

_BATCH_SIZE = 8192
_MAX_COSINE_COUNT = 1 << 19  # in memory at once
_GROUP_SIZE = 16
_TOLERANCE = 1e-4  # exceeds the rounding difference between two matrix products


def solve_analogies(
    candidates: Float32Array,
    query_indices: IndexArray,
    queries: Float32Array,
    triples: IndexArray,
    answers: IndexArray,
) -> BoolArray:
    """Return (2, questions): whether the top candidate by 3CosAdd, and by 3CosMul, is correct.

    `triples` is (questions, 3): a, b and c as rows of the unit vectors `queries`. `answers` is
    (n, 2): a question and a correct candidate. `query_indices` maps each candidate to the query
    that is the same word, or to -1, so that a question's own words can be excluded.
    """
    correct = np.zeros((2, len(triples)), bool)
    for start in range(0, len(triples), _BATCH_SIZE):
        used, local_triples = np.unique(triples[start : start + _BATCH_SIZE], return_inverse=True)
        local_triples = local_triples.reshape(-1, 3)
        local_indices = np.full(len(queries) + 1, -1)
        local_indices[used] = np.arange(len(used))
        pairs, pair_indices = np.unique(local_triples[:, :2], axis=0, return_inverse=True)
        batch = _QuestionBatch(
            candidates,
            local_indices[query_indices],
            queries[used],
            pairs,
            pair_indices.ravel(),
            local_triples[:, 2],
        )
        questions, rows = answers[answers[:, 0] // _BATCH_SIZE == start // _BATCH_SIZE].T
        best_rows = batch.find_best_candidates(batch.compute_thresholds(questions - start, rows))
        methods, matches = np.nonzero(best_rows[:, questions - start] == rows)
        correct[methods, questions[matches]] = True
    return correct


@dataclass(frozen=True)
class _QuestionBatch:
    candidates: Float32Array
    query_indices: IndexArray
    queries: Float32Array
    pairs: IndexArray
    """(distinct pairs, 2): a and b, as rows of `queries`."""
    pair_indices: IndexArray
    """Each question's row of `pairs`."""
    c_indices: IndexArray
    """Each question's c, as a row of `queries`."""

    def compute_thresholds(self, questions: IndexArray, rows: IndexArray) -> Float32Array:
        """Return (2, batch size): each question's best score among its correct `rows`."""
        thresholds = np.full((2, len(self.c_indices)), -np.inf, np.float32)
        distinct_rows, row_codes = np.unique(rows, return_inverse=True)
        for start in range(0, len(distinct_rows), self._block_size):
            in_block = (start <= row_codes) & (row_codes < start + self._block_size)
            q, columns = questions[in_block], row_codes[in_block] - start
            terms = self._compute_terms(distinct_rows[start : start + self._block_size])
            for threshold, (combine, c_terms, pair_terms) in zip(thresholds, terms, strict=True):
                scores = combine(
                    c_terms[self.c_indices[q], columns], pair_terms[self.pair_indices[q], columns]
                )
                np.maximum.at(threshold, q, scores)
        return thresholds

    def find_best_candidates(self, thresholds: Float32Array) -> IndexArray:
        """Return (2, batch size): the top candidate, or any that clearly exceeds the threshold."""
        best_scores, best_rows = thresholds - _TOLERANCE, np.full(thresholds.shape, -1)
        c, pair = self.c_indices, self.pair_indices
        for rows in self._iterate_blocks():
            for method, (combine, *terms) in enumerate(self._compute_terms(rows)):
                c_terms, pair_terms = (term.reshape(len(term), _GROUP_SIZE, -1) for term in terms)
                best = best_scores[method]
                active = np.flatnonzero(best < thresholds[method] + _TOLERANCE)
                bounds = combine(c_terms.max(1)[c[active]], pair_terms.max(1)[pair[active]])
                hits, groups = np.divmod(
                    np.flatnonzero(bounds > best[active, None]), bounds.shape[1]
                )
                q = active[hits]
                scores = combine(c_terms[c[q], :, groups], pair_terms[pair[q], :, groups])
                hits, members = np.divmod(np.flatnonzero(scores > best[q, None]), _GROUP_SIZE)
                q, improved = q[hits], scores[hits, members]
                np.maximum.at(best, q, improved)
                is_best = improved == best[q]
                improved_rows = rows.reshape(_GROUP_SIZE, -1)[members, groups[hits]]
                best_rows[method, q[is_best]] = improved_rows[is_best]
        # A question's own words score -inf by 3CosAdd and 0 by 3CosMul.
        return np.where(best_scores > [[-np.inf], [0]], best_rows, -1)

    def _compute_terms(
        self, rows: IndexArray
    ) -> Iterator[tuple[np.ufunc, Float32Array, Float32Array]]:
        """Yield (operation, terms of c, terms of (a, b)) for 3CosAdd, and then for 3CosMul.

        The terms have a column for each candidate in `rows`, and are masked where it is a, b or c.
        """
        cosines = self.queries @ normalize_rows(self.candidates[rows]).T
        columns = np.flatnonzero(self.query_indices[rows] >= 0)
        same_word, (a, b) = (self.query_indices[rows[columns]], columns), self.pairs.T
        cosines[same_word] = np.inf
        a_cosines = cosines[a]
        cosines[same_word] = -np.inf
        yield np.add, cosines, cosines[b] - a_cosines
        cosines += 1  # twice the usual (1 + cosine)/2, which preserves the order
        cosines[same_word] = 0
        yield np.multiply, cosines, cosines[b] / (a_cosines + (1 + 2 * COSMUL_EPSILON))

    @property
    def _block_size(self) -> int:
        """The number of candidates scored at once; a multiple of `_GROUP_SIZE`."""
        row_count = max(len(self.queries), len(self.pairs), len(self.c_indices) // _GROUP_SIZE)
        return max(_MAX_COSINE_COUNT // row_count // _GROUP_SIZE, 1) * _GROUP_SIZE

    def _iterate_blocks(self) -> Iterator[IndexArray]:
        """Yield blocks of candidate indices. The last is padded by repeating its last index."""
        count = len(self.candidates)
        for start in range(0, count, self._block_size):
            size = min(self._block_size, -((start - count) // _GROUP_SIZE) * _GROUP_SIZE)
            yield np.minimum(np.arange(start, start + size), count - 1)
