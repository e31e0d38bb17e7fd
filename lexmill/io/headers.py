"""Header inference, shared by the corpus readers and the table readers."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from lexmill.io.delimited_text import Row


class TableHeader(NamedTuple):
    row: Row
    names: list[str]
    """The name of each column, stripped and case-folded."""
    columns: dict[str, list[int]]
    """For each role in `column_patterns`, the indices of the columns whose names match."""


def find_header(
    candidates: Iterable[Row],
    column_patterns: Mapping[str, str],
    is_header: Callable[[TableHeader], bool],
    get_names: Callable[[Row], list[str]] = lambda row: row.cells,
) -> TableHeader | None:
    """Of the `candidates` that `is_header` accepts, return the first that names the most columns.

    `column_patterns` maps each role to a regular expression for a whole case-folded name.
    """

    def match_columns(row: Row) -> TableHeader:
        names = [name.strip().casefold() for name in get_names(row)]
        columns = {
            role: [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
            for role, pattern in column_patterns.items()
        }
        return TableHeader(row, names, columns)

    headers = filter(is_header, map(match_columns, candidates))
    return max(headers, key=lambda header: sum(map(len, header.columns.values())), default=None)
