"""MediaWiki XML, as in Wikipedia's dumps: the last revision of each article is one document."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NoReturn
from xml.parsers import expat

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import records, streams
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.deferred_documents import DeferredDocument, chunk_documents

_READ_BYTES = 1 << 20
_MAX_DEPTH = 32  # the export schema has 6 levels
_FILE_AND_CATEGORY_KEYS = ("-2", "6", "14")
_REDIRECT = re.compile(r"\s*#redirect", re.IGNORECASE)
_FIELDS = {
    *(("page", name) for name in ("title", "ns", "id", "redirect")),
    *(("revision", name) for name in ("model", "text")),
    ("namespaces", "namespace"),
}
"""The elements whose text is collected, as (parent, name)."""


class _DumpParser:
    """An incremental parser that keeps only the current page."""

    def __init__(self, file_name: str, id_field: str, encoding: str | None) -> None:
        from lexmill.pipelines.readers.wikitext import WikitextStripper  # imports Numba

        self._file_name, self._id_field = file_name, "title" if id_field == "title" else "id"
        self._parser = parser = expat.ParserCreate(encoding, intern=None)
        parser.buffer_text, parser.buffer_size = True, 1 << 16
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.EntityDeclHandler = lambda *_: self._raise_error(
            "it declares an XML entity, which no MediaWiki dump does; remove the declaration"
        )
        self._stripper = WikitextStripper()
        self._element_names, self._text_parts = [""], list[str]()
        self._page, self._page_line = dict[str, str](), 0
        self._namespace_key, self._namespace_names = "", set[str]()
        self._byte_count = self._record_start = 0
        self._documents: list[DeferredDocument] = []

    def parse_buffer(self, data: bytes) -> list[DeferredDocument]:
        """Return the articles that end in `data`, which is empty at the end of the file."""
        try:
            self._parser.Parse(data, not data)
        except expat.ExpatError as error:
            advice = "" if data else "; the file may be truncated"
            self._raise_error(f"the XML is malformed ({expat.ErrorString(error.code)}){advice}")
        except (LookupError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            self._raise_error("its declared encoding is not supported; set corpus.encoding")
        self._byte_count += len(data)
        if self._byte_count - self._record_start > records.MAX_RECORD_BYTES:
            self._raise_error(records.format_size_limit("a revision"))
        documents, self._documents = self._documents, []
        return documents

    def _raise_error(self, reason: str) -> NoReturn:
        line_number = self._parser.CurrentLineNumber
        raise InputError(f"{self._file_name}, line {line_number}: {reason}") from None

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        parent = self._element_names[-1]
        self._element_names.append(name)
        if (parent, name) in _FIELDS:
            self._namespace_key = attributes.get("key", "")
            self._text_parts = []
            self._parser.CharacterDataHandler = self._text_parts.append
        elif name == "page":
            self._page, self._page_line = {}, self._parser.CurrentLineNumber
        elif not parent and name != "mediawiki":
            self._raise_error("the root element is not <mediawiki>; check corpus.format")
        if len(self._element_names) > _MAX_DEPTH:
            self._raise_error(f"elements are nested over the limit of {_MAX_DEPTH} levels")

    def _end_element(self, name: str) -> None:
        self._element_names.pop()
        if (self._element_names[-1], name) in _FIELDS:
            self._parser.CharacterDataHandler = None
            self._page[name] = text = "".join(self._text_parts)
            if name == "namespace" and text:
                self._namespace_names.add(text)
                if self._namespace_key in _FILE_AND_CATEGORY_KEYS:
                    self._stripper.hide_namespace(text)
        elif name in ("revision", "page"):
            self._record_start = self._byte_count
            if name == "page" and self._is_article(self._page):
                wikitext = self._page.get("text", "").encode()
                extract_text = partial(self._stripper.strip_markup, wikitext)
                document_id = self._page.get(self._id_field)
                self._documents.append(
                    DeferredDocument(self._page_line, document_id, len(wikitext), extract_text)
                )

    def _is_article(self, page: dict[str, str]) -> bool:
        if "redirect" in page or _REDIRECT.match(page.get("text", "")):
            return False
        if "ns" in page:
            return page["ns"].strip() == "0" and page.get("model", "wikitext") == "wikitext"
        prefix, colon, _ = page.get("title", "").partition(":")  # schemas before 0.6 have no <ns>
        return not (colon and prefix in self._namespace_names)


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    return chunk_documents(split.source.name, _read_documents(split, corpus))


def _read_documents(split: Split, corpus: CorpusSettings) -> Iterator[DeferredDocument]:
    with streams.open_stream(split.source, corpus) as (stream, encoding):
        if encoding == "utf-8":  # unless the XML declaration names another
            parser = _DumpParser(split.source.name, corpus.id_field, None)
            buffers: Iterator[bytes] = iter(partial(stream.read, _READ_BYTES), b"")
        else:
            parser = _DumpParser(split.source.name, corpus.id_field, "utf-8")
            texts = iter(partial(streams.decode_stream(stream, encoding).read, _READ_BYTES), "")
            buffers = map(streams.encode_utf8, texts)
        for buffer in buffers:
            yield from parser.parse_buffer(buffer)
        yield from parser.parse_buffer(b"")


MEDIAWIKI_READER = Reader((), lambda source, corpus: False, _read_chunks)
