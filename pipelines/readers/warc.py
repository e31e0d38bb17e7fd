"""WARC and WET: one document per web page. Record numbers, from 1, serve as line numbers."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.codecs import open_decompressed
from lexmill.pipelines.readers import records
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.deferred_documents import (
    BadRecordError,
    DeferredDocument,
    chunk_documents,
)
from lexmill.pipelines.readers.html_text import decode_page, extract_html_text

if TYPE_CHECKING:
    from fastwarc.warc import WarcRecord

_PAGE_RECORD_TYPES = ("conversion", "response", "resource")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_TEXT_TYPES = ("text/plain", *_HTML_TYPES)
_READ_BYTES = 1 << 16


class _CountingStream:
    """Adds `tell`, which FastWARC requires, to a decompressed stream."""

    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream, self._offset = stream, 0

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self._offset += len(data)
        return data

    def tell(self) -> int:
        return self._offset


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    return chunk_documents(split.source.name, _read_documents(split, corpus))


def _read_documents(split: Split, corpus: CorpusSettings) -> Iterator[DeferredDocument]:
    from fastwarc.warc import ArchiveIterator

    id_header = "WARC-Target-URI" if corpus.id_field == "url" else "WARC-Record-ID"
    record_number = 1
    with open_decompressed(split.source.path) as decompressed:
        stream: Any = _CountingStream(decompressed)
        try:
            for record in ArchiveIterator(stream, parse_http=False, stream_detect=False):
                if document := _read_record(record, record_number, id_header):
                    yield document
                record_number += 1
        except (OSError, EOFError) as error:
            if getattr(error, "errno", None):  # a failed system call, not corrupt data
                raise
            raise InputError(
                f"{split.source.name}, record {record_number} cannot be read: {error}"
            ) from None


def _read_record(record: WarcRecord, number: int, id_header: str) -> DeferredDocument | None:
    """Consume `record`, and return its page if it has one. Raise `OSError` if it is corrupt."""
    if not (record.headers.get("Content-Length") or "").isdecimal():
        raise OSError("it has no Content-Length header; WARC headers must end in CRLF")
    expected_size = record.content_length
    block = _read_payload(record) if str(record.record_type) in _PAGE_RECORD_TYPES else b""
    if (size := len(block) + record.consume()) < expected_size:
        raise OSError(f"it is truncated after {size:,} of its {expected_size:,} bytes")
    # Wget stores its logs as resources under this scheme.
    if not block or (record.headers.get("WARC-Target-URI") or "").lstrip("<")[:9] == "metadata:":
        return None
    content_type, encoding = record.headers.get("Content-Type") or "text/plain", None
    document_id = (record.headers.get(id_header) or "").strip("<>")
    if record.is_http:
        record.set_bytes_content(block)
        try:
            record.parse_http(auto_decode="all", quirks_mode=True)
            headers, encoding = record.http_headers, record.http_charset
            content_type = (
                record.headers.get("WARC-Identified-Payload-Type")
                or headers.get("Content-Type")
                or ""
            )
            if headers.status_code != 200 or not content_type.lower().startswith(_TEXT_TYPES):
                return None
            block = _read_payload(record)
        except OSError:
            reject = partial(_reject_record, "its HTTP headers or encoded body are corrupt")
            return DeferredDocument(number, document_id, 0, reject)
    if not content_type.lower().startswith(_TEXT_TYPES):
        return None
    if max(size, len(block)) > records.MAX_RECORD_BYTES:
        reject = partial(_reject_record, records.format_size_limit("the page"))
        return DeferredDocument(number, document_id, 0, reject)
    is_html = content_type.lower().startswith(_HTML_TYPES)
    extract_text = partial(_extract_text, block, encoding or "utf-8", is_html)
    return DeferredDocument(number, document_id, len(block), extract_text)


def _read_payload(record: WarcRecord) -> bytes:
    """Read to the end of `record`, or until the size limit is exceeded."""
    payload = bytearray()
    while len(payload) <= records.MAX_RECORD_BYTES and (data := record.reader.read(_READ_BYTES)):
        payload += data
    return bytes(payload)


def _reject_record(reason: str) -> bytes:
    raise BadRecordError(reason)


def _extract_text(payload: bytes, charset: str, is_html: bool) -> bytes:
    from resiliparse.parse.encoding import map_encoding_to_html5

    text = decode_page(payload, map_encoding_to_html5(charset) or "utf-8")
    return (extract_html_text(text) if is_html else text.replace("\0", " ")).encode()


WARC_READER = Reader(("warc", "wet"), lambda source, corpus: False, _read_chunks)
