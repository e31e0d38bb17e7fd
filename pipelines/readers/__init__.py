"""Readers, which turn corpus files of any format into chunks of records.

To add a format, define a `Reader` in a new module, then add its name to `READERS` and to the
`CorpusSettings.format` literal.
"""

from collections.abc import Iterator

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.codecs import READ_ERRORS, get_codec, get_format_suffix
from lexmill.io.path import translate_os_errors
from lexmill.pipelines.readers import (
    archives,
    arrow,
    csv,
    html,
    jsonl,
    mediawiki,
    parquet,
    text,
    warc,
    wikiextractor,
)
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.storage.file_discovery import SourceFile

READERS: dict[str, Reader] = {
    "text": text.TEXT_READER,
    "jsonl": jsonl.JSONL_READER,
    "json": jsonl.JSON_READER,
    "csv": csv.CSV_READER,
    "tsv": csv.TSV_READER,
    "parquet": parquet.PARQUET_READER,
    "arrow": arrow.ARROW_READER,
    "mediawiki": mediawiki.MEDIAWIKI_READER,
    "wikiextractor": wikiextractor.WIKIEXTRACTOR_READER,
    "warc": warc.WARC_READER,
    "html": html.HTML_READER,
}
"""Keyed by the value of `corpus.format`."""

_ARCHIVE_READER = Reader(
    suffixes=(),
    is_splittable=lambda source, corpus: False,
    read_chunks=lambda split, corpus: archives.read_members(split.source, corpus, read_chunks),
)


def get_reader(source: SourceFile, corpus: CorpusSettings) -> Reader:
    """Return the reader for `corpus.format`; for `auto`, by file suffix, defaulting to text."""
    if archives.is_archive(source):  # `corpus.format` applies to its members
        return _ARCHIVE_READER
    if corpus.format != "auto":
        return READERS[corpus.format]
    suffix = get_format_suffix(source.name)
    for reader in READERS.values():
        if suffix in reader.suffixes:
            return reader
    return READERS["text"]


def has_token_lists(sources: list[SourceFile], corpus: CorpusSettings) -> bool:
    """Return whether the corpus is lists of tokens, judging by the largest file of each format."""
    if corpus.list_items != "auto":
        return corpus.list_items == "tokens"
    sources_by_suffix = {
        get_format_suffix(source.name): source
        for source in sorted(sources, key=lambda source: source.size)
    }
    largest_sources = {}
    for source in sorted(sources_by_suffix.values(), key=lambda source: source.size):
        if check := get_reader(source, corpus).has_token_lists:
            largest_sources[check] = source
        elif source.size:
            return False
    try:
        return bool(largest_sources) and all(
            check(source, corpus) for check, source in largest_sources.items()
        )
    except (InputError, UnicodeError, *READ_ERRORS):  # `read_chunks` reports it
        return False


def read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    """Yield the chunks of `split`, converting I/O and codec errors to ones that name the file."""
    name = split.source.name
    try:
        with translate_os_errors(f"read {name}"):
            yield from get_reader(split.source, corpus).read_chunks(split, corpus)
    except UnicodeError as error:
        raise InputError(f"{name}: {error}; check corpus.encoding") from None
    except READ_ERRORS as error:
        advice = "; the archive may be truncated" if get_codec(name) else ""
        raise InputError(f"{name} cannot be read: {str(error).strip()}{advice}") from None


def read_preceding_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    """Yield the chunks whose `line_count`s sum to the line offset of `split` in its file.

    This reads the file from its start, so use it only to report a fatal error.
    """
    if split.start and get_reader(split.source, corpus).has_relative_line_numbers:
        yield from read_chunks(Split(split.source, 0, split.start), corpus)
