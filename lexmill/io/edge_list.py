"""Reading a taxonomy's edge list: a table of children and parents."""

import logging
import re
from collections import Counter
from typing import NamedTuple

from lexmill.config.sections.boxes import TaxonomySettings
from lexmill.errors import InputError
from lexmill.io.delimited_text import Row
from lexmill.io.headers import TableHeader
from lexmill.io.node_names import normalize_name
from lexmill.io.path import StoragePath
from lexmill.io.tables import NULLS, TableFormat, extract_words, read_table

log = logging.getLogger(__name__)

_EXPECTED_ROW = "a child and its parent"
_SEPARATORS = "\t;|, "  # on a tie, the one that is least likely to occur inside names
_SUFFIX = r"([ _-]?(id|name|code|key|label|term|node|class|category))?"
_CHILD_PATTERN = rf"(child|hyponym|subclass|narrower|하위어|자식){_SUFFIX}"
_PARENT_PATTERN = rf"(parent|hypernym|superclass|broader|상위어|부모){_SUFFIX}"
_HEADER_ADVICE = "put a row such as child,parent above the table"


class EdgeList(NamedTuple):
    """A graph in canonical form: sorted and deduplicated, whatever the order of the rows."""

    names: list[str]
    parents: list[list[int]]
    """For each node, the indices of its parents."""


def read_edges(path: StoragePath, settings: TaxonomySettings, lowercase: bool) -> EdgeList:
    """Read a table of edges. A node with a null parent, or that is its own parent, is a root."""
    header, rows = read_table(path, _make_format(settings))
    if not header and (settings.child or settings.parent):
        names = " and ".join(repr(name) for name in (settings.child, settings.parent) if name)
        raise InputError(
            f"{path} has no header with {names}; check taxonomy.child and taxonomy.parent"
        )
    columns = _select_columns(header, rows, settings) if header else _infer_columns(rows)
    cells = extract_words(rows, columns)
    normalized = {name: normalize_name(name, lowercase) for name in {*cells[0], *cells[1]}}
    children, parents = ([normalized[name] for name in column] for column in cells)
    nulls = {name for name in parents if name.lower() in NULLS} - {*filter(None, children)}
    parent_names = set(parents) - nulls
    graph: dict[str, set[str]] = {name: set() for name in parent_names}
    for row, child, parent in zip(rows, children, parents, strict=True):
        if not child and parent in nulls:
            continue
        if not child or (len(row.cells) == 1 and child not in parent_names):
            raise row.make_error(_EXPECTED_ROW)
        graph.setdefault(child, set()).update({parent} - {child} - nulls)
    if not any(graph.values()):
        raise InputError(f"{path} holds no edge; each line should be a child and then its parent")
    if not header:
        _validate_headerless_edges(rows, children, parents, graph)
    spellings = _choose_spellings(Counter(cells[0] + cells[1]), normalized)
    indices = {name: index for index, name in enumerate(sorted(graph))}
    return EdgeList(
        [spellings[name] for name in indices],
        [sorted(indices[parent] for parent in graph[name]) for name in indices],
    )


def _make_format(settings: TaxonomySettings) -> TableFormat:
    """Return the table format, with `settings.child` and `settings.parent` as column names."""

    def is_header(header: TableHeader, rows_below: list[Row]) -> bool:
        if not all(_find_candidate_columns(header, settings)):
            return False
        is_named = settings.child or settings.parent or header.columns["child"]
        # `mother,parent` is an edge if later rows use its names.
        names = set(header.row.filled)
        body = (row for row in rows_below if row.cells != header.row.cells)
        return bool(is_named) or all(names.isdisjoint(row.filled) for row in body)

    return TableFormat(
        _EXPECTED_ROW,
        is_record=lambda row: len(row.filled) > 1,
        is_header=is_header,
        column_patterns={
            "child": re.escape((settings.child or "").strip().casefold()) or _CHILD_PATTERN,
            "parent": re.escape((settings.parent or "").strip().casefold()) or _PARENT_PATTERN,
        },
        is_title=lambda row: len(row.filled) == 1,  # or a root, which recurs as a parent
        separators=_SEPARATORS,
    )


def _find_candidate_columns(
    header: TableHeader, settings: TaxonomySettings
) -> tuple[list[int], list[int]]:
    """Return the columns that could hold children, and those that could hold parents."""
    children, parents = header.columns["child"], header.columns["parent"]
    others = [column for column, name in enumerate(header.names) if name and column not in parents]
    if settings.child and len(others) == 2 and not parents and not settings.parent:
        parents = [column for column in others if column not in children]
    return children if children or settings.child else others, parents


def _select_columns(
    header: TableHeader, rows: list[Row], settings: TaxonomySettings
) -> tuple[int, int]:
    """Return the child and parent columns: of several, the two that share the most values."""
    _validate_row_widths(rows, len(header.names))
    children, parents = _find_candidate_columns(header, settings)
    if len(children) == len(parents) == 1:
        return children[0], parents[0]
    values = {column: {*extract_words(rows, [column])[0]} - {""} for column in children + parents}
    *_, second, best = sorted((len(values[c] & values[p]), c, p) for c in children for p in parents)
    if best[0] == second[0]:
        raise header.row.make_error(
            "clear about the two columns; set taxonomy.child and taxonomy.parent"
        )
    return best[1], best[2]


def _infer_columns(rows: list[Row]) -> tuple[int, int]:
    """Return the child and parent columns of a headerless table, ignoring constant columns."""
    width = Counter(len(row.filled) for row in rows if len(row.filled) > 1).most_common(1)[0][0]
    full_rows = [row.cells for row in rows if len(row.filled) == width]
    values = [set(column) for column in zip(*full_rows, strict=False)]
    filled = [column for column, cells in enumerate(values) if any(cells)] or [0, 1]
    columns = filled if len(filled) == 2 else [c for c in filled if len(values[c]) > 1]
    if len(columns) != 2:
        raise rows[0].make_error(
            f"just a child and a parent; to choose two columns, {_HEADER_ADVICE}"
        )
    _validate_row_widths(rows, filled[-1] + 1)
    return columns[0], columns[1]


def _validate_row_widths(rows: list[Row], width: int) -> None:
    """Raise `InputError` for a row that has a filled cell beyond `width` columns."""
    for row in rows:
        if any(row.cells[width:]):
            raise row.make_error(f"{width} cells; put a name that holds the separator in quotes")


def _validate_headerless_edges(
    rows: list[Row], children: list[str], parents: list[str], graph: dict[str, set[str]]
) -> None:
    """Raise `InputError` if the first row is likely a header, or the columns are likely swapped."""
    degrees = Counter(children + parents)
    is_isolated = [
        degrees[child] == degrees[parent] == 1
        for child, parent in zip(children, parents, strict=True)
    ]
    if is_isolated[0] and 2 * sum(is_isolated) < len(is_isolated):
        raise rows[0].make_error(
            "linked to any other row. If it is a header, set taxonomy.child and taxonomy.parent"
            f" to its headings; if it is an edge or a title, {_HEADER_ADVICE}"
        )
    root_count = sum(not node_parents for node_parents in graph.values())
    leaf_count = len(graph.keys() - set(parents))
    if root_count > 2 * leaf_count:
        raise InputError(
            f"{rows[0].file} has {root_count:,} roots over {leaf_count:,} leaves, so its parents"
            " may be in the first column; put the row parent,child or child,parent above the table"
        )


def _choose_spellings(counts: Counter[str], normalized: dict[str, str]) -> dict[str, str]:
    """Map each normalized name to its most frequent spelling, and warn of case variants."""
    spellings: dict[str, str] = {}
    case_variants = []
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spelling = normalize_name(name, lowercase=False)
        if (chosen := spellings.setdefault(normalized[name], spelling)) != spelling:
            case_variants.append((spelling, chosen))
    if case_variants:
        log.warning(
            "%s spelling(s) differ only in case and count as one name, such as %r and %r;"
            " tokenizer.lowercase=false keeps them apart",
            f"{len(case_variants):,}",
            *case_variants[0],
        )
    return spellings
