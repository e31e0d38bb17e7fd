"""Every top-k selection equals a stable full sort."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

from lexmill.numerics import top_k


def make_tied_scores(seed):
    """Return (5, 3000) scores with nine distinct values."""
    scores = np.random.default_rng(seed).integers(-4, 5, (5, 3000)).astype("f4") / 4
    scores[0].sort()  # each block then outscores all previous blocks
    return scores


@pytest.mark.parametrize("k", [1, 7, 100, 5000])
def test_dense_selection_breaks_ties_by_index(monkeypatch, k):
    monkeypatch.setattr(top_k, "_BLOCK_ELEMENTS", 2000)
    scores = make_tied_scores(k)
    expected = np.argsort(-scores, kind="stable")[:, :k]
    rows, _ = top_k.find_nearest_neighbors(scores.T, np.ones(3000, "f4"), np.eye(5, dtype="f4"), k)
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_array_equal([top_k.select_top_k(row, k) for row in scores], expected)


@pytest.mark.parametrize("k", [1, 7, 100, 5000])
def test_sparse_selection_breaks_ties_by_index_and_applies_lower_bounds(k):
    scores, lower_bounds = make_tied_scores(k), np.float32([0, 0.25, 0.6, 1, 0])
    columns, values, offsets = top_k.select_sparse_top_k(csr_array(scores), k, lower_bounds)
    for row, bound, (start, stop) in zip(scores, lower_bounds, pairwise(offsets), strict=True):
        expected = np.argsort(-row, kind="stable")[: min(k, np.count_nonzero(row > bound))]
        np.testing.assert_array_equal(columns[start:stop], expected)
        np.testing.assert_array_equal(values[start:stop], row[expected])
