"""Subwords on the GPU. As on the CPU, a chunk is one round.

Before the round, each of its words' input rows is composed from its n-grams. The composed rows
train as plain words, and afterwards each n-gram takes the sum of its words' changes.
"""

import functools
from typing import Any

import numpy as np
from numba_cuda_mlir import cuda
from numpy.typing import NDArray

from lexmill.numerics.types import Float32Array, Int64Array, UInt32Array
from lexmill.trainer.cuda.accumulator import Accumulator, accumulate_row, allocate_device_zeros
from lexmill.trainer.cuda.sampler import DeviceSample
from lexmill.trainer.cuda.warp import (
    ALL_LANES,
    ONE,
    WARP_SIZE,
    ZERO,
    add_scaled,
    broadcast,
    clear_vector,
    compile_kernel,
    count_warps,
    device_function,
    get_scanned_row,
    load_row,
    store_row,
)
from lexmill.trainer.kernels.embedding_bag import EmbeddingBags

CONTRACTION_FACTOR = np.float32(4)
"""A step's curvature is an estimate for the average direction; a round needs an upper bound."""
_HALF = np.float32(0.5)
_MAX_CHANGE = 4  # of one column of a word in a round, for the range of the fixed-point sums


class SubwordRounds:
    def __init__(
        self, words: Accumulator, bags: EmbeddingBags, row_rates: Float32Array, stride: int
    ) -> None:
        """The input rows of `words` become a cache of the vectors composed from `ngrams`."""
        max_sum = _MAX_CHANGE * max(int(np.bincount(bags.rows).max()), WARP_SIZE)
        scale = 2 ** (31 - max_sum.bit_length())
        self.ngrams = Accumulator(row_rates, stride, scale)
        self._words, self._bags = words, [cuda.to_device(array) for array in bags]
        word_count = len(bags.offsets) - 1
        self._is_active = allocate_device_zeros(word_count, np.int32)
        self._launch = _compile_round(stride)[count_warps(word_count), WARP_SIZE]

    def compose_inputs(self, sample: DeviceSample) -> None:
        """Fill the input rows of the words in `sample`."""
        mark = _mark_words[count_warps(sample.size), WARP_SIZE]
        mark(sample.words, sample.size, self._is_active)
        self._visit_words(is_scatter=False)

    def scatter_changes(self, ngram_step: float) -> None:
        """Add the changes of the composed rows to their n-grams."""
        self._visit_words(is_scatter=True)
        self.ngrams.apply_sums(ngram_step)

    def _visit_words(self, *, is_scatter: bool) -> None:
        words, ngrams = self._words, self.ngrams
        self._launch(
            *(self._is_active, words.table, words.contractions, *self._bags),
            *(ngrams.table, ngrams.sums, ngrams.curvatures, ngrams.scale, int(is_scatter)),
        )


@compile_kernel
def _mark_words(words: NDArray[np.int32], size: int, is_active: NDArray[np.int32]) -> None:
    position = cuda.blockIdx.x * WARP_SIZE + cuda.threadIdx.x
    if position < size:
        is_active[words[position]] = 1


@functools.cache
def _compile_round(stride: int) -> Any:
    width = count_warps(stride)

    def visit_words(
        is_active: NDArray[np.int32],
        inputs: Float32Array,
        contractions: Float32Array,
        offsets: Int64Array,
        rows: UInt32Array,
        weights: Float32Array,
        ngrams: Float32Array,
        sums: NDArray[np.int32],
        curvatures: NDArray[np.int32],
        scale: np.float32,
        is_scatter: int,
    ) -> None:
        """Compose each active word. Then store it, or scatter its difference from `inputs`."""
        composed, vector = cuda.local.array(width, np.float32), cuda.local.array(width, np.float32)
        lane_word, curvature = get_scanned_row(), ZERO
        is_pending = lane_word < len(is_active) and is_active[lane_word] != 0
        if is_pending and is_scatter:
            curvature = _compute_word_curvature(contractions[lane_word])
            is_active[lane_word], contractions[lane_word] = 0, ZERO
        pending = np.uint32(cuda.ballot_sync(ALL_LANES, is_pending))
        while pending:
            lane = cuda.ffs(pending) - 1
            pending = np.uint32(pending & (pending - 1))
            word = broadcast(np.int32(lane_word), lane)
            clear_vector(composed)
            for entry in range(offsets[word], offsets[word + 1]):
                load_row(vector, ngrams, rows[entry], stride)
                add_scaled(composed, weights[entry], vector)
            if is_scatter:
                load_row(vector, inputs, word, stride)
                add_scaled(vector, -ONE, composed)
                word_curvature = broadcast(curvature, lane)
                for entry in range(offsets[word], offsets[word + 1]):
                    accumulate_row(
                        sums, curvatures, rows[entry], vector, word_curvature, scale, stride
                    )
            else:
                store_row(composed, inputs, word, stride)

    return compile_kernel(visit_words)


@device_function
def _compute_word_curvature(contraction: np.float32) -> np.float32:
    """Return half of the share of its error that a word removed in the round, at most."""
    return np.float32(_HALF * (ONE - cuda.libdevice.fast_expf(-CONTRACTION_FACTOR * contraction)))
