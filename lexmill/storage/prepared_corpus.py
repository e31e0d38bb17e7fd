"""The format of a prepared corpus, which the pipeline writes and the trainer reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lexmill.errors import StorageError
from lexmill.io.path import StoragePath, create_corruption_error
from lexmill.storage.manifest import MANIFEST_FILE, Manifest, read_versioned_json
from lexmill.text.phrases import Phrases
from lexmill.text.tokenizer import Tokenizer

VOCAB_FILE = "vocab.parquet"
PHRASES_FILE = "phrases.parquet"


def _build_list_type(data_type: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", data_type, nullable=False))


def _build_schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(
        [pa.field(name, data_type, nullable=False) for name, data_type in columns.items()]
    )


VOCAB_SCHEMA = _build_schema(
    word=pa.string(),
    count=pa.int64(),
    frequency=pa.float64(),
    discard_probability=pa.float64(),
    document_frequency=pa.int64(),
    idf=pa.float64(),
)
PHRASES_SCHEMA = _build_schema(
    **{"pass": pa.int32()},
    left=pa.string(),
    right=pa.string(),
    count=pa.int64(),
    score=pa.float64(),
)
TOKENS_SCHEMA = _build_schema(document_number=pa.int64(), word_ids=_build_list_type(pa.int32()))
TFIDF_SCHEMA = _build_schema(
    document=pa.string(),
    word_ids=_build_list_type(pa.int32()),
    weights=_build_list_type(pa.float32()),
)


class BadRecord(msgspec.Struct, frozen=True):
    """The location of an input record that was skipped, and the reason."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


class Shard(msgspec.Struct, frozen=True):
    """The relative paths of the token file and the TF-IDF file for one range of documents."""

    tokens: str
    tfidf: str
    row_groups: list[int]
    """The token count of each row group of the token file."""


class CorpusTotals(msgspec.Struct, frozen=True):
    """The counts that `prepare` reports. `words` and `phrases` count distinct entries."""

    files: int
    empty_files: int
    """Files without any document."""
    records: int
    """`documents + empty_records + skipped_records`."""
    documents: int
    empty_records: int
    skipped_records: int
    tokens: int
    """`vocabulary_tokens + skipped_tokens` (too rare) `+ joined_tokens` (merged into phrases)."""
    vocabulary_tokens: int
    skipped_tokens: int
    joined_tokens: int
    words: int
    phrases: int


class PreparedManifest(Manifest, frozen=True, kw_only=True):
    totals: CorpusTotals
    bad_records: list[BadRecord]
    shards: list[Shard]
    cleaning: dict[str, int] = msgspec.field(default_factory=dict)
    """What each rule of the `clean` section removed. Empty if cleaning was off."""


@dataclass(frozen=True)
class PreparedCorpus:
    """One prepared version: its directory and its manifest."""

    directory: StoragePath
    manifest: PreparedManifest

    @classmethod
    def from_directory(cls, directory: StoragePath) -> "PreparedCorpus":
        return cls(directory, read_versioned_json(directory / MANIFEST_FILE, PreparedManifest))

    def read_vocabulary(self, *columns: str) -> pa.Table:
        """Read `columns` of the vocabulary. The row index is the word id."""
        with open_parquet(self.directory / VOCAB_FILE) as file:
            return file.read(list(columns), use_threads=False)

    def map_word_ids(self, ids: NDArray[np.int32]) -> NDArray[np.int32]:
        """Convert the `ids` of a shard to rows of `read_vocabulary`. A view may reorder those."""
        return ids


def read_tokenizer(directory: StoragePath, manifest: Manifest) -> Tokenizer:
    """Load the tokenizer, with any learned phrases, of a prepared corpus or a model."""
    phrases = None
    if PHRASES_FILE in manifest.files:
        with open_parquet(directory / PHRASES_FILE) as file:
            table = file.read(use_threads=False)
        phrases = Phrases(
            table, has_wrapped_lines=manifest.settings["corpus"]["document"] == "file"
        )
    return Tokenizer(**manifest.settings["tokenizer"], phrases=phrases)


@contextmanager
def open_parquet(path: StoragePath) -> Iterator[pq.ParquetFile]:
    """Open one of lexmill's Parquet files; a missing or corrupt one raises `DamagedError`."""
    try:
        with path.open_input() as source:
            yield pq.ParquetFile(source, page_checksum_verification=True)
    except FileNotFoundError:
        raise create_corruption_error(path, "it is missing") from None
    except (OSError, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # a failed system call; Arrow's own errors have none
            raise StorageError(f"cannot read {path}: {error}") from error
        raise create_corruption_error(path, str(error).strip()) from None


@contextmanager
def create_parquet(path: StoragePath, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Yield a writer with page checksums, whose file replaces `path` atomically."""
    # Delta encoding nearly halves the size of word ids, and Spark and DuckDB both read it.
    id_columns = [f"{name}.list.element" for name in schema.names if name == "word_ids"]
    # Lists stay uncompressed: Zstandard would take 1/6 of the write time to save 5% of their size.
    compression = {field.name: "zstd" for field in schema if not pa.types.is_list(field.type)}
    with (
        path.write_atomically() as sink,
        pq.ParquetWriter(
            sink,
            schema,
            compression=compression,
            use_dictionary=False,
            column_encoding=dict.fromkeys(id_columns, "DELTA_BINARY_PACKED"),
            write_statistics=False,
            write_page_checksum=True,
        ) as writer,
    ):
        yield writer
