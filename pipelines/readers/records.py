"""The records that every reader produces, and the size limits on them."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lexmill.numerics.types import Int64Array
from lexmill.storage.prepared_corpus import BadRecord

CHUNK_BYTES = 8 << 20
MAX_RECORD_BYTES = 128 << 20
MAX_TOKEN_BYTES = 1 << 20


@dataclass(frozen=True)
class Records:
    """A batch of records. Record r is `text[ends[r - 1]:ends[r]]`: UTF-8 that ends in LF."""

    file_name: str
    text: bytes
    ends: Int64Array
    line_numbers: Int64Array
    """The first line of each record, from 1. See `Reader.has_relative_line_numbers`."""
    document_ids: pa.Array | None = None
    """Null for a record without a value in `corpus.id_field`."""
    bad_records: list[BadRecord] = field(default_factory=list)
    is_whole_file: bool = False
    """Whether the file is one document, in which only blank lines end a context window."""


@dataclass
class RecordBuilder:
    """Accumulates `Records` one record at a time."""

    file_name: str
    texts: list[bytes] = field(default_factory=list)
    line_numbers: list[int] = field(default_factory=list)
    document_ids: list[str | None] = field(default_factory=list)
    bad_records: list[BadRecord] = field(default_factory=list)

    def add_record(self, line_number: int, text: bytes, document_id: object) -> None:
        """Append valid UTF-8 `text`. A `document_id` of None or "" means that there is none."""
        self.texts.append(text)
        self.line_numbers.append(line_number)
        self.document_ids.append(
            None if document_id is None or document_id == "" else str(document_id)
        )

    def add_bad_record(self, line_number: int, reason: str) -> None:
        """Note an unreadable record. `reason` is stored, so it must not quote the record."""
        self.bad_records.append(BadRecord(self.file_name, line_number, reason))

    def build_records(self) -> Records:
        return Records(
            self.file_name,
            *join_texts(self.texts),
            np.array(self.line_numbers, np.int64),
            pa.array(self.document_ids, pa.string()),
            self.bad_records,
        )


def join_texts(texts: list[bytes]) -> tuple[bytes, Int64Array]:
    """Return `Records.text` and `Records.ends` for one record per item of `texts`."""
    return b"\n".join([*texts, b""]), np.cumsum([len(text) + 1 for text in texts], dtype=np.int64)


def format_size_limit(subject: str) -> str:
    """Return the error message for a `subject`, such as "the row", over `MAX_RECORD_BYTES`."""
    return f"{subject} is over the limit of {MAX_RECORD_BYTES >> 20} MiB; split it"
