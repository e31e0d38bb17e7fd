"""JSON: one object per document, on its own line, indented, or in an array."""

import functools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.codecs import get_codec
from lexmill.pipelines.readers import records, token_lists
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.field_paths import MISSING, get_field, list_text_fields
from lexmill.pipelines.readers.lines import LineChunker, SizeLimitError, align_buffers, read_utf8
from lexmill.pipelines.readers.records import RecordBuilder, Records
from lexmill.pipelines.readers.streams import open_stream
from lexmill.pipelines.readers.validation import find_encoding_error, format_missing_field
from lexmill.storage.file_discovery import SourceFile

_HEAD_BYTES = 64 << 10
# An array of objects, an indented array, or an object whose first line ends inside it.
_MULTILINE_START = re.compile(
    r"""[\s\ufeff]*+ (?: \[\s*[{\]] | [\[{][ \t]*[\r\n] | \{.*[{\[,][ \t\r]*\n[ \t]+["{] )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class _RecordParser:
    """Parses the lines of one file."""

    is_multiline: bool
    """Whether the lines come from `convert_to_lines`, so that they are numbered by record."""
    token_fields: frozenset[str] = frozenset()

    def convert_buffers(self, file_name: str, buffers: Iterator[bytes]) -> Iterator[bytes]:
        """Return the file's `buffers` with one record on each line."""
        if not self.is_multiline:
            return buffers
        from lexmill.pipelines.readers.json_arrays import convert_to_lines  # imports Numba

        return convert_to_lines(file_name, buffers)

    def parse_records(
        self, file_name: str, data: bytes, first_line: int, corpus: CorpusSettings
    ) -> Records:
        """Return a record, or a bad record, for each non-blank line of `data`."""
        builder = RecordBuilder(file_name)
        decoder = _get_flat_decoder(corpus.text_fields, corpus.id_field)
        for line_number, line in enumerate(data.split(b"\n"), first_line):
            if not line or line.isspace():
                continue
            if decoder:
                try:
                    record = decoder.decode(line)
                except ValueError, RecursionError:
                    decoder = None if self.token_fields else decoder
                else:
                    builder.add_record(line_number, (record.text or "").encode(), record.id)
                    continue
            try:
                builder.add_record(
                    line_number, *self._extract_fields(_decode_line(line, corpus), corpus)
                )
            except ValueError as error:
                if not self.is_multiline:
                    builder.add_bad_record(line_number, str(error))
                elif isinstance(error, _SyntaxError):
                    # One unbalanced quote or bracket merges many records, so none is skipped.
                    raise InputError(f"{file_name}, record {line_number}: {error}") from None
                else:
                    builder.add_bad_record(line_number, f"{error} (lines count records here)")
        return builder.build_records()

    def _extract_fields(self, record: Any, corpus: CorpusSettings) -> tuple[bytes, str | None]:
        """Return the text and id. Lone surrogates, which `json.dumps` may write, become "?"."""
        texts = []
        for name in corpus.text_fields:
            if (value := get_field(record, name)) is MISSING:
                continue
            try:
                texts.append(token_lists.convert_to_text(value, name in self.token_fields))
            except TypeError as error:
                raise ValueError(f"field {name!r} is {error}, not a string") from None
            except RecursionError:
                raise ValueError(f"field {name!r} is nested too deeply") from None
        text = "\n".join(texts).encode(errors="replace")
        if (document_id := get_field(record, corpus.id_field)) in (None, MISSING):
            return text, None
        return text, str(document_id).encode(errors="replace").decode()


class _SyntaxError(ValueError):
    """A line is not a JSON object."""


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    with open_stream(split.source, corpus) as (stream, encoding):
        parser = _create_parser(split.source, stream.peek()[:_HEAD_BYTES], encoding, corpus)
        if parser.is_multiline:  # no offset identifies a record, so the first split reads them all
            if split.start:
                return
            split = Split(split.source)
        chunker = LineChunker(parser.parse_records, b"", "a JSON record", parser.convert_buffers)
        yield from chunker.split_stream(stream, encoding, split, corpus)


def _has_token_lists(source: SourceFile, corpus: CorpusSettings) -> bool:
    with open_stream(source, corpus) as (stream, encoding):
        parser = _create_parser(source, stream.peek()[:_HEAD_BYTES], encoding, corpus)
    return len(parser.token_fields) == len(corpus.text_fields)


def _create_parser(
    source: SourceFile, head: bytes, encoding: str, corpus: CorpusSettings
) -> _RecordParser:
    """Inspect the start of a file, so that all its splits agree on how to parse it."""
    head_text = head.decode(encoding, "ignore")
    parser = _RecordParser(bool(_MULTILINE_START.match(head_text)))
    with suppress(ValueError, RecursionError):  # the fast path, which opens no second stream
        record = msgspec.json.decode(head_text.partition("\n")[0], type=dict)
        if all(isinstance(get_field(record, name), str) for name in corpus.text_fields):
            return parser
    token_fields = (
        name
        for name, values in _sample_fields(source, parser, corpus).items()
        if token_lists.are_token_lists(source.name, name, values, corpus)
    )
    return replace(parser, token_fields=frozenset(token_fields))


def _sample_fields(
    source: SourceFile, parser: _RecordParser, corpus: CorpusSettings
) -> dict[str, list[Any]]:
    """Return the first non-empty values of each text field. Raise if no record has the field."""
    samples: dict[str, list[Any]] = {name: [] for name in corpus.text_fields}
    missing_names, first_records, byte_count, scope = list(samples), list[Any](), 0, ""
    for line in _iterate_lines(source, parser, corpus):
        with suppress(ValueError):  # `parse_records` reports it
            record = _decode_line(line, corpus)
            first_records += [record] * (len(first_records) < 10)
            for name, values in samples.items():
                if (value := get_field(record, name)) is not MISSING and name in missing_names:
                    missing_names.remove(name)
                if value and value is not MISSING and len(values) < token_lists.SAMPLE_RECORDS:
                    values.append(value)
        byte_count += len(line) + 1
        sample_size = min(map(len, samples.values()))
        if sample_size == token_lists.SAMPLE_RECORDS or (sample_size and byte_count > 1 << 20):
            break
        if byte_count > records.MAX_RECORD_BYTES:
            scope = f", in its first {records.MAX_RECORD_BYTES >> 20} MiB,"
            break
    if missing_names and first_records:
        reason = format_missing_field(missing_names[0], list_text_fields(first_records))
        raise InputError(f"{source.name} has{scope} {reason}")
    return samples


def _iterate_lines(
    source: SourceFile, parser: _RecordParser, corpus: CorpusSettings
) -> Iterator[bytes]:
    """Yield the file's non-blank lines, up to any that is over the size limit."""
    with open_stream(source, corpus) as (stream, encoding), suppress(SizeLimitError):
        buffers = parser.convert_buffers(source.name, read_utf8(stream, encoding, Split(source)))
        for data, _ in align_buffers(buffers, b""):
            yield from filter(bytes.strip, data.split(b"\n"))


@functools.cache
def _get_flat_decoder(
    text_fields: tuple[str, ...], id_field: str
) -> msgspec.json.Decoder[Any] | None:
    """Return a decoder of `.text` and `.id` that skips other fields, if both are top-level keys."""
    text_field = text_fields[0]
    if len(text_fields) > 1 or text_field == id_field or "." in text_field + id_field:
        return None
    fields: list[Any] = [("text", str | None, None), ("id", Any, None)]
    keys = {"text": text_field, "id": id_field}
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=keys, gc=False))


def _decode_line(line: bytes, corpus: CorpusSettings) -> dict[str, Any]:
    """Return the object on `line`, or raise `ValueError` with a reason that does not quote it.

    Python's `json.dumps` writes NaN, which strict JSON rejects; it becomes null.
    """
    try:
        record = msgspec.json.decode(line)
    except ValueError, RecursionError:
        if reason := find_encoding_error(line, corpus):
            raise ValueError(reason) from None
        try:
            record = json.loads(line.decode("utf-8-sig"), parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            raise _SyntaxError(f"it is not a JSON object ({error})") from None
    if not isinstance(record, dict):
        raise _SyntaxError("it is not a JSON object; JSON Lines has one on each line")
    return record


JSONL_READER = Reader(
    suffixes=("jsonl", "ndjson"),
    is_splittable=lambda source, corpus: not get_codec(source.name),
    read_chunks=_read_chunks,
    has_relative_line_numbers=True,
    has_token_lists=_has_token_lists,
)
JSON_READER = replace(JSONL_READER, suffixes=("json",))
