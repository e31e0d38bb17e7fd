"""The last stage: converts blocks to token shards and TF-IDF shards with vocabulary ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa

from lexmill.jit import allocating_kernel
from lexmill.numerics.types import Int32Array
from lexmill.pipelines.execution.arrow_ipc import read_batches, write_batches
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.prepare.tfidf import compute_tfidf_rows
from lexmill.pipelines.tokenization.blocks import (
    Block,
    count_documents,
    group_fragments,
    partition_by_bucket,
)
from lexmill.storage.manifest import FileChecksum, compute_checksum
from lexmill.storage.prepared_corpus import (
    TFIDF_SCHEMA,
    TOKENS_SCHEMA,
    VOCAB_FILE,
    Shard,
    create_parquet,
    open_parquet,
)

SHARD_DIRECTORIES = ("tokens", "tfidf")
ROW_GROUP_TOKENS = 1 << 18  # the row group is the trainer's unit of shuffling
_SHARD_TOKEN_RANGE = (1 << 20, 1 << 24)
_MIN_SHARD_COUNT = 16  # so that a medium-sized corpus is still written in parallel
_VOCABULARY_FILE = "vocabulary"


@dataclass(frozen=True)
class ShardPlan:
    index: int
    first_document: int
    blocks: list[Block]


class ShardResult(msgspec.Struct):
    shard: Shard
    checksums: dict[str, FileChecksum]


def plan_shards(blocks: list[Block]) -> list[ShardPlan]:
    """Assign consecutive blocks to shards of similar size, never splitting a document."""
    min_tokens, max_tokens = _SHARD_TOKEN_RANGE
    corpus_tokens = sum(block.token_count for block in blocks)
    target_tokens = min(max(min_tokens, corpus_tokens // _MIN_SHARD_COUNT), max_tokens)
    plans: list[ShardPlan] = []
    document_count = shard_tokens = 0
    for group in filter(count_documents, group_fragments(blocks)):
        group_tokens = sum(block.token_count for block in group)
        if not plans or shard_tokens + group_tokens // 2 > target_tokens:
            plans.append(ShardPlan(len(plans), document_count, []))
            shard_tokens = 0
        plans[-1].blocks.extend(group)
        document_count += count_documents(group)
        shard_tokens += group_tokens
    return plans


def begin_shards(words: pa.Array, context: PrepareContext) -> None:
    """Create the shard directories, and store the vocabulary's `words` by bucket for all tasks."""
    for name in SHARD_DIRECTORIES:
        (context.output_directory / name).create_directory()
    write_batches(context.pass_directory / _VOCABULARY_FILE, partition_by_bucket(words))


def write_shard(plan: ShardPlan, context: PrepareContext) -> ShardResult:
    """Write the token file and the TF-IDF file for `plan`, and return their metadata."""
    directory = context.output_directory
    with open_parquet(directory / VOCAB_FILE) as file:
        idf = np.array(file.read(["idf"], use_threads=False)["idf"])
    lookups = context.block_store.look_up_words(
        [block for block in plan.blocks if block.document_count],
        read_batches(context.pass_directory / _VOCABULARY_FILE),
    )
    tokens_name, tfidf_name = (f"{name}/{plan.index:06d}.parquet" for name in SHARD_DIRECTORIES)
    first_document, row_group_sizes = plan.first_document, []
    with (
        create_parquet(directory / tokens_name, TOKENS_SCHEMA) as tokens_writer,
        create_parquet(directory / tfidf_name, TFIDF_SCHEMA) as tfidf_writer,
    ):
        for group in group_fragments(plan.blocks):
            term_counts = np.zeros(len(idf) if group[0].is_fragment else 0, np.int64)
            for block in (block for block in group if block.document_count):
                context.raise_if_cancelled()
                documents, vocabulary_ids = next(lookups)
                document_ids = documents.get_document_ids(block.line_offset)
                document_offsets, line_offsets, ids = documents.to_arrays()
                ids = _remap_ids(line_offsets, ids, vocabulary_ids)
                row_groups = _split_row_groups(first_document, document_offsets, line_offsets, ids)
                for rows, token_count in row_groups:
                    tokens_writer.write_batch(rows, row_group_size=len(rows))
                    row_group_sizes.append(token_count)
                if block.is_fragment:
                    term_counts += np.bincount(ids, minlength=len(idf))
                else:
                    offsets = line_offsets[document_offsets]
                    tfidf_writer.write_batch(compute_tfidf_rows(document_ids, offsets, ids, idf))
            if group[0].is_fragment:  # one row for the whole document
                ids, weights = np.flatnonzero(term_counts).astype(np.int32), term_counts * idf
                offsets = np.array([0, len(ids)], np.int32)
                tfidf_writer.write_batch(compute_tfidf_rows(document_ids, offsets, ids, weights))
            first_document += count_documents(group)
    checksums = {name: compute_checksum(directory / name) for name in (tokens_name, tfidf_name)}
    return ShardResult(Shard(tokens_name, tfidf_name, row_group_sizes), checksums)


@allocating_kernel
def _remap_ids(line_offsets: Int32Array, ids: Int32Array, vocabulary_ids: Int32Array) -> Int32Array:
    """Return `vocabulary_ids[ids]` without the -1s. Overwrites `ids` and updates `line_offsets`."""
    count = start = 0
    for line in range(1, len(line_offsets)):
        for position in range(start, line_offsets[line]):
            word = ids[np.uint32(count)] = vocabulary_ids[np.uint32(ids[np.uint32(position)])]
            count += word >= 0
        start, line_offsets[line] = line_offsets[line], count
    return ids[:count]


def _split_row_groups(
    first_document: int, document_offsets: Int32Array, line_offsets: Int32Array, ids: Int32Array
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yield the non-empty lines as evenly sized row groups, each with its token count."""
    has_tokens = np.diff(line_offsets) > 0
    line_documents = np.arange(len(document_offsets) - 1).repeat(np.diff(document_offsets))
    offsets = np.append(line_offsets[:-1][has_tokens], line_offsets[-1])
    lines = pa.ListArray.from_arrays(offsets, ids, type=TOKENS_SCHEMA.field("word_ids").type)
    document_numbers = first_document + line_documents[has_tokens]
    rows = pa.record_batch([document_numbers, lines], schema=TOKENS_SCHEMA)
    token_boundaries = np.linspace(0, len(ids), -(-len(ids) // ROW_GROUP_TOKENS) + 1)
    for start, stop in pairwise(np.unique(np.searchsorted(offsets, token_boundaries))):
        yield rows[start:stop], int(offsets[stop] - offsets[start])
