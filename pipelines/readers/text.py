"""Plain text: one document per line or per file, as `corpus.document` selects."""

import re
from collections.abc import Iterator

import numpy as np

from lexmill.config import CorpusSettings
from lexmill.config.sections.corpus import parse_column_number
from lexmill.errors import InputError
from lexmill.io.codecs import get_codec
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.column_numbers import is_delimited_table
from lexmill.pipelines.readers.csv import CSV_READER
from lexmill.pipelines.readers.headers import find_table_header
from lexmill.pipelines.readers.jsonl import JSONL_READER
from lexmill.pipelines.readers.lines import LineChunker
from lexmill.pipelines.readers.markup import find_markup_reader, reject_unknown_markup
from lexmill.pipelines.readers.records import Records
from lexmill.pipelines.readers.streams import open_stream
from lexmill.pipelines.readers.validation import find_encoding_error
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.prepared_corpus import BadRecord

_JSON_RECORD_START = re.compile(r'\s*\[?\s*\{\s*"[^"]*"\s*:')
_SAMPLE_CHARACTERS = 4096
_TABLE_SAMPLE_BYTES = 128 << 10  # several rows, even of long documents


def _is_splittable(source: SourceFile, corpus: CorpusSettings) -> bool:
    return corpus.document == "line" and not get_codec(source.name)


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    with open_stream(split.source, corpus) as (stream, encoding):
        if corpus.format == "auto":
            head = stream.peek()[:_TABLE_SAMPLE_BYTES].decode(encoding, "ignore")
            sample = head[:_SAMPLE_CHARACTERS]
            name = split.source.name
            if reader := find_markup_reader(sample) or _find_table_reader(name, head, corpus):
                if not split.start:  # the first split reads the whole file
                    yield from reader.read_chunks(Split(split.source), corpus)
                return
            reject_unknown_markup(name, sample)
        yield from _CHUNKER.split_stream(stream, encoding, split, corpus, corpus.document == "file")


def _find_table_reader(file_name: str, sample: str, corpus: CorpusSettings) -> Reader | None:
    """Return a reader if `sample` is JSON or a table that has the text field, and None for text.

    Raise `InputError` for any other JSON or table, whose keys, ids and labels would become words.
    """
    field_name = corpus.text_fields[0]
    is_numbered = bool(parse_column_number(field_name))
    if _JSON_RECORD_START.match(sample):
        if re.search(f'"{re.escape(field_name.partition(".")[0])}"\\s*:', sample):
            return JSONL_READER
        description = "JSON Lines"
        advice = "corpus.format to jsonl, and corpus.text_field to the field that holds the text"
    elif names := find_table_header(sample, corpus):
        if is_numbered or field_name.casefold() in names:
            return CSV_READER
        description = "a table"
        advice = f"corpus.text_field to one of {', '.join(map(repr, names))}"
    elif is_delimited_table(sample):
        if is_numbered:
            return CSV_READER
        description = "a table"
        advice = (
            "corpus.text_field to a column's number from 1, and corpus.header=false if the file"
            " has no header"
        )
    else:  # with these settings, only a table makes sense
        return CSV_READER if is_numbered and not corpus.header else None
    raise InputError(
        f"{file_name} looks like {description}, but its suffix selects plain text; set {advice}."
        " To read all of it as words, set corpus.format=text"
    )


def _parse_records(file_name: str, text: bytes, first_line: int, corpus: CorpusSettings) -> Records:
    """Return a record for each line, or one for all of `text`. Invalid lines are bad records."""
    if text and not text.endswith(b"\n"):
        text += b"\n"
    bad_records = []
    if find_encoding_error(text, corpus):
        lines = text.split(b"\n")
        for index, line in enumerate(lines):
            if reason := find_encoding_error(line, corpus):
                bad_records.append(BadRecord(file_name, first_line + index, reason))
                lines[index] = b""
        text = b"\n".join(lines)
    if corpus.document == "file":
        ends, line_numbers = np.array([len(text)]), np.array([first_line])
        return Records(file_name, text, ends, line_numbers, None, bad_records, is_whole_file=True)
    ends = (np.frombuffer(text, np.uint8) == ord("\n")).nonzero()[0] + 1
    line_numbers = np.arange(first_line, first_line + len(ends))
    if bad_records:  # a bad line's LF joins the next record, so it is not counted as empty
        is_valid = ~np.isin(line_numbers, [record.line for record in bad_records])
        ends, line_numbers = ends[is_valid], line_numbers[is_valid]
        text = text[: ends.max(initial=0)]
    return Records(file_name, text, ends, line_numbers, None, bad_records)


_CHUNKER = LineChunker(_parse_records, b" \t", "a sequence of characters without a space")

TEXT_READER = Reader(("txt",), _is_splittable, _read_chunks, has_relative_line_numbers=True)
