"""The tokenization task: converts a bundle of files to blocks, reusing cached chunks."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from msgspec import structs

from lexmill.config import Settings, TokenizerSettings
from lexmill.pipelines.readers import read_chunks, read_preceding_chunks, records
from lexmill.pipelines.readers.base import InputChunk
from lexmill.pipelines.readers.records import RecordBuilder, Records
from lexmill.pipelines.readers.validation import check_bad_record_limit, offset_line_numbers
from lexmill.pipelines.tokenization.block_cache import BlockCache, Bundle, CacheEntry, ChunkMetadata
from lexmill.pipelines.tokenization.blocks import Block, BlockStore
from lexmill.pipelines.tokenization.tokenized_documents import (
    TokenizedDocuments,
    concatenate_documents,
    tokenize_records,
)
from lexmill.storage.prepared_corpus import BadRecord
from lexmill.text.tokenizer import Tokenizer

_PendingChunk = tuple[InputChunk | Block, ChunkMetadata]
"""A chunk to put in a new block, with its source: unparsed input, or a cached block."""


@dataclass(frozen=True)
class BundleTokenizer:
    settings: Settings
    cache: BlockCache
    raise_if_cancelled: Callable[[], None]

    @property
    def _block_store(self) -> BlockStore:
        return BlockStore(self.cache.directory)

    def tokenize_bundle(self, bundle: Bundle) -> list[Block]:
        """Return the blocks of `bundle`, building its cache entry if that is missing or corrupt."""
        entry = self.cache.read_entry(bundle.key)
        if not entry or not all(map(self._verify_block, entry.blocks)):
            entry = self._build_entry(bundle)
            self.cache.commit_entry(bundle.key, entry)
        return entry.blocks

    def _verify_block(self, block: Block) -> bool:
        self.raise_if_cancelled()
        return self._block_store.verify_block(block)

    def _build_entry(self, bundle: Bundle) -> CacheEntry:
        """Read on this thread and build blocks on the thread pool, so one file uses every core."""
        executor, semaphore = _get_thread_pool(self.settings.run.thread_count, os.getpid())
        entry, bad_records, corpus = CacheEntry([], []), list[BadRecord](), self.settings.corpus
        futures: deque[Future[tuple[Block, list[ChunkMetadata]]]] = deque()

        def collect_results(wait_for_all: bool) -> None:
            while futures and (wait_for_all or futures[0].done()):
                block, chunks = futures.popleft().result()
                entry.blocks.append(block)
                entry.chunks += chunks
                bad_records.extend(record for chunk in chunks for record in chunk.bad_records)
                if len(bad_records) > corpus.max_bad_records:
                    line_offset = self._count_preceding_lines(bundle)
                    check_bad_record_limit(offset_line_numbers(bad_records, line_offset), corpus)

        try:
            for index, batch in enumerate(_batch_chunks(self._read_bundle(bundle))):
                semaphore.acquire()
                futures.append(executor.submit(self._build_block, bundle.key, index, batch))
                futures[-1].add_done_callback(lambda _: semaphore.release())
                collect_results(wait_for_all=False)
            collect_results(wait_for_all=True)
        finally:
            wait(futures)
        return entry

    def _count_preceding_lines(self, bundle: Bundle) -> int:
        """Return the number of lines in the bundle's first file that precede its split."""
        line_count, split = 0, next(iter(bundle.splits.values()))
        for chunk in read_preceding_chunks(split, self.settings.corpus):
            self.raise_if_cancelled()
            line_count += chunk.line_count
        return line_count

    def _read_bundle(self, bundle: Bundle) -> Iterator[_PendingChunk]:
        """Yield each split's chunks: from cached blocks if those verify, or else from its file."""
        blocks = {
            block.name: block for chunks in bundle.reusable_chunks.values() for block, _ in chunks
        }
        corrupt_names = {name for name, block in blocks.items() if not self._verify_block(block)}
        for key, split in bundle.splits.items():
            cached_chunks = bundle.reusable_chunks.get(key)
            if cached_chunks and not any(block.name in corrupt_names for block, _ in cached_chunks):
                yield from cached_chunks
                continue
            chunk = None
            for chunk in read_chunks(split, self.settings.corpus):
                self.raise_if_cancelled()
                yield _add_metadata(chunk, key)
            if not chunk:  # an empty file is cached too
                no_records = RecordBuilder(split.source.name).build_records
                yield _add_metadata(InputChunk(no_records, 0), key)
            split.source.verify_unchanged()  # or `key` would refer to different text

    def _build_block(
        self, bundle_key: str, index: int, batch: list[_PendingChunk]
    ) -> tuple[Block, list[ChunkMetadata]]:
        """Write `batch` as the bundle's block `index`. Return it, with its chunks' metadata."""
        groups, chunks, first_document = list(self._tokenize_batch(batch)), [], 0
        for chunk in (chunk for _, group_chunks in groups for chunk in group_chunks):
            chunks.append(structs.replace(chunk, block_index=index, first_document=first_document))
            first_document += chunk.document_count
        documents = concatenate_documents([documents for documents, _ in groups])
        block = structs.replace(
            self._block_store.write_block(f"{bundle_key}-{index:06d}", documents),
            is_fragment=chunks[0].is_fragment,
            is_continuation=chunks[0].is_continuation,
        )
        return block, chunks

    def _tokenize_batch(
        self, batch: list[_PendingChunk]
    ) -> Iterator[tuple[TokenizedDocuments, list[ChunkMetadata]]]:
        """Yield the documents of each group of adjacent chunks that one read or scan can serve."""
        tokenizer, loaded_blocks = _get_tokenizer(self.settings.tokenizer), {}
        parsed_chunks = [
            (source if isinstance(source, Block) else source.parse_records(), chunk)
            for source, chunk in batch
        ]
        for _, group in groupby(parsed_chunks, lambda pair: _get_group_key(pair[0])):
            sources, chunks = map(list, zip(*group, strict=True))
            if isinstance(block := sources[0], Block):
                if block.name not in loaded_blocks:
                    loaded_blocks[block.name] = self._block_store.read_block(block)
                yield _select_documents(loaded_blocks[block.name], chunks), chunks
            else:
                documents, record_counts = tokenize_records(
                    sources, tokenizer, self.settings.run.thread_count, self.raise_if_cancelled
                )
                pairs = zip(chunks, record_counts, strict=True)
                yield documents, [structs.replace(chunk, **vars(counts)) for chunk, counts in pairs]


@functools.lru_cache(1)
def _get_tokenizer(settings: TokenizerSettings) -> Tokenizer:
    """Cached, so that a large user dictionary is indexed once in each process."""
    return Tokenizer(**settings.model_dump())


@functools.cache
def _get_thread_pool(
    thread_count: int, process_id: int
) -> tuple[ThreadPoolExecutor, threading.Semaphore]:
    """Return the thread pool that a process's tasks share, and a semaphore that bounds its queue.

    `process_id` is part of the cache key because threads do not survive a fork.
    """
    executor = ThreadPoolExecutor(thread_count, "lexmill-tokenizer")
    return executor, threading.Semaphore(thread_count + 1)


def _add_metadata(chunk: InputChunk, split_key: str) -> _PendingChunk:
    """Pair `chunk` with its metadata, whose position and counts `_build_block` sets."""
    properties = chunk.byte_count, chunk.line_count, chunk.is_fragment, chunk.is_continuation
    return chunk, ChunkMetadata(split_key, 0, 0, 0, 0, [], *properties)


def _batch_chunks(chunks: Iterator[_PendingChunk]) -> Iterator[list[_PendingChunk]]:
    """Yield each block's chunks: one fragment, or enough to fill 3/4 of `CHUNK_BYTES`."""
    batch: list[_PendingChunk] = []
    byte_count = 0
    for source, chunk in chunks:
        if batch and chunk.is_fragment:
            yield batch
            batch, byte_count = [], 0
        batch.append((source, chunk))
        byte_count += chunk.byte_count
        if chunk.is_fragment or 4 * byte_count >= 3 * records.CHUNK_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def _get_group_key(source: Block | Records) -> str | bool:
    """Return a key that is equal for chunks of one cached block, or of one scanner mode."""
    return source.name if isinstance(source, Block) else source.is_whole_file


def _select_documents(
    documents: TokenizedDocuments, chunks: list[ChunkMetadata]
) -> TokenizedDocuments:
    """Return those of a block's `documents` that belong to `chunks`."""
    indices = [chunk.first_document + np.arange(chunk.document_count) for chunk in chunks]
    return TokenizedDocuments(documents.words, documents.rows.take(np.concatenate(indices)))
