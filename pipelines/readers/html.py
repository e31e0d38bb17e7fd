"""HTML: the visible text of each file is one document."""

from collections.abc import Iterator
from functools import partial

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import records
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.deferred_documents import DeferredDocument, chunk_documents
from lexmill.pipelines.readers.html_text import decode_page, extract_html_text
from lexmill.pipelines.readers.streams import open_stream


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    name, data = split.source.name, bytearray()
    with open_stream(split.source, corpus) as (stream, encoding):
        while buffer := stream.read1():
            data += buffer
            if len(data) > records.MAX_RECORD_BYTES:
                raise InputError(f"{name}: {records.format_size_limit('the page')}")
    extract_text = partial(_extract_text, bytes(data), encoding)
    return chunk_documents(name, [DeferredDocument(1, name, len(data), extract_text)])


def _extract_text(data: bytes, encoding: str) -> bytes:
    return extract_html_text(decode_page(data, encoding)).encode()


HTML_READER = Reader(("html", "htm", "xhtml"), lambda source, corpus: False, _read_chunks)
