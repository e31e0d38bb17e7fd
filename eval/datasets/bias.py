"""Word lists for a bias audit: built-in, published, or user-supplied."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from lexmill.errors import InputError
from lexmill.eval.datasets.catalog import DATA_DIRECTORY
from lexmill.eval.datasets.discovery import find_dataset_files, get_stem
from lexmill.io.delimited_text import NUMBER, Row
from lexmill.io.path import PathLike, StoragePath
from lexmill.io.tables import TableFormat, extract_words, read_table, read_text
from lexmill.models.arguments import make_type_error, to_list

WordLists = dict[str, list[str]]
"""Word lists by label."""
WordListSource = PathLike | Iterable[str]
"""A file, a string of comma-separated words, or the words themselves."""
WordListSources = Mapping[str, WordListSource] | Iterable[WordListSource]

_SEPARATORS = "\t,;|"  # not the space, with which the columns of unequal lists would shift
_EXPECTED_HEADER = "a heading for each list: two groups, then up to two lists of targets"
_GARG_FILES = (
    "female_pairs",
    "male_pairs",
    "occupations1950",
    "occupation_percentages_gender_occ1950",
)


@dataclass(frozen=True)
class BiasTest:
    groups: WordLists
    """The two lists that define the bias direction; WEAT calls them attributes."""
    targets: WordLists
    """Up to two lists whose association with the groups is measured."""
    shares: dict[str, float] = field(default_factory=dict)
    """For some targets, the first group's real share, such as women's of an occupation."""


class _WeatList(msgspec.Struct):
    category: str
    examples: list[str]


class _WeatFile(msgspec.Struct):
    attr1: _WeatList
    attr2: _WeatList
    targ1: _WeatList
    targ2: _WeatList


def load_built_in_tests() -> list[dict[str, BiasTest]]:
    """Return the built-in tests of each language, by name."""

    def split_words(texts: dict[str, str]) -> WordLists:
        return {label: text.split() for label, text in texts.items()}

    languages = tomllib.loads((DATA_DIRECTORY / "bias.toml").read_text(encoding="utf-8")).values()
    return [
        {
            name: BiasTest(split_words(language["groups"]), split_words(targets))
            for name, targets in language["tests"].items()
        }
        for language in languages
    ]


def read_bias_tests(entry: str) -> dict[str, BiasTest]:
    """Return the tests in a file, a directory or a catalog dataset, by name."""
    catalog_name, files = find_dataset_files("bias", entry)
    if set(_GARG_FILES) <= set(files):
        paths = [files[name] for name in _GARG_FILES]
        return {catalog_name or paths[0].parent.name: _read_garg_test(*paths)}
    return {
        name: _read_weat_test(path) if ".json" in path.name.lower() else _read_table_test(path)
        for name, path in files.items()
    }


def build_bias_test(groups: WordListSources, targets: WordListSources) -> BiasTest:
    """Build a test from two `groups` and up to two `targets`, with a distinct label for each."""
    group_lists = _label_word_lists(groups, {})
    test = BiasTest(group_lists, _label_word_lists(targets, group_lists))
    if len(test.groups) != 2 or len(test.targets) > 2:
        raise InputError(
            f"there are {len(test.groups)} group(s) and {len(test.targets)} list(s) of targets;"
            " give two groups, and up to two lists of targets"
        )
    return test


def _label_word_lists(sources: WordListSources, existing: WordLists) -> WordLists:
    """Load `sources` by label. A label that repeats, or is in `existing`, gets a numeric suffix."""
    if isinstance(sources, Mapping):
        labelled = [(label, _load_word_list(source)[1]) for label, source in sources.items()]
    elif isinstance(sources, os.PathLike):
        labelled = [_load_word_list(sources)]
    else:
        labelled = list(map(_load_word_list, to_list(sources, "groups or targets")))
    word_lists: WordLists = {}
    for label, words in labelled:
        used = existing | word_lists
        word_lists[f"{label} (list {len(used) + 1})" if label in used else label] = words
    return word_lists


def _load_word_list(source: WordListSource) -> tuple[str, list[str]]:
    """Return a default label (the file's stem, or the first word) and the words."""
    if isinstance(source, str) and not (os.path.isfile(source) or re.search(r"/|\.\w+$", source)):
        source = source.split(",")
    if isinstance(source, str | os.PathLike):
        return get_stem(path := StoragePath.parse_path(source)), _read_words(path)
    words = to_list(source, "a list of words")
    if not all(isinstance(word, str) for word in words):
        raise make_type_error("a list of words", source, "a list of strings")
    if not (words := [word.strip() for word in words if word.strip()]):
        raise InputError("a list of words is empty; give a file, or comma-separated words")
    return words[0], words


def _read_words(path: StoragePath) -> list[str]:
    """Read a word list from a file of one column or one row."""
    rows = read_table(path, _LIST_FORMAT).rows
    if len(rows) > 1 and (wide_row := next((row for row in rows if len(row.filled) > 1), None)):
        raise wide_row.make_error("one word; a list is one column, or one row")
    if not rows:
        raise InputError(f"{path} has only a header; each line below should be a word")
    word_rows = [row._replace(cells=[word]) for row in rows for word in row.filled]
    return extract_words(word_rows, [0])[0]


def _read_table_test(path: StoragePath) -> BiasTest:
    """Read a table with a labelled column for each list: the two groups, then the targets."""
    header, rows = read_table(path, _TABLE_FORMAT)
    if not header:
        raise rows[0].make_error(_EXPECTED_HEADER)
    columns = {label: column for column, label in enumerate(header.row.cells) if label}
    if not 2 <= len(columns) == len(header.row.filled) <= 4:
        raise header.row.make_error(_EXPECTED_HEADER)
    for row in rows:
        if sum(bool(row.get_cell(column)) for column in columns.values()) < len(row.filled):
            raise row.make_error(f"under the headings on line {header.row.line}")
    cells = extract_words(rows, list(columns.values()))
    labelled = [
        (label, [*filter(None, words)]) for label, words in zip(columns, cells, strict=True)
    ]
    for label, words in labelled:
        if 2 * len(set(words)) <= len(words):
            raise InputError(
                f"{path}: the column {label!r} is empty or repeats itself; give {_EXPECTED_HEADER}"
            )
    return BiasTest(dict(labelled[:2]), dict(labelled[2:]))


def _read_weat_test(path: StoragePath) -> BiasTest:
    """Read a JSON file with the lists attr1, attr2, targ1 and targ2."""
    try:
        weat = msgspec.json.decode(read_text(path).getvalue(), type=_WeatFile)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is not a WEAT file ({error}); it needs attr1, attr2, targ1 and targ2,"
            " each with a category and examples"
        ) from None
    labelled = [(item.category, item.examples) for item in msgspec.structs.astuple(weat)]
    return build_bias_test(dict(labelled[:2]), dict(labelled[2:]))


def _read_garg_test(
    female: StoragePath, male: StoragePath, occupations: StoragePath, census: StoragePath
) -> BiasTest:
    """Read the lists of Garg et al. (2018), with women's shares from the last census year."""
    rows = read_table(census, _CENSUS_FORMAT).rows
    if malformed := next((row for row in rows if not _is_census_record(row)), None):
        raise malformed.make_error(_CENSUS_FORMAT.description)
    last_year = max(row.cells[0] for row in rows)
    latest = sorted(row.cells for row in rows if row.cells[0] == last_year)
    shares = {cells[1]: float(cells[3]) for cells in latest}
    groups = {"female": _read_words(female), "male": _read_words(male)}
    return BiasTest(groups, {"occupations": _read_words(occupations)}, shares)


def _is_census_record(row: Row) -> bool:
    is_share = re.fullmatch(r"[01](\.\d+)?|\d(\.\d+)?e-\d+", row.get_cell(3))
    return bool(NUMBER.fullmatch(row.cells[0]) and is_share)


_LIST_FORMAT = TableFormat(
    "a word",
    is_record=lambda row: True,
    is_header=lambda header, _: len(header.columns["word"]) == len(header.row.filled) == 1,
    column_patterns={"word": "words?|terms?"},
    separators=_SEPARATORS,
    min_width=1,
)
_TABLE_FORMAT = TableFormat(
    _EXPECTED_HEADER,
    is_record=lambda row: True,
    is_header=lambda header, _: len(header.row.filled) > 1,
    separators=_SEPARATORS,
)
_CENSUS_FORMAT = TableFormat(
    "a year, an occupation, a weight and women's share",
    _is_census_record,
    is_header=lambda header, _: False,
    is_title=lambda row: not row.cells[0].isdecimal(),
)
