"""Reading a user's table: classifying its rows as titles, comments, the header and records.

Each kind of table describes itself in a `TableFormat`, and `read_table` applies the same rules
to all of them.
"""

import io
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.io.codecs import READ_ERRORS, open_decompressed
from lexmill.io.delimited_text import NUMBER, Row, split_rows
from lexmill.io.encoding import select_encoding
from lexmill.io.headers import TableHeader, find_header
from lexmill.io.path import StoragePath

MAX_BYTES = 64 << 20
NULLS = frozenset({"", "null", "none", "nan", "n/a", "#n/a", "<na>", "\\n"})
COMMENT_ADVICE = "if it is a title or a header, begin it with # and a space"

_MAX_TITLE_ROWS = 20
_WIDTH_SAMPLE_SIZE = 1000
_MAX_METADATA_ROWS = 3  # title rows that resemble records, such as `Author,Jane`
_MIN_UNIFORM_ROWS = 4
_FLOAT_INTEGER = re.compile(r"(-?\d+)(?:\.00?|,0)")
_ROUNDED_INTEGER = re.compile(r"-?\d([.,]\d+)?[eE]\+\d\d")


class Table(NamedTuple):
    header: TableHeader | None
    rows: list[Row]
    """Every row below the header, or below the titles, except comments and repeated headers."""


@dataclass(frozen=True)
class TableFormat:
    description: str
    """What a record is, for error messages."""
    is_record: Callable[[Row], bool]
    is_header: Callable[[TableHeader, list[Row]], bool]
    """Takes a candidate and the rows below it."""
    column_patterns: Mapping[str, str] = field(default_factory=dict)
    """For each role, a regular expression that matches a whole column name."""
    is_title: Callable[[Row], bool] = lambda row: False
    """Accepts a title directly above the records that could otherwise be a malformed record."""
    is_section: Callable[[Row], bool] = lambda row: False
    """Accepts rows that are returned at any position, even above the header."""
    separators: str = "\t,;|: "
    """In order of preference."""
    min_width: int = 2


def read_text(path: StoragePath) -> io.StringIO:
    """Decompress and decode a file of up to `MAX_BYTES`, with universal newlines."""
    if not path.exists():
        raise InputError(f"{path}: no file is there; check the path")
    try:
        with open_decompressed(path) as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a table")
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path} is a workbook or a zip archive; save the table as CSV")
        text = data.decode(select_encoding(data))
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from None
    except READ_ERRORS as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return io.StringIO(text, newline=None)


def read_table(path: StoragePath, table_format: TableFormat) -> Table:
    """Return the header, if any, and the body rows. The caller validates each body row."""
    text = read_text(path).getvalue()
    rows = split_rows(str(path), text, table_format.separators, table_format.is_record)
    if sections := list(filter(table_format.is_section, rows)):
        rows = [row for row in rows if not table_format.is_section(row)]
    parser = _TableParser(table_format, rows)
    if not parser.rows:
        raise InputError(f"{path} is empty; each line should be {table_format.description}")
    if header := parser.find_header():
        body = [row for row in parser.get_rows_below(header.row) if row.cells != header.row.cells]
    elif sections and sections[0].line < parser.rows[parser.first_record].line:
        body = parser.get_rows_below(sections[0])
    else:
        body = parser.skip_titles()
    return Table(header, sorted(body + sections, key=lambda row: row.line) if sections else body)


def extract_words(rows: list[Row], columns: Sequence[int]) -> list[list[str]]:
    """Return the cells of each of `columns`, with ids such as `8.0` restored to `8`.

    pandas writes an integer column as floats once it holds a null. Nothing changes if a column
    holds decimals beside other names, such as version numbers.
    """
    cells = [[row.get_cell(column) for row in rows] for column in columns]
    restored: dict[str, str] = {}
    for column in cells:
        non_integers = {cell for cell in set(column) if not cell.removeprefix("-").isdecimal()}
        decimals = set(filter(NUMBER.fullmatch, non_integers))
        if decimals and any(cell.lower() not in NULLS for cell in non_integers - decimals):
            return cells
        for cell in sorted(decimals):
            if _ROUNDED_INTEGER.fullmatch(cell):
                raise rows[column.index(cell)].make_error(
                    f"exact: the id {cell} was rounded to a float; save the column as text"
                )
            if not (match := _FLOAT_INTEGER.fullmatch(cell)):
                return cells
            restored[cell] = match[1]
    return [[restored.get(cell, cell) for cell in column] for column in cells]


class _TableParser:
    """Finds where the records start. `width` is the modal number of filled cells in a record."""

    def __init__(self, table_format: TableFormat, rows: list[Row]) -> None:
        self.format = table_format
        records = list(filter(table_format.is_record, rows[-_WIDTH_SAMPLE_SIZE:]))
        uncommented = [row for row in records if not row.filled[0].startswith("#")]
        widths = Counter(len(row.filled) for row in reversed(uncommented or records))
        self.width = max(table_format.min_width, max(widths, key=widths.__getitem__, default=0))
        self.comments = list(filter(self._is_comment, rows))
        self.rows = [row for row in rows if not self._is_comment(row)]
        record_indices = (index for index, row in enumerate(self.rows) if self._is_full_record(row))
        self.first_record = next(record_indices, 0)

    def get_rows_below(self, row: Row) -> list[Row]:
        return [other for other in self.rows if other.line > row.line]

    def find_header(self) -> TableHeader | None:
        """Search the rows down to the first record, and then the comments above it."""
        candidates = self.rows[: self.first_record + 1][-_MAX_TITLE_ROWS:]
        widths = {len(row.cells) for row in self.rows[-10:]}
        comments = [row for row in self.comments if row.line < candidates[-1].line]
        # Metadata rows resemble records, but an empty row separates them from the header.
        top_rows = pairwise(self.rows[: _MAX_METADATA_ROWS + 1])
        candidates += [row for above, row in top_rows if above.line + 1 < row.line]
        patterns = self.format.column_patterns
        return find_header(candidates, patterns, self._is_header, _get_names) or find_header(
            comments[::-1][:_MAX_TITLE_ROWS],
            patterns,
            lambda header: len(header.names) in widths and self._is_header(header),
            _get_names,
        )

    def skip_titles(self) -> list[Row]:
        """Return the records of a headerless table. Raise if a title may be a malformed record."""
        rows, start, is_record = self.rows, self.first_record, self.format.is_record
        if len(rows) > 1 and _is_pandas_header(*rows[:2]):
            return rows[1:]
        if not any(map(is_record, rows)):
            raise rows[len(rows) // 2].make_error(self.format.description)
        narrow_records = [index for index in range(start) if is_record(rows[index])]
        if len(narrow_records) > _MAX_METADATA_ROWS:
            start = narrow_records[0]
        while start and (above := rows[start - 1]).line + 1 == rows[start].line:
            if self._is_title(above):
                break
            if not is_record(above):
                raise above.make_error(f"{self.format.description}; {COMMENT_ADVICE}")
            start -= 1
        if _is_outlier(rows[start], rows[start + 1 :]):
            raise rows[start].make_error(
                f"like the lines below; {COMMENT_ADVICE}, and if it is a record, move it down"
            )
        return rows[start:]

    def _is_title(self, row: Row) -> bool:
        """One cell is a title, unless it may be a record with a missing cell or other separator."""
        record_word_counts = (1, 2) if self.width == 2 else (self.width,)
        is_plain = len(row.filled) == 1 and len(row.filled[0].split()) not in record_word_counts
        return is_plain or self.format.is_title(row)

    def _is_comment(self, row: Row) -> bool:
        """`# text` is a comment. `#hashtag` is a word, provided that its row is like a record."""
        if not (first := row.filled[0]).startswith("#"):
            return False
        if row.separator == " ":
            return not (first.strip("#") and self._is_full_record(row))
        if re.match(r"#+\s", first) or (len(row.filled) == 1 and not first.strip("#")):
            return True
        is_word_record = " " not in first and self.format.is_record(row)
        return not (is_word_record or len(row.filled) == self.width > 1)

    def _is_full_record(self, row: Row) -> bool:
        """Split at spaces, a title has any number of cells, so there the width must be exact."""
        width = len(row.filled)
        has_width = width == self.width if row.separator == " " else width >= self.width
        return has_width and self.format.is_record(row)

    def _is_header(self, header: TableHeader) -> bool:
        """Apply the format's test, unless the next row differs only in digits: `w1 w2`, `w3 w4`."""
        rows_below = self.get_rows_below(header.row)
        texts = {row.text for row in (header.row, *rows_below[:1])}
        is_numbered_record = len({re.sub(r"\d+", "0", text) for text in texts}) < len(texts)
        return not is_numbered_record and self.format.is_header(header, rows_below)


def _get_names(row: Row) -> list[str]:
    """Return the cells without a leading `#`. Split at spaces, `Word 1` is still one name."""
    names = [cell.lstrip("# ") for cell in row.cells]
    if row.separator == " ":
        return re.sub(r"(?i)\bword (\d)\b", r"word\1", " ".join(names)).split()
    return names


def _is_pandas_header(row: Row, next_row: Row) -> bool:
    """Return whether `row` is `0,1,2`, pandas' names for unnamed columns, above a row of words."""
    is_numbered = row.filled == [str(index) for index in range(len(row.filled))]
    return is_numbered and not all(map(NUMBER.fullmatch, next_row.filled))


def _is_outlier(row: Row, rows_below: list[Row]) -> bool:
    """Return whether each cell differs in shape from its column: `country,capital` above names."""

    def get_shape(cell: str) -> tuple[bool, bool]:
        return cell[:1].isupper(), any(map(str.isdigit, cell))

    return (
        len(row.filled) > 1
        and len(rows_below) >= _MIN_UNIFORM_ROWS
        and all(
            get_shape(cell) != get_shape(below.get_cell(column))
            for below in rows_below
            for column, cell in enumerate(row.cells)
            if cell
        )
    )
