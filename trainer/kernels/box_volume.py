"""SIMD code for the volumes of Gumbel boxes, and for gradient steps on them.

The Gumbel scale is the unit of length. A row encodes a box [z, Z] as L = e^(γ + z) and then
U = e^(γ - Z), so the intersection of boxes is the sum of their rows, and a side's length is

    softplus(Z - z - 2γ) = ln(1 + 1/q),  q = L U.

A volume thus needs no exponential, and its gradient is the same for each box of an intersection:

    d ln side / dL = -r U,  d ln side / dU = -r L,  r = 1 / (q (1 + q) side).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add, mul

import numpy as np

from lexmill.models.box import LOWER, UPPER
from lexmill.models.keyed_vectors import VECTORS
from lexmill.models.serialization import BlockMatrix
from lexmill.numerics.types import Float32Array, UInt32Array
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.simd import (
    CACHE_LINE_FLOATS,
    CodeBuilder,
    Pointer,
    Value,
    clamp,
    log,
    maximum,
    minimum,
    sum_horizontally,
)
from lexmill.trainer.parameters import export_rows
from lexmill.trainer.runtime.allocation import allocate_zeros

_MAX_COORDINATE = 40  # corners stay about this near the origin, so that q stays within float32
_BLOCK_DIMS = 3 * MINIBATCH_SIZE  # dimensions at once, so that their dependency chains overlap
_MIN_SIDE_LENGTH = 1e-12  # three such lengths multiply without underflow

EmittedIndex = Value | int
"""An index that is known at run time or at compile time."""
VolumeRef = tuple[EmittedIndex, EmittedIndex]
"""The (slot, lane) of a volume that `compute_log_volumes` has computed."""


def compute_box_stride(dim: int) -> int:
    """Return the floats in a box's row: `2 * dim`, rounded up to whole cache lines."""
    return -(-2 * dim // CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS


def encode_centered_cube(width: float) -> float:
    """Return the value of every L and U of the cube [-width / 2, width / 2]."""
    return math.exp(np.euler_gamma - width / 2)


def initialize_boxes(
    rows: UInt32Array, dim: int, width: float, jitter: float, seed: int
) -> Float32Array:
    """Return a table of centred cubes of `width`, with each corner shifted by up to ~`jitter`.

    Item n's box is in row `rows[n]`, so it does not depend on the row order.
    """
    table = allocate_zeros((len(rows), compute_box_stride(dim)), np.float32)
    noise = np.random.default_rng(seed).random((len(rows), 2 * dim), np.float32) * 2 - 1
    table[rows, : 2 * dim] = encode_centered_cube(width) * (1 + jitter * noise)
    return table


def export_box_matrices(
    table: Float32Array, rows: UInt32Array, dim: int, extra_widths: Float32Array
) -> dict[str, BlockMatrix]:
    """Decode `table[rows]` into lower corners, centres and upper corners.

    The mean centre moves to the origin, which suits cosine similarity. Each side of box n is
    extended by `extra_widths[n]`.
    """

    def iter_points(sign: int, origin: Float32Array | float) -> Iterator[Float32Array]:
        """Yield blocks of `centre + sign * width / 2 - origin`."""
        start = 0
        for block in export_rows(table, rows, 2 * dim).blocks:
            log_l, log_u = np.split(np.log(block), 2, axis=1)
            stop = start + len(block)
            widths = 2 * np.euler_gamma - log_l - log_u + extra_widths[start:stop, None]
            yield (log_l - log_u + sign * widths) / 2 - origin
            start = stop

    mean = np.sum([block.sum(0, np.float64) for block in iter_points(0, 0)], 0) / len(rows)
    return {
        name: BlockMatrix(len(rows), iter_points(sign, mean.astype("f4")))
        for name, sign in ((LOWER, -1), (VECTORS, 0), (UPPER, 1))
    }


@dataclass(frozen=True)
class BoxVolumeEmitter:
    """Emits the forward pass (`compute_log_volumes`) and the backward pass (`update_box`).

    `scratch` has `slot_count` slots. A slot holds `MINIBATCH_SIZE` volumes' gradients, which the
    forward pass saves, and their weights, which the caller stores at `emitter[slot]`.
    """

    code: CodeBuilder
    dim: int
    slot_count: int
    scratch: Pointer
    width_rate: float = 1
    """The learning rate of the widths, relative to that of the centres."""

    @staticmethod
    def compute_scratch_size(dim: int, slot_count: int) -> int:
        """Return the number of floats that `scratch` needs."""
        return MINIBATCH_SIZE * (slot_count * (compute_box_stride(dim) + 1) + MINIBATCH_SIZE)

    def __getitem__(self, slot: EmittedIndex) -> Pointer:
        """Return the address of a slot's weights: -learning_rate * d loss / d ln volume."""
        return self._partial_sums + MINIBATCH_SIZE * MINIBATCH_SIZE + slot * MINIBATCH_SIZE

    def compute_log_volumes(
        self,
        slot: EmittedIndex,
        get_boxes: Callable[[Value], list[Pointer]],
        bounding_cube: float = 0,
        volume_count: int = MINIBATCH_SIZE,
    ) -> Value:
        """Return, in lane n, ln volume of the intersection of `get_boxes(n)`.

        A `bounding_cube` from `encode_centered_cube` joins every intersection. The gradients are
        saved in `slot`. With a `volume_count` of 1, every lane has the same volume.
        """
        size = MINIBATCH_SIZE
        with self.code.loop(volume_count) as n:
            sums = self._sum_log_sides(get_boxes(n), bounding_cube, self._get_gradients(slot, n))
            (self._partial_sums + n * size).store(sums)
        addresses = (self._partial_sums + n % volume_count * size for n in range(size))
        return sum_horizontally([address.load(size) for address in addresses])

    def update_box(
        self,
        row: Pointer,
        volumes: list[VolumeRef],
        extra_count: int = 0,
        get_extra_volume: Callable[[Value], VolumeRef] | None = None,
        *,
        step_scale: Value | None = None,
    ) -> None:
        """Add weight * d ln volume / d(z, Z) to the box in `row`, summed over `volumes`.

        A run-time loop also adds `get_extra_volume(k)` for k in `range(extra_count)`.
        `step_scale` multiplies the weights. A corner moves by less than 1 in a step.
        """

        def update_block(column: EmittedIndex, lane_count: int) -> None:
            def load_weighted_gradient(volume: VolumeRef, corner: int) -> Value:
                weight = (self[volume[0]] + volume[1]).load_scalar()
                gradient = (self._get_gradients(*volume) + corner + column).load(lane_count)
                return gradient * (weight * step_scale if step_scale else weight)

            corners = (0, self.dim)  # the offsets of L and U
            sums = [reduce(add, (load_weighted_gradient(v, c) for v in volumes)) for c in corners]
            if get_extra_volume:
                with self.code.loop(extra_count, sums) as k:
                    for index, corner in enumerate(corners):
                        sums[index] += load_weighted_gradient(get_extra_volume(k), corner)
            previous = [(row + corner + column).load(lane_count) for corner in corners]
            outward_shifts = list(map(mul, previous, sums))
            if self.width_rate != 1:
                growth = outward_shifts[0] + outward_shifts[1]
                outward_shifts = [s + growth * ((self.width_rate - 1) / 2) for s in outward_shifts]
            for corner, value, shift in zip(corners, previous, outward_shifts, strict=True):
                shift = clamp(shift, 1)
                updated = value * ((shift * 0.5 - 1) * shift + 1)  # e^-shift, to second order
                (row + corner + column).store(
                    maximum(minimum(updated, math.e**_MAX_COORDINATE), math.e**-_MAX_COORDINATE)
                )

        self._for_each_block(update_block, [])

    def prefetch_box(self, row: Pointer) -> None:
        """Prefetch up to 16 cache lines of `row` for writing."""
        self.code.prefetch_floats(row, min(2 * self.dim, 16 * CACHE_LINE_FLOATS))

    @property
    def _partial_sums(self) -> Pointer:
        """The scratch after the gradients: one vector for each volume of the current slot."""
        return self.scratch + self.slot_count * MINIBATCH_SIZE * compute_box_stride(self.dim)

    def _get_gradients(self, slot: EmittedIndex, lane: EmittedIndex) -> Pointer:
        """Return the address of one volume's saved -d ln volume / d(L, U)."""
        stride = compute_box_stride(self.dim)
        return self.scratch + slot * (MINIBATCH_SIZE * stride) + lane * stride

    def _sum_log_sides(
        self, rows: list[Pointer], bounding_cube: float, gradients: Pointer
    ) -> Value:
        """Return lanes that sum to ln volume of the intersection of `rows`; fill `gradients`."""
        size = MINIBATCH_SIZE
        total = [self.code.zeros(size)]

        def add_block(column: EmittedIndex, lane_count: int) -> None:
            lower, upper = (  # L and U of the intersection
                reduce(add, [(row + corner + column).load(lane_count) for row in rows])
                for corner in (0, self.dim)
            )
            if bounding_cube:
                lower, upper = lower + bounding_cube, upper + bounding_cube
            q = lower * upper
            side = _compute_side_length(q)
            r = q.full_like(1) / ((q + 1) * side * q)
            (gradients + column).store(r * upper)
            (gradients + self.dim + column).store(r * lower)
            side = maximum(side, _MIN_SIDE_LENGTH)
            ones = side.full_like(1)  # for the lanes past `lane_count`
            factors = (
                side.shuffle([min(lane, lane_count) for lane in range(start, start + size)], ones)
                for start in range(0, lane_count, size)
            )
            total[0] += log(reduce(mul, factors))

        self._for_each_block(add_block, total)
        return total[0]

    def _for_each_block(
        self, emit_body: Callable[[EmittedIndex, int], None], carried: list[Value]
    ) -> None:
        """Emit `emit_body(column, lane_count)` for each block of up to `_BLOCK_DIMS` dimensions."""
        block_count, remainder = divmod(self.dim, _BLOCK_DIMS)
        if block_count:
            with self.code.loop(block_count, carried) as block:
                emit_body(block * _BLOCK_DIMS, _BLOCK_DIMS)
        if remainder:
            emit_body(self.dim - remainder, remainder)


def _compute_side_length(q: Value) -> Value:
    """Return ln((1 + q)/q) = n ln 2 + 2 atanh(t), t = (1 + q - p)/(1 + q + p), p = 2^n q ≈ 1 + q.

    Unlike `log(1 + 1/q)`, it stays accurate for a large q, where the boxes are disjoint.
    """
    one_plus_q, bits = q + 1, q.convert("bitcast")
    # n << 23: the difference of the float32 exponents, rounded.
    n_bits = (one_plus_q.convert("bitcast") - bits + (1 << 22)).apply_binary("and_", -1 << 23)
    p = (bits + n_bits).convert("bitcast")
    t = (q - p + 1) / (one_plus_q + p)
    return n_bits.convert("sitofp") * (math.log(2) / 2**23) + t * (t * t * 0.68 + 2)
