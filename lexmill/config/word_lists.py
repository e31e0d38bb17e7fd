"""Settings that are word lists. Validation replaces a file's path with its contents."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

# Pairs such as "it is" and "did not" score as high as names do, so no threshold separates them.
_FUNCTION_WORDS = """
a an the this that these those such each any some both other
i you he she it we they me him her them my your his its our their there
who whom whose which what when where while how why
am is are was were be been being has have had having do does did
will would shall should can could might must not no
and or but nor if so as than then because although though also
of in on at to for from by with without into onto about between during through
"""
_CONNECTOR_WORDS = "a an the and or of in on at to for from by with without"
ENGLISH_FUNCTION_WORDS = tuple(_FUNCTION_WORDS.split())
_ENGLISH_LIST_NAME = "english"
_COMMENT_LINE = re.compile(r"#(\s|#|$)")  # `#python` is a word
_DELIMITED_WORDS = re.compile(r"[^\W\d][,;]\w")


def _read_word_file(path: str | os.PathLike[str]) -> list[str]:
    """Return the lines of the file at `path`, without blank lines and comments."""
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(
            f"cannot read the file: {error.strerror}; specify a local file with one word on each"
            ' line, or a list such as ["a", "b"]'
        ) from None
    except UnicodeError:
        raise ValueError("the file is not UTF-8; save it as UTF-8") from None
    lines = map(str.strip, text.splitlines())
    entries = [line for line in lines if line and not _COMMENT_LINE.match(line)]
    if delimited := next(filter(_DELIMITED_WORDS.search, entries), None):
        raise ValueError(f"the line {delimited[:60]!r} has several words; write one on each line")
    return entries


def _resolve_entries(value: object, english_words: Sequence[str], max_columns: int) -> object:
    """Return the sorted, distinct entries of a list, of a file, or of the built-in English list."""
    if english_words and value == _ENGLISH_LIST_NAME:
        value = english_words
    elif isinstance(value, str | os.PathLike):
        value = _read_word_file(value)
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError("should be a list of words, or the path of a file")
    for entry in value:
        if not isinstance(entry, str):
            raise ValueError(f"{entry!r:.60} is not a string; specify words, or one path")
        columns = entry.split("\t")
        if len(columns) > max_columns or any(column.split() != [column] for column in columns):
            raise ValueError(f"the entry {entry[:60]!r} is not one word without whitespace")
    return tuple(sorted(set(value)))


StopWords = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: _resolve_entries(value, ENGLISH_FUNCTION_WORDS, 1)),
]
ConnectorWords = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: _resolve_entries(value, _CONNECTOR_WORDS.split(), 1)),
]
DictionaryEntries = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: _resolve_entries(value, (), 3))
]
"""Each entry is a word, optionally followed by Kiwi's tag and score, with tabs between them."""
