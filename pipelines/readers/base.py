"""The interface that every corpus format implements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lexmill.config import CorpusSettings
from lexmill.pipelines.readers.records import Records
from lexmill.storage.file_discovery import SourceFile


@dataclass(frozen=True)
class Split:
    """The records of `source` that begin in bytes [start, stop), or all if `stop` is None."""

    source: SourceFile
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class InputChunk:
    """About `records.CHUNK_BYTES` of a split: whole records, or one fragment of a long document."""

    parse_records: Callable[[], Records]
    """Deferred, so that a thread pool can parse chunks while the reader continues."""
    byte_count: int
    line_count: int = 0
    """What the chunk adds to the line offset of the file's later splits."""
    is_fragment: bool = False
    is_continuation: bool = False
    """Whether the fragment's document began in an earlier chunk."""


@dataclass(frozen=True)
class Reader:
    """One corpus format."""

    suffixes: tuple[str, ...]
    """The file suffixes that select it: lower case, without a dot or a compression suffix."""
    is_splittable: Callable[[SourceFile, CorpusSettings], bool]
    """Whether `read_chunks` can start at any byte offset. If not, it receives whole files."""
    read_chunks: Callable[[Split, CorpusSettings], Iterator[InputChunk]]
    """Chunk boundaries must depend only on the split's bytes, so that shards are reproducible."""
    has_relative_line_numbers: bool = False
    """Whether line numbers restart at 1 in each split, in which case chunks set `line_count`."""
    has_token_lists: Callable[[SourceFile, CorpusSettings], bool] | None = None
    """Whether every text field of a file holds lists of tokens. None if the format has no lists."""
