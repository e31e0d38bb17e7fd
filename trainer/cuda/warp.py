"""Compilation for the GPU, and the row operations of one warp.

Each block is one warp. A row is spread over its lanes: lane n holds columns n, n + 32, ...
Tables are flat, and their row `stride` is a compile-time constant: the compiler would multiply
every index of a 2-D array by a run-time stride. Padding columns hold zeros.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

import numpy as np
from numba.extending import is_jitted
from numba_cuda_mlir import cuda
from numpy.typing import NDArray

from lexmill.jit import F, compile_with_cache
from lexmill.numerics.types import Float32Array

DeviceArray = Any
WARP_SIZE: int = cuda.warpsize
ALL_LANES = 0xFFFFFFFF
ZERO, ONE = np.float32(0), np.float32(1)
_SEGMENT_ROWS = 8  # consecutive rows in a scan: their 4-byte flags fill one memory sector
# Without `lto`, each atomic add waits for a return value that is never read.
_OPTIONS = {"fastmath": True, "lto": True, "annotations_as_signatures": False}

# The grid follows from the step size, which is small for a small corpus.
cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0


def compile_kernel(function: Callable[..., None]) -> Any:
    """Return an entry point, launched as `kernel[warp_count, WARP_SIZE](...)`."""
    return compile_with_cache(function, cuda.jit, **_OPTIONS)


def device_function(function: F) -> F:
    """Inline `function` into its callers, so that local arrays become registers."""
    return cast(F, cuda.jit(device=True, inline="always", **_OPTIONS)(function))


def port_to_device(helper: F) -> F:
    """Compile a helper of the CPU kernels, and the helpers that it calls, for the GPU."""
    function = cast(Any, helper).py_func
    referenced = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    callees = {name: port_to_device(f) for name, f in referenced.items() if f and is_jitted(f)}
    return cast(F, device_function(FunctionType(function.__code__, function.__globals__ | callees)))


def count_warps(item_count: int) -> int:
    """Return how many warps give each of `item_count` items a lane."""
    return -(-item_count // WARP_SIZE)


@device_function
def get_scanned_row() -> int:
    """Return this lane's row in a scan of `WARP_SIZE * gridDim.x` rows.

    Rows are sorted by frequency, so a warp takes segments from every part of the table. With
    consecutive rows, the first warps would have all the work.
    """
    segment = cuda.threadIdx.x // _SEGMENT_ROWS * cuda.gridDim.x + cuda.blockIdx.x
    return int(segment * _SEGMENT_ROWS + cuda.threadIdx.x % _SEGMENT_ROWS)


@device_function
def broadcast(value: Any, lane: int) -> Any:
    """Return the `value` of `lane` in every lane."""
    return cuda.shfl_sync(ALL_LANES, value, lane)


@device_function
def sum_lanes(value: np.float32, first_bit: int, stop_bit: int) -> np.float32:
    """Sum `value` over the lanes whose indices differ only in bits `first_bit:stop_bit`."""
    for bit in range(first_bit, stop_bit):
        value += cuda.shfl_xor_sync(ALL_LANES, value, 1 << bit)
    return value


@device_function
def clear_vector(vector: Float32Array) -> None:
    for index in range(len(vector)):
        vector[index] = ZERO


@device_function
def add_scaled(vector: Float32Array, weight: np.float32, other: Float32Array) -> None:
    """vector += weight * other."""
    for index in range(len(vector)):
        vector[index] += weight * other[index]


@device_function
def multiply_in_lane(first: Float32Array, second: Float32Array) -> np.float32:
    """Return this lane's share of the dot product."""
    product = ZERO
    for index in range(len(first)):
        product += first[index] * second[index]
    return product


@device_function
def load_row(vector: Float32Array, table: NDArray[Any], row: int, stride: int) -> None:
    """vector = table[row], padded with zeros.

    Lanes past `stride` load the last column and discard it. A branch would serialise the loads.
    """
    row_start = np.int64(row) * stride
    for index in range(len(vector)):
        column = index * WARP_SIZE + cuda.threadIdx.x
        is_inside = (index + 1) * WARP_SIZE <= stride or column < stride
        value = np.float32(table[np.uint64(row_start + (column if is_inside else stride - 1))])
        vector[index] = value if is_inside else ZERO


@device_function
def store_row(vector: Float32Array, table: NDArray[Any], row: int, stride: int) -> None:
    """table[row] = vector."""
    for index in range(len(vector)):
        column = index * WARP_SIZE + cuda.threadIdx.x
        if (index + 1) * WARP_SIZE <= stride or column < stride:
            table[np.uint64(np.int64(row) * stride + column)] = vector[index]
