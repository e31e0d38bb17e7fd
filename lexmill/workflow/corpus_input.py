"""The `corpus` argument of the Python API: paths, or an iterable of documents."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from os.path import commonpath
from typing import Any, NamedTuple

import pyarrow as pa

from lexmill.config import Settings
from lexmill.errors import InputError
from lexmill.io.path import PathLike, StoragePath
from lexmill.storage.file_discovery import SourceFile, find_sources
from lexmill.storage.file_selection import FileSelection, get_working_directory
from lexmill.storage.manifest import compute_fingerprint
from lexmill.workflow.memory_corpus import (
    ArrowTable,
    DocumentSpooler,
    Spooler,
    TableSpooler,
    infer_document_kind,
    is_table,
    write_spool,
)

_PATH_SYNTAX = re.compile(
    r"""\S+ | (?:\.{0,2}/|~/|s3://|gs://)\w.* | .*\w/\*\S* | [^:]*\w/
    | .*\.(?:txt|jsonl?|ndjson|[ct]sv|parquet|arrow|gz|bz2|xz|zst)""",
    re.IGNORECASE | re.VERBOSE,
)
_SAMPLE_SIZE = 1000
_MAX_PATH_WORDS = 8
SPOOL_FILE = ".lexmill-documents.jsonl"
_VERBATIM_TOKENIZER = {"kind": "whitespace", "lowercase": False}


class CorpusInputs(NamedTuple):
    """The input of the prepare stage."""

    sources: list[SourceFile]
    digest: str
    """A hash that changes with the corpus."""
    settings: Settings
    """The settings to read `sources` with."""


@dataclass(frozen=True)
class FileCorpus:
    """A corpus that is stored in files."""

    sources: list[SourceFile]
    selection: FileSelection | None = None

    @contextmanager
    def open_sources(self, root: StoragePath, settings: Settings) -> Iterator[CorpusInputs]:
        """Yield the files, identified by their paths, sizes and times."""
        settings = _select_tokenizer(self.sources, settings)
        yield CorpusInputs(self.sources, compute_fingerprint(self.sources), settings)


@dataclass(frozen=True)
class PatternCorpus:
    """Files, directories and globs that are not listed yet, because settings select among them."""

    patterns: Sequence[PathLike]
    file_list: PathLike | None = None
    """A text file with one more pattern on each line."""

    def select_files(self, settings: Settings) -> FileCorpus:
        """List the files that `corpus.since`, `corpus.until` and `corpus.exclude` select."""
        selection = FileSelection(
            patterns=[os.fspath(pattern) for pattern in self.patterns],
            file_list=None if self.file_list is None else os.fspath(self.file_list),
            working_directory=get_working_directory(),
            exclude=list(settings.corpus.exclude),
            since=settings.corpus.since,
            until=settings.corpus.until,
        ).resolve_dates()
        return FileCorpus(selection.find_files(), selection)

    def open_sources(
        self, root: StoragePath, settings: Settings
    ) -> AbstractContextManager[CorpusInputs]:
        return self.select_files(settings).open_sources(root, settings)


Corpus = PathLike | Iterable[Any] | ArrowTable | FileCorpus | PatternCorpus


@dataclass(frozen=True)
class IterableCorpus:
    """Documents or a table in memory."""

    spooler: Spooler

    @contextmanager
    def open_sources(self, root: StoragePath, settings: Settings) -> Iterator[CorpusInputs]:
        """Write the documents to a temporary file in `root`, and yield that file."""
        spool = root / SPOOL_FILE
        try:
            with pa.BufferedOutputStream(spool.open_output(), 1 << 20) as file:
                digest = write_spool(self.spooler, file, settings.corpus)
            # The cache key is the name, size and time of a file, and the last two may recur.
            name = f"the given documents ({digest[:12]})"
            sources = [replace(find_sources([spool.location])[0], name=name)]
            corpus = self.spooler.get_read_settings(settings.corpus)
            settings = _select_tokenizer(sources, settings.model_copy(update={"corpus": corpus}))
            yield CorpusInputs(sources, compute_fingerprint(digest), settings)
        finally:
            spool.delete_tree()


def _select_tokenizer(sources: list[SourceFile], settings: Settings) -> Settings:
    """For lists of tokens, default to a tokenizer that keeps them as they are."""
    from lexmill.pipelines.readers import has_token_lists

    explicit_keys = settings.tokenizer.model_fields_set
    defaults = {
        key: value for key, value in _VERBATIM_TOKENIZER.items() if key not in explicit_keys
    }
    if not defaults or not has_token_lists(sources, settings.corpus):
        return settings
    return settings.model_copy(update={"tokenizer": settings.tokenizer.model_copy(update=defaults)})


def resolve_corpus(corpus: Corpus) -> FileCorpus | PatternCorpus | IterableCorpus:
    """Return `corpus` as files or as documents; `_are_paths` decides for strings."""
    if isinstance(corpus, FileCorpus | PatternCorpus):
        return corpus
    if isinstance(corpus, str | os.PathLike):
        return PatternCorpus([corpus])
    if is_table(corpus):
        return IterableCorpus(TableSpooler(corpus))
    items = _iterate_corpus(corpus)
    sample: list[Any] = []
    for item in items:  # no further than the first token list, which a generator may reuse
        sample.append(item)
        if len(sample) == _SAMPLE_SIZE or not isinstance(item, str | os.PathLike | tuple):
            break
    if not sample:
        raise InputError("the corpus is empty; give files, directories, globs or documents")
    if isinstance(corpus, Mapping):
        if _are_paths([text for _, text in sample]):
            raise InputError("the values of corpus look like paths; pass corpus.values()")
        return IterableCorpus(DocumentSpooler(chain(sample, items), "an (id, text) pair"))
    if not _are_paths(sample):
        return IterableCorpus(DocumentSpooler(chain(sample, items), infer_document_kind(sample)))
    sample += items
    for index, item in enumerate(sample):
        if not isinstance(item, str | os.PathLike):
            raise InputError(f"corpus item {index} has type {type(item).__name__}; expected a path")
    if _are_paths(sample):
        return PatternCorpus(sample)
    return IterableCorpus(DocumentSpooler(iter(sample), "a string"))


def _iterate_corpus(corpus: Any) -> Iterator[Any]:
    """Return an iterator over `corpus`; reject containers that iterate over keys or bytes."""
    type_name = type(corpus).__name__
    if isinstance(corpus, Mapping):
        if all(isinstance(value, str) for value in corpus.values()):
            return iter(corpus.items())
        raise InputError(  # its values may be columns, splits or documents
            f"corpus has type {type_name}, and its values are not all strings; pass corpus.items()"
            " if they are lists of tokens, or else the one value that holds the documents"
        )
    if isinstance(corpus, pa.Array | pa.ChunkedArray):
        slices = (
            corpus.slice(start, _SAMPLE_SIZE) for start in range(0, len(corpus), _SAMPLE_SIZE)
        )
        return chain.from_iterable(values.to_pylist() for values in slices)
    if hasattr(corpus, "columns"):
        raise InputError(f"corpus is a table ({type_name}); pass its text column")
    if isinstance(corpus, set | frozenset):  # whose order differs between processes
        return iter(sorted(corpus, key=repr))
    if not isinstance(corpus, bytes | bytearray):
        with suppress(TypeError):
            return iter(corpus)  # type: ignore[no-any-return]
    raise InputError(f"corpus has type {type_name}; give files, directories, globs or documents")


def _are_paths(items: list[Any]) -> bool:
    """Return whether `items` are meant as paths, even if some or all of them do not exist."""
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    if not all(isinstance(item, str) and len(item) < 4096 for item in items):
        return False
    if all(map(_PATH_SYNTAX.fullmatch, items)) or _share_directory_or_suffix(items):
        return True
    existing = [item for item in items if re.search(r"\w", item) and _exists_locally(item)]
    # A one-word document may be the name of a file by chance; one with a separator rarely is.
    weight = sum(10 if re.search(r"[/. ]", item) else 2 for item in existing)
    return weight >= len(items)


def _share_directory_or_suffix(items: list[str]) -> bool:
    """Return whether `items` are distinct and short, with one parent directory or extension."""
    if len(set(items)) < len(items) or any(len(item.split()) > _MAX_PATH_WORDS for item in items):
        return False
    suffixes = {os.path.splitext(item)[1] for item in items}
    has_common_suffix = len(suffixes) == 1 and re.fullmatch(r"\.[a-zA-Z]\w{0,7}", suffixes.pop())
    return bool(has_common_suffix or re.search(r"[^\s:/]/(?!\s)", commonpath(items)))


def _exists_locally(path: str) -> bool:
    return os.path.lexists(os.path.expanduser(path))
