"""The header of a corpus table: the line that names `corpus.text_field`.

`lexmill.io.headers.find_header` selects it. This module supplies the candidates, which are the
first lines under each separator, and the test that tells a header from a title or a document.
"""

import functools
import importlib.util
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.delimited_text import Row
from lexmill.io.headers import TableHeader, find_header
from lexmill.pipelines.readers.records import MAX_RECORD_BYTES
from lexmill.pipelines.readers.streams import encode_utf8
from lexmill.pipelines.readers.validation import (
    find_column,
    find_encoding_error,
    format_missing_field,
    is_field_name,
    mask_data,
)

MAX_HEADER_LINES = 30
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 6, 256  # searched for a header in a plain text file
_SEPARATORS = ",\t;|"
NO_SEPARATOR = "\0"  # valid text has no NUL, so each line is one cell
NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[\d.,:/-]*\s*")


def _load_private_csv_module() -> Any:
    """Return a second instance of `_csv`, so that its field limit is not the host process's."""
    spec: Any = importlib.util.find_spec("_csv")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(MAX_RECORD_BYTES + 1)
    return module


csv = _load_private_csv_module()


@dataclass(frozen=True)
class CsvLayout:
    skipped_line_count: int
    """How many non-blank lines, the titles and the header, precede the first document."""
    names: list[str]
    """Empty strings if there is no header."""
    separator: str
    text_columns: list[int]
    id_column: int | None
    width: int
    """The number of columns, without trailing unnamed ones."""
    is_tsv: bool

    def is_header(self, cells: list[str]) -> bool:
        """Return whether `cells` repeat the header, in any letter case or spacing."""
        return _normalize_cells(cells) == _normalize_cells(self.names)


def split_rows(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    """Return a CSV reader over `lines` whose cells may be as large as a record."""
    rows: Iterator[list[str]] = csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=strict
    )
    return rows


def infer_layout(
    file_name: str, lines: list[str], corpus: CorpusSettings, is_tsv: bool
) -> CsvLayout:
    """Return the layout of a table from its first non-blank `lines`, or raise `InputError`."""
    text_name, id_name = (
        name.strip().casefold() for name in (corpus.text_fields[0], corpus.id_field)
    )
    candidates = [
        row
        for index, line in enumerate(lines[:MAX_HEADER_LINES])
        if text_name.partition('"')[0] in line.casefold()  # CSV doubles a name's quotes
        for row in _split_line(line, index)
    ]
    header = find_header(
        # If several lines qualify, all but the last are titles.
        sorted(candidates, key=lambda row: (-row.line, -len(row.cells))),
        {"text": re.escape(text_name), "id": re.escape(id_name)},
        lambda header: _is_corpus_header(header, lines, text_name, id_name),
    )
    if not header:
        raise _make_missing_header_error(file_name, lines, corpus)
    names, separator, text_columns = header.row.cells, header.row.separator, []
    if len(names) == 1:
        _reject_title(file_name, lines[header.row.line + 1 :], text_name)
    for name in corpus.text_fields:
        if (column := find_column(file_name, names, name)) is None:
            raise InputError(f"{file_name} has {format_missing_field(name, mask_data(names))}")
        text_columns.append(column)
    width = max(max(text_columns) + 1, _get_width(names))
    id_column = find_column(file_name, names[:width], corpus.id_field)
    separator, is_tsv = (separator, separator == "\t") if names[1:] else (NO_SEPARATOR, is_tsv)
    return CsvLayout(header.row.line + 1, names, separator, text_columns, id_column, width, is_tsv)


def _reject_title(file_name: str, lines_below: list[str], text_name: str) -> None:
    """Raise `InputError` if a supposed one-column header is the title of a wider table."""
    for separator in _SEPARATORS:
        header, *rows = [*split_rows(lines_below, separator)] or [[]]
        is_uniform = 4 * sum(len(cells) == len(header) for cells in rows) > 3 * len(rows)
        names = _normalize_cells(header)
        if len(rows) < 2 or not _are_distinct_names(names):
            continue
        if is_uniform and not _is_prose(lines_below[0], separator, rows):
            reason = format_missing_field(text_name, mask_data(header))
            raise InputError(f"{file_name} has, below its title, {reason}")
        if text_name in names and f"{separator} " not in lines_below[0]:
            raise InputError(
                f"{file_name} has two lines that name the column {text_name!r}, and rows that fit"
                " neither; delete the title, and quote any cell that contains a separator"
            )


def find_table_header(sample: str, corpus: CorpusSettings) -> list[str] | None:
    """Return the case-folded names if `sample`, the start of a text file, has a table's header."""
    cell_pattern = _compile_cell_pattern(*corpus.text_fields, corpus.id_field)
    if not cell_pattern.search(f"\n{sample[:_SNIFFED_CHARACTERS].casefold()}\n"):
        return None  # the fast path, which almost all text takes
    field_names = {name.casefold() for name in (*corpus.text_fields, corpus.id_field)}
    lines = list(filter(str.strip, sample.splitlines()))[: 2 * _SNIFFED_LINES]

    def is_header(header: TableHeader) -> bool:
        row, names = header.row, _normalize_cells(header.row.cells)
        if len(row.cells) < 2 or not field_names.intersection(names):
            return False
        is_prose = row.separator in ",;" and f"{row.separator} " in row.text
        if (is_prose and not field_names <= set(names)) or not all(map(is_field_name, names)):
            return False
        rows_below = list(split_rows(lines[row.line + 1 :], row.separator))
        if not rows_below:  # an empty table, unless the sample ends inside a long line
            return len(sample) < _SNIFFED_CHARACTERS and " " not in row.text.strip()
        return 2 * sum(len(cells) >= len(row.cells) for cells in rows_below) >= len(rows_below)

    header = find_header(_split_lines(lines[:_SNIFFED_LINES]), {}, is_header)
    return header.names if header else None


def _is_corpus_header(header: TableHeader, lines: list[str], text_name: str, id_name: str) -> bool:
    """Return whether `header`, one of `lines`, can be the header of a corpus table.

    The first line to name the text column qualifies if it is wider than every line above. Any
    other may be a document that says "text". It must consist of distinct names, fit the rows
    below, and either be the first to name the id column too or be wider than the rows above.
    """
    row, names = header.row, _normalize_cells(header.row.cells)
    if not header.columns["text"] or _is_data_row(row.cells):
        return False
    rows_above = [
        (other.separator, _normalize_cells(other.cells))
        for other in _split_lines(lines[: row.line])
    ]
    if all(len(cells) < max(len(names), 2) and text_name not in cells for _, cells in rows_above):
        return True
    if not _are_distinct_names(names) or any(
        text_name in cells and id_name in cells for _, cells in rows_above
    ):
        return False
    width = _get_width(row.cells)
    rows_below = list(split_rows(lines[row.line + 1 :], row.separator))
    fitting_count = sum(width <= len(cells) <= len(row.cells) for cells in rows_below)
    is_wider = all(
        len(cells) < len(names) for separator, cells in rows_above if separator == row.separator
    )
    is_prose = _is_prose(row.text, row.separator, rows_below)
    return 4 * fitting_count > 3 * len(rows_below) and (
        id_name in names or (is_wider and not is_prose)
    )


def _is_prose(line: str, separator: str, rows_below: list[list[str]]) -> bool:
    """Return whether `line` has a space after `separator`, and no column of labels below it."""
    return f"{separator} " in line and not any(
        len(column) > 1 and all(len(cell.split()) <= 1 for cell in column)
        for column in zip(*rows_below, strict=False)
    )


def _make_missing_header_error(
    file_name: str, lines: list[str], corpus: CorpusSettings
) -> InputError:
    """Return an error that lists the first row with several cells, if those look like names."""
    cells: list[str] = []
    for line in lines[:MAX_HEADER_LINES]:
        if len(cells := max([cells, *(row.filled for row in _split_line(line, 0))], key=len)) > 1:
            break
    if reason := find_encoding_error(encode_utf8("".join(cells)), corpus):
        return InputError(f"{file_name}: {reason}")
    message = f"no field {corpus.text_fields[0]!r}"
    # Messages must not quote a document.
    if 2 * sum(map(is_field_name, cells)) > len(cells) and not _is_data_row(cells):
        message = format_missing_field(corpus.text_fields[0], mask_data(cells))
    return InputError(
        f"{file_name} has {message}; if the file has no header, set corpus.header=false, and"
        " corpus.text_field to a column's number from 1"
    )


@functools.cache
def _compile_cell_pattern(*names: str) -> re.Pattern[str]:
    """Return a pattern for a whole case-folded cell that equals one of `names`."""
    boundary = f"[{_SEPARATORS}\r\n]"
    alternatives = "|".join(re.escape(name.casefold()) for name in names)
    return re.compile(f'{boundary}[ "]*+(?:{alternatives})[ "]*+{boundary}')


def _split_line(line: str, index: int) -> list[Row]:
    """Return `line` as a row under each separator. `Row.line` is set to `index`."""
    splits = ((separator, next(split_rows([line], separator))) for separator in _SEPARATORS)
    return [
        Row("", index, line, cells, list(filter(str.strip, cells)), separator)
        for separator, cells in splits
    ]


def _split_lines(lines: list[str]) -> list[Row]:
    return [row for index, line in enumerate(lines) for row in _split_line(line, index)]


def _get_width(cells: list[str]) -> int:
    """Return the number of `cells`, without trailing empty ones."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _normalize_cells(cells: list[str]) -> list[str]:
    """Return the non-empty cells, stripped and case-folded."""
    return [cell.strip().casefold() for cell in cells if cell.strip()]


def _are_distinct_names(names: list[str]) -> bool:
    return len(set(names)) == len(names) > 1 and all(
        is_field_name(name) and not NUMBER_OR_DATE.fullmatch(name) for name in names
    )


def _is_data_row(cells: list[str]) -> bool:
    """Return whether `cells` include both a number and a sentence, as a labelled document does."""
    has_sentence = any(len(cell.split()) > 4 for cell in cells)
    return has_sentence and any(map(NUMBER_OR_DATE.fullmatch, cells))
