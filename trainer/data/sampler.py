"""word2vec's subsampling of frequent words and its dynamic windows, applied to a chunk."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexmill.jit import kernel
from lexmill.numerics.types import Int32Array, Int64Array, UInt32Array
from lexmill.trainer.data.partitioning import Partitioning
from lexmill.trainer.data.stream import TrainingChunk
from lexmill.trainer.kernels.rng import U32, U64, random_below, random_bits
from lexmill.trainer.kernels.simd import CodeBuilder, Pointer, simd_intrinsic
from lexmill.trainer.runtime.allocation import GrowableBuffer
from lexmill.trainer.runtime.thread_pool import AtomicCounters, KernelThreadPool, claim_next_task

SECTION_COUNT = 32
"""A chunk is split into this many runs of whole lines, each one task for the thread pool."""
_PREFETCH_TOKENS = 96  # the hardware prefetcher loads the rest of a longer line


class SampledChunk(NamedTuple):
    """The tokens that subsampling kept. Elements outside `section_bounds` are undefined."""

    packed_rows: UInt32Array
    """(tokens,): `row << PARTITION_BITS | partition` of each token's word."""
    window_radii: NDArray[np.uint16]
    """(tokens, 2): the number of tokens in each window to the left, and to the right."""
    section_bounds: Int64Array
    """(SECTION_COUNT, 2): the start and stop index of each section."""


class WindowSampler:
    """Turns each `TrainingChunk` into a `SampledChunk` in parallel, in reused buffers."""

    def __init__(
        self, partitioning: Partitioning, window: int, thread_pool: KernelThreadPool
    ) -> None:
        self._word_table, self._window = partitioning.word_table, window
        self._thread_pool = thread_pool
        self._buffers = GrowableBuffer((), np.uint32), GrowableBuffer((2,), np.uint16)

    def sample_chunk(self, chunk: TrainingChunk) -> SampledChunk:
        """Subsample `chunk` and draw its windows. The next call overwrites the result."""
        even_offsets = np.arange(SECTION_COUNT + 1) * chunk.token_count // SECTION_COUNT
        section_lines = np.searchsorted(chunk.line_offsets, even_offsets)
        packed_rows, window_radii = (buffer.reserve(chunk.token_count) for buffer in self._buffers)
        sample = SampledChunk(packed_rows, window_radii, np.empty((SECTION_COUNT, 2), np.int64))
        lines = chunk.tokens, chunk.line_starts, chunk.line_offsets, section_lines
        self._thread_pool.run_kernel(
            _sample_sections, *lines, self._word_table, self._window, chunk.random_key, *sample
        )
        return sample

    def sample_chunks(
        self, chunks: Iterator[TrainingChunk]
    ) -> Generator[tuple[TrainingChunk, SampledChunk]]:
        """Yield each chunk with its sample, which is valid until the next iteration."""
        return ((chunk, self.sample_chunk(chunk)) for chunk in chunks)


@kernel
def _sample_sections(
    thread_index: int,
    counters: AtomicCounters,
    tokens: Int32Array,
    line_starts: Int64Array,
    line_offsets: Int64Array,
    section_lines: Int64Array,
    word_table: UInt32Array,
    window: int,
    random_key: np.uint64,
    packed_rows: UInt32Array,
    window_radii: NDArray[np.uint16],
    section_bounds: Int64Array,
) -> None:
    """Fill the last three arguments, the fields of a `SampledChunk`, one section at a time.

    Of a token's 64 random bits, the low half decides whether it is kept, and the high half gives
    a radius in 1..`window`. Radii count kept tokens, and are clipped at the ends of the line.
    """
    for _ in range(len(section_bounds)):
        section = claim_next_task(counters)
        if section >= len(section_bounds):
            return
        section_bounds[section, 0] = cursor = line_offsets[section_lines[section]]
        for line in range(section_lines[section], section_lines[section + 1]):
            _prefetch_line((tokens[line_starts[min(line + 2, len(line_starts) - 1)] :],))
            first_kept, shift = cursor, line_starts[line] - line_offsets[line]
            for position in range(line_offsets[line], line_offsets[line + 1]):
                word, bits = U32(tokens[U64(position + shift)]), random_bits(random_key, position)
                packed_row, drawn_radius = word_table[word, 1], 1 + random_below(bits, window)
                packed_rows[U64(cursor)], window_radii[U64(cursor), 0] = packed_row, drawn_radius
                cursor += U32(bits) <= word_table[word, 0]
            for index in range(first_kept, cursor):
                radius = np.int64(window_radii[U64(index), 0])
                window_radii[U64(index), 0] = min(radius, index - first_kept)
                window_radii[U64(index), 1] = min(radius, cursor - 1 - index)
        section_bounds[section, 1] = cursor


@simd_intrinsic
def _prefetch_line(code: CodeBuilder, line: Pointer) -> None:
    """Prefetch a line's first tokens. Lines are shuffled, so the hardware cannot predict them."""
    code.prefetch_floats(line, _PREFETCH_TOKENS, write=False)
