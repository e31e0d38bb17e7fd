"""Reading a bilingual dictionary: a word and its translation on each line."""

from collections import Counter

from lexmill.io.delimited_text import NUMBER, Row
from lexmill.io.headers import TableHeader
from lexmill.io.path import StoragePath
from lexmill.io.tables import TableFormat, extract_words, read_table

_EXPECTED_ROW = "a word and its translation"
_COLUMN_PATTERNS = {
    "source": r"(source|src)([ _]?word)?|word([ _]?1)?",
    "language": r"english|french|german|korean|spanish|en|fr|de|ko|es",
    "target": r"(target|tgt|translation)([ _]?word)?|word[ _]?2",
}


def read_bilingual_dictionary(path: StoragePath) -> list[tuple[str, str]]:
    """Return the (word, translation) pairs. Without a header, other columns must be numeric."""
    header, rows = read_table(path, _FORMAT)
    if header:
        columns = _get_named_columns(header)
    else:
        columns = Counter(map(_find_word_columns, rows)).most_common(1)[0][0]
    if len(columns) != 2:
        raise rows[0].make_error(
            f"{_EXPECTED_ROW}; add a header that names the source and target columns"
        )
    pairs = []
    for row, word, translation in zip(rows, *extract_words(rows, columns), strict=True):
        if not (word and translation):
            raise row.make_error(_EXPECTED_ROW)
        if not header and set(_find_word_columns(row)) - set(columns):
            raise row.make_error(
                f"{_EXPECTED_ROW} alone; add a header that names the source and target columns"
            )
        pairs.append((word, translation))
    return pairs


def _get_named_columns(header: TableHeader) -> tuple[int, ...]:
    """Return the source's column and then the target's. Language names replace missing ones."""
    source, languages, target = (header.columns[role] for role in _COLUMN_PATTERNS)
    return (*source, *target) if source and target else (*source, *languages, *target)


def _is_header(header: TableHeader, rows_below: list[Row]) -> bool:
    """Whether `header` names two distinct columns. `source source` is an English-French pair."""
    columns = _get_named_columns(header)
    return len(columns) == len({header.names[column] for column in columns}) == 2


def _find_word_columns(row: Row) -> tuple[int, ...]:
    """Return the columns of `row` with words. Numbers count only if just two cells are filled."""
    filled = [column for column, cell in enumerate(row.cells) if cell]
    return tuple(c for c in filled if len(filled) == 2 or not NUMBER.fullmatch(row.cells[c]))


_FORMAT = TableFormat(_EXPECTED_ROW, lambda row: len(row.filled) >= 2, _is_header, _COLUMN_PATTERNS)
