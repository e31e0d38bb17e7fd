"""Reading a split as Arrow batches of whole documents, for jobs that need no tokens."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import read_chunks, records
from lexmill.pipelines.readers.base import InputChunk, Split
from lexmill.pipelines.readers.records import Records

ORIGIN_COLUMNS = ("name", "file", "line", "is_whole_file")
"""A document's own id or null, and its position in the corpus."""


def read_chunk_groups(split: Split, corpus: CorpusSettings) -> Iterator[list[InputChunk]]:
    """Yield the chunks of `split`, with small ones, such as an archive's members, grouped."""
    group, byte_count = list[InputChunk](), 0
    for chunk in _read_whole_documents(split, corpus):
        group.append(chunk)
        if 2 * (byte_count := byte_count + chunk.byte_count) >= records.CHUNK_BYTES:
            yield group
            group, byte_count = [], 0
    if group:
        yield group


def convert_to_batch(parsed: Records) -> pa.RecordBatch:
    """Return the `ORIGIN_COLUMNS` and the `text` of each record."""
    count, offsets = len(parsed.ends), pa.py_buffer(np.append(0, parsed.ends).astype(np.int32))
    texts = pa.StringArray.from_buffers(count, offsets, pa.py_buffer(parsed.text))
    columns = [
        parsed.document_ids or pa.nulls(count, pa.string()),
        pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [parsed.file_name]),
        parsed.line_numbers,
        np.full(count, parsed.is_whole_file),
        pc.ascii_trim_whitespace(texts),
    ]
    return pa.record_batch(columns, [*ORIGIN_COLUMNS, "text"])


def format_document_ids(batch: pa.RecordBatch, line_offset: int) -> pa.Array:
    """Return the id of each row: its `name`, or else FILE:LINE, or FILE for a whole file."""
    files, lines = batch["file"].cast(pa.string()), pc.add(batch["line"], line_offset)
    positions = pc.binary_join_element_wise(files, lines.cast(pa.string()), ":")
    return pc.coalesce(batch["name"], pc.if_else(batch["is_whole_file"], files, positions))


def _read_whole_documents(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    """Yield the chunks of `split`, with the fragments of each long document joined into one."""
    pending: list[InputChunk] = []
    for chunk in read_chunks(split, corpus):
        if pending and not chunk.is_continuation:
            yield _join_fragments(pending)
            pending = []
        if not chunk.is_fragment:
            yield chunk
            continue
        pending.append(chunk)
        if sum(fragment.byte_count for fragment in pending) > records.MAX_RECORD_BYTES:
            reason = records.format_size_limit("a document")
            raise InputError(f"{split.source.name}: {reason}")
    if pending:
        yield _join_fragments(pending)


def _join_fragments(chunks: list[InputChunk]) -> InputChunk:
    byte_count = sum(chunk.byte_count for chunk in chunks)
    line_count = sum(chunk.line_count for chunk in chunks)
    return InputChunk(partial(_parse_fragments, chunks), byte_count, line_count)


def _parse_fragments(chunks: list[InputChunk]) -> Records:
    """Return one record for all `chunks`, or none if every fragment is a bad record."""
    parts = [chunk.parse_records() for chunk in chunks]
    bad_records = list(dict.fromkeys(record for part in parts for record in part.bad_records))
    first = next((part for part in parts if len(part.ends)), parts[0])
    # A fragment that was cut at a space ends in an LF that the file does not have.
    pieces = (part.text[: -1 if part.text.endswith((b" \n", b"\t\n")) else None] for part in parts)
    text = b"".join(pieces)
    ends = np.full(len(first.ends), len(text))
    return replace(first, text=text, ends=ends, bad_records=bad_records)
