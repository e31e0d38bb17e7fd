"""CBOW: the mean of a window's input rows predicts its centre word.

A context spans partitions, so contexts are embedding bags, trained in rounds of a few thousand.
The partitions are divided into one worker group per thread, and a round has two phases:

1. Each group composes and trains the contexts whose centre word it owns. The step overwrites each
   context with its update.
2. Each group adds those updates to the input rows that it owns. As in word2vec, every row of a
   context gets the whole update.

Each row receives its updates in text order, so the result does not depend on the groups.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexmill.config import TrainSettings
from lexmill.jit import inline_function, kernel
from lexmill.numerics.types import Float32Array, Float64Array, Int64Array, UInt32Array
from lexmill.trainer.data.partitioning import PARTITION_BITS, PARTITION_MASK, Partitioning
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.data.stream import MAX_LINE_TOKENS
from lexmill.trainer.kernels.embedding_bag import (
    PREFETCH_DISTANCE,
    InvertedIndex,
    compute_contraction,
    prefetch_row,
    scatter_updates,
    sum_weighted_rows,
)
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.negative_sampling import (
    ScratchAllocator,
    ThreadScratch,
    draw_negatives,
    train_pairs,
)
from lexmill.trainer.kernels.rng import U64, random_bits
from lexmill.trainer.kernels.sgd_step import KernelSpec
from lexmill.trainer.kernels.simd import CodeBuilder, Pointer, Value, simd_intrinsic
from lexmill.trainer.learners.base import WordLearner
from lexmill.trainer.runtime.allocation import allocate_zeros
from lexmill.trainer.runtime.thread_pool import (
    AtomicCounters,
    KernelThreadPool,
    increment_counter,
    try_claim_round,
    wait_for_counter,
)

ROUND_TOKENS = 2048
"""A round ends with the line that brings it to this many tokens."""
_MAX_ROUND_TOKENS = ROUND_TOKENS + MAX_LINE_TOKENS
_ONE = np.float32(1)


class _WorkerGroup(NamedTuple):
    """The scratch arrays of one worker group, or of all with the group as the first index."""

    positions: UInt32Array
    """The round's positions whose word is in the group's partitions; `position_count[0]` in use."""
    word_rows: UInt32Array
    """For every position, its word's row."""
    context_rows: UInt32Array
    """For every position, its row in the table of contexts, which is sorted by partition."""
    centre_rows: UInt32Array
    """For every context, its centre word's row."""
    updated_rows: UInt32Array
    """For each of `positions`, its word's row."""
    position_count: Int64Array
    context_starts: Int64Array
    context_stops: Int64Array
    """For every partition, the range of its contexts."""
    offsets: Int64Array
    entries: UInt32Array
    """Phase 1: each context's input rows. Phase 2: the contexts of each of `updated_rows`."""
    contractions: Float32Array
    """For each of `updated_rows`, the summed contraction of its contexts."""


class CbowLearner(WordLearner):
    """Predicts the centre word from the mean of its window."""

    def __init__(
        self, partitioning: Partitioning, options: TrainSettings, thread_pool: KernelThreadPool
    ) -> None:
        super().__init__(partitioning, options, thread_pool)
        self.spec = replace(self.spec, updates_inputs=False)
        partition_count = len(partitioning.noise_weights)
        group_count = min(partition_count, thread_pool.thread_count)
        capacity = _MAX_ROUND_TOKENS + partition_count * MINIBATCH_SIZE + options.window
        entry_capacity = capacity * 2 * options.window + PREFETCH_DISTANCE
        self._scratch_allocator = ScratchAllocator(self.spec, thread_pool.thread_count)
        self._partition_groups = np.arange(partition_count) * group_count // partition_count
        self._contexts = allocate_zeros((capacity, self.spec.stride), np.float32)
        self._use_counts = allocate_zeros((len(self.word_rows),), np.uint32)
        self._groups = _WorkerGroup._make([
            *allocate_zeros((5, group_count, capacity), np.uint32),
            *allocate_zeros((4, group_count, capacity), np.int64),
            allocate_zeros((group_count, entry_capacity), np.uint32),
            allocate_zeros((group_count, capacity), np.float32),
        ])  # fmt: skip

    def train_chunk(
        self, data: SampledChunk, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        round_bounds = np.array(list(_split_rounds(data)), np.int64).reshape(-1, 2)
        totals = np.zeros((2, len(self._partition_groups), len(round_bounds)))
        scratch = self._scratch_allocator.allocate_scratch(_MAX_ROUND_TOKENS)
        contraction = compute_contraction(1, learning_rate, self.outputs, data)[()]
        self.thread_pool.run_kernel(
            _train_rounds,
            *(data.packed_rows, data.window_radii, round_bounds, self.options.window),
            *(self.spec, self.inputs, self.outputs, self.partitioning),
            *(self._partition_groups, self._groups, scratch._replace(damps_targets=True)),
            *(
                self._contexts,
                self._use_counts,
                key,
                np.float32(learning_rate),
                contraction,
                totals,
            ),
            counter_count=len(self._groups.positions) + 1,
        )
        return float(totals[0].sum()), int(totals[1].sum())


def _split_rounds(chunk: SampledChunk) -> Iterator[tuple[int, int]]:
    """Yield each round's (start, stop). It ends at a line's end, where the right radius is 0."""
    for start, section_stop in chunk.section_bounds.tolist():
        while start < section_stop:
            stop = min(start + ROUND_TOKENS, section_stop) - 1
            right_radii = chunk.window_radii[stop : min(stop + MAX_LINE_TOKENS, section_stop), 1]
            stop += int(right_radii.argmin()) + 1
            yield start, stop
            start = stop


@kernel
def _train_rounds(
    thread: int,
    counters: AtomicCounters,
    packed_rows: UInt32Array,
    window_radii: NDArray[np.uint16],
    round_bounds: Int64Array,
    window: int,
    spec: KernelSpec,
    inputs: Float32Array,
    outputs: Float32Array,
    partitioning: Partitioning,
    partition_groups: Int64Array,
    groups: _WorkerGroup,
    scratch: ThreadScratch,
    contexts: Float32Array,
    use_counts: UInt32Array,
    key: np.uint64,
    learning_rate: np.float32,
    contraction: np.float32,
    totals: Float64Array,
) -> None:
    """Run both phases of every round. `totals` is (loss or example count, partition, round).

    Counter g claims group g's phases. The last counter counts finished tasks, and is the barrier.
    """
    group_count = len(groups.positions)
    for task in range(2 * len(round_bounds) * group_count):
        phase, attempt = divmod(task, group_count)
        # First the thread's own group, whose rows are in its cache; then any unclaimed one.
        g, round_index = (thread + attempt) % group_count, phase // 2
        wait_for_counter(counters, group_count, phase * group_count)
        if not try_claim_round(counters, g, phase):
            continue
        group = _WorkerGroup(
            groups.positions[g], groups.word_rows[g], groups.context_rows[g], groups.centre_rows[g],
            groups.updated_rows[g], groups.position_count[g], groups.context_starts[g],
            groups.context_stops[g], groups.offsets[g], groups.entries[g], groups.contractions[g],
        )  # fmt: skip
        start, stop = round_bounds[round_index, 0], round_bounds[round_index, 1]
        radii = window_radii[start:stop]
        if phase % 2:
            _build_inverted_index(radii, window, group, use_counts, contraction)
            index = InvertedIndex(group.updated_rows, group.offsets, group.entries)
            row_count = group.position_count[0]
            scatter_updates(spec, inputs, index, 0, row_count, contexts, group.contractions, _ONE)
        else:
            _sort_contexts(packed_rows[start:stop], radii, partition_groups, g, group)
            _compose_contexts(spec, inputs, radii, window, group, contexts)
            for partition in range(len(partition_groups)):
                if partition_groups[partition] != g:
                    continue
                first_context = group.context_starts[partition]
                pair_count = group.context_stops[partition] - first_context
                for pair in range(pair_count):
                    scratch.target_rows[thread, pair] = group.centre_rows[U64(first_context + pair)]
                task_key = random_bits(random_bits(key, round_index), partition)
                draw_negatives(scratch, thread, pair_count, partitioning, partition, task_key)
                for pair in range(pair_count + MINIBATCH_SIZE):  # padding has its own context rows
                    scratch.input_rows[thread, pair] = first_context + pair
                model = spec, contexts, outputs, partitioning
                totals[0, partition, round_index] = train_pairs(
                    *model, partition, scratch, thread, pair_count, learning_rate, task_key
                )
                totals[1, partition, round_index] = pair_count
        increment_counter(counters, group_count)


@inline_function
def _sort_contexts(
    packed_rows: UInt32Array,
    radii: NDArray[np.uint16],
    partition_groups: Int64Array,
    group_index: int,
    group: _WorkerGroup,
) -> None:
    """Counting-sort the round's contexts by their centre's partition; list the group's positions.

    A word that is alone on its line has no context.
    """
    starts, stops = group.context_starts, group.context_stops[: len(partition_groups)]
    start = position_count = 0
    stops.fill(0)
    for position in range(len(packed_rows)):
        stops[U64(packed_rows[position] & PARTITION_MASK)] += 1
    for index in range(len(stops)):
        context_count = stops[index]
        starts[index] = stops[index] = start
        start += context_count + MINIBATCH_SIZE  # with padding for the last minibatch
    for position in range(len(packed_rows)):
        partition = U64(packed_rows[position] & PARTITION_MASK)
        row, context_row = packed_rows[position] >> PARTITION_BITS, stops[partition]
        has_context = radii[position, 0] + radii[position, 1] > 0
        group.word_rows[position], group.context_rows[position] = row, context_row
        group.centre_rows[U64(context_row)] = row
        group.positions[U64(position_count)], stops[partition] = position, context_row + has_context
        position_count += has_context & (partition_groups[partition] == group_index)
    group.position_count[0] = position_count


@inline_function
def _compose_contexts(
    spec: KernelSpec,
    inputs: Float32Array,
    radii: NDArray[np.uint16],
    window: int,
    group: _WorkerGroup,
    contexts: Float32Array,
) -> None:
    """For each of the group's positions, write the mean of its window's rows to `contexts`."""
    positions, entry = group.positions[: group.position_count[0]], U64(0)
    for position in positions:
        left, right = radii[position, 0], radii[position, 1]
        _copy_indices((group.entries[entry:], group.word_rows[position - left :], window))
        _copy_indices((group.entries[entry + left :], group.word_rows[position + U64(1) :], window))
        entry += left + right
    entry = U64(0)
    for index in range(len(positions)):
        upcoming_position = positions[U64(min(index + 4, len(positions) - 1))]
        prefetch_row((spec, contexts[group.context_rows[upcoming_position]]))
        row_count = np.int64(radii[positions[index], 0] + radii[positions[index], 1])
        mean, scale = contexts[group.context_rows[positions[index]]], _ONE / np.float32(row_count)
        sum_weighted_rows((spec, mean, None, inputs, group.entries[entry:], _ONE, row_count, scale))
        entry += U64(row_count)


@inline_function
def _build_inverted_index(
    radii: NDArray[np.uint16],
    window: int,
    group: _WorkerGroup,
    use_counts: UInt32Array,
    contraction: np.float32,
) -> None:
    """List the contexts that contain each of the group's tokens, and sum each row's contraction.

    `use_counts` is all zeros before and after.
    """
    position_count, entry = group.position_count[0], 0
    for index in range(position_count):
        position = int(group.positions[index])
        for distance in range(1, min(window, position) + 1):
            group.entries[U64(entry)] = group.context_rows[U64(position - distance)]
            entry += distance <= radii[U64(position - distance), 1]
        for distance in range(1, min(window, len(radii) - 1 - position) + 1):
            group.entries[U64(entry)] = group.context_rows[U64(position + distance)]
            entry += distance <= radii[U64(position + distance), 0]
        group.updated_rows[index], group.offsets[index + 1] = group.word_rows[U64(position)], entry
    for index in range(position_count):
        use_counts[group.updated_rows[index]] += group.offsets[index + 1] - group.offsets[index]
    for index in range(position_count):
        group.contractions[index] = use_counts[group.updated_rows[index]] * contraction
    for index in range(position_count):
        use_counts[group.updated_rows[index]] = 0


@simd_intrinsic
def _copy_indices(code: CodeBuilder, destination: Pointer, source: Pointer, count: Value) -> None:
    """Copy at least `count` indices, in whole vectors: a loop of varying length is mispredicted."""
    with code.loop_vectors(count, MINIBATCH_SIZE) as offset:
        (destination + offset).store((source + offset).load(MINIBATCH_SIZE))
