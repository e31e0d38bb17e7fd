"""Subsampling and dynamic windows on the GPU, with the CPU sampler's random draws."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numba_cuda_mlir import cuda
from numba_cuda_mlir.numba_cuda.cudadrv import driver
from numpy.typing import DTypeLike, NDArray

from lexmill.numerics.types import Int64Array
from lexmill.trainer.cuda.step_kernel import TILE_TOKENS
from lexmill.trainer.cuda.warp import (
    ALL_LANES,
    WARP_SIZE,
    DeviceArray,
    compile_kernel,
    port_to_device,
)
from lexmill.trainer.data.partitioning import Partitioning
from lexmill.trainer.data.stream import TrainingChunk
from lexmill.trainer.kernels import rng as draws

_SECTION_TOKENS = 512  # a warp samples the lines that start in one such stretch
_PREFETCH_COUNT = 16  # chunks; the GPU trains them in about the time that a buffer takes to read

_draw, _below = port_to_device(draws.random_bits), port_to_device(draws.random_below)


class DeviceSample(NamedTuple):
    """A chunk's kept tokens. Each section ends in padding, which has radii of 0."""

    words: DeviceArray
    radii: DeviceArray
    """(positions, 2): the number of neighbours to the left, and to the right."""
    size: int
    """Positions in use, padding included: a multiple of `TILE_TOKENS`."""


class _DeviceBuffer:
    """A reusable array. Allocating on a GPU is slow, and freeing waits for its kernels."""

    def __init__(self, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._row_shape, self._dtype = row_shape, dtype
        self._array = cuda.device_array((1, *row_shape), dtype)

    def reserve(self, row_count: int) -> DeviceArray:
        """Return an array of at least `row_count` rows."""
        if row_count > len(self._array):
            self._array = cuda.device_array((row_count * 5 // 4, *self._row_shape), self._dtype)
        return self._array

    def upload(self, values: NDArray[Any]) -> DeviceArray:
        """Return an array that starts with `values`."""
        array = self.reserve(len(values))
        driver.host_to_device(array, values, values.nbytes)
        return array


class DeviceSampler:
    """Keeps a shuffle buffer's token ids on the GPU; the host sends each chunk's line order."""

    def __init__(self, partitioning: Partitioning, window: int) -> None:
        """`partitioning` has one partition, so a word's id is its row."""
        self._keep_thresholds = cuda.to_device(partitioning.word_table[:, 0].copy())
        self._window = window
        self._token_buffer, self._line_buffer = _DeviceBuffer((), "i4"), _DeviceBuffer((), "i8")
        self._word_buffer, self._radius_buffer = _DeviceBuffer((), "i4"), _DeviceBuffer((2,), "u2")

    def sample_chunks(
        self, chunks: Iterator[TrainingChunk]
    ) -> Generator[tuple[TrainingChunk, DeviceSample]]:
        """Each sample is valid until the next one. A thread reads the shards ahead."""
        indexed = ((chunk, _index_lines(chunk)) for chunk in chunks)
        reader = ThreadPoolExecutor(1, thread_name_prefix="lexmill-reader")
        try:
            prefetched = deque(reader.submit(next, indexed, None) for _ in range(_PREFETCH_COUNT))
            host_tokens = tokens = None
            while item := prefetched.popleft().result():
                prefetched.append(reader.submit(next, indexed, None))
                chunk, lines = item
                if chunk.tokens is not host_tokens:
                    host_tokens, tokens = chunk.tokens, self._token_buffer.upload(chunk.tokens)
                yield chunk, self._sample(chunk, tokens, lines)
        finally:
            reader.shutdown(cancel_futures=True)

    def _sample(self, chunk: TrainingChunk, tokens: DeviceArray, lines: Int64Array) -> DeviceSample:
        size, line_count = (
            -(-chunk.token_count // TILE_TOKENS) * TILE_TOKENS,
            len(chunk.line_starts),
        )
        words, radii = self._word_buffer.reserve(size), self._radius_buffer.reserve(size)
        section_count = len(lines) - 2 * line_count - 2
        text = tokens, self._line_buffer.upload(lines), line_count
        rule = self._keep_thresholds, self._window, chunk.random_key
        _sample_sections[section_count, WARP_SIZE](*text, *rule, words, radii, size)
        return DeviceSample(words, radii, size)


def _index_lines(chunk: TrainingChunk) -> Int64Array:
    """Return the lines' offsets, their starts, and each section's first line, for one upload."""
    section_starts = np.append(np.arange(0, chunk.token_count, _SECTION_TOKENS), chunk.token_count)
    first_lines = np.unique(np.searchsorted(chunk.line_offsets, section_starts))
    return np.concatenate([chunk.line_offsets, chunk.line_starts, first_lines])


@compile_kernel
def _sample_sections(
    tokens: NDArray[np.int32],
    lines: Int64Array,
    line_count: int,
    keep_thresholds: NDArray[np.uint32],
    window: int,
    key: np.uint64,
    words: NDArray[np.int32],
    radii: NDArray[np.uint16],
    size: int,
) -> None:
    """Move the section's kept tokens to its start, and pad the rest."""
    lane, section_index = cuda.threadIdx.x, 2 * line_count + 1 + cuda.blockIdx.x
    first_line, stop_line = lines[section_index], lines[section_index + 1]
    kept_stop = lines[first_line]
    for line in range(first_line, stop_line):
        line_start, line_stop, kept_start = lines[line], lines[line + 1], kept_stop
        shift = lines[line_count + 1 + line] - line_start
        for batch in range(line_start, line_stop, WARP_SIZE):
            position = min(batch + lane, line_stop - 1)
            word, bits = tokens[position + shift], _draw(key, position)
            is_kept = (np.uint32(bits) <= keep_thresholds[word]) & (batch + lane < line_stop)
            kept_lanes = np.uint32(cuda.ballot_sync(ALL_LANES, is_kept))
            if is_kept:
                index = kept_stop + cuda.popc(np.uint32(kept_lanes & ((1 << lane) - 1)))
                words[index], radii[index, 0] = word, 1 + _below(bits, window)
            kept_stop += cuda.popc(kept_lanes)
        cuda.syncwarp()
        for index in range(kept_start + lane, kept_stop, WARP_SIZE):
            radius = np.int64(radii[index, 0])
            radii[index, 0] = min(radius, index - kept_start)
            radii[index, 1] = min(radius, kept_stop - 1 - index)
    section_stop = size if stop_line == line_count else lines[stop_line]
    for index in range(kept_stop + lane, section_stop, WARP_SIZE):
        words[index], radii[index, 0], radii[index, 1] = 0, 0, 0
