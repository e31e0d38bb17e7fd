"""Fields that hold lists: of tokens, which are never split, or of paragraphs.

`Records` hold text, so tokens are joined with spaces. Whitespace inside a token is escaped as a
Unicode noncharacter, which the `whitespace` tokenizer keeps and `restore_whitespace` reverts.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from lexmill.config import CorpusSettings
from lexmill.errors import InputError

SAMPLE_RECORDS = 200
"""How many records, from the start of a file, `are_token_lists` needs."""

_SAMPLE_ITEMS = 20_000
_MAX_TOKEN_WORDS, _MIN_PARAGRAPH_WORDS = 3, 6  # the mean over a sample's strings
_MIN_REPETITION_SAMPLE = 100
_WHITESPACE = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_ESCAPES = "".join(chr(0xFDD0 + index) for index in range(len(_WHITESPACE)))
_ESCAPE_PREFIX = b"\xef\xb7"  # the first two bytes of each escape in UTF-8
_ESCAPE_TABLE = str.maketrans(_WHITESPACE, _ESCAPES)
_RESTORE_TABLE = str.maketrans(_ESCAPES, _WHITESPACE)
_WHITESPACE_PATTERN = re.compile(f"[{_WHITESPACE}]")
# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces; count 4 characters as a word.
_UNSPACED_WORD = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]{4}")
_TYPE_NAMES = {dict: "an object", bool: "a boolean", int: "a number", float: "a number"}


def are_token_lists(
    file_name: str, field_name: str, values: Iterable[Any], corpus: CorpusSettings
) -> bool:
    """Return whether a field's `values` are lists of tokens. Raise `InputError` if ambiguous."""
    lists = [value for value in values if isinstance(value, list)]
    if not lists or corpus.list_items != "auto":
        return bool(lists) and corpus.list_items == "tokens"
    items = list(islice(_flatten_lists(lists), _SAMPLE_ITEMS))
    if not (strings := [item for item in items if isinstance(item, str) and item.strip()]):
        return True
    text = " ".join(strings)
    mean_words = (len(text.split()) + len(_UNSPACED_WORD.findall(text))) / len(strings)
    if mean_words <= _MAX_TOKEN_WORDS:
        return True
    # Long strings that recur may be the names of items, such as product titles.
    is_repetitive = len(strings) >= max(_MIN_REPETITION_SAMPLE, 4 * len(set(strings)))
    if mean_words >= _MIN_PARAGRAPH_WORDS and not is_repetitive:
        return False
    raise InputError(
        f"{file_name}: field {field_name!r} holds lists of strings that average {mean_words:.1f}"
        " words; set corpus.list_items to tokens to keep each string whole, or to paragraphs to"
        " tokenize it"
    )


def convert_to_text(value: Any, is_token_list: bool) -> str:
    """Return the text of a field's `value`, or raise `TypeError` that describes its type.

    Each paragraph, and each inner list of a list of lists, is a line. Integers are always tokens.
    """
    if value is None or isinstance(value, str):
        return value or ""
    if not isinstance(value, list):
        raise TypeError(_describe_type(value))
    item_types = set(map(type, value))
    if list in item_types:
        return "\n".join(convert_to_text(item, is_token_list) for item in value)
    if item_types != {str}:
        if invalid := [item for item in value if type(item) not in (str, int, type(None))]:
            raise TypeError(f"a list that contains {_describe_type(invalid[0])}")
        value = [str(item) for item in value if item is not None]
    if not is_token_list and int not in item_types:
        return "\n".join(value)
    text = "\0".join(value)
    if _WHITESPACE_PATTERN.search(text):
        text = text.translate(_ESCAPE_TABLE)
    return text.replace("\0", " ")


def restore_whitespace(words: pa.Array) -> pa.Array:
    """Return the strings `words` with the whitespace that `convert_to_text` escaped."""
    if _ESCAPE_PREFIX not in bytes(words.buffers()[2] or b""):
        return words
    return pa.array([word.translate(_RESTORE_TABLE) for word in words.to_pylist()], pa.string())


def _describe_type(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), f"of type {type(value).__name__}")


def _flatten_lists(values: list[Any]) -> Iterator[Any]:
    """Yield the items of nested lists, depth first, without recursion."""
    stack = [iter(values)]
    while stack:
        for item in stack[-1]:
            if isinstance(item, list):
                stack.append(iter(item))
                break
            yield item
        else:
            stack.pop()
