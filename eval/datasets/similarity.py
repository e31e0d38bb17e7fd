"""Reading word-similarity datasets: two words and a rating on each line."""

import math
import re
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.eval.datasets.discovery import DatasetFiles, index_files
from lexmill.io.delimited_text import NUMBER, Row
from lexmill.io.headers import TableHeader
from lexmill.io.path import StoragePath
from lexmill.io.tables import TableFormat, extract_words, read_table

_EXPECTED_ROW = "two words and a rating"
_SCWS_TARGET = re.compile(r"<b>(.*?)</b>")
_WORD_PATTERN = r"(w|.*(word|wort|term|단어))[ _-]?[12ab]?"
_STATISTIC_PATTERN = (
    r"(.*[^a-z])?(sd|std|st\.?dev|stddev|dev(iation)?|var(iance)?|sem?|stderr|err(or)?|ci|n|num"
    r"|count|min|max|rank|id|index|confidence|agreement)([^a-z].*)?"
    r"|.*(sd|std|stdev)|표준 ?편차|unnamed: 0|"
)
_RATING = r"(score|rating|sim(ilarity)?|relatedness|gold(standard)?|human|점수)"
# In order of precedence.
_RATING_PATTERNS = {
    "score": r"score|simlex999|점수",
    "mean": rf"({_RATING}[ _(-]*)?(mean|average|avg|평균)\)?([ _-]*{_RATING})?",
    "rating": rf"{_RATING}|value",
    "compound": r".*(score|rating|sim|relatedness|gold|human|점수).*",
}


class RatedPair(NamedTuple):
    a: str
    b: str
    rating: float
    contexts: tuple[str, ...] = ()
    """The context of each word, if the dataset has contexts."""


def read_similarity_datasets(entries: list[DatasetFiles]) -> dict[str, list[RatedPair]]:
    """Return the pairs of each file, by name."""
    return {name: read_similarity(path) for name, path in index_files(entries).items()}


def read_similarity(path: StoragePath) -> list[RatedPair]:
    """Read one file's pairs, from a table or from the layout of SCWS."""
    header, rows = read_table(path, _FORMAT)
    if not rows:
        raise InputError(f"{path} has only a header; each line below should be {_EXPECTED_ROW}")
    if len(_SCWS_TARGET.findall(rows[-1].text)) >= 2:
        return [_parse_scws_row(row) for row in rows]
    word_columns, rating_column = _select_columns(header, rows)
    width = max(_count_columns(header.names if header else []), _count_columns(rows[0].cells))
    pairs = []
    for row, a, b in zip(rows, *extract_words(rows, word_columns), strict=True):
        rating = _parse_number(row.get_cell(rating_column))
        if not (a and b and math.isfinite(rating)):
            raise row.make_error(_EXPECTED_ROW)
        if any(row.cells[width:]):  # may be an unquoted decimal comma
            raise row.make_error(f"{_EXPECTED_ROW}: it has more cells than the lines above")
        pairs.append(RatedPair(a, b, rating))
    return pairs


def _parse_number(cell: str) -> float:
    """Parse `cell` with a decimal point or comma. Return NaN if it is not a number."""
    return float(cell.replace(",", ".").replace("−", "-")) if NUMBER.fullmatch(cell) else math.nan


def _parse_scws_row(row: Row) -> RatedPair:
    """Parse a line of SCWS: id, word, tag, word, tag, two contexts, the mean, each rating."""
    if not math.isfinite(rating := _parse_number(row.get_cell(7))):
        raise row.make_error("an id, two tagged words, two contexts and a rating, as in SCWS")
    contexts = tuple(_SCWS_TARGET.sub(r"\1", cell) for cell in row.cells[5:7])
    return RatedPair(row.cells[1], row.cells[3], rating, contexts)


def _count_columns(cells: list[str]) -> int:
    """Return the number of `cells`, not counting empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _is_record(row: Row) -> bool:
    numeric = [bool(NUMBER.fullmatch(cell)) for cell in row.filled]
    return len(numeric) >= 3 and (numeric[-1] or (any(numeric) and numeric.count(False) >= 2))


def _is_header(header: TableHeader, rows_below: list[Row]) -> bool:
    """Require names for the words or the rating; for both, if the raters' columns are numbered."""
    names_words = len(header.columns["word"]) == 2
    names_rating = any(header.columns[role] for role in _RATING_PATTERNS)
    if any(map(NUMBER.fullmatch, header.names)):
        return names_words and names_rating and len(header.names) > 3
    is_above_record = any(
        _is_record(r) and len(r.cells) == len(header.names) for r in rows_below[:1]
    )
    return len(header.row.filled) >= 3 and (names_words or (names_rating and is_above_record))


def _select_columns(header: TableHeader | None, rows: list[Row]) -> tuple[list[int], int]:
    """Return the two word columns and the rating column: by name, or else by content."""
    named = header.columns if header else {}
    textual: list[int] = []
    numeric: list[int] = []
    for column in range(max(len(row.cells) for row in rows)):
        cells = [cell for row in rows if (cell := row.get_cell(column))]
        if 2 * len(cells) > len(rows):
            is_numeric = 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)
            (numeric if is_numeric else textual).append(column)
    words = named["word"] if len(named.get("word", [])) == 2 else []
    if not header and len(textual + numeric) == 3 and len(textual) < 2:  # the words are ids
        words = sorted(textual + numeric)[:2]
    numeric = [column for column in numeric if column not in words + named.get("statistic", [])]
    by_name = ([c for c in named.get(role, []) if c in numeric] for role in _RATING_PATTERNS)
    ratings = next(filter(None, by_name), [])
    if len(ratings) != 1:
        after_words = [c for c in numeric if textual[1:] and c > textual[1]] or numeric
        ratings = _find_mean_column(rows, after_words) or ratings or after_words
    if not words and ratings:
        words = [column for column in textual if column < ratings[0]] or textual
    if len(words) != 2 or len(ratings) != 1:
        if malformed := next((row for row in rows if not _is_record(row)), None):
            raise malformed.make_error(_EXPECTED_ROW)
        raise InputError(
            f"{rows[0].file}, line {rows[0].line}: it is unclear which cells of"
            f" {rows[0].text!r:.80} are the two words and the rating; head them word1, word2 and"
            " score"
        )
    return words, ratings[0]


def _find_mean_column(rows: list[Row], columns: list[int]) -> list[int]:
    """Return the first or last of `columns` if it is the rounded mean of the rest, or else []."""
    cells = ([row.get_cell(column) for column in columns] for row in rows)
    ratings = [[_parse_number(cell) for cell in row if NUMBER.fullmatch(cell)] for row in cells]
    if min(map(len, ratings)) < 3:
        return []
    return [
        columns[end]
        for end in (0, -1)
        if all(abs(values[end] - sum(values) / len(values)) < 0.05 for values in ratings)
    ][:1]


_FORMAT = TableFormat(
    _EXPECTED_ROW,
    _is_record,
    _is_header,
    {"word": _WORD_PATTERN, "statistic": _STATISTIC_PATTERN, **_RATING_PATTERNS},
)
