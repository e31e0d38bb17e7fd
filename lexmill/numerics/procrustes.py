"""Orthogonal Procrustes: the rotation that best maps one vector space onto another."""

import functools
import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lexmill.errors import InputError
from lexmill.numerics.top_k import normalize_rows, split_range
from lexmill.numerics.types import Float32Array, IndexArray

MIN_ANCHOR_COUNT = 10_000
_BLOCK_ROWS = 4096


def limit_blas_threads() -> AbstractContextManager[object]:
    """Run BLAS and LAPACK on one thread, because their rounding depends on the thread count."""
    controller = _get_threadpool_controller()
    limit: AbstractContextManager[object] = controller.limit(limits=1, user_api="blas")
    return limit


@functools.cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def solve_procrustes(source: Float32Array, target: Float32Array) -> Float32Array:
    """Return the orthogonal (dim, dim) R that maximizes the sum of cos(source[i] @ R, target[i]).

    R = U Vᵀ, where U S Vᵀ is the SVD of source.T @ target with both row-normalized.
    """
    if source.shape != target.shape:
        raise InputError(f"source has shape {source.shape}, but target has shape {target.shape}")
    covariance = np.zeros((source.shape[1], source.shape[1]))
    with limit_blas_threads():
        for rows in split_range(len(source), _BLOCK_ROWS):
            covariance += normalize_rows(source[rows]).T @ normalize_rows(target[rows])
        left, _, right = np.linalg.svd(covariance)
        rotation: Float32Array = (left @ right).astype(np.float32)
    return rotation


def fit_rotation(
    source_words: Sequence[str],
    source_vectors: Float32Array,
    target_words: Sequence[str],
    target_vectors: Float32Array,
) -> Float32Array | None:
    """Return the rotation from the source space to the target's, or None if too few words match.

    Both vocabularies are in descending order of frequency. The anchors are the most frequent
    shared words, whose vectors vary least between runs.
    """
    dim = source_vectors.shape[1]
    source_rows, target_rows = find_shared_rows(source_words, target_words, get_anchor_count(dim))
    if len(source_rows) < get_min_pair_count(dim, len(source_words), len(target_words)):
        return None
    return solve_procrustes(source_vectors[source_rows], target_vectors[target_rows])


def rotate_vectors(vectors: Float32Array, rotation: Float32Array) -> Float32Array:
    """Return `vectors @ rotation`, with the same bytes for any BLAS thread count."""
    with limit_blas_threads():
        return vectors @ rotation


def find_shared_rows(
    words: Sequence[str], other_words: Sequence[str], limit: int | None = None
) -> tuple[IndexArray, IndexArray]:
    """Return the indices, in each list, of the first `limit` `words` that are in `other_words`."""
    other_rows = dict(zip(other_words, itertools.count()))
    pairs = ((row, other_rows[word]) for row, word in enumerate(words) if word in other_rows)
    rows: NDArray[Any] = np.fromiter(itertools.islice(pairs, limit), np.dtype((np.intp, 2)))
    return rows[:, 0], rows[:, 1]


def get_anchor_count(dim: int) -> int:
    """Return how many shared words to fit a rotation on."""
    return max(MIN_ANCHOR_COUNT, 10 * dim)


def get_min_pair_count(dim: int, *vocabulary_sizes: int) -> int:
    """Return how many pairs a rotation requires: `dim`, or a majority of a smaller vocabulary."""
    return min(dim, max(vocabulary_sizes) // 2 + 1)
