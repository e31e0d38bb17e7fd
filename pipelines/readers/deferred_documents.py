"""Chunking for formats whose documents need conversion, which the thread pool then performs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from lexmill.pipelines.readers import records
from lexmill.pipelines.readers.base import InputChunk
from lexmill.pipelines.readers.records import RecordBuilder, Records

_DOCUMENT_OVERHEAD_BYTES = 256  # so that a chunk of empty documents has bounded memory


class BadRecordError(Exception):
    """One document is unreadable. The message is stored, so it must not quote the document."""


class DeferredDocument(NamedTuple):
    line_number: int
    document_id: str | None
    byte_count: int
    extract_text: Callable[[], bytes]
    """Returns valid UTF-8 without NUL, or raises `BadRecordError`."""


def chunk_documents(file_name: str, documents: Iterable[DeferredDocument]) -> Iterator[InputChunk]:
    """Yield `documents` in chunks of about `records.CHUNK_BYTES`, without converting them."""
    pending, byte_count = [], 0
    for document in documents:
        pending.append(document)
        byte_count += document.byte_count + _DOCUMENT_OVERHEAD_BYTES
        if byte_count >= records.CHUNK_BYTES:
            yield InputChunk(partial(_build_records, file_name, pending), byte_count)
            pending, byte_count = [], 0
    if pending:
        yield InputChunk(partial(_build_records, file_name, pending), byte_count)


def _build_records(file_name: str, documents: list[DeferredDocument]) -> Records:
    builder = RecordBuilder(file_name)
    for line_number, document_id, _, extract_text in documents:
        try:
            builder.add_record(line_number, extract_text(), document_id)
        except BadRecordError as error:
            builder.add_bad_record(line_number, str(error))
    return builder.build_records()
