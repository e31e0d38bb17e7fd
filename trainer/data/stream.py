"""The corpus as a shuffled stream of chunks, read through a bounded shuffle buffer.

Each epoch shuffles the shards' Parquet row groups and splits them into shuffle buffers. The lines
of a buffer are shuffled and split into chunks. A chunk never spans buffers or epochs, and its
contents depend only on the seed and its cursor, so training can resume at any cursor.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lexmill.io.path import create_corruption_error
from lexmill.numerics.types import Int32Array, Int64Array
from lexmill.storage.prepared_corpus import PreparedCorpus, open_parquet
from lexmill.trainer.kernels.rng import derive_key

SHUFFLE_BUFFER_TOKENS = 24 << 20
MAX_LINE_TOKENS = 4096  # longer lines are split, so that they spread over chunks and threads
_MIN_CHUNKS_PER_RUN = 80  # so that the learning rate decays smoothly
# These separate the random streams that derive from one seed.
_ROW_GROUP_SHUFFLE, _LINE_SHUFFLE, _CHUNK_KEYS = range(3)


class StreamCursor(NamedTuple):
    """The position of a chunk. Each index counts from 0 within the previous field."""

    epoch: int = 0
    buffer_index: int = 0
    chunk_index: int = 0


@dataclass(frozen=True)
class TrainingChunk:
    """The lines of one step of the training loop, as views into a shuffle buffer."""

    cursor: StreamCursor
    random_key: np.uint64
    """Determines every random number that is drawn for this chunk."""
    tokens: Int32Array
    """The word ids of the whole shuffle buffer."""
    line_starts: Int64Array
    line_offsets: Int64Array
    """Line n is the `line_offsets[n + 1] - line_offsets[n]` ids from `tokens[line_starts[n]]`."""
    tokens_before: int
    """The token count of all previous chunks, over all epochs."""

    @property
    def token_count(self) -> int:
        return int(self.line_offsets[-1])


class _ShuffleBuffer(NamedTuple):
    """Line n is `tokens[line_bounds[n]:line_bounds[n + 1]]`."""

    tokens: Int32Array
    line_bounds: Int64Array


class ChunkStream:
    """`epochs` passes over a prepared corpus, in chunks of about `chunk_tokens` or fewer."""

    def __init__(self, prepared: PreparedCorpus, seed: int, epochs: int, chunk_tokens: int) -> None:
        self._prepared, self._seed, self.epochs = prepared, seed, epochs
        shards = prepared.manifest.shards
        # Each row group is (file name, index in that file).
        self._row_groups = [(s.tokens, n) for s in shards for n in range(len(s.row_groups))]
        self._row_group_sizes = np.array([size for shard in shards for size in shard.row_groups])
        self.epoch_tokens = int(self._row_group_sizes.sum())
        min_chunks_per_epoch = -(-_MIN_CHUNKS_PER_RUN // epochs)
        self._chunk_tokens = min(chunk_tokens, -(-self.epoch_tokens // min_chunks_per_epoch))

    def iter_chunks(self, executor: Executor, start: StreamCursor) -> Iterator[TrainingChunk]:
        """Yield the chunks from `start` to the end of the last epoch. `executor` reads shards."""
        for epoch, buffer_index, tokens_before, buffer in self._iter_buffers(executor, start):
            line_count = len(buffer.line_bounds) - 1
            order = self._draw_permutation(line_count, _LINE_SHUFFLE, epoch, buffer_index)
            line_starts = buffer.line_bounds[order]
            offsets = np.append(0, np.cumsum(buffer.line_bounds[order + 1] - line_starts))
            boundaries = _split_evenly(offsets, self._chunk_tokens)
            for chunk_index in range(len(boundaries) - 1):
                if (cursor := StreamCursor(epoch, buffer_index, chunk_index)) >= start:
                    first_line, stop_line = boundaries[chunk_index : chunk_index + 2]
                    yield TrainingChunk(
                        cursor,
                        derive_key(self._seed, _CHUNK_KEYS, *cursor),
                        buffer.tokens,
                        line_starts[first_line:stop_line],
                        offsets[first_line : stop_line + 1] - offsets[first_line],
                        tokens_before + int(offsets[first_line]),
                    )

    def _iter_buffers(
        self, executor: Executor, start: StreamCursor
    ) -> Iterator[tuple[int, int, int, _ShuffleBuffer]]:
        """Yield (epoch, buffer index, tokens before, buffer). A one-buffer corpus is read once."""
        buffer, loaded_groups = None, []
        # A buffer is read while the previous one is still referenced, so several must be smaller.
        needs_several = self.epoch_tokens > SHUFFLE_BUFFER_TOKENS
        buffer_tokens = SHUFFLE_BUFFER_TOKENS // 3 if needs_several else SHUFFLE_BUFFER_TOKENS
        for epoch in range(start.epoch, self.epochs):
            order = self._draw_permutation(len(self._row_groups), _ROW_GROUP_SHUFFLE, epoch)
            offsets = np.append(0, np.cumsum(self._row_group_sizes[order]))
            boundaries = _split_evenly(offsets, buffer_tokens)
            first_index = start.buffer_index if epoch == start.epoch else 0
            for index in range(first_index, len(boundaries) - 1):
                groups = sorted(order[boundaries[index] : boundaries[index + 1]].tolist())
                if buffer is None or groups != loaded_groups:
                    buffer, loaded_groups = self._read_buffer(groups, executor), groups
                tokens_before = epoch * self.epoch_tokens + int(offsets[boundaries[index]])
                yield epoch, index, tokens_before, buffer

    def _draw_permutation(self, length: int, *stream_ids: int) -> Int64Array:
        """Return a permutation of `range(length)` that depends on the seed and `stream_ids`."""
        return np.random.default_rng((self._seed, *stream_ids)).permutation(length)

    def _read_buffer(self, group_indices: list[int], executor: Executor) -> _ShuffleBuffer:
        """Read and validate the row groups at the sorted `group_indices`, one task per shard."""
        row_groups = [self._row_groups[index] for index in group_indices]
        offsets = np.append(0, np.cumsum(self._row_group_sizes[group_indices]))
        tokens = np.empty(offsets[-1], np.int32)
        word_count = self._prepared.manifest.totals.words

        def read_shard(indices: list[int]) -> list[Int64Array]:
            """Copy these of `row_groups` into `tokens`, and return the line starts of each."""
            path, line_starts = self._prepared.directory / row_groups[indices[0]][0], []
            with open_parquet(path) as file:
                for n in indices:
                    table = file.read_row_group(row_groups[n][1], ["word_ids"], use_threads=False)
                    lines = table["word_ids"].combine_chunks()
                    ids = self._prepared.map_word_ids(lines.flatten().to_numpy())
                    start, stop = offsets[n], offsets[n + 1]
                    # The kernels do not check bounds, so every word id is checked here.
                    if len(ids) != stop - start or ids.view(np.uint32).max() >= word_count:
                        raise create_corruption_error(path, "its tokens do not match the manifest")
                    tokens[start:stop] = ids
                    line_starts.append(_split_long_lines(lines.offsets.to_numpy()) + start)
            return line_starts

        by_shard = groupby(range(len(row_groups)), lambda n: row_groups[n][0])
        results = executor.map(read_shard, [list(indices) for _, indices in by_shard])
        line_starts = [starts for shard_result in results for starts in shard_result]
        return _ShuffleBuffer(tokens, np.concatenate([*line_starts, offsets[-1:]]))


def _split_evenly(offsets: Int64Array, max_size: int) -> Int64Array:
    """Return indices into `offsets` that bound near-equal ranges of about `max_size` or less."""
    range_count = -(-int(offsets[-1]) // max_size)
    even_offsets = np.arange(range_count + 1) * offsets[-1] // range_count
    return np.unique(np.searchsorted(offsets, even_offsets))


def _split_long_lines(offsets: Int32Array) -> Int64Array:
    """Return the line starts after splitting lines over `MAX_LINE_TOKENS` into equal segments."""
    lengths = np.diff(offsets).astype(np.int64)
    segment_counts = -(-lengths // MAX_LINE_TOKENS)
    line = np.repeat(np.arange(len(lengths)), segment_counts)
    segment = np.arange(len(line)) - (np.cumsum(segment_counts) - segment_counts)[line]
    starts: Int64Array = offsets[line] + lengths[line] * segment // segment_counts[line]
    return starts
