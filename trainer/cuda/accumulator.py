"""Fixed-point sums of row changes, and the kernel that applies them.

Integer addition is associative, so the sums do not depend on the order in which warps arrive.

The changes in one sum were computed from the same weights, so they correct the same error many
times. Each therefore comes with a *curvature* h. With a = step * sum(h), the sum is applied at
step * (1 - e^-a) / a, which is how far the same changes would have moved the row one by one.
"""

import functools
from typing import Any

import numpy as np
from numba_cuda_mlir import cuda
from numba_cuda_mlir.numba_cuda.cudadrv import driver
from numpy.typing import NDArray

from lexmill.numerics.types import Float32Array
from lexmill.trainer.cuda.warp import (
    ALL_LANES,
    ONE,
    WARP_SIZE,
    ZERO,
    DeviceArray,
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

CURVATURE_SCALE = np.float32(64)
"""Curvatures are summed in units of 1 / CURVATURE_SCALE."""
_SERIES_LIMIT = np.float32(1 / 64)  # below this, 1 - e^-a loses its digits in float32
_HALF = np.float32(0.5)


class Accumulator:
    """A weight table on the GPU, and its pending changes in units of `1 / scale`."""

    def __init__(self, row_rates: Float32Array, stride: int, scale: float) -> None:
        """`row_rates` multiplies each row's step; a frozen row has 0."""
        self.scale = np.float32(scale)
        self.table = allocate_device_zeros(len(row_rates) * stride, np.float32)
        self.sums = allocate_device_zeros(len(row_rates) * stride, np.int32)
        self.curvatures = allocate_device_zeros(len(row_rates), np.int32)
        self.contractions = allocate_device_zeros(len(row_rates), np.float32)
        """For each row, the sum of a over the calls of `apply_sums`."""
        self._row_rates = cuda.to_device(row_rates)
        self._launch = _compile_apply(stride)[count_warps(len(row_rates)), WARP_SIZE]

    def apply_sums(self, step: float) -> None:
        """Add the damped sums to the table, and reset them."""
        pending = self.sums, self.curvatures, self.contractions
        self._launch(self.table, *pending, self._row_rates, np.float32(step), self.scale)


def allocate_device_zeros(size: int, dtype: type[np.generic]) -> DeviceArray:
    array = cuda.device_array(size, dtype)
    driver.device_memset(array, 0, array.nbytes)
    return array


@device_function
def accumulate_row(
    sums: NDArray[np.int32],
    curvatures: NDArray[np.int32],
    row: int,
    change: Float32Array,
    curvature: np.float32,
    scale: np.float32,
    stride: int,
) -> None:
    """Add `change` to `row`'s sum. Rounding `curvature` up marks the row as pending."""
    for index in range(len(change)):
        column = index * WARP_SIZE + cuda.threadIdx.x
        if (index + 1) * WARP_SIZE <= stride or column < stride:
            units = cuda.libdevice.float2int_rn(change[index] * scale)
            cuda.atomic.add(sums, np.uint64(np.int64(row) * stride + column), units)
    if cuda.threadIdx.x == 0:
        units = cuda.libdevice.float2int_ru(curvature * CURVATURE_SCALE)
        cuda.atomic.add(curvatures, np.uint64(row), units)


@device_function
def compute_damping(contraction: np.float32) -> np.float32:
    """Return (1 - e^-a) / a for a = `contraction`."""
    if contraction < _SERIES_LIMIT:
        return ONE - _HALF * contraction
    removed = ONE - cuda.libdevice.fast_expf(-contraction)
    return np.float32(cuda.libdevice.fast_fdividef(removed, contraction))


@functools.cache
def _compile_apply(stride: int) -> Any:
    width = count_warps(stride)

    def apply_sums(
        table: Float32Array,
        sums: NDArray[np.int32],
        curvatures: NDArray[np.int32],
        contractions: Float32Array,
        row_rates: Float32Array,
        step: np.float32,
        scale: np.float32,
    ) -> None:
        vector, change = cuda.local.array(width, np.float32), cuda.local.array(width, np.float32)
        lane_row, factor = get_scanned_row(), ZERO
        units = np.int32(curvatures[lane_row] if lane_row < len(curvatures) else 0)
        if units != 0:
            row_step = step * row_rates[lane_row]
            contraction = row_step * np.float32(np.uint32(units)) / CURVATURE_SCALE
            factor = row_step * compute_damping(contraction) / scale
            curvatures[lane_row] = 0
            contractions[lane_row] += contraction
        pending = np.uint32(cuda.ballot_sync(ALL_LANES, units != 0))
        while pending:
            lane = cuda.ffs(pending) - 1
            pending = np.uint32(pending & (pending - 1))
            row = broadcast(np.int32(lane_row), lane)
            load_row(vector, table, row, stride)
            load_row(change, sums, row, stride)
            add_scaled(vector, broadcast(factor, lane), change)
            store_row(vector, table, row, stride)
            clear_vector(change)
            store_row(change, sums, row, stride)

    return compile_kernel(apply_sums)
