"""Cosine similarity and exact top-k selection over dense and sparse scores, in bounded memory.

Every selection returns the highest scores first, and breaks ties by the lowest index.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lexmill.errors import InputError
from lexmill.numerics.types import Float32Array, FloatArray, IndexArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BLOCK_ELEMENTS = 1 << 20  # scores computed at once; small enough for the CPU cache
_QUERY_BATCH_SIZE = 1024
_GROUP_SIZE = 32
_INITIAL_SCORE = -2  # below any cosine


def split_range(size: int, step: int) -> list[slice]:
    """Split `range(size)` into consecutive slices of `step` indices."""
    return [slice(start, start + step) for start in range(0, size, step)]


def compute_norms(vectors: Float32Array) -> Float32Array:
    """Return the L2 norms along the last axis. A zero vector gets 1, so its cosines are 0."""
    norms: Float32Array = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    _check_finite(norms.sum())
    norms += norms == 0
    return norms


def normalize_rows(vectors: Float32Array) -> Float32Array:
    """Scale each vector along the last axis to unit length. Zero vectors stay zero."""
    if vectors.ndim == 1:
        return vectors / (math.sqrt(_check_finite(vectors.dot(vectors))) or 1)
    return vectors / compute_norms(vectors)[..., None]


def compute_cosine(a: Float32Array, b: Float32Array) -> float:
    """Return the cosine similarity of two vectors, or 0 if either is zero."""
    return float(a.dot(b)) / (_check_finite(math.sqrt(a.dot(a)) * math.sqrt(b.dot(b))) or 1)


def _check_finite(norm: Any) -> float:
    """Return `norm` if it is finite. This detects NaN without another pass over the vectors."""
    if not math.isfinite(norm):
        raise InputError(
            "some vectors contain NaN or infinity, or overflow float32; use a model with finite"
            " weights"
        )
    return float(norm)


def select_top_k(scores: FloatArray, k: int) -> IndexArray:
    """Return the indices of the `k` highest values of the vector `scores`."""
    maxima, group_count = scores, len(scores) // _GROUP_SIZE
    if group_count > 2 * k:  # the k-th highest group maximum is a lower bound on the k-th score
        maxima = np.fmax.reduce(scores[: group_count * _GROUP_SIZE].reshape(_GROUP_SIZE, -1))
    threshold = np.partition(maxima, -k)[-k] if len(maxima) > k > 0 else -np.inf
    candidates = (scores >= threshold).nonzero()[0]
    return candidates[(-scores[candidates]).argsort(kind="stable")[:k]]


def select_sparse_top_k(
    matrix: "csr_array", k: int, lower_bounds: Float32Array | None = None
) -> tuple[IndexArray, Float32Array, list[int]]:
    """Return the `k` highest positive values of each row, as CSR (columns, values, offsets).

    A row's values must also exceed its entry in `lower_bounds`, if that is given.
    """
    values, offsets = matrix.data, matrix.indptr
    lengths = np.diff(offsets)
    if lower_bounds is None:
        lower_bounds = np.zeros(len(lengths), np.float32)
    thresholds = np.nextafter(lower_bounds, np.inf)
    # Partitioning a row pays off only if it removes enough candidates from the shared sort.
    for row in np.flatnonzero(lengths > k + _GROUP_SIZE).tolist():
        (row_values := values[offsets[row] : offsets[row + 1]].copy()).partition(-k)
        thresholds[row] = max(thresholds[row], row_values[-k])
    kept = np.flatnonzero(values >= np.repeat(thresholds, lengths))
    kept_offsets = np.searchsorted(kept, offsets)
    rows = np.repeat(np.arange(len(lengths)), np.diff(kept_offsets))
    # Positive floats sort like their bit patterns. With the row in the high bits, both sort keys
    # are nearly sorted already.
    row_bits = rows.astype(np.int64) << 32
    sort_keys = (row_bits + matrix.indices[kept], row_bits - values[kept].view(np.int32))
    kept = kept[np.lexsort(sort_keys)][np.arange(len(kept)) - kept_offsets[rows] < k]
    row_ends = np.cumsum(np.diff(kept_offsets).clip(max=k)).tolist()
    return matrix.indices[kept], values[kept], [0, *row_ends]


def find_nearest_neighbors(
    vectors: Float32Array, norms: Float32Array, queries: Float32Array, k: int
) -> tuple[IndexArray, Float32Array]:
    """Return the indices and cosines, each (queries, k), of the `vectors` nearest to each query.

    `queries` must have unit length, and `norms` are the norms of `vectors`.
    """
    shape = len(queries), min(k, len(vectors))
    indices, scores = np.zeros(shape, np.intp), np.full(shape, _INITIAL_SCORE, np.float32)
    for batch in split_range(len(queries), _QUERY_BATCH_SIZE):
        _merge_top_k(indices[batch], scores[batch], vectors, norms, queries[batch])
    return indices, scores


def _merge_top_k(
    top_indices: IndexArray,
    top_scores: Float32Array,
    vectors: Float32Array,
    norms: Float32Array,
    queries: Float32Array,
) -> None:
    """Scan `vectors` in blocks, and update `top_indices` and `top_scores` in place.

    Only cosines that reach a query's current k-th score are buffered for the next merge.
    """
    query_count, k = top_indices.shape
    thresholds = top_scores[:, -1:]
    pending: list[tuple[IndexArray, IndexArray, Float32Array]] = []
    pending_count = 0
    for rows in split_range(len(vectors), max(_BLOCK_ELEMENTS // query_count, k)):
        block, block_norms = vectors[rows], norms[rows]
        if query_count > vectors.shape[1]:  # normalizing the vectors is then the cheaper order
            cosines = queries @ (block / block_norms[:, None]).T
        else:
            cosines = queries @ block.T / block_norms
        is_candidate = cosines >= (thresholds if rows.start else np.partition(cosines, -k)[:, [-k]])
        query_ids, indices = np.divmod(np.flatnonzero(is_candidate), len(block))
        pending.append((query_ids, indices + rows.start, cosines[query_ids, indices]))
        pending_count += len(query_ids)
        if pending_count >= top_indices.size or rows.stop >= len(vectors):
            current = np.arange(query_count).repeat(k), top_indices.ravel(), top_scores.ravel()
            query_ids, indices, scores = map(np.concatenate, zip(current, *pending, strict=True))
            order = (4.0 * query_ids - scores).argsort(kind="stable")  # by query, then by score
            starts = query_ids[order].searchsorted(np.arange(query_count))
            kept = order[starts[:, None] + np.arange(k)]
            top_indices[:], top_scores[:] = indices[kept], scores[kept]
            pending, pending_count = [], 0
