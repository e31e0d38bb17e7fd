"""Semantic drift of each word between two vector spaces, relative to the noise between them.

Two runs on the same corpus also differ, most of all for rare words and along certain directions.
Most words keep their meaning, so that noise can be estimated from the two models themselves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lexmill.numerics.procrustes import get_anchor_count, solve_procrustes
from lexmill.numerics.top_k import normalize_rows, split_range
from lexmill.numerics.types import Float32Array, Float64Array, IndexArray

_BLOCK_ROWS = 4096
_MIN_BIN_SIZE = 100  # words in a frequency bin, which share one noise estimate
_BIN_GROWTH = 1.3
_MIN_DISTANCE = 1e-3  # rounding in a text file can move a unit vector this far
_MAD_TO_DEVIATION = 1.4826
_MIN_DEVIATION = 0.05


class Drift(NamedTuple):
    scores: Float64Array
    """Each word's z-score among words of similar frequency; 0 if its vector is unchanged."""
    cosines: Float64Array
    """The cosine between each word's two vectors, after the rotation."""


def compute_drift(
    old_vectors: Float32Array, old_rows: IndexArray, new_vectors: Float32Array, new_rows: IndexArray
) -> Drift:
    """Compare `old_vectors[old_rows]` with `new_vectors[new_rows]`, most frequent words first."""
    dim = max(old_vectors.shape[1], new_vectors.shape[1])
    read_old = _make_row_reader(old_vectors, old_rows, dim)
    read_new = _make_row_reader(new_vectors, new_rows, dim)
    anchors = slice(get_anchor_count(dim))
    x, y = read_old(anchors), read_new(anchors)
    rotation = solve_procrustes(x, y)
    # Refit without the outliers: a word that did drift would add its direction to the noise.
    residuals = np.linalg.norm(x @ rotation - y, axis=1)
    is_inlier = residuals <= np.quantile(residuals, 0.95, method="higher")
    rotation = solve_procrustes(x[is_inlier], y[is_inlier])
    x, y = x[is_inlier] @ rotation, y[is_inlier]
    # Center both spaces: the component along the mean encodes frequency more than meaning.
    old_mean, new_mean = x.mean(0), y.mean(0)
    axes = _compute_stable_axes(normalize_rows(x - old_mean), normalize_rows(y - new_mean))

    distances, cosines = np.empty((2, len(old_rows)))
    for block in split_range(len(old_rows), _BLOCK_ROWS):
        x, y = read_old(block) @ rotation, read_new(block)
        cosines[block] = np.einsum("wd,wd->w", x, y)
        displacements = normalize_rows(x - old_mean) - normalize_rows(y - new_mean)
        distances[block] = np.linalg.norm(displacements @ axes, axis=1)
    scores = _compute_robust_z_scores(np.log(distances.clip(_MIN_DISTANCE)))
    return Drift(np.where(distances > _MIN_DISTANCE, scores, 0), cosines.clip(-1, 1))


def _make_row_reader(
    vectors: Float32Array, rows: IndexArray, dim: int
) -> Callable[[slice], Float32Array]:
    """Return a function from a slice of `rows` to their unit vectors, zero-padded to `dim`."""
    padding = [(0, 0), (0, dim - vectors.shape[1])]
    return lambda block: np.pad(normalize_rows(vectors[rows[block]]), padding)


def _compute_stable_axes(x: Float32Array, y: Float32Array) -> Float32Array:
    """Return (dim, dim/2): the directions in which the paired rows of `x` and `y` agree best.

    They are the top generalized eigenvectors of the covariances of x + y and x - y. Each is scaled
    so that a squared displacement counts as its ratio to the noise variance, times √eigenvalue.
    """
    pair_count, dim = x.shape
    residuals = (x - y).astype(np.float64)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / pair_count)
    # Shrink toward the identity, because few pairs give a poor estimate of the covariance.
    variances += variances.mean() * dim / pair_count + _MIN_DISTANCE**2 / dim
    whitening = axes * np.sqrt(variances.mean() / variances)
    signal = (x + y) @ whitening
    eigenvalues, eigenvectors = np.linalg.eigh(signal.T @ signal)
    scales = (eigenvalues.clip(0) / (eigenvalues[-1] or 1)) ** 0.25
    stable_axes: Float64Array = whitening @ eigenvectors * scales
    return stable_axes[:, dim // 2 :].astype(np.float32)


def _compute_robust_z_scores(values: Float64Array) -> Float64Array:
    """Standardize `values` by the median and MAD of geometrically growing bins of their index."""
    edges = [0]
    last_edge = len(values) - _MIN_BIN_SIZE
    while (edge := max(edges[-1] + _MIN_BIN_SIZE, int(edges[-1] * _BIN_GROWTH))) <= last_edge:
        edges.append(edge)
    bin_centers = (np.array(edges) + np.array([*edges[1:], len(values)])) / 2

    def interpolate_medians(series: Float64Array) -> Float64Array:
        medians = [np.median(bin_values) for bin_values in np.split(series, edges[1:])]
        return np.interp(np.arange(len(series)), bin_centers, medians)

    residuals = values - interpolate_medians(values)
    deviations = _MAD_TO_DEVIATION * interpolate_medians(np.abs(residuals))
    scores: Float64Array = residuals / deviations.clip(_MIN_DEVIATION)
    return scores
