"""The inner training loop: draw negatives for a list of pairs, then train it by minibatches.

All targets in a list belong to one partition, and the negatives are drawn from that partition.
"""

from typing import NamedTuple

import numpy as np

from lexmill.jit import inline_function
from lexmill.numerics.types import Float32Array, UInt32Array
from lexmill.trainer.data.partitioning import Partitioning
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.rng import U64, random_bits, sample_alias_table
from lexmill.trainer.kernels.sgd_step import KernelSpec, train_minibatch
from lexmill.trainer.runtime.allocation import PAGE_ELEMENTS, GrowableBuffer, allocate_zeros

# Row n is the mask for n real pairs: n ones, then zeros.
_PAIR_MASKS = np.tri(MINIBATCH_SIZE + 1, MINIBATCH_SIZE, -1, np.float32)
# Entry n is for n equal rows in a minibatch. Up to 2 are common in ordinary text.
_REPEAT_DAMPING = np.array([1 if n <= 2 else 1 / n for n in range(MINIBATCH_SIZE + 1)], np.float32)


class ThreadScratch(NamedTuple):
    """Per-thread work arrays, indexed first by thread. A learner fills the first two."""

    input_rows: UInt32Array
    target_rows: UInt32Array
    negative_rows: UInt32Array
    step_scratch: Float32Array
    loss_sums: Float32Array
    negatives_per_minibatch: int
    """0 for the softmax, whose `negative_rows` always list every word."""
    damps_targets: bool = False
    """Count repeats among the targets. CBOW sets it: its inputs are contexts and never repeat."""


class ScratchAllocator:
    """Owns the buffers behind `ThreadScratch`, and reuses them for every chunk."""

    def __init__(self, spec: KernelSpec, thread_count: int) -> None:
        self._spec, self._thread_count = spec, thread_count
        self._row_buffers = [GrowableBuffer((), np.uint32) for _ in range(3)]
        step_floats = _round_up_to_pages(sum(spec.scratch_sizes))
        self._step_scratch = allocate_zeros((thread_count, step_floats), np.float32)
        self._loss_sums = allocate_zeros((thread_count, PAGE_ELEMENTS), np.float32)

    def allocate_scratch(self, max_pair_count: int) -> ThreadScratch:
        """Return scratch for up to `max_pair_count` pairs per thread, valid until the next call."""
        # One more minibatch for padding, and two for prefetching and whole-vector writes.
        minibatch_count = max_pair_count // MINIBATCH_SIZE + 3
        draw_count = 0 if self._spec.loss == "softmax" else self._spec.negative_count
        pair_capacity = minibatch_count * MINIBATCH_SIZE
        negative_capacity = minibatch_count * draw_count or 2 * self._spec.negative_count
        sizes = map(_round_up_to_pages, (pair_capacity, pair_capacity, negative_capacity))
        input_rows, target_rows, negative_rows = (
            buffer.reserve(self._thread_count * size).reshape(self._thread_count, -1)
            for buffer, size in zip(self._row_buffers, sizes, strict=True)
        )
        if not draw_count:
            negative_rows[:] = np.arange(negative_rows.shape[1]) % self._spec.negative_count
        return ThreadScratch(
            input_rows, target_rows, negative_rows, self._step_scratch, self._loss_sums, draw_count
        )


def _round_up_to_pages(element_count: int) -> int:
    return -(-element_count // PAGE_ELEMENTS) * PAGE_ELEMENTS


@inline_function
def draw_negatives(
    scratch: ThreadScratch,
    thread_index: int,
    pair_count: int,
    partitioning: Partitioning,
    partition: int,
    random_key: np.uint64,
) -> None:
    """Fill the thread's `negative_rows` from `partition`, and pad its pairs to full minibatches."""
    minibatch_count = -(-pair_count // MINIBATCH_SIZE)
    for index in range(pair_count, minibatch_count * MINIBATCH_SIZE):
        scratch.input_rows[thread_index, index] = scratch.input_rows[thread_index, index - 1]
        scratch.target_rows[thread_index, index] = scratch.target_rows[thread_index, index - 1]
    first_row, negatives = partitioning.row_bounds[partition], scratch.negative_rows[thread_index]
    table = partitioning.alias_tables[first_row : partitioning.row_bounds[partition + 1]]
    for n in range(minibatch_count * scratch.negatives_per_minibatch):
        negatives[U64(n)] = first_row + sample_alias_table(random_bits(random_key, n), table)


@inline_function
def _compute_repeat_damping(rows: UInt32Array, start: int, pair_count: int) -> np.float32:
    """Return the factor on the learning rate of the minibatch that begins at `rows[start]`.

    A minibatch's gradients are computed from the same weights and then summed, so n copies of one
    pair take one step at n times the rate. A run of repeated tokens would diverge.
    """
    repeat_count = 0
    for offset in range(MINIBATCH_SIZE):
        repeat_count += (rows[U64(start + offset)] == rows[U64(start)]) & (offset < pair_count)
    return np.float32(_REPEAT_DAMPING[U64(repeat_count)])


@inline_function
def train_pairs(
    spec: KernelSpec,
    inputs: Float32Array,
    outputs: Float32Array,
    partitioning: Partitioning,
    partition: int,
    scratch: ThreadScratch,
    thread_index: int,
    pair_count: int,
    learning_rate: np.float32,
    random_key: np.uint64,
) -> float:
    """Train the first `pair_count` pairs in the thread's scratch, and return their summed loss.

    Call `draw_negatives` first. The embedding tables `inputs` and `outputs` are updated in place.
    """
    input_rows, target_rows = scratch.input_rows[thread_index], scratch.target_rows[thread_index]
    negative_rows = scratch.negative_rows[thread_index]
    step_scratch, loss_sum = scratch.step_scratch[thread_index], scratch.loss_sums[thread_index]
    total_loss = 0.0
    damped_rows = target_rows if scratch.damps_targets else input_rows
    for minibatch in range(-(-pair_count // MINIBATCH_SIZE)):
        start = minibatch * MINIBATCH_SIZE
        negatives_start = minibatch * scratch.negatives_per_minibatch
        rows = input_rows[start:], target_rows[start:], negative_rows[negatives_start:]
        size = min(MINIBATCH_SIZE, pair_count - start)
        weights = (
            _PAIR_MASKS[size],
            learning_rate * _compute_repeat_damping(damped_rows, start, size),
            partitioning.noise_weights[partition],
            partitioning.log_noise_ratios,
        )
        bits = random_bits(random_key, -2 - minibatch)  # `draw_negatives` uses counters from 0 up
        skip = bits < partitioning.skip_probabilities[partition] * 2.0**64
        train_minibatch((spec, inputs, outputs, *rows, *weights, skip, loss_sum, step_scratch))
        # Move the float32 sums to a float64 before they lose precision.
        if minibatch % 256 == 255 or start + MINIBATCH_SIZE >= pair_count:
            for lane in range(MINIBATCH_SIZE):
                total_loss += loss_sum[lane]
                loss_sum[lane] = 0
    return total_loss
