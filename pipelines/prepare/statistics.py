"""Corpus statistics: the counts of files, records and tokens that the manifest stores."""

import logging
from dataclasses import dataclass, field

import pyarrow as pa
from msgspec import structs

from lexmill.config import CorpusSettings
from lexmill.errors import LexmillError
from lexmill.pipelines.readers.validation import (
    check_bad_record_limit,
    offset_line_numbers,
)
from lexmill.pipelines.tokenization.block_cache import BlockCache, Bundle
from lexmill.pipelines.tokenization.blocks import Block, group_fragments
from lexmill.storage.prepared_corpus import BadRecord, CorpusTotals

log = logging.getLogger(__name__)

_MAX_LOGGED_RECORDS = 20


@dataclass
class ReadStatistics:
    """The result of tokenizing a corpus. Line numbers count from the start of each file."""

    blocks: list[Block] = field(default_factory=list)
    bad_records: list[BadRecord] = field(default_factory=list)
    document_count: int = 0
    empty_count: int = 0
    nonempty_files: set[str] = field(default_factory=set)


def aggregate_read_statistics(
    bundles: list[Bundle], cache: BlockCache, corpus: CorpusSettings
) -> ReadStatistics:
    """Sum the cache entries of `bundles`, enforce `corpus.max_bad_records` and log bad records."""
    statistics, line_offset = ReadStatistics(), 0
    entries = cache.read_entries([bundle.key for bundle in bundles])
    for bundle, entry in zip(bundles, entries, strict=True):
        if not entry:
            raise LexmillError(f"{cache.directory} changed while it was in use; run again")
        line_offset = line_offset if next(iter(bundle.splits.values())).start else 0
        statistics.blocks += [
            structs.replace(block, line_offset=line_offset) for block in entry.blocks
        ]
        for group in group_fragments(entry.chunks):
            statistics.empty_count += min(chunk.empty_count for chunk in group)
            bad_records = [record for chunk in group for record in chunk.bad_records]
            statistics.bad_records += offset_line_numbers(bad_records, line_offset)
            if document_count := max(chunk.document_count for chunk in group):
                statistics.document_count += document_count
                statistics.nonempty_files.add(bundle.splits[group[0].split_key].source.name)
        line_offset += sum(chunk.line_count for chunk in entry.chunks)
    check_bad_record_limit(statistics.bad_records, corpus)
    for record in statistics.bad_records[:_MAX_LOGGED_RECORDS]:
        log.warning("skipped %s", record)
    if (remaining := len(statistics.bad_records) - _MAX_LOGGED_RECORDS) > 0:
        log.warning("skipped %s more records; `lexmill status --json` lists all", f"{remaining:,}")
    return statistics


def compute_totals(
    statistics: ReadStatistics,
    file_count: int,
    vocabulary: pa.Table,
    final_token_count: int,
    phrase_count: int,
) -> CorpusTotals:
    """Return the manifest's totals. `final_token_count` counts a joined phrase as one token."""
    token_count = sum(block.token_count for block in statistics.blocks)
    vocabulary_tokens = int(vocabulary["count"].to_numpy().sum())
    return CorpusTotals(
        files=file_count,
        empty_files=file_count - len(statistics.nonempty_files),
        records=statistics.document_count + statistics.empty_count + len(statistics.bad_records),
        documents=statistics.document_count,
        empty_records=statistics.empty_count,
        skipped_records=len(statistics.bad_records),
        tokens=token_count,
        vocabulary_tokens=vocabulary_tokens,
        skipped_tokens=final_token_count - vocabulary_tokens,
        joined_tokens=token_count - final_token_count,
        words=len(vocabulary),
        phrases=phrase_count,
    )
