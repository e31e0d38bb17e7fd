"""WikiExtractor's output: `<doc>` elements or JSON Lines, with entities in the text."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import records, streams
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.deferred_documents import (
    BadRecordError,
    DeferredDocument,
    chunk_documents,
)
from lexmill.pipelines.readers.html_text import decode_entities
from lexmill.pipelines.readers.jsonl import JSONL_READER
from lexmill.pipelines.readers.records import Records
from lexmill.pipelines.readers.validation import find_encoding_error

# With `--links` there are anchors, and some tags and behaviour switches are always left behind.
_RESIDUAL_MARKUP = re.compile(rb"</?[a-zA-Z]++(?: [^<>=\n]*+=[^<>\n]*+| ?/)?>|__[A-Z]{3,20}__")


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    name = split.source.name
    with streams.open_stream(split.source, corpus) as (stream, encoding):
        if not stream.peek().decode(encoding, "ignore").lstrip().startswith("{"):
            text = streams.decode_stream(stream, encoding)
            yield from chunk_documents(name, _read_documents(text, name, corpus))
            return
    for chunk in JSONL_READER.read_chunks(split, corpus):
        yield replace(chunk, parse_records=partial(_parse_json_chunk, chunk))


def _read_documents(
    text: io.TextIOWrapper, file_name: str, corpus: CorpusSettings
) -> Iterator[DeferredDocument]:
    """Yield each element. WikiExtractor does not escape attributes, so the file is not XML."""
    id_pattern = re.compile(rf' {re.escape(corpus.id_field)}="(.{{0,1024}}?)"(?: \w+=|>)')
    limit, start_tag, first_line, lines, length = records.MAX_RECORD_BYTES, "", 0, list[str](), 0

    def close_document(is_complete: bool) -> DeferredDocument:
        match = id_pattern.search(start_tag, 0, 4096)
        document_id = match[1].encode(errors="replace").decode() if match else None
        body = streams.encode_utf8("".join(lines)) if is_complete else None
        return DeferredDocument(first_line, document_id, length, partial(_extract, body, corpus))

    for line_number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
        if (stripped := line.strip().lstrip("\ufeff")).startswith("<doc "):
            if first_line:
                yield close_document(is_complete=False)
            start_tag, first_line, lines, length = stripped, line_number, [], len(line)
        elif stripped == "</doc>" and start_tag:
            yield close_document(is_complete=True)
            start_tag, first_line = "", 0
        elif stripped:
            if not first_line:
                first_line, lines, length = line_number, [], 0
            lines.append(line)
            length += len(line)
        if length > limit:
            reason = records.format_size_limit("the document")
            raise InputError(f"{file_name}, line {first_line}: {reason}")
    if first_line:
        yield close_document(is_complete=False)


def _extract(body: bytes | None, corpus: CorpusSettings) -> bytes:
    if body is None:
        raise BadRecordError("the text is not between a <doc> line and a </doc> line")
    if reason := find_encoding_error(body, corpus):
        raise BadRecordError(reason)
    return _remove_markup(body)


def _parse_json_chunk(chunk: InputChunk) -> Records:
    batch = chunk.parse_records()
    spans = pairwise([0, *batch.ends.tolist()])
    texts = [_remove_markup(batch.text[start : stop - 1]) for start, stop in spans]
    text, ends = records.join_texts(texts)
    return replace(batch, text=text, ends=ends)


def _remove_markup(text: bytes) -> bytes:
    """Decode twice, since WikiExtractor escapes the entities of the wikitext again."""
    return _RESIDUAL_MARKUP.sub(b" ", decode_entities(decode_entities(text)))


WIKIEXTRACTOR_READER = Reader((), lambda source, corpus: False, _read_chunks)
