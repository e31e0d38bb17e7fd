"""Inputs that are weighted sums of shared rows, like `torch.nn.EmbeddingBag`.

A bag is a CBOW context, or a word with its n-grams. Bags overlap and so cannot be partitioned.
They train in rounds: `compose_bags` sums each bag's rows; the sums train like ordinary input
rows; and `scatter_updates` adds each bag's delta to its rows, in a fixed order.

The summed deltas would overshoot where many bags independently correct the same error. A bag's
contraction, from 0 to 1, is the fraction of its error that one round removes. A row's update is
scaled by min(1, 2 / the summed contraction of its bags). A bag is a mean of rows, so however bags
overlap, none moves by more than twice the largest error, and errors cannot grow.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lexmill.jit import inline_function
from lexmill.numerics.types import Float32Array, Int64Array, UInt32Array
from lexmill.trainer.data.partitioning import PARTITION_BITS
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.sgd_step import IndexedRows, KernelSpec
from lexmill.trainer.kernels.simd import (
    CACHE_LINE_FLOATS,
    LANES,
    REGISTER_COUNT,
    CodeBuilder,
    Pointer,
    Value,
    simd_intrinsic,
)

PREFETCH_DISTANCE = 32
"""`sum_weighted_rows` reads this many row indices ahead, so index arrays need that much padding."""
MAX_CONTRACTION = np.float32(2)
_ZERO, _ONE = np.float32(0), np.float32(1)


class EmbeddingBags(NamedTuple):
    """Bag b is the sum of `weights[e] * table[rows[e]]`, for e in `offsets[b]:offsets[b + 1]`."""

    offsets: Int64Array
    rows: UInt32Array
    weights: Float32Array


class InvertedIndex(NamedTuple):
    """The bags that contain each row: `rows[n]` is in `bags[offsets[n]:offsets[n + 1]]`."""

    rows: UInt32Array
    offsets: Int64Array
    bags: UInt32Array


def compute_contraction(
    example_counts: ArrayLike, learning_rate: float, outputs: Float32Array, sample: SampledChunk
) -> Float32Array:
    """Return 1 - e^(-learning_rate c n), for each bag with n of `example_counts` in a round.

    c bounds the curvature of one example's loss, sum_k sigmoid'(s_k) u_k u_k^T. Those derivatives
    sum to about 1 at most, so c is the mean squared norm of some of `sample`'s output rows.
    """
    sections = [sample.packed_rows[start:stop][:16] for start, stop in sample.section_bounds]
    rows = np.concatenate(sections) >> PARTITION_BITS
    curvature = max(1, np.square(outputs[rows], dtype=np.float64).sum() / max(len(rows), 1))
    exponents = -learning_rate * curvature * np.asarray(example_counts, float)
    return np.asarray(-np.expm1(exponents), np.float32)


@inline_function
def compose_bags(
    spec: KernelSpec,
    table: Float32Array,
    bags: EmbeddingBags,
    vector_rows: UInt32Array,
    vectors: Float32Array,
    snapshots: Float32Array,
) -> None:
    """Write the sum of each bag b to `vectors[vector_rows[b]]`, and a copy to `snapshots[b]`."""
    for bag in range(len(vector_rows)):
        start, size = bags.offsets[bag], bags.offsets[bag + 1] - bags.offsets[bag]
        prefetched_bag = min(bag + 2, len(vector_rows) - 1)
        prefetch_row((spec, vectors[vector_rows[prefetched_bag]]))
        prefetch_row((spec, snapshots[prefetched_bag]))
        sum_weighted_rows(
            (spec, snapshots[bag], None, table, bags.rows[start:], bags.weights[start:], size, _ONE)
        )
        _scale_and_add_row((spec, vectors[vector_rows[bag]], _ZERO, snapshots[bag]))


@inline_function
def compute_bag_deltas(
    spec: KernelSpec, vector_rows: UInt32Array, vectors: Float32Array, snapshots: Float32Array
) -> None:
    """Replace `snapshots[b]` with the bag's delta, `vectors[vector_rows[b]] - snapshots[b]`."""
    for bag in range(len(vector_rows)):
        prefetch_row((spec, vectors[vector_rows[min(bag + 2, len(vector_rows) - 1)]]))
        _scale_and_add_row((spec, snapshots[bag], -_ONE, vectors[vector_rows[bag]]))


@inline_function
def scatter_updates(
    spec: KernelSpec,
    table: Float32Array,
    index: InvertedIndex,
    start: int,
    stop: int,
    bag_deltas: Float32Array,
    contractions: Float32Array,
    max_scale: np.float32,
) -> None:
    """Add the deltas of its bags to each row of `table` in `index.rows[start:stop]`.

    `contractions[n]` is the summed contraction of the bags of `index.rows[n]`. That row's update
    is scaled by min(max_scale, MAX_CONTRACTION / contractions[n]).
    """
    for n in range(start, stop):
        prefetch_row((spec, table[index.rows[min(n + 4, stop - 1)]]))
        offset, bag_count = index.offsets[n], index.offsets[n + 1] - index.offsets[n]
        scale = MAX_CONTRACTION / max(contractions[n], MAX_CONTRACTION / max_scale)
        row = table[index.rows[n]]
        sum_weighted_rows((spec, row, row, bag_deltas, index.bags[offset:], _ONE, bag_count, scale))


@simd_intrinsic
def sum_weighted_rows(
    code: CodeBuilder,
    spec: KernelSpec,
    out: Pointer,
    base: Pointer | None,
    table: Pointer,
    rows: Pointer,
    weights: Pointer | Value,
    row_count: Value,
    scale: Value,
) -> None:
    """Set `out = base + scale * sum(weights[n] * table[rows[n]])`, over `row_count` >= 1 rows.

    A `base` of None is zero, and a scalar `weights` applies to every row.
    """
    all_columns, table_rows = range(0, spec.stride, LANES), IndexedRows(table, rows, spec.stride)
    for start in range(0, len(all_columns), REGISTER_COUNT - 2):
        columns = all_columns[start : start + REGISTER_COUNT - 2]
        sums = [code.zeros()] * len(columns)
        with code.loop(row_count, sums) as n:
            row, prefetched_row = table_rows[n], table_rows[n + PREFETCH_DISTANCE]
            weight = (weights + n).load_scalar() if isinstance(weights, Pointer) else weights
            for register, column in enumerate(columns):
                sums[register] += (row + column).load() * weight
                if column % CACHE_LINE_FLOATS == 0:
                    (prefetched_row + column).prefetch(write=False)
        for total, column in zip(sums, columns, strict=True):
            scaled = total * scale
            (out + column).store((base + column).load() + scaled if base else scaled)


@simd_intrinsic
def _scale_and_add_row(
    code: CodeBuilder, spec: KernelSpec, out: Pointer, scale: Value, row: Pointer
) -> None:
    """Set `out = scale * out + row`."""
    with code.loop_vectors(spec.stride, LANES) as column:
        (out + column).store((out + column).load() * scale + (row + column).load())


@simd_intrinsic
def prefetch_row(code: CodeBuilder, spec: KernelSpec, row: Pointer) -> None:
    """Prefetch one table row for writing."""
    code.prefetch_floats(row, spec.stride)
