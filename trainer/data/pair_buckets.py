"""A chunk's word pairs, grouped into buckets by the partitions of both words.

A token pairs with the tokens in the right half of its window, and every pair is trained in both
directions. So distance j has weight (window - j + 1) / window on each side, as in word2vec, and
only half of the pairs are stored.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexmill.jit import inline_function, kernel
from lexmill.numerics.types import Int64Array, UInt32Array
from lexmill.trainer.data.partitioning import PARTITION_BITS, PARTITION_MASK
from lexmill.trainer.data.sampler import SECTION_COUNT, SampledChunk
from lexmill.trainer.kernels.rng import U64
from lexmill.trainer.kernels.simd import LANES, CodeBuilder, Pointer, Value, simd_intrinsic
from lexmill.trainer.runtime.allocation import GrowableBuffer
from lexmill.trainer.runtime.thread_pool import AtomicCounters, KernelThreadPool, claim_next_task


class PairBuckets(NamedTuple):
    """Section s has `pairs[starts[s, a, b]:stops[s, a, b]]` with words in partitions a and b."""

    pairs: UInt32Array
    """(pairs, 2): the rows of the left word and of the right word."""
    starts: Int64Array
    stops: Int64Array
    """(SECTION_COUNT, left partition, right partition), like `starts`."""

    def count_pairs(self) -> Int64Array:
        """Return the training pair counts, indexed by (input partition, target partition)."""
        left_to_right: Int64Array = (self.stops - self.starts).sum(0)
        return left_to_right + left_to_right.T


class PairBucketizer:
    """Builds each chunk's `PairBuckets` in parallel, in reused buffers."""

    def __init__(self, partition_count: int, window: int, thread_pool: KernelThreadPool) -> None:
        self._window, self._thread_pool = window, thread_pool
        self._pairs = GrowableBuffer((2,), np.uint32)
        self._bounds = np.zeros((2, SECTION_COUNT, partition_count, partition_count), np.int64)

    def bucketize_pairs(self, sample: SampledChunk) -> PairBuckets:
        """Group the pairs of `sample` by partition. The next call overwrites the result."""
        bucket_count = self._bounds[0, 0].size  # each bucket has one spare slot
        capacities = np.diff(sample.section_bounds)[:, 0] * self._window + bucket_count
        buckets = PairBuckets(self._pairs.reserve(capacities.sum() + LANES), *self._bounds)
        offsets = np.cumsum(capacities) - capacities
        self._thread_pool.run_kernel(_bucketize_sections, *sample, self._window, offsets, *buckets)
        return buckets


@kernel
def _bucketize_sections(
    thread_index: int,
    counters: AtomicCounters,
    packed_rows: UInt32Array,
    window_radii: NDArray[np.uint16],
    section_bounds: Int64Array,
    window: int,
    section_offsets: Int64Array,
    pairs: UInt32Array,
    starts: Int64Array,
    stops: Int64Array,
) -> None:
    """Counting-sort each section's pairs by bucket, into `pairs[section_offsets[section]:]`.

    The loops are branch-free: a pair outside the window is written too, and is then overwritten
    or left in its bucket's spare slot.
    """
    partition_count = starts.shape[1]
    for _ in range(len(section_bounds)):
        section = claim_next_task(counters)
        if section >= len(section_bounds):
            return
        start, stop = section_bounds[section, 0], section_bounds[section, 1]
        cursors = stops[section]
        cursors.fill(0)
        for distance in range(1, window + 1):
            for position in range(start, stop - distance):
                left, right = packed_rows[U64(position)], packed_rows[U64(position + distance)]
                is_in_window = distance <= window_radii[U64(position), 1]
                cursors[U64(left & PARTITION_MASK), U64(right & PARTITION_MASK)] += is_in_window
        offset = section_offsets[section]
        for a in range(partition_count):
            for b in range(partition_count):
                pair_count = cursors[a, b]
                starts[section, a, b] = cursors[a, b] = offset
                offset += pair_count + 1
        for distance in range(1, window + 1):
            for position in range(start, stop - distance):
                left, right = packed_rows[U64(position)], packed_rows[U64(position + distance)]
                bucket = U64(left & PARTITION_MASK), U64(right & PARTITION_MASK)
                index = U64(cursors[bucket])
                cursors[bucket] += distance <= window_radii[U64(position), 1]
                pairs[index, 0], pairs[index, 1] = left >> PARTITION_BITS, right >> PARTITION_BITS


@inline_function
def gather_pairs(
    buckets: PairBuckets,
    input_partition: int,
    target_partition: int,
    input_rows: UInt32Array,
    target_rows: UInt32Array,
) -> int:
    """Copy one bucket's pairs, in both directions, to the two row arrays. Return the count."""
    count = 0
    for direction in range(2):
        destinations = input_rows[count:], target_rows[count:]
        count += gather_pairs_in_direction(
            buckets, input_partition, target_partition, direction, *destinations
        )
    return count


@inline_function
def gather_pairs_in_direction(
    buckets: PairBuckets,
    input_partition: int,
    target_partition: int,
    direction: int,
    input_rows: UInt32Array,
    target_rows: UInt32Array,
) -> int:
    """Like `gather_pairs`, for targets to the right of the input (`direction` 0) or left (1).

    Both row arrays need `LANES` elements of padding after the last pair.
    """
    count = 0
    a, b = (target_partition, input_partition) if direction else (input_partition, target_partition)
    left_rows, right_rows = (target_rows, input_rows) if direction else (input_rows, target_rows)
    for section in range(len(buckets.starts)):
        start, stop = buckets.starts[section, a, b], buckets.stops[section, a, b]
        _deinterleave_pairs(
            (buckets.pairs[start:], left_rows[count:], right_rows[count:], stop - start)
        )
        count += stop - start
    return count


@simd_intrinsic
def _deinterleave_pairs(
    code: CodeBuilder, pairs: Pointer, left_rows: Pointer, right_rows: Pointer, pair_count: Value
) -> None:
    """Copy the two columns of `pairs` to separate arrays, rounding up to whole vectors."""
    with code.loop_vectors(pair_count, LANES) as offset:
        interleaved = (pairs + offset * 2).load(2 * LANES)
        for column, rows in enumerate((left_rows, right_rows)):
            (rows + offset).store(interleaved.shuffle(range(column, 2 * LANES, 2)))
