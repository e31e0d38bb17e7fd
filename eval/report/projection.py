"""The word map: a force-directed 2D projection, and k-means clusters for its colours."""

import numpy as np
from numpy.typing import NDArray

from lexmill.numerics.top_k import find_nearest_neighbors, normalize_rows
from lexmill.numerics.types import Float32Array, IndexArray

Complex64Array = NDArray[np.complex64]
"""Points in the plane, as x + iy."""

_NEIGHBOR_COUNT = 10
_NEGATIVE_SAMPLE_COUNT = 8  # for each word, resampled at each step
_MAX_STEPS = 250


def project_to_2d(unit_vectors: Float32Array) -> Complex64Array:
    """Return a point for each vector, close to the points of its nearest neighbours.

    The forces are those of LargeVis. At an offset d, the k-th neighbour attracts with
    d / (k (1 + |d|²)), and a negative sample repels with 20 d / ((2 + |d|²) (1 + |d|²)).
    """
    count, rng = len(unit_vectors), np.random.default_rng(0)
    norms = np.ones(count, np.float32)
    neighbors = find_nearest_neighbors(unit_vectors, norms, unit_vectors, _NEIGHBOR_COUNT + 1)[0].T
    weights = 1 / np.arange(len(neighbors), dtype=np.float32).clip(1)[:, None]
    # Damp the steps of hubs, which are the neighbours of hundreds of words.
    damping = np.sqrt(np.bincount(neighbors.ravel(), minlength=count).clip(1)).astype(np.float32)
    points = _initialize_with_pca(unit_vectors, rng)
    for learning_rate in np.linspace(4, 0, min(_MAX_STEPS, 50 + count), dtype=np.float32):
        offsets = points[neighbors] - points
        attraction = offsets * (weights / (1 + _compute_squared_norms(offsets)))
        force = attraction.sum(0)
        np.subtract.at(force, neighbors.ravel(), attraction.ravel())
        offsets = points - points[rng.integers(count, size=(_NEGATIVE_SAMPLE_COUNT, count))]
        squared_norms = _compute_squared_norms(offsets)
        force += (offsets * (20 / ((2 + squared_norms) * (1 + squared_norms)))).sum(0)
        points += force * (learning_rate / damping)
    return points


def assign_clusters(unit_vectors: Float32Array, cluster_count: int) -> IndexArray:
    """Return each vector's cluster after ten iterations of spherical k-means."""
    centroids = unit_vectors[np.linspace(0, len(unit_vectors) - 1, cluster_count).astype(int)]
    for _ in range(10):
        clusters: IndexArray = (unit_vectors @ centroids.T).argmax(1)
        membership = (np.arange(cluster_count)[:, None] == clusters).astype(np.float32)
        centroids = normalize_rows(membership @ unit_vectors)
    return clusters


def _initialize_with_pca(unit_vectors: Float32Array, rng: np.random.Generator) -> Complex64Array:
    """Return two principal components by power iteration, jittered so that no points coincide."""
    centered = unit_vectors - unit_vectors.mean(0)
    points = np.zeros((len(unit_vectors), 2), np.float32)
    basis = rng.standard_normal(points.shape, np.float32)
    for _ in range(8):
        basis = np.linalg.qr(centered @ (centered.T @ basis))[0]
    points[:, : basis.shape[1]] = basis * np.sqrt(len(unit_vectors)) * 3
    points += rng.standard_normal(points.shape, np.float32) / 10
    return points.view(np.complex64).ravel()


def _compute_squared_norms(offsets: Complex64Array) -> Float32Array:
    return offsets.real**2 + offsets.imag**2
