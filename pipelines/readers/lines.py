"""Chunking for line-based formats. A chunk ends at a line break unless the line is too long."""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import records, streams
from lexmill.pipelines.readers.base import InputChunk, Split
from lexmill.pipelines.readers.records import Records
from lexmill.storage.prepared_corpus import BadRecord


class SizeLimitError(Exception):
    """More than `records.MAX_RECORD_BYTES` passed without a valid chunk boundary."""


@dataclass(frozen=True)
class LineChunker:
    parse_records: Callable[[str, bytes, int, CorpusSettings], Records]
    """Takes the file name, a chunk's bytes, its first line number and the settings."""
    delimiters: bytes
    """The bytes after which a long line may be split into fragments."""
    unit_description: str
    """What cannot be split, for the message about the size limit."""
    convert_buffers: Callable[[str, Iterator[bytes]], Iterator[bytes]] | None = None
    """Takes the file name and its UTF-8 buffers, and rewrites them before they are chunked."""

    def split_stream(
        self,
        stream: io.BufferedReader,
        encoding: str,
        split: Split,
        corpus: CorpusSettings,
        is_whole_file: bool = False,
    ) -> Iterator[InputChunk]:
        """Yield the chunks of `split`. With `is_whole_file`, they all belong to one document."""
        name, line_number, is_continuation = split.source.name, 1, False
        buffers = read_utf8(stream, encoding, split)
        if self.convert_buffers:
            buffers = self.convert_buffers(name, buffers)
        try:
            for data, is_last in align_buffers(buffers, self.delimiters):
                if line_number == 1 and not is_continuation:
                    data = data.removeprefix(codecs.BOM_UTF8)
                ends_document = is_last or (not is_whole_file and data.endswith(b"\n"))
                is_fragment, line_count = is_continuation or not ends_document, data.count(b"\n")
                parse = partial(self.parse_records, name, data, line_number, corpus)
                yield InputChunk(parse, len(data), line_count, is_fragment, is_continuation)
                line_number, is_continuation = line_number + line_count, not ends_document
        except SizeLimitError:
            if split.start:  # count the lines of the earlier splits too
                stream.seek(0)
                preceding = Split(split.source, 0, split.start)
                chunks = self.split_stream(stream, encoding, preceding, corpus)
                line_number += sum(chunk.line_count for chunk in chunks)
            reason = records.format_size_limit(self.unit_description)
            raise InputError(str(BadRecord(name, line_number, reason))) from None


def read_utf8(stream: io.BufferedReader, encoding: str, split: Split) -> Iterator[bytes]:
    """Yield the lines of `split` as buffers of UTF-8, with CRLF and CR converted to LF."""
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        buffers = _read_byte_range(stream, split)
    elif split.start:  # other encodings are not seekable, so the first split reads the whole file
        return
    else:
        texts = iter(partial(streams.decode_stream(stream, encoding).read, records.CHUNK_BYTES), "")
        buffers = map(streams.encode_utf8, texts)
    follows_cr = False
    for buffer in buffers:
        data = buffer.removeprefix(b"\n") if follows_cr else buffer
        follows_cr = buffer.endswith(b"\r")
        yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _read_byte_range(stream: io.BufferedReader, split: Split) -> Iterator[bytes]:
    """Yield the bytes of the lines that begin in `split`, at most `CHUNK_BYTES` at a time."""
    size = records.CHUNK_BYTES
    if split.stop is None:
        read_size = min(size, split.source.size + 1)  # `read` allocates this much, for any file
        while len(buffer := stream.read(read_size)) == read_size:  # a short read is the last
            yield buffer
            read_size = size
        yield buffer
        return
    if split.start:  # a line that began before `start` belongs to an earlier split
        stream.seek(split.start - 1)
        while stream.tell() < split.stop and stream.readline(size)[-1:] not in b"\n":
            pass
    buffer = b""
    while (remaining := split.stop - stream.tell()) > 0 and (
        buffer := stream.read(min(size, remaining))
    ):
        yield buffer
    while buffer[-1:] not in b"\n":
        yield (buffer := stream.readline(size))


def align_buffers(buffers: Iterator[bytes], delimiters: bytes) -> Iterator[tuple[bytes, bool]]:
    """Re-split `buffers` at chunk boundaries, and yield (data, is_last).

    The last fragment of a long line is yielded separately from the lines after it.
    """
    pending, is_mid_line = bytearray(), False
    for buffer in buffers:
        pending += buffer
        while len(pending) > records.CHUNK_BYTES or (is_mid_line and b"\n" in pending):
            boundary = _find_boundary(pending, is_mid_line, delimiters)
            if (boundary or len(pending)) > records.MAX_RECORD_BYTES:
                raise SizeLimitError
            if not boundary:
                break
            yield bytes(memoryview(pending)[:boundary]), False
            is_mid_line = pending[boundary - 1] != ord("\n")
            del pending[:boundary]
    if pending:
        yield bytes(pending), True


def _find_boundary(data: bytearray, is_mid_line: bool, delimiters: bytes) -> int:
    """Return the length of the next chunk of `data`, or 0 if more data is needed.

    In order of preference, the chunk ends at a line break within `CHUNK_BYTES`, at the last
    delimiter within it, or at the first of either beyond it. A long line's fragments therefore
    depend on that line alone.
    """
    size = records.CHUNK_BYTES
    line_end = data.find(b"\n", 0, size) if is_mid_line else data.rfind(b"\n", 0, size)
    return (
        line_end + 1
        or max((data.rfind(byte, 0, size) + 1 for byte in delimiters), default=0)
        or min(filter(None, (data.find(byte, size) + 1 for byte in delimiters + b"\n")), default=0)
    )
