"""The gradients of one synchronous step, computed from weights that the step does not change.

A warp takes a *tile* of 8 consecutive tokens and keeps their inputs x_t in registers: the words'
rows for skip-gram, and the means of their windows for CBOW. It then streams output rows u past
them: first the words that the tile predicts, then negatives that its 8 inputs share. With label
y = 1 or -1, and w the number of examples that the pair (t, u) stands for:

    g = w y sigmoid(-y u.x_t)      x_t += g u      u += g x_t

Each input belongs to a group of 4 lanes, which holds its scalars (score, window, curvature).
"""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numba_cuda_mlir import cuda
from numpy.typing import NDArray

from lexmill.config import TrainSettings
from lexmill.numerics.types import Float32Array
from lexmill.trainer.cuda.accumulator import accumulate_row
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
    load_row,
    multiply_in_lane,
    port_to_device,
    sum_lanes,
)
from lexmill.trainer.kernels import rng as draws

TILE_TOKENS = 8
GRADIENT_SCALE = np.float32(1 << 11)
MAX_STEP_PAIRS = 1 << 20
"""Pairs (t, u) in a step, weighted by w. A row that is in all of them still fits in an int32."""
LOSS_SCALE = np.float32(1 << 10)
CURVATURE_PER_NORM = np.float32(0.1)
"""A pair adds CURVATURE_PER_NORM |g| |u|^2 to the curvature of x_t, and likewise to that of u."""
_CBOW_DRAWS = 4  # for each negative. A tile's means are alike, so fewer draws give noisy sums
_GROUP_BITS, _LANE_BITS = 2, 5
_GROUP_SIZE = 1 << _GROUP_BITS
_MAX_SCORE = np.float32(16)

_draw, _from_alias = port_to_device(draws.random_bits), port_to_device(draws.sample_alias_table)


class StepSpec(NamedTuple):
    """What a step kernel is compiled for."""

    stride: int
    negatives: int
    """For each example."""
    tile_negatives: int
    """Drawn for each side of a tile. Each counts `negatives / tile_negatives` times an example."""
    is_cbow: bool
    side_count: int
    """Output tables: 2 with `train.directional`, of which the first predicts to the right."""
    is_nce: bool

    @classmethod
    def from_settings(cls, settings: TrainSettings, stride: int) -> Self:
        is_cbow, side_count = settings.model == "cbow", 1 + settings.directional
        draw_count = _CBOW_DRAWS if is_cbow else -(-(settings.window + 1) // side_count)
        negatives, is_nce = settings.negatives, settings.loss == "nce"
        return cls(stride, negatives, negatives * draw_count, is_cbow, side_count, is_nce)


@functools.cache
def compile_step(spec: StepSpec) -> Any:
    stride, negatives, tile_negatives, is_cbow, side_count, is_nce = spec
    width, log_negatives = count_warps(stride), np.float32(math.log(negatives))
    negative_weight = np.float32(negatives / tile_negatives)

    def accumulate_step(
        words: NDArray[np.int32],
        radii: NDArray[np.uint16],
        table: Float32Array,
        sums: NDArray[np.int32],
        curvatures: NDArray[np.int32],
        noise: draws.AliasTable,
        noise_level: Float32Array,
        totals: NDArray[np.int64],
        key: np.uint64,
        word_count: int,
        token_count: int,
        step: int,
        step_count: int,
    ) -> None:
        """Train tiles `step`, `step + step_count`, ...; add the loss and examples to `totals`.

        `table` holds the input rows, and then the output rows of each side.
        """
        inputs = cuda.local.array((TILE_TOKENS, width), np.float32)
        changes = cuda.local.array((TILE_TOKENS, width), np.float32)
        vector, change = cuda.local.array(width, np.float32), cuda.local.array(width, np.float32)
        prefetched = cuda.local.array(width, np.float32)
        lane, tile = cuda.threadIdx.x, cuda.blockIdx.x * step_count + step
        while tile * TILE_TOKENS < token_count:
            first = tile * TILE_TOKENS
            position = np.int32(first + (lane >> _GROUP_BITS))
            left = np.int32(position - np.int32(radii[np.uint64(position), 0]))
            right = np.int32(position + np.int32(radii[np.uint64(position), 1]))
            word, context_count = words[np.uint64(position)], np.float32(right - left)
            if cuda.ballot_sync(ALL_LANES, left < right):
                start, stop = _find_span(left, right)
                for slot in range(TILE_TOKENS):
                    clear_vector(changes[slot])
                    if is_cbow:
                        clear_vector(inputs[slot])
                    else:
                        load_row(inputs[slot], table, broadcast(word, slot * _GROUP_SIZE), stride)
                if is_cbow:
                    for neighbour in range(start, stop):
                        load_row(vector, table, words[np.uint64(neighbour)], stride)
                        count = _count_in_window(neighbour, position, left, right)
                        _add_to_slots(inputs, count / max(context_count, ONE), vector)
                input_norm, input_curvature, loss = _compute_squared_norms(inputs), ZERO, ZERO

                for side in range(side_count):
                    low = position if side_count == 2 and side == 0 else left
                    high = position if side == 1 else right
                    target_start, target_stop = _find_span(low, high)
                    examples = np.float32(high - low)
                    if is_cbow:
                        target_start, target_stop = first, first + TILE_TOKENS
                        examples = min(examples, ONE)
                    target_count = target_stop - target_start
                    row_count = target_count + tile_negatives
                    table_start = (1 + side) * word_count
                    for batch in range(0, row_count, WARP_SIZE):
                        # Each lane finds one output word; the warp then takes them in turn.
                        if batch + lane < target_count:
                            lane_word = np.int32(words[np.uint64(target_start + batch + lane)])
                        else:
                            number = (tile * side_count + side) * tile_negatives
                            bits = _draw(key, number + batch + lane - target_count)
                            lane_word = np.int32(_from_alias(bits, noise))
                        load_row(prefetched, table, table_start + broadcast(lane_word, 0), stride)
                        for index in range(min(WARP_SIZE, row_count - batch)):
                            output_word = broadcast(lane_word, index)
                            for column in range(width):
                                vector[column] = prefetched[column]
                            next_word = broadcast(lane_word, min(index + 1, WARP_SIZE - 1))
                            load_row(prefetched, table, table_start + next_word, stride)

                            label, weight = -ONE, examples * negative_weight
                            if batch + index < target_count:
                                label, target = ONE, target_start + batch + index
                                if is_cbow:
                                    weight = examples if target == position else ZERO
                                else:
                                    weight = _count_in_window(target, position, low, high)
                            score = _compute_scores(inputs, vector)
                            if is_nce:
                                score -= log_negatives + noise_level[np.uint64(output_word)]
                            odds = cuda.libdevice.fast_expf(min(-label * score, _MAX_SCORE))
                            error = weight * cuda.libdevice.fast_fdividef(odds, ONE + odds)
                            loss += weight * cuda.libdevice.fast_logf(ONE + odds)

                            norm = sum_lanes(multiply_in_lane(vector, vector), 0, _LANE_BITS)
                            input_curvature += CURVATURE_PER_NORM * error * norm
                            curvature = CURVATURE_PER_NORM * _sum_slots(error * input_norm)
                            clear_vector(change)
                            for slot in range(TILE_TOKENS):
                                gradient = broadcast(label * error, slot * _GROUP_SIZE)
                                add_scaled(changes[slot], gradient, vector)
                                add_scaled(change, gradient, inputs[slot])
                            row = table_start + output_word
                            accumulate_row(
                                sums, curvatures, row, change, curvature, GRADIENT_SCALE, stride
                            )

                if is_cbow:  # as in word2vec, each row of a window takes the whole change
                    for neighbour in range(start, stop):
                        count = _count_in_window(neighbour, position, left, right)
                        clear_vector(change)
                        for slot in range(TILE_TOKENS):
                            add_scaled(change, broadcast(count, slot * _GROUP_SIZE), changes[slot])
                        row = words[np.uint64(neighbour)]
                        curvature = _sum_slots(count * input_curvature)
                        accumulate_row(
                            sums, curvatures, row, change, curvature, GRADIENT_SCALE, stride
                        )
                else:
                    for slot in range(TILE_TOKENS):
                        row = broadcast(word, slot * _GROUP_SIZE)
                        curvature = broadcast(input_curvature, slot * _GROUP_SIZE)
                        accumulate_row(
                            sums, curvatures, row, changes[slot], curvature, GRADIENT_SCALE, stride
                        )
                loss = _sum_slots(loss)
                examples = _sum_slots(min(context_count, ONE) if is_cbow else context_count)
                if lane < 2:
                    total = examples if lane else loss * LOSS_SCALE
                    cuda.atomic.add(totals, lane, cuda.libdevice.float2ll_rn(total))
            tile += cuda.gridDim.x * step_count

    return compile_kernel(accumulate_step)


@device_function
def _count_in_window(
    neighbour: int, position: np.int32, left: np.int32, right: np.int32
) -> np.float32:
    """Return 1 if `neighbour` is in the window `left..right` of the token at `position`."""
    return ONE if (left <= neighbour) & (neighbour <= right) & (neighbour != position) else ZERO


@device_function
def _find_span(left: np.int32, right: np.int32) -> tuple[int, int]:
    """Return the start and the stop of the positions that the tile's windows cover."""
    for bit in range(_GROUP_BITS, _LANE_BITS):
        left = min(left, cuda.shfl_xor_sync(ALL_LANES, left, 1 << bit))
        right = max(right, cuda.shfl_xor_sync(ALL_LANES, right, 1 << bit))
    return int(left), int(right) + 1


@device_function
def _sum_slots(value: np.float32) -> np.float32:
    return sum_lanes(value, _GROUP_BITS, _LANE_BITS)


@device_function
def _add_to_slots(inputs: Float32Array, weight: np.float32, vector: Float32Array) -> None:
    """Add `vector` to each input, times the `weight` of that input's lanes."""
    for slot in range(TILE_TOKENS):
        add_scaled(inputs[slot], broadcast(weight, slot * _GROUP_SIZE), vector)


@device_function
def _compute_scores(inputs: Float32Array, vector: Float32Array) -> np.float32:
    """Return the dot product of `vector` and this lane's input."""
    products = cuda.local.array(TILE_TOKENS, np.float32)
    for slot in range(TILE_TOKENS):
        products[slot] = multiply_in_lane(inputs[slot], vector)
    return _reduce_to_groups(products)


@device_function
def _compute_squared_norms(inputs: Float32Array) -> np.float32:
    """Return the squared norm of this lane's input."""
    products = cuda.local.array(TILE_TOKENS, np.float32)
    for slot in range(TILE_TOKENS):
        products[slot] = multiply_in_lane(inputs[slot], inputs[slot])
    return _reduce_to_groups(products)


@device_function
def _reduce_to_groups(products: Float32Array) -> np.float32:
    """Return the warp's sum of `products[t]` in the lanes of input t, in 9 shuffles, not 40."""
    _halve_slots(products, 4)
    _halve_slots(products, 2)
    _halve_slots(products, 1)
    return sum_lanes(products[0], 0, _GROUP_BITS)


@device_function
def _halve_slots(products: Float32Array, half: int) -> None:
    """Keep one half of `products[: 2 * half]`, and send the other to the lane that keeps it."""
    keeps_upper = (cuda.threadIdx.x & (half * _GROUP_SIZE)) != 0
    for slot in range(half):
        lower, upper = products[slot], products[slot + half]
        sent = cuda.shfl_xor_sync(ALL_LANES, lower if keeps_upper else upper, half * _GROUP_SIZE)
        products[slot] = (upper if keeps_upper else lower) + sent
