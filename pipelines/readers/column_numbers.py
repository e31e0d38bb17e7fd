"""Delimited tables whose columns have no usable names: the shape of the rows gives the layout."""

from collections import Counter
from typing import NamedTuple

from lexmill.config import CorpusSettings
from lexmill.config.sections.corpus import parse_column_number
from lexmill.errors import InputError
from lexmill.pipelines.readers.headers import NO_SEPARATOR, NUMBER_OR_DATE, CsvLayout, split_rows
from lexmill.pipelines.readers.validation import find_column, is_field_name

_SEPARATORS = "\t|;,"  # the rarest in prose first, which wins a tie
_MIN_UNIFORM_SHARE = 0.6
_MIN_SNIFFED_ROWS, _MAX_SNIFFED_ROWS = 4, 12


class _Shape(NamedTuple):
    separator: str
    width: int
    """The most common number of cells."""
    share: float
    """The fraction of the rows, below any titles, that have `width` cells."""
    first_index: int
    """The index of the first line below the titles."""
    rows: list[list[str]]
    is_spaced: bool = False
    """Whether a space follows every separator, as in prose."""


def infer_numbered_layout(
    file_name: str, lines: list[str], corpus: CorpusSettings, is_tsv: bool
) -> CsvLayout:
    """Return the layout for column numbers in `corpus.text_field`, from the non-blank `lines`."""
    numbers = [parse_column_number(name) for name in corpus.text_fields]
    if not corpus.header and None in numbers:
        raise InputError(
            f"{file_name}: with corpus.header=false, set corpus.text_field to a column's number,"
            " from 1"
        )
    skips_padded_titles = corpus.header or 1 not in numbers  # or such a row is a document
    shapes = (_measure_shape(lines, separator, skips_padded_titles) for separator in _SEPARATORS)
    shape = max(shapes, key=_rank_shape)
    if not _rank_shape(shape)[0]:
        shape = _Shape(NO_SEPARATOR, 1, 1, 0, list(split_rows(lines, NO_SEPARATOR)))
    names, first_index = [""] * shape.width, shape.first_index
    if corpus.header:
        names, first_index = shape.rows[0], first_index + 1
        if not _is_header(names):
            raise InputError(
                f"{file_name}: its first row is not a header of column names; if it is a document,"
                " set corpus.header=false"
            )

    def find_index(field_name: str) -> int | None:
        index, number = find_column(file_name, names, field_name), parse_column_number(field_name)
        return number - 1 if index is None and number and number <= len(names) else index

    text_columns = []
    for name in corpus.text_fields:
        if (index := find_index(name)) is None:
            raise InputError(f"{file_name} has {len(names)} column(s), and no column {name}")
        text_columns.append(index)
    is_tsv = shape.separator == "\t" or (is_tsv and shape.separator == NO_SEPARATOR)
    id_column = find_index(corpus.id_field)
    return CsvLayout(
        first_index, names, shape.separator, text_columns, id_column, len(names), is_tsv
    )


def is_delimited_table(sample: str) -> bool:
    """Return whether `sample`, the start of a text file, has a column of labels beside its text.

    Every row must have the same number of cells. Prose has a space after a comma or a semicolon.
    """
    lines = sample.replace("\r\n", "\n").replace("\r", "\n").split("\n", _MAX_SNIFFED_ROWS)[:-1]
    if len(lines := list(filter(str.strip, lines))) < _MIN_SNIFFED_ROWS:
        return False
    for separator in _SEPARATORS:
        if not all(separator in line for line in lines[2:]):  # the fast path
            continue
        rows = _measure_shape([line.strip() for line in lines], separator, True).rows
        if len(rows) < _MIN_SNIFFED_ROWS or len(set(map(len, rows))) > 1:
            continue
        if separator in ",;" and any(
            line.partition(separator)[2].startswith(" ") for line in lines
        ):
            continue
        columns = list(zip(*rows[1:], strict=True))
        has_text = any(_is_text_column(column) for column in columns)
        if has_text and any(map(_is_label_column, columns)):
            return True
    return False


def _is_label_column(cells: tuple[str, ...]) -> bool:
    """Return whether each of `cells` is one ASCII word or number."""
    return all(cell.isascii() and len(cell.split()) == 1 for cell in cells)


def _is_text_column(cells: tuple[str, ...]) -> bool:
    """Return whether most `cells` have several words, or are long and not ASCII, as Chinese is."""
    count = sum(len(cell.split()) > 2 or (len(cell) > 10 and not cell.isascii()) for cell in cells)
    return 2 * count > len(cells)


def _measure_shape(lines: list[str], separator: str, skips_padded_titles: bool) -> _Shape:
    """Parse `lines` with `separator`. Leading lines of one cell, or padded ones, are titles."""

    def is_title(line: str) -> bool:
        cells = next(split_rows([line], separator))
        is_padding = not any(map(str.strip, cells)) or line.lower().startswith("sep=")
        has_one_cell = len(cells) == 1 or (skips_padded_titles and not "".join(cells[1:]).strip())
        return is_padding or (has_one_cell and line.count('"') % 2 == 0)

    first_index = next(
        (index for index, line in enumerate(lines) if not is_title(line)), len(lines)
    )
    if separator == "\t" and len({line.count("\t") for line in lines[first_index:]}) == 1:
        rows = [line.rstrip("\n").split("\t") for line in lines[first_index:]]  # maybe unquoted
        rows[0] = next(split_rows(lines[first_index : first_index + 1], separator))
    else:
        rows = list(split_rows(lines[first_index:], separator))
    if not rows:
        return _Shape(separator, 1, 0, 0, [])
    width, count = Counter(map(len, rows)).most_common(1)[0]
    share = count / (len(rows) + max(first_index - 3, 0)) if width > 1 else 0
    text = "".join(lines[first_index:])
    is_spaced = text.count(separator) == text.count(f"{separator} ")
    return _Shape(separator, width, share, first_index, rows, is_spaced)


def _rank_shape(shape: _Shape) -> tuple[bool, bool, float]:
    """Return whether `shape` is plausible, and then keys that are larger for a likelier one."""
    is_structural = not shape.is_spaced or shape.separator in "\t|"
    columns = zip(*(row for row in shape.rows if len(row) == shape.width), strict=True)
    is_plausible = is_structural or any(map(_is_label_column, columns))
    return is_plausible and shape.share >= _MIN_UNIFORM_SHARE, is_structural, round(shape.share, 1)


def _is_header(cells: list[str]) -> bool:
    """Return whether `cells` are column names: words, or pandas' default of 0, 1, 2."""
    names = [cell.strip() for cell in cells if cell.strip()]
    return names == list(map(str, range(len(names)))) or all(
        is_field_name(name) and not NUMBER_OR_DATE.fullmatch(name) for name in names
    )
