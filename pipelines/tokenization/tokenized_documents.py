"""Tokenized documents in memory, with local word ids."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.numerics.types import BoolArray, Int32Array
from lexmill.pipelines.readers import records
from lexmill.pipelines.readers.records import Records
from lexmill.pipelines.readers.token_lists import restore_whitespace
from lexmill.pipelines.tokenization.line_tokenization import tokenize_text
from lexmill.storage.prepared_corpus import BadRecord
from lexmill.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class TokenizedDocuments:
    words: pa.Array
    """The distinct words that the ids index. Some may be unused."""
    rows: pa.RecordBatch
    """Per document: `ids` (a list for each line), `name` (its id or null), `file` and `line`."""

    def get_document_ids(self, line_offset: int) -> pa.Array:
        """Return each document's `name`, or else FILE:LINE, or FILE where `line` is 0."""
        name, file, line = self.rows["name"], self.rows["file"].cast(pa.string()), self.rows["line"]
        file_and_line = pc.binary_join_element_wise(
            file, pc.add(line, line_offset).cast(pa.string()), ":"
        )
        return pc.coalesce(name, pc.if_else(pc.equal(line, 0), file, file_and_line))

    def to_arrays(self) -> tuple[Int32Array, Int32Array, Int32Array]:
        """Return the offsets of documents into lines, the offsets of lines into ids, and ids."""
        lines = self.rows["ids"].flatten()
        # Writable copies, or Numba would compile each kernel again for read-only arrays.
        document_offsets, line_offsets, ids = (
            np.array(array, np.int32)
            for array in (self.rows["ids"].offsets, lines.offsets, lines.flatten())
        )
        return document_offsets - document_offsets[0], line_offsets - line_offsets[0], ids

    def replace_tokens(
        self,
        words: pa.Array,
        document_offsets: Int32Array,
        line_offsets: Int32Array,
        ids: Int32Array,
    ) -> TokenizedDocuments:
        """Return the same documents with other `words` and tokens, given as by `to_arrays`."""
        nested_ids = _build_nested_lists(document_offsets, line_offsets, ids)
        return TokenizedDocuments(words, self.rows.set_column(0, "ids", nested_ids))


@dataclass(frozen=True)
class RecordCounts:
    """One chunk's records, divided into documents, empty records and bad records."""

    document_count: int
    empty_count: int
    bad_records: list[BadRecord]


def tokenize_records(
    batches: list[Records],
    tokenizer: Tokenizer,
    thread_count: int = 1,
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> tuple[TokenizedDocuments, list[RecordCounts]]:
    """Tokenize `batches`, which must agree on `is_whole_file`, in one scan.

    Returns the records that have tokens and none over the size limit, and each batch's counts.
    """
    starts = np.cumsum([0] + [len(batch.text) for batch in batches[:-1]])
    ends = np.concatenate(
        [batch.ends + start for batch, start in zip(batches, starts, strict=True)]
    )
    is_whole_file = batches[0].is_whole_file
    text = b"".join(batch.text for batch in batches)
    scan = tokenize_text(text, ends, tokenizer, is_whole_file, thread_count, raise_if_cancelled)
    token_offsets = scan.line_offsets[scan.record_offsets]
    is_empty, is_rejected = np.diff(token_offsets) == 0, np.zeros(len(ends), np.bool_)
    if (is_oversized := pc.binary_length(scan.words).to_numpy() > records.MAX_TOKEN_BYTES).any():
        oversized_tokens = np.flatnonzero(is_oversized[scan.ids])
        is_rejected[np.searchsorted(token_offsets, oversized_tokens, "right") - 1] = True

    sizes = [len(batch.ends) for batch in batches]
    nulls = pa.nulls(max(sizes), pa.string())
    document_ids = [batch.document_ids or nulls.slice(0, len(batch.ends)) for batch in batches]
    file_indices = np.arange(len(batches), dtype=np.int32).repeat(sizes)
    file_names = [batch.file_name for batch in batches]
    rows = pa.record_batch(
        {
            "ids": _build_nested_lists(scan.record_offsets, scan.line_offsets, scan.ids),
            "name": pa.concat_arrays(document_ids),
            "file": pa.DictionaryArray.from_arrays(file_indices, file_names),
            "line": np.concatenate([batch.line_numbers for batch in batches]) * (not is_whole_file),
        }
    )
    counts = [
        _count_records(batch, is_empty[stop - size : stop], is_rejected[stop - size : stop])
        for batch, size, stop in zip(batches, sizes, accumulate(sizes), strict=True)
    ]
    is_dropped = is_empty | is_rejected
    rows = rows.filter(~is_dropped) if is_dropped.any() else rows
    words = restore_whitespace(scan.words) if tokenizer.kind == "whitespace" else scan.words
    return TokenizedDocuments(words, rows), counts


def concatenate_documents(batches: list[TokenizedDocuments]) -> TokenizedDocuments:
    """Concatenate `batches`, merging their word lists and renumbering their ids."""
    if len(batches) == 1:
        return batches[0]
    word_lists = {id(batch.words): batch.words for batch in batches}  # slices of a block share one
    merged = pa.concat_arrays(list(word_lists.values())).dictionary_encode()
    list_ends = np.cumsum([len(words) for words in word_lists.values()])
    id_maps = dict(zip(word_lists, np.split(merged.indices.to_numpy(), list_ends), strict=False))
    words, rows = merged.dictionary, []
    for batch in batches:
        document_offsets, line_offsets, ids = batch.to_arrays()
        ids = id_maps[id(batch.words)].take(ids)
        rows.append(batch.replace_tokens(words, document_offsets, line_offsets, ids).rows)
    return TokenizedDocuments(words, pa.concat_batches(rows))


def _build_nested_lists(
    document_offsets: Int32Array, line_offsets: Int32Array, ids: Int32Array
) -> pa.Array:
    return pa.ListArray.from_arrays(document_offsets, pa.ListArray.from_arrays(line_offsets, ids))


def _count_records(batch: Records, is_empty: BoolArray, is_rejected: BoolArray) -> RecordCounts:
    """Return the counts of `batch`. `is_rejected` marks records with an oversized token."""
    reason = f"a token is over the limit of {records.MAX_TOKEN_BYTES >> 20} MiB; split it"
    rejected = [
        BadRecord(batch.file_name, line_number, reason)
        for line_number in batch.line_numbers[is_rejected].tolist()
    ]
    empty_count = int(np.count_nonzero(is_empty))
    bad_records = sorted(batch.bad_records + rejected, key=lambda record: record.line)
    return RecordCounts(len(is_empty) - empty_count - len(rejected), empty_count, bad_records)
