"""Allocation of the kernels' large arrays: zeroed, page-aligned, on huge pages where available."""

import contextlib
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lexmill.trainer.runtime.resource_checks import get_available_memory, require_memory

PAGE_ELEMENTS = 1024
"""4-byte elements in a page. Per-thread scratch is padded to this, to prevent false sharing."""
_MEMORY_CHECK_THRESHOLD_BYTES = 256 << 20


def allocate_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.zeros`, but backed by `mmap`. Raise `InputError` if a large array would not fit."""
    element_count = int(np.prod(shape))
    byte_count = max(1, element_count * np.dtype(dtype).itemsize)
    if byte_count > _MEMORY_CHECK_THRESHOLD_BYTES:
        require_memory(byte_count, get_available_memory())
    memory = mmap.mmap(-1, byte_count, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, element_count).reshape(shape)


class GrowableBuffer:
    """An array that is reused for every chunk, and reallocated when a chunk needs more rows."""

    def __init__(self, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._array = allocate_zeros((0, *row_shape), dtype)

    def reserve(self, row_count: int) -> NDArray[Any]:
        """Return a view of `row_count` rows. Reallocation discards the previous contents."""
        if row_count > len(self._array):
            capacity = row_count + row_count // 4
            self._array = allocate_zeros((capacity, *self._array.shape[1:]), self._array.dtype)
        return self._array[:row_count]
