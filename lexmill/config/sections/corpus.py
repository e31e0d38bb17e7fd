"""The `corpus` section: how input files are parsed."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lexmill.config.fields import Integer
from lexmill.config.sections.file_selection import FileSelectionSettings


def _validate_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not a text encoding; try utf-8, utf-16, cp949 or cp1252") from None
    return name


def _normalize_text_field(value: object) -> object:
    """Convert column numbers to strings, and a list of one field to that field."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items or not all(type(item) in (str, int) for item in items):
        raise ValueError("should be a field's name, a column's number, or a list of them")
    names = tuple(dict.fromkeys(map(str, items)))
    return names if len(names) > 1 else names[0]


def parse_column_number(field_name: str) -> int | None:
    """Return `field_name` as a column number from 1, or None for a name, such as `0` or `2027`."""
    return int(field_name) if re.fullmatch(r"[1-9][0-9]{0,2}", field_name) else None


class CorpusSettings(FileSelectionSettings):
    format: Literal[
        "auto",
        "text",
        "jsonl",
        "json",
        "csv",
        "tsv",
        "parquet",
        "arrow",
        "mediawiki",
        "wikiextractor",
        "warc",
        "html",
    ] = Field(
        default="auto",
        description="`auto` selects by each file's suffix: .jsonl, .ndjson, .json, .csv, .tsv,"
        " .parquet, .arrow, .warc, .wet, .html, or else by its content.",
    )
    text_field: Annotated[str | tuple[str, ...], BeforeValidator(_normalize_text_field)] = Field(
        default="text",
        description="The field or column that holds the text: a name, a dotted path such as"
        " `data.text`, a column's number from 1, or a list of them.",
    )
    id_field: str = Field(
        default="id",
        description="The field or column that names a document; without it, FILE:LINE does.",
    )
    header: bool = Field(default=True, description="Whether CSV and TSV files have a header.")
    quote_escape: Literal["double", "backslash"] = Field(
        default="double",
        description="How CSV writes a quote inside a quoted cell: doubled, or after a backslash,"
        " as Spark does.",
    )
    list_items: Literal["auto", "tokens", "paragraphs"] = Field(
        default="auto",
        description="What the strings in a list are: `tokens` are kept whole, and `paragraphs` are"
        " tokenized. `auto` decides by their length, in each file.",
    )
    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = Field(
        default=None,
        description="The files' encoding. Unset: UTF-8, or what a byte-order mark says.",
    )
    document: Literal["line", "file"] = Field(
        default="line",
        description="What one document of a text file is. With `file`, windows cross single"
        " line breaks and stop at blank lines.",
    )
    max_bad_records: Integer = Field(
        default=0, ge=0, description="How many unreadable records to skip and list before stopping."
    )

    @property
    def text_fields(self) -> tuple[str, ...]:
        """`text_field` as a tuple."""
        return (self.text_field,) if isinstance(self.text_field, str) else self.text_field
