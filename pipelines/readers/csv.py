"""CSV and TSV: one document per row, whose separator is inferred from the first lines."""

import io
import re
from collections.abc import Iterator
from functools import partial

from lexmill.config import CorpusSettings
from lexmill.config.sections.corpus import parse_column_number
from lexmill.errors import InputError
from lexmill.pipelines.readers import records, streams
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.column_numbers import infer_numbered_layout
from lexmill.pipelines.readers.headers import (
    MAX_HEADER_LINES,
    CsvLayout,
    csv,
    infer_layout,
    split_rows,
)
from lexmill.pipelines.readers.records import RecordBuilder
from lexmill.pipelines.readers.validation import find_encoding_error

_ROW_OVERHEAD_BYTES = 32  # counted per row, so that a chunk of short rows has bounded memory
_BACKSLASH_ESCAPE = re.compile(r'\\([\\"])')


class _RewindableLines(Iterator[str]):
    """Iterates over a file's lines, and can rewind within those of the current row."""

    def __init__(self, text: io.TextIOWrapper, file_name: str, has_backslashes: bool) -> None:
        self._text, self._file_name, self._has_backslashes = text, file_name, has_backslashes
        self._rewound_lines: list[str] = []
        self._row_length = 0
        self.line_number, self.row_lines = 0, list[str]()

    def __next__(self) -> str:
        limit = records.MAX_RECORD_BYTES
        if self._rewound_lines:
            line = self._rewound_lines.pop()
        elif len(line := self._text.readline(limit + 1)) <= limit and self._has_backslashes:
            # `csv`'s escapechar would also drop the backslash of an unquoted `C:\new`.
            line = _BACKSLASH_ESCAPE.sub(lambda match: match[1].replace('"', '""'), line)
        if not line:
            raise StopIteration
        self.line_number += 1
        if len(line) > limit:
            reason = records.format_size_limit("it")
            raise InputError(f"{self._file_name}, line {self.line_number}: {reason}")
        self._row_length = len(line) + (self._row_length if self.row_lines else 0)
        self.row_lines.append(line := line.removeprefix("\ufeff"))
        if self._row_length > limit:
            raise csv.Error(records.format_size_limit("the row"))
        return line

    def rewind_row(self, kept_count: int) -> None:
        """Rewind to just after the first `kept_count` lines of the current row."""
        self._rewound_lines += reversed(self.row_lines[kept_count:])
        self.line_number -= len(self.row_lines[kept_count:])
        del self.row_lines[kept_count:]


def _read_chunks(split: Split, corpus: CorpusSettings, is_tsv: bool) -> Iterator[InputChunk]:
    """Yield a whole file's rows. `is_tsv` matters only if the header has no separator."""
    name = split.source.name
    with streams.open_stream(split.source, corpus) as (stream, encoding):
        has_backslashes = corpus.quote_escape == "backslash"
        lines = _RewindableLines(streams.decode_stream(stream, encoding), name, has_backslashes)
        if not (layout := _read_header(lines, name, corpus, is_tsv)):
            return
        builder, byte_count = RecordBuilder(name), 0
        for line_number, cells in _parse_rows(lines, layout):
            if isinstance(cells, str):
                builder.add_bad_record(line_number, cells)
                byte_count += len(cells)
            else:
                document_id = "" if layout.id_column is None else cells[layout.id_column].strip()
                text = streams.encode_utf8(
                    "\n".join([cells[index] for index in layout.text_columns])
                )
                if reason := find_encoding_error(text + streams.encode_utf8(document_id), corpus):
                    builder.add_bad_record(line_number, reason)
                else:
                    builder.add_record(line_number, text, document_id)
                byte_count += len(text) + len(document_id) + _ROW_OVERHEAD_BYTES
            if byte_count >= records.CHUNK_BYTES:
                yield InputChunk(builder.build_records, byte_count)
                builder, byte_count = RecordBuilder(name), 0
        yield InputChunk(builder.build_records, byte_count)


def _read_header(
    lines: _RewindableLines, file_name: str, corpus: CorpusSettings, is_tsv: bool
) -> CsvLayout | None:
    """Return the file's layout, and leave `lines` just after the header. None for a blank file."""
    sample, line_numbers, consumed_lines, sample_length = [], [], [], 0
    for line in lines:
        consumed_lines.append(lines.row_lines.pop())
        if line.strip():
            sample.append(line)
            line_numbers.append(lines.line_number)
            sample_length += len(line)
        if len(sample) == 2 * MAX_HEADER_LINES or sample_length > records.CHUNK_BYTES:
            break
    if not sample:
        return None
    is_numbered = not corpus.header or any(map(parse_column_number, corpus.text_fields))
    layout = (infer_numbered_layout if is_numbered else infer_layout)(
        file_name, sample, corpus, is_tsv
    )
    lines.row_lines = consumed_lines
    lines.rewind_row(kept_count=[0, *line_numbers][layout.skipped_line_count])
    return layout


def _parse_rows(
    lines: _RewindableLines, layout: CsvLayout
) -> Iterator[tuple[int, list[str] | str]]:
    """Yield each row's first line number, with its cells or, if it is malformed, the reason."""
    reader = split_rows(lines, layout.separator, strict=True)
    # Only a row with a text this short can be the header again, as in concatenated files.
    text_column = layout.text_columns[0]
    max_header_length = len(layout.names[text_column]) + 2 if layout.width > 1 else -1
    reference = "header" if any(layout.names) else "table"
    while True:
        lines.row_lines.clear()
        line_number, parse_error = lines.line_number + 1, None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            parse_error = str(error)
        if _has_literal_quotes(lines.row_lines, layout, parse_error):
            lines.rewind_row(kept_count=1)
            cells = lines.row_lines[0].split(layout.separator)
        elif parse_error:
            advice = _suggest_fix(lines, 'put the cell in "quotes", and double those inside it')
            lines.rewind_row(kept_count=1)  # an unclosed quote may have consumed valid rows
            yield line_number, f"its quotes are unbalanced ({parse_error}); {advice}"
            continue
        if len(cells) >= layout.width and not "".join(cells[len(layout.names) :]).strip():
            if len(cells[text_column]) > max_header_length or not layout.is_header(cells):
                yield line_number, cells
        elif "".join(cells).strip():
            reason = f"it has {len(cells)} cell(s) and the {reference} has {layout.width}"
            advice = _suggest_fix(lines, "quote any cell that contains a separator or a line break")
            yield line_number, f"{reason}; {advice}"


def _suggest_fix(lines: _RewindableLines, default: str) -> str:
    """Return the remedy for the current, malformed row."""
    if any('\\"' in line for line in lines.row_lines):
        return "for Spark's \\\", set corpus.quote_escape=backslash"
    return default


def _has_literal_quotes(row_lines: list[str], layout: CsvLayout, parse_error: str | None) -> bool:
    """Return whether a row's quotes are ordinary characters.

    Most TSV has no quoting, so there a line with the header's number of tabs is a complete row.
    """
    tab_count = len(layout.names) - 1
    if not layout.is_tsv or (len(row_lines) == 1 and not parse_error):
        return False
    if parse_error:
        return row_lines[0].count(layout.separator) == tab_count
    return tab_count > 0 and all(
        line.count("\t") == tab_count or line == "\n" for line in row_lines
    )


# A quoted cell may contain line breaks, so a row cannot be located from a byte offset.
CSV_READER = Reader(("csv",), lambda source, corpus: False, partial(_read_chunks, is_tsv=False))
TSV_READER = Reader(("tsv", "tab"), CSV_READER.is_splittable, partial(_read_chunks, is_tsv=True))
