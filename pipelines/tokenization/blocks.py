"""Blocks: tokenized documents stored with block-local word ids and their word counts.

A block does not depend on the vocabulary, so it is cached, and a shard only remaps its ids.
It has two Arrow files: NAME.documents, and NAME.words with one batch per hash bucket.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.io.path import StoragePath
from lexmill.jit import allocating_kernel
from lexmill.numerics.types import Int32Array, UInt8Array
from lexmill.pipelines.execution.arrow_ipc import (
    RecordBatches,
    compute_crc32,
    read_batches,
    write_batches,
)
from lexmill.pipelines.tokenization.tokenized_documents import TokenizedDocuments

BUCKET_COUNT = 64
"""The number of hash buckets for a block's words, whatever the corpus's size."""
_BLOCKS_PER_LOOKUP = 16


class Block(msgspec.Struct, frozen=True):
    """The metadata of one stored block."""

    name: str
    token_count: int = msgspec.field(name="tokens")
    document_count: int = msgspec.field(name="documents")
    checksums: list[int]
    is_fragment: bool = msgspec.field(name="fragment", default=False)
    """Whether the block holds part of one document that is too long for a single block."""
    is_continuation: bool = msgspec.field(name="continues", default=False)
    """Whether that document began in an earlier block."""
    line_offset: int = 0
    """The number of lines in the file before this block's split."""


@dataclass(frozen=True)
class BlockStore:
    """Reads and writes the block files in `directory`."""

    directory: StoragePath

    def write_block(self, name: str, documents: TokenizedDocuments) -> Block:
        """Store `documents` with their word counts, renumbering the words in bucket order."""
        document_offsets, line_offsets, ids = documents.to_arrays()
        bucket_offsets, order, (counts, document_frequencies) = _count_by_bucket(
            ids, line_offsets[document_offsets], _compute_buckets(documents.words)
        )
        words = documents.words.take(order)
        rows = documents.replace_tokens(words, document_offsets, line_offsets, ids).rows
        word_counts = pa.record_batch(
            {"word": words, "count": counts, "document_frequency": document_frequencies}
        )
        contents = [word_counts[start:stop] for start, stop in pairwise(bucket_offsets)], [rows]
        checksums = list(map(write_batches, self._get_paths(name), contents, strict=True))
        return Block(name, len(ids), len(rows), checksums)

    def verify_block(self, block: Block) -> bool:
        """Return whether both files of `block` exist and match its checksums."""
        try:
            return block.checksums == list(map(compute_crc32, self._get_paths(block.name)))
        except OSError:
            return False

    def read_word_counts(self, block: Block, buckets: range) -> RecordBatches:
        """Return a batch of (word, count, document_frequency) for each of `buckets`."""
        return read_batches(self._get_paths(block.name)[0], buckets)

    def read_block(self, block: Block) -> TokenizedDocuments:
        return self._read_with_buckets(block)[0]

    def look_up_words(
        self, blocks: list[Block], word_list: RecordBatches
    ) -> Iterator[tuple[TokenizedDocuments, Int32Array]]:
        """Yield each block's documents, and the index of each of its words in `word_list`, or -1.

        `word_list` comes from `partition_by_bucket`.
        """
        # A bucket's hash table fits the CPU cache, and is built once for many blocks.
        for start in range(0, len(blocks), _BLOCKS_PER_LOOKUP):
            loaded = list(map(self._read_with_buckets, blocks[start : start + _BLOCKS_PER_LOOKUP]))
            bucket_indices = []
            for bucket, batch in enumerate(word_list):
                queries = [bucket_words[bucket] for _, bucket_words in loaded]
                rows = pc.index_in(pa.concat_arrays(queries), value_set=batch["word"])
                indices = np.append(batch["index"], np.int32(-1)).take(rows.fill_null(-1))
                bucket_indices.append(np.split(indices, np.cumsum(list(map(len, queries)))))
            for index, (documents, _) in enumerate(loaded):
                yield documents, np.concatenate([by_block[index] for by_block in bucket_indices])

    def _read_with_buckets(self, block: Block) -> tuple[TokenizedDocuments, list[pa.Array]]:
        """Return the documents of `block`, and its words in each bucket."""
        word_counts, (rows,) = map(read_batches, self._get_paths(block.name))
        bucket_words = [batch.column(0) for batch in word_counts]
        return TokenizedDocuments(pa.concat_arrays(bucket_words), rows), bucket_words

    def _get_paths(self, name: str) -> list[StoragePath]:
        return [self.directory / f"{name}.{suffix}" for suffix in ("words", "documents")]


def partition_by_bucket(words: pa.Array) -> RecordBatches:
    """Return one batch per hash bucket, with each `word` and its `index` in `words`."""
    ids, offsets = np.arange(len(words), dtype=np.int32), np.array([0, len(words)], np.int32)
    bucket_offsets, order, _ = _count_by_bucket(ids, offsets, _compute_buckets(words))
    batch = pa.record_batch({"word": words.take(order), "index": order})
    return [batch[start:stop] for start, stop in pairwise(bucket_offsets)]


class _Segment(Protocol):
    """A block or a chunk."""

    @property
    def is_continuation(self) -> bool: ...


def group_fragments[Segment: _Segment](segments: Iterable[Segment]) -> list[list[Segment]]:
    """Group the fragments of each long document. Any other segment is a group of one."""
    groups: list[list[Segment]] = []
    for segment in segments:
        if segment.is_continuation:
            groups[-1].append(segment)
        else:
            groups.append([segment])
    return groups


def count_documents(group: list[Block]) -> int:
    """Return the number of documents in a group from `group_fragments`."""
    return max(block.document_count for block in group)


def _compute_buckets(words: pa.Array) -> Int32Array:
    """Return the hash bucket of each string in `words`."""
    _, offsets, word_bytes = words.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(words) + 1, 4 * words.offset)
    return _hash_words(offsets.copy(), np.frombuffer(word_bytes or b"", np.uint8).copy())


@allocating_kernel
def _hash_words(offsets: Int32Array, word_bytes: UInt8Array) -> Int32Array:
    """Return each word's bucket: the high bits of its 32-bit FNV-1a hash."""
    buckets = np.empty(len(offsets) - 1, np.int32)
    for word in range(len(buckets)):
        digest = 2166136261
        for position in range(offsets[word], offsets[word + 1]):
            digest = (digest ^ word_bytes[position]) * 16777619 & 0xFFFFFFFF
        buckets[word] = digest * BUCKET_COUNT >> 32
    return buckets


@allocating_kernel
def _count_by_bucket(
    ids: Int32Array, document_offsets: Int32Array, buckets: Int32Array
) -> tuple[Int32Array, Int32Array, Int32Array]:
    """Count the words in `ids`, and renumber `ids` in place by a counting sort on `buckets`.

    Document d is `ids[document_offsets[d]:document_offsets[d + 1]]`. Unused words are dropped.
    Returns each bucket's offset among the new ids, the old id of each new id, and an array of
    shape (2, words) with counts and document frequencies.
    """
    entries = np.zeros((len(buckets), 4), np.int32)  # count, frequency, last document, new id
    for document in range(1, len(document_offsets)):
        for position in range(document_offsets[document - 1], document_offsets[document]):
            old_id = np.uint32(ids[np.uint32(position)])
            entries[old_id, 0] += 1
            entries[old_id, 1] += entries[old_id, 2] != document
            entries[old_id, 2] = document

    offsets = np.zeros(BUCKET_COUNT + 2, np.int32)
    for word, bucket in enumerate(buckets):
        offsets[bucket + 2] += entries[word, 0] > 0
    for bucket in range(BUCKET_COUNT):
        offsets[bucket + 2] += offsets[bucket + 1]
    order, counts = np.empty(offsets[-1], np.int32), np.empty((2, offsets[-1]), np.int32)
    for word, bucket in enumerate(buckets):
        if entries[word, 0]:
            new_id = entries[word, 3] = offsets[bucket + 1]
            offsets[bucket + 1] += 1
            order[new_id] = word
            counts[0, new_id], counts[1, new_id] = entries[word, 0], entries[word, 1]
    for position in range(len(ids)):
        ids[position] = entries[np.uint32(ids[position]), 3]
    return offsets[:-1], order, counts
