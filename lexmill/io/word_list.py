"""Reading words in id order from a text file: one word per line, or a table with a word column."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from lexmill.errors import InputError
from lexmill.io.delimited_text import NUMBER, Row, make_row
from lexmill.io.headers import TableHeader
from lexmill.io.path import StoragePath
from lexmill.io.tables import COMMENT_ADVICE, TableFormat, extract_words, read_table, read_text

COLUMN_PATTERNS = {
    "word": r"words?|tokens?|terms?|vocab(ulary)?|item",
    "id": r"((word|token)[ _]?)?(id|index|idx)",
}
_EXPECTED_ROW = "a word, with an optional id or count"
_MULTIPLE_CELLS = re.compile(r".[\t,;|]|\S +\d+$|^\d+ +\S")
_QUOTED_CELL = re.compile(r'"([^"]|"")+"')
_MAX_TITLE_LINES = 5


def read_word_list(path: StoragePath) -> list[str]:
    """Return the words of `path`, ordered by its id column if it has one, and else by line."""
    lines = enumerate(unicodedata.normalize("NFC", read_text(path).getvalue()).split("\n"), 1)
    rows = [
        make_row(str(path), number, line, [line], "\t")
        for number, line in lines
        if line.strip() not in ("", '""') and not re.match(r"#+ +\S", line)
    ]
    if 2 * sum(bool(_MULTIPLE_CELLS.search(row.cells[0])) for row in rows) > len(rows):
        return _read_columns(path)
    return _read_single_column(rows)


def sort_by_id(source: object, words: Sequence[str], ids: Sequence[int]) -> list[str]:
    """Return `words` ordered by `ids`, which must be a permutation of 0 to len(words) - 1."""
    if missing_ids := set(range(len(words))).difference(ids):
        raise InputError(
            f"{source}: no word has the id {min(missing_ids)}; the ids must be 0 to"
            f" {len(words) - 1}, each used once. Add a placeholder such as <pad> for an unused id"
            " or, if the numbers are not ids, a header such as word,count"
        )
    return [word for _, word in sorted(zip(ids, words, strict=True))]


def _read_single_column(rows: list[Row]) -> list[str]:
    """Return one word per row. `read_table` would parse the words `#`, `,` and `"` as syntax."""
    for index, row in enumerate(rows):
        if _QUOTED_CELL.fullmatch(row.cells[0]):
            rows[index] = row._replace(cells=next(csv.reader(row.cells)))
    if rows and rows[0].text.startswith("```"):
        raise rows[0].make_error("a word; remove the Markdown fence")
    header_index = _find_single_column_header(rows)
    rows = rows if header_index is None else rows[header_index + 1 :]
    title_count = _count_titles(rows) if header_index is None else 0
    if 0 < title_count < len(rows) and not any(map(_is_title, rows[title_count:])):
        raise rows[0].make_error(f"one word, as the lines below are; {COMMENT_ADVICE}")
    return extract_words(rows, [0])[0]


def _find_single_column_header(rows: list[Row]) -> int | None:
    """Return the index of a row such as `word` that follows only titles, or a blank line."""
    for index, row in enumerate(rows[: _MAX_TITLE_LINES + 1]):
        is_at_start = index == _count_titles(rows) or (
            _is_title(rows[0]) and rows[index - 1].line + 1 < row.line
        )
        if is_at_start and re.fullmatch(COLUMN_PATTERNS["word"], row.cells[0].casefold()):
            return index
    return None


def _count_titles(rows: list[Row]) -> int:
    """Return the number of leading titles, up to `_MAX_TITLE_LINES`."""
    return len(list(takewhile(_is_title, rows[:_MAX_TITLE_LINES])))


def _is_title(row: Row) -> bool:
    """Whether `row` has several words, or is Excel's `sep=` line."""
    return " " in row.cells[0] or row.cells[0].startswith("sep=")


def _read_columns(path: StoragePath) -> list[str]:
    """Read a table. Without a header, `_is_id_column` selects the ids."""
    header, rows = read_table(path, _FORMAT)
    if header:
        word_column, id_columns = header.columns["word"][0], header.columns["id"]
    else:
        word_column, id_columns = _infer_columns(rows)
    words = extract_words(rows, [word_column])[0]
    if "" in words:
        raise rows[words.index("")].make_error(_EXPECTED_ROW)
    if not id_columns:
        return words
    cells = extract_words(rows, id_columns[:1])[0]
    for row, cell in zip(rows, cells, strict=True):
        if not cell.isdecimal():
            raise row.make_error("a word with an integer id")
    return sort_by_id(path, words, list(map(int, cells)))


def _infer_columns(rows: list[Row]) -> tuple[int, list[int]]:
    """Return the word column and the id columns of a headerless table."""
    width = Counter(len(row.filled) for row in rows).most_common(1)[0][0]
    for row in rows:
        if len(row.filled) != width:
            raise row.make_error(f"a row of {width} cells, as the others are")
    columns = [column for column, cell in enumerate(rows[0].cells) if cell]
    numeric = [c for c in columns if all(NUMBER.fullmatch(row.get_cell(c)) for row in rows)]
    id_columns = [c for c in numeric if _is_id_column([row.get_cell(c) for row in rows])]
    candidates = [c for c in columns if c not in numeric] or (
        [c for c in columns if c not in id_columns][:1]  # numeric words, such as item numbers
    )
    if len(candidates) != 1:
        raise rows[0].make_error(f"{_EXPECTED_ROW}; add a header that names the word column")
    return candidates[0], id_columns


def _is_id_column(cells: list[str]) -> bool:
    """Whether `cells` are distinct integers, and not descending counts."""
    values = [int(cell) for cell in cells if cell.isdecimal()]
    is_distinct = len(set(values)) == len(cells)
    return is_distinct and (0 in values or values != sorted(values, reverse=True))


def _is_header(header: TableHeader, rows_below: list[Row]) -> bool:
    """Whether `header` names a word column. `word 7` is a record."""
    return bool(header.columns["word"]) and not any(map(NUMBER.fullmatch, header.names))


_FORMAT = TableFormat(
    _EXPECTED_ROW,
    lambda row: True,
    _is_header,
    COLUMN_PATTERNS,
    is_section=lambda row: bool(re.fullmatch(r"#+ \d+", row.text)),  # the word `#`, not a comment
    min_width=1,
)
