"""Splitting delimited text into rows of cells: separator detection and CSV quoting."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lexmill.errors import InputError

NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")

_SAMPLE_SIZE = 200


class Row(NamedTuple):
    file: str
    line: int
    """The line number, from 1."""
    text: str
    cells: list[str]
    filled: list[str]
    """The non-empty cells."""
    separator: str

    def get_cell(self, column: int) -> str:
        """Return the cell in `column`, or "" if the row is shorter."""
        return self.cells[column] if column < len(self.cells) else ""

    def make_error(self, expected: str) -> InputError:
        """Return the error "FILE, line N: TEXT is not `expected`"."""
        return InputError(f"{self.file}, line {self.line}: {self.text!r:.80} is not {expected}")


def make_row(file: str, line: int, text: str, cells: list[str], separator: str) -> Row:
    """Return a `Row` with whitespace stripped from `cells`."""
    cells = [cell.strip() for cell in cells]
    return Row(file, line, text, cells, list(filter(None, cells)), separator)


def split_rows(
    file: str, text: str, separators: str, is_record: Callable[[Row], bool]
) -> list[Row]:
    """Return the non-empty rows, split at the separator that gives a sample the most records."""
    lines = unicodedata.normalize("NFC", text).split("\n")
    if lines[0].lower().startswith("sep="):  # Excel's declaration of the separator
        lines[0] = ""
    sample = [line for line in lines if line.strip() and not line.startswith("# ")]
    sample = sample[:: len(sample) // _SAMPLE_SIZE + 1]

    def count_records(separator: str) -> float:
        rows = _parse_rows(file, sample, separator)
        count = sum(len(row.cells) > 1 and is_record(row) for row in rows)
        # Spaces also split titles and `cat, dog, 7`, so they have half the weight.
        return count / 2 if separator == " " else count

    return list(_parse_rows(file, lines, max(separators, key=count_records)))


def _parse_rows(file: str, lines: list[str], separator: str) -> Iterator[Row]:
    """Yield the non-empty rows of `lines`. A quoted cell may span lines."""
    index = 0
    while index < len(lines):
        line = lines[index].strip(" ")
        quoted = _parse_quoted_row(lines, index, separator) if '"' in line else None
        cells, line_count = quoted or (line.split(None if separator == " " else separator), 1)
        if (row := make_row(file, index + 1, line, cells, separator)).filled:
            yield row
        index += line_count


def _parse_quoted_row(lines: list[str], start: int, separator: str) -> tuple[list[str], int] | None:
    """Return a CSV record's cells and line count, or None if its quotes are plain characters."""
    remaining = (lines[index].strip(" ") + "\n" for index in range(start, len(lines)))
    reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None
