"""Linear transforms of a newly trained skip-gram or CBOW model: whitening and alignment."""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np

from lexmill.models.base import StoredModel
from lexmill.models.keyed_vectors import OUTPUTS, VECTORS, Model
from lexmill.models.serialization import BlockMatrix, TrainingResult
from lexmill.models.subwords import NGRAM_INDEX
from lexmill.numerics.procrustes import fit_rotation, limit_blas_threads, rotate_vectors
from lexmill.numerics.types import Float32Array

log = logging.getLogger(__name__)

_FIT_WORD_COUNT = 30_000  # a transform is fitted to the vectors of the most frequent words
_MIN_RELATIVE_VARIANCE = 1e-3  # relative to the mean variance; limits the scaling of flat axes

type VectorTransform = Callable[[Float32Array], Float32Array]


def whiten_vectors(result: TrainingResult, power: float) -> TrainingResult:
    """Apply PCA whitening, v -> (v - m) C^-power, with the frequent words' mean and covariance.

    Without it, a few axes that encode mostly frequency and topic dominate the cosines. The outputs
    get the inverse transform, which preserves their dot products with the centred vectors.
    After a warm start, `power` is reduced by the share that came from a whitened model.
    """
    power *= 1 - result.settings.get("init", {}).get("whitened_share", 0)
    frequent = _peek_frequent_vectors(result).astype(np.float64)
    mean = frequent.mean(0)
    with limit_blas_threads():
        variances, axes = np.linalg.eigh((frequent - mean).T @ (frequent - mean))
        scales = np.maximum(variances / (variances.mean() or 1), _MIN_RELATIVE_VARIANCE) ** -power
        forward, inverse = ((axes * s @ axes.T).astype(np.float32) for s in (scales, 1 / scales))
    centre = mean.astype(np.float32)
    return _transform_matrices(
        result,
        lambda inputs: rotate_vectors(inputs - centre, forward),
        lambda outputs: rotate_vectors(outputs, inverse),
    )


def fit_alignment(
    result: TrainingResult, baseline: StoredModel, baseline_name: str
) -> Float32Array | None:
    """Return the orthogonal Procrustes rotation onto `baseline`, or warn and return None.

    Only models that score by dot products, and so have output vectors, are invariant to rotation.
    """
    rotation = None
    if (
        OUTPUTS in result.matrices
        and type(baseline) is Model
        and baseline.vector_size == result.settings["train"]["dim"]
    ):
        frequent = _peek_frequent_vectors(result)
        words = result.vocabulary["word"][: len(frequent)].to_pylist()
        rotation = fit_rotation(words, frequent, baseline.index_to_key, baseline.vectors)
    if rotation is None:
        log.warning(
            "the new model is not aligned to %s, so stored vectors are not comparable with it: both"
            " must be skip-gram or CBOW, with the same train.dim and with words in common",
            baseline_name,
        )
    return rotation


def rotate_model(result: TrainingResult, rotation: Float32Array) -> TrainingResult:
    """Apply the (dim, dim) `rotation` to the word, n-gram and output vectors."""

    def rotate_block(block: Float32Array) -> Float32Array:
        return rotate_vectors(block, rotation)

    return _transform_matrices(result, rotate_block, rotate_block)


def _peek_frequent_vectors(result: TrainingResult) -> Float32Array:
    """Return the first `_FIT_WORD_COUNT` vectors, and put their blocks back in the iterator."""
    row_count, blocks = result.matrices[VECTORS]
    remaining, peeked = iter(blocks), list[Float32Array]()
    while sum(map(len, peeked)) < _FIT_WORD_COUNT and (block := next(remaining, None)) is not None:
        peeked.append(block)
    result.matrices[VECTORS] = BlockMatrix(row_count, chain(peeked, remaining))
    return np.concatenate(peeked)[:_FIT_WORD_COUNT]


def _transform_matrices(
    result: TrainingResult, input_transform: VectorTransform, output_transform: VectorTransform
) -> TrainingResult:
    """Lazily apply one transform to the word and n-gram vectors, and the other to the outputs."""
    matrices = dict(result.matrices)
    for name, (row_count, blocks) in result.matrices.items():
        if name != NGRAM_INDEX:
            transform = output_transform if name == OUTPUTS else input_transform
            matrices[name] = BlockMatrix(row_count, map(transform, blocks))
    return replace(result, matrices=matrices)
