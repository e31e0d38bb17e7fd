"""Reading analogy datasets: questions of four words, or word pairs that combine into questions."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.eval.datasets.discovery import DatasetFiles, index_files
from lexmill.io.delimited_text import Row
from lexmill.io.headers import TableHeader
from lexmill.io.path import StoragePath
from lexmill.io.tables import COMMENT_ADVICE, TableFormat, extract_words, read_table

MAX_PAIRS = 1000
"""In one section, since n pairs make n(n - 1) questions."""
MAX_GENERATED_QUESTIONS = 1_000_000
"""From the pairs of all datasets together."""
MAX_GENERATED_ANSWERS = 2_000_000
"""Of those questions, since `x/y` gives a question two answers."""
DEFAULT_SECTION = "all"

_EXPECTED_ROW = "four words (a b c d), a pair of words, or a `: section` line"
_WORD_PATTERNS = {
    "a": r"(word|term|w)[ _-]?[1a]|a|(source|src)([ _]?word)?|word",
    "b": r"(word|term|w)[ _-]?[2b]|b",
    "c": r"(word|term|w)[ _-]?[3c]|c",
    "d": r"(word|term|w)[ _-]?[4d]|d|(target|tgt)([ _]?word)?|answers?|expected",
}
_OTHER_PATTERNS = {"section": "type|section|category|relation", "index": "id|index|"}


class AnalogyQuestion(NamedTuple):
    """`a` is to `b` as `c` is to any of `answers`."""

    section: str
    a: str
    b: str
    c: str
    answers: tuple[str, ...]


@dataclass(frozen=True)
class AnalogyFile:
    file: str
    sections: dict[str, list[list[str]]]
    """Each section's records, which all have two words or all have four."""

    @property
    def is_pair_list(self) -> bool:
        """Whether the file is a list of pairs without sections, as each file of BATS is."""
        sections = self.sections
        return list(sections) == [DEFAULT_SECTION] and len(sections[DEFAULT_SECTION][0]) == 2

    @property
    def questions(self) -> list[AnalogyQuestion]:
        """Built on access, so that `_validate_question_count` can run first."""
        return [q for section in self.sections.items() for q in _make_questions(*section)]


def read_analogy_datasets(entries: list[DatasetFiles]) -> dict[str, list[AnalogyQuestion]]:
    """Return the questions of each dataset, by name."""
    files = {path: read_analogies(path) for path in index_files(entries).values()}
    _validate_question_count(files.values())
    datasets: dict[str, list[AnalogyQuestion]] = {}
    for entry in entries:
        for name, questions in _group_files(entry, files):
            if datasets.setdefault(name, questions) != questions:
                raise InputError(
                    f"eval.analogies: two datasets are named {name}; rename a file or directory"
                )
    return datasets


def read_analogies(path: StoragePath) -> AnalogyFile:
    """Read one file's records by section. Section names are case-insensitive."""
    header, rows = read_table(path, _FORMAT)
    sections: dict[str, list[list[str]]] = {}
    spellings: dict[str, str] = {}
    for section, words in _parse_records(header, rows):
        sections.setdefault(spellings.setdefault(section.lower(), section), []).append(words)
    if not any(len(records) > 1 or len(records[0]) == 4 for records in sections.values()):
        raise InputError(f"{path} has no question; each line should be {_EXPECTED_ROW}")
    return AnalogyFile(str(path), sections)


def _group_files(
    entry: DatasetFiles, files: dict[StoragePath, AnalogyFile]
) -> Iterator[tuple[str, list[AnalogyQuestion]]]:
    """Yield a dataset for each file, except that several pair lists are sections of one dataset."""
    parsed = {name: files[path] for name, path in entry.files.items()}
    pair_lists = [name for name in parsed if parsed[name].is_pair_list]
    if len(pair_lists) > 1:
        directory = os.path.commonpath([entry.files[name].location for name in pair_lists])
        questions = [
            AnalogyQuestion(name, *q[1:]) for name in pair_lists for q in parsed.pop(name).questions
        ]
        yield entry.name or os.path.basename(directory), questions
    yield from ((name, file.questions) for name, file in parsed.items())


def _validate_question_count(files: Iterable[AnalogyFile]) -> None:
    """Raise `InputError` if the pairs would generate too many questions or answers."""
    question_count = answer_count = 0
    for file in files:
        for name, pairs in file.sections.items():
            if len(pairs[0]) == 4:
                continue
            if len(pairs) > MAX_PAIRS:
                raise InputError(
                    f"{file.file}: section {name!r} has over {MAX_PAIRS} pairs; split it"
                )
            question_count += len(pairs) * (len(pairs) - 1)
            answer_count += sum(len(_split_answers(cell)) for _, cell in pairs) * (len(pairs) - 1)
        if question_count > MAX_GENERATED_QUESTIONS or answer_count > MAX_GENERATED_ANSWERS:
            raise InputError(
                f"with {file.file}, the pairs of eval.analogies make {question_count:,}"
                f" questions with {answer_count:,} answers, and the limits are"
                f" {MAX_GENERATED_QUESTIONS:,} and {MAX_GENERATED_ANSWERS:,}; n pairs make n(n - 1)"
                " questions, so use smaller sections"
            )


def _is_header(header: TableHeader, rows_below: list[Row]) -> bool:
    """`a` and `target` may be words of a question, so four cells must all be column names."""
    word_count = len(_get_word_columns(header))
    is_question = len(header.row.filled) == 4 and _count_unknown_columns(header) > 0
    has_placeholder = any(re.fullmatch(r"word\d|[ab]\*", name) for name in header.names)
    return word_count == 4 or (word_count > 1 and (has_placeholder or not is_question))


def _count_unknown_columns(header: TableHeader) -> int:
    return len(header.names) - len(set().union(*header.columns.values()))


def _get_word_columns(header: TableHeader) -> list[int]:
    """Return the columns that are named for a, b, c and the answer, in that order."""
    return [header.columns[role][0] for role in _WORD_PATTERNS if header.columns[role]]


def _parse_section(row: Row) -> str | None:
    """Return the section name if `row` is a `: name` line."""
    if ":" not in (row.text[0], row.filled[0][0]):
        return None
    return " ".join(row.filled).lstrip(": ") or DEFAULT_SECTION


def _parse_records(header: TableHeader | None, rows: list[Row]) -> Iterator[tuple[str, list[str]]]:
    """Yield each record's section and words."""
    if header:
        columns, section_columns = _get_word_columns(header), header.columns["section"]
        is_pair = len(columns) == 2 and not header.columns["c"]
        if len(columns) != 4 and not (is_pair and _count_unknown_columns(header) < 2):
            raise header.row.make_error(
                "a header of two or four words; write word1, word2, word3, target"
            )
        expected = f"{len(columns)} words under the header on line {header.row.line}"
        records = [row for row in rows if not _parse_section(row)]
    else:
        rows = _skip_title(rows)
        records = [row._replace(cells=row.filled) for row in rows if not _parse_section(row)]
        widths = Counter(len(row.filled) for row in records)
        columns, section_columns = [*range(2 if widths[2] > widths[4] else 4)], []
        expected = _EXPECTED_ROW
        if widths[len(columns)]:
            expected = f"{len(columns)} words, as the other lines are; {COMMENT_ADVICE}"
    width = len(header.names) if header else len(columns)
    records_with_words = zip(records, *extract_words(records, columns), strict=True)
    section = DEFAULT_SECTION
    for row in rows:
        if name := _parse_section(row):
            section = name
            continue
        record, *words = next(records_with_words)
        if not all(words) or any(record.cells[width:]):
            raise row.make_error(expected)
        if section_columns:  # a spreadsheet saves a merged cell only once
            section = row.get_cell(section_columns[0]) or section
        yield section, words


def _skip_title(rows: list[Row]) -> list[Row]:
    """Drop a single row above the first section: a title may have as many words as a question."""
    if len(rows) < 2 or _parse_section(rows[0]) or not _parse_section(rows[1]):
        return rows
    if rows[0].line + 1 == rows[1].line:
        raise rows[0].make_error(f"in a section; {COMMENT_ADVICE}")
    return rows[1:]


def _make_questions(section: str, records: list[list[str]]) -> list[AnalogyQuestion]:
    """Return a question for each record of four words, or for each ordered pair of word pairs."""
    if len(records[0]) == 4:
        return [AnalogyQuestion(section, a, b, c, _split_answers(d)) for a, b, c, d in records]
    pairs = [(word, _split_answers(answers)) for word, answers in records]
    return [AnalogyQuestion(section, a, b[0], c, d) for (a, b), (c, d) in permutations(pairs, 2)]


def _split_answers(cell: str) -> tuple[str, ...]:
    """Split `x/y` into its alternatives."""
    return tuple(filter(None, map(str.strip, cell.split("/")))) or (cell,)


_FORMAT = TableFormat(
    _EXPECTED_ROW,
    is_record=lambda row: len(row.filled) >= 2,
    is_header=_is_header,
    column_patterns=_WORD_PATTERNS | _OTHER_PATTERNS,
    is_section=lambda row: _parse_section(row) is not None,
)
