"""Dotted paths, such as `data.text`, into nested records."""

from collections.abc import Iterator
from typing import Any

from lexmill.pipelines.readers.validation import is_field_name

MISSING: Any = object()
_MAX_LISTED_DEPTH = 4


def get_field(record: Any, path: str) -> Any:
    """Return the value at `path`, or `MISSING`. A key that itself contains dots takes precedence.

    A path through a list gives a list: `messages.content` is the `content` of each message.
    """
    if isinstance(record, dict):
        if path in record:
            return record[path]
        key, dot, remainder = path.partition(".")
        return get_field(record[key], remainder) if dot and key in record else MISSING
    if isinstance(record, list):
        values = (get_field(item, path) for item in record if isinstance(item, dict))
        return [value for value in values if value is not MISSING] or MISSING
    return MISSING


def list_text_fields(records: list[Any]) -> list[str]:
    """Return the paths in `records` that could be `corpus.text_field`, longest value first.

    Keys that may be data are omitted, because error messages must not quote a document.
    """
    lengths: dict[str, int] = {}
    for record in records:
        for path, length in _measure_values(record, ()):
            lengths[path] = lengths.get(path, 0) + length
    return sorted(lengths, key=lambda path: -lengths[path])


def _measure_values(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """Yield the path and length of each string, and each integer in a list, below `value`."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            for key in filter(is_field_name, item if len(keys) < _MAX_LISTED_DEPTH else ()):
                yield from _measure_values(item[key], (*keys, key))
        elif isinstance(item, str | list):
            yield ".".join(keys), len(item)
        elif type(item) is int and isinstance(value, list):
            yield ".".join(keys), 1
