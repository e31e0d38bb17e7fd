"""Checks and error messages that readers share: fields, encodings and the bad-record limit."""

import re
from collections.abc import Iterable, Sequence

from msgspec import structs

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.storage.prepared_corpus import BadRecord

_FIELD_NAME = re.compile(r"(?!.*\d{5}|\d+-\d)[\w.:#()-]+(?: [\w.:#()-]+){0,3}")


def find_column(file_name: str, names: Sequence[str], field_name: str) -> int | None:
    """Return the index of `field_name` in `names`, or else of a match ignoring case and padding."""
    folded_name = field_name.strip().casefold()
    indices = [index for index, name in enumerate(names) if name == field_name] or [
        index for index, name in enumerate(names) if name.strip().casefold() == folded_name
    ]
    if len(indices) > 1:
        raise InputError(
            f"{file_name} has {len(indices)} columns named {field_name!r}; rename all but one"
        )
    return indices[0] if indices else None


def is_field_name(name: str) -> bool:
    """Return whether `name` is short and plain enough to name a field, rather than be data."""
    return len(name) <= 40 and bool(_FIELD_NAME.fullmatch(name.strip()))


def mask_data(names: Iterable[str]) -> list[str]:
    """Return `names` with "..." for each that may be a record's text."""
    return [name if is_field_name(name) else "..." for name in names]


def format_missing_field(field_name: str, available_names: Iterable[str]) -> str:
    """Return the error message for a missing text field, which lists `available_names`."""
    field_list = ", ".join(f"{name!r:.42}" for name in available_names) or "none"
    return f"no field {field_name!r}; set corpus.text_field to one of: {field_list:.2000}"


def find_encoding_error(data: bytes, corpus: CorpusSettings) -> str | None:
    """Return an error message if `data` is invalid UTF-8 or contains NUL, and otherwise None."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return (
            f"the bytes are not valid {corpus.encoding or 'UTF-8'}; set corpus.encoding to the"
            " file's encoding (such as cp949 or cp1252)"
        )
    return "it contains a NUL byte; remove it" if b"\0" in data else None


def check_bad_record_limit(bad_records: list[BadRecord], corpus: CorpusSettings) -> None:
    """Raise `InputError` for the first of `bad_records` beyond `corpus.max_bad_records`."""
    if len(bad_records) > (limit := corpus.max_bad_records):
        raise InputError(
            f"{bad_records[limit]}. To skip it, raise corpus.max_bad_records from {limit}"
        )


def offset_line_numbers(bad_records: list[BadRecord], line_offset: int) -> list[BadRecord]:
    """Add `line_offset` to each record, and drop duplicates from fragments of one long line."""
    return [
        structs.replace(record, line=record.line + line_offset)
        for record in dict.fromkeys(bad_records)
    ]
