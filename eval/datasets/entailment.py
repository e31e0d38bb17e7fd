"""Reading entailment datasets: a hyponym, a candidate hypernym and a label on each line."""

import re
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.eval.datasets.discovery import DatasetFiles, index_files
from lexmill.io.delimited_text import Row
from lexmill.io.headers import TableHeader
from lexmill.io.path import StoragePath
from lexmill.io.tables import TableFormat, extract_words, read_table

_EXPECTED_ROW = "a word, a broader word, and 1 or 0 (true or false, yes or no)"
_HEADER_ADVICE = f"{_EXPECTED_ROW}; head the columns word1, word2 and label"
_POSITIVE = re.compile(r"(?<![a-z])pos(itive)?s?(?![a-z])", re.IGNORECASE)
_NEGATIVE = re.compile(r"(?<![a-z])neg(ative)?s?(?![a-z])", re.IGNORECASE)
_DEVELOPMENT = re.compile(r"(?<![a-z])(dev(elopment)?|val(id|idation)?)(?![a-z])", re.IGNORECASE)
_ROW_PREFIX = re.compile(r"\d+|is[ _-]?a", re.IGNORECASE)  # a row number, or the relation
_LABELS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "y", "wahr", "ja"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "-1", "false", "no", "n", "falsch", "nein"], False),
}
_COLUMN_PATTERNS = {
    "a": r"(word|w|term)[ _-]?[1a]|a|word|source|child([ _]?id)?|hyponym|narrow(er)?|specific",
    "b": r"(word|w|term)[ _-]?[2b]|b|target|parent([ _]?id)?|hypernym|broad(er)?|general",
    "label": r"label|entail\w*|gold|answer|truth|is[ _-]?a",
    "fold": r"fold|split",
    "index": r"id|index|",
}


class EntailmentPair(NamedTuple):
    """`label` is whether `a` is a kind of `b`. Development pairs only select a threshold."""

    a: str
    b: str
    label: bool
    is_dev: bool = False


def read_entailment_datasets(entries: list[DatasetFiles]) -> dict[str, list[EntailmentPair]]:
    """Return the pairs of each dataset, by name. A dataset is one file, with two exceptions.

    Files of positive and negative examples form a dataset named for their directory, as in
    Baroni's. `NAME_dev` is the development split of `NAME_test`.
    """
    files = index_files(entries)
    with_negatives = {path.parent for name, path in files.items() if _NEGATIVE.search(name)}
    with_both = {p.parent for name, p in files.items() if _POSITIVE.search(name)} & with_negatives
    datasets: dict[str, list[EntailmentPair]] = {}
    for name, path in files.items():
        default_label, is_dev = True, False
        if path.parent in with_both and (_POSITIVE.search(name) or _NEGATIVE.search(name)):
            name, default_label = path.parent.name, not _NEGATIVE.search(name)
        elif (test_name := _DEVELOPMENT.sub("test", name)) != name and test_name in files:
            name, is_dev = test_name, True
        datasets.setdefault(name, []).extend(read_entailment(path, default_label, is_dev))
    catalog_names = {stem: entry.name for entry in entries if entry.name for stem in entry.files}
    return {catalog_names.get(name, name): pairs for name, pairs in datasets.items()}


def read_entailment(
    path: StoragePath, default_label: bool = True, is_dev: bool = False
) -> list[EntailmentPair]:
    """Read one file's pairs. `default_label` applies if it has no label column."""
    header, rows = read_table(path, _FORMAT)
    if not rows:
        raise InputError(f"{path} has no pair; each line should be {_EXPECTED_ROW}")
    columns = _select_columns(header, rows)
    label_column, fold_column = columns.get("label"), columns.get("fold")
    pairs = []
    for row, a, b in zip(rows, *extract_words(rows, [columns["a"], columns["b"]]), strict=True):
        label = default_label if label_column is None else _parse_label(row.get_cell(label_column))
        if label is None or not (a and b):
            raise row.make_error(_EXPECTED_ROW)
        if label_column is None and len(row.filled) > len(columns):  # may be a misspelt label
            raise row.make_error(_HEADER_ADVICE)
        fold = "" if fold_column is None else row.get_cell(fold_column)
        pairs.append(EntailmentPair(a, b, label, is_dev or bool(_DEVELOPMENT.search(fold))))
    if not is_dev and all(pair.is_dev for pair in pairs):  # a lone split is scored as the test set
        pairs = [pair._replace(is_dev=False) for pair in pairs]
    if all(pair.a.endswith("-n") and pair.b.endswith("-n") for pair in pairs):  # noun tags
        pairs = [pair._replace(a=pair.a[:-2], b=pair.b[:-2]) for pair in pairs]
    return pairs


def _parse_label(cell: str) -> bool | None:
    return _LABELS.get(cell.lower())


def _is_record(row: Row) -> bool:
    has_label = any(cell.lower() in _LABELS for cell in row.filled)
    return len(row.filled) == 2 or (len(row.filled) > 2 and has_label)


def _is_header(header: TableHeader, rows_below: list[Row]) -> bool:
    """Require names for both words and no label value, since `child,parent,0` is a record."""
    # `y` names a column, unless the next row is labelled y or n too.
    has_y_labels = any(cell.lower() in ("y", "n") for row in rows_below[:1] for cell in row.filled)
    has_label = any(name in _LABELS and (name != "y" or has_y_labels) for name in header.names)
    return bool(header.columns["a"] and header.columns["b"]) and not has_label


def _select_columns(header: TableHeader | None, rows: list[Row]) -> dict[str, int]:
    """Return the column of each role in `_COLUMN_PATTERNS`: by name, or else by content."""
    columns = {role: found[0] for role, found in header.columns.items() if found} if header else {}
    middle_row = rows[len(rows) // 2]
    unnamed = [c for c, cell in enumerate(middle_row.cells) if cell and c not in columns.values()]
    label_columns = [
        column
        for column in unnamed
        if 2 * sum(row.get_cell(column).lower() in _LABELS for row in rows) > len(rows)
    ]
    if label_columns and (header or len(unnamed) > 2):
        columns.setdefault("label", label_columns[-1])
    if header:
        return columns
    word_columns = [column for column in unnamed if column != columns.get("label")]
    if len(word_columns) == 3 and _ROW_PREFIX.fullmatch(middle_row.cells[word_columns[0]]):
        word_columns = word_columns[1:]
    # `pet 1` is a word and a label, and `8 1` is two ids.
    lacks_word = not columns and label_columns and not middle_row.filled[0].isdecimal()
    if len(word_columns) != 2 or lacks_word:
        raise middle_row.make_error(_HEADER_ADVICE)
    return columns | {"a": word_columns[0], "b": word_columns[1]}


_FORMAT = TableFormat(_EXPECTED_ROW, _is_record, _is_header, _COLUMN_PATTERNS)
