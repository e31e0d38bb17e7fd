"""Tar and zip archives, whose members are read as files named ARCHIVE/MEMBER.

Readers seek and reopen their files, so each member in turn is copied to memory or, if it is
large, to a temporary file. A member's name is never used as a path on disk.
"""

import io
import logging
import lzma
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, Self

import pyarrow as pa

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.codecs import get_codec, get_format_suffix, open_decompressed
from lexmill.io.path import StoragePath
from lexmill.pipelines.readers.base import InputChunk, Split
from lexmill.storage.exclusions import classify_name
from lexmill.storage.file_discovery import SourceFile

log = logging.getLogger(__name__)

MAX_EXPANSION_RATIO = 200
MIN_EXPANSION_BYTES = 256 << 20
MAX_NESTING_DEPTH = 3
_MAX_IN_MEMORY_BYTES = 32 << 20
_MAX_TAR_HEADER_BYTES = 16 << 20  # `tarfile` reads a header's extensions into memory
_MEMBER_OVERHEAD_BYTES = 512
_ARCHIVE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError),
    *(NotImplementedError, UnicodeError, pa.ArrowInvalid),
)

type _Member = tuple[str, int, Callable[[], Any]]
"""A member's name, its size, and a function that opens it."""


@dataclass
class _ExpansionBudget:
    """The bytes that an archive may expand to, shared with the archives inside it."""

    archive: SourceFile
    byte_count: int = 0

    def add_bytes(self, byte_count: int) -> None:
        self.byte_count += byte_count
        limit = max(MIN_EXPANSION_BYTES, MAX_EXPANSION_RATIO * self.archive.size)
        if self.byte_count > limit:
            raise InputError(
                f"{self.archive.name} expands past its limit of {limit >> 20:,} MiB (the larger of"
                f" {MIN_EXPANSION_BYTES >> 20} MiB and {MAX_EXPANSION_RATIO} times its size); if"
                " you trust it, extract it"
            )


@dataclass(frozen=True)
class _MemberPath(StoragePath):
    open_copy: Callable[[], pa.NativeFile] = field(compare=False)
    budget: _ExpansionBudget = field(compare=False)
    depth: int = field(compare=False)

    def open_input(self) -> pa.NativeFile:
        return self.open_copy()


def is_archive(source: SourceFile) -> bool:
    return get_format_suffix(source.name) in ("tar", "zip")


def read_members(
    source: SourceFile,
    corpus: CorpusSettings,
    read_chunks: Callable[[Split, CorpusSettings], Iterator[InputChunk]],
) -> Iterator[InputChunk]:
    """Yield the chunks that `read_chunks` gives for each member that a directory would keep."""
    with closing(_extract_members(source)) as members:
        for member, budget in members:
            for chunk in read_chunks(Split(member), corpus):
                if get_codec(member.name) and not is_archive(member):
                    budget.add_bytes(chunk.byte_count)
                yield replace(chunk, line_count=0)


def _extract_members(source: SourceFile) -> Generator[tuple[SourceFile, _ExpansionBudget]]:
    """Yield each member as a file, which stays readable until the next one is requested."""
    path, position = source.path, "at its start"
    budget, depth = _ExpansionBudget(source), 1
    if isinstance(path, _MemberPath):
        budget, depth = path.budget, path.depth + 1
    if depth > MAX_NESTING_DEPTH:
        raise InputError(
            f"{source.name} is nested past the limit of {MAX_NESTING_DEPTH} archives; extract it"
        )
    list_members = _list_zip if get_format_suffix(source.name) == "zip" else _list_tar
    try:
        with closing(list_members(source, budget)) as members:
            for name, size, open_member in members:
                name = name.removeprefix("./").encode(errors="replace").decode()
                parts = [part for part in name.split("/") if part.strip(".")]
                position = f"in member {name!r}"
                if any(classify_name(part, lambda _: False) for part in parts):
                    log.debug("skipped %s/%s", source.name, name)
                    continue
                with open_member() as stream, _copy_member(stream, size) as open_copy:
                    member_path = _MemberPath(f"{path.location}/{name}", open_copy, budget, depth)
                    yield SourceFile(f"{source.name}/{name}", member_path, size, 0), budget
                position = f"after member {name!r}"
    except _ARCHIVE_ERRORS as error:
        if getattr(error, "errno", None):  # a failed system call, not corrupt data
            raise
        reason = str(error).strip() or "unexpected end of data"
        raise InputError(f"{source.name} cannot be read {position}: {reason}") from None


@contextmanager
def _copy_member(stream: IO[bytes], size: int) -> Iterator[Callable[[], pa.NativeFile]]:
    """Yield a function that opens a seekable copy of `stream`."""
    if size <= _MAX_IN_MEMORY_BYTES:
        yield partial(pa.BufferReader, stream.read(size + 1))
        return
    with tempfile.NamedTemporaryFile(prefix="lexmill-") as file:
        shutil.copyfileobj(stream, file)
        file.flush()
        yield partial(pa.OSFile, file.name)


def _list_zip(source: SourceFile, budget: _ExpansionBudget) -> Generator[_Member]:
    """Yield the regular files in name order. `zipfile` reads no more than a declared size."""
    if get_codec(source.name):
        raise InputError(f"{source.name} is a compressed zip archive; decompress it")
    with source.path.open_input() as file, zipfile.ZipFile(file) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        budget.add_bytes(sum(member.file_size + _MEMBER_OVERHEAD_BYTES for member in members))
        for member in members:
            if member.flag_bits & 1:
                raise InputError(f"{source.name}/{member.filename} is encrypted; extract it")
            if not 0 <= member.header_offset < source.size:
                raise zipfile.BadZipFile("a member's offset is outside the file")
            if not member.is_dir() and not stat.S_ISLNK(member.external_attr >> 16):
                yield member.filename, member.file_size, partial(archive.open, member)


class _TarStream:
    """Limits what `tarfile` reads to `allowance` bytes."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.allowance = stream, _MAX_TAR_HEADER_BYTES

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if self.allowance < 0:
            raise tarfile.ReadError(f"a header is over {_MAX_TAR_HEADER_BYTES >> 20} MiB")
        return self._stream.read(size)


class _StrictTarInfo(tarfile.TarInfo):
    """Raises for a corrupt or missing header, which `tarfile` takes for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            member = super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            error_name = type(error).__name__  # the subclasses are not public
            if error_name == "EOFHeaderError":
                archive.has_end_marker = True
            elif error_name != "EmptyHeaderError" or not getattr(archive, "has_end_marker", False):
                raise tarfile.ReadError(f"{error} at byte {archive.offset:,}") from None
            raise
        except ValueError, IndexError, RecursionError:
            raise tarfile.ReadError(f"invalid header at byte {archive.offset:,}") from None
        archive.has_end_marker = False
        return member


def _list_tar(source: SourceFile, budget: _ExpansionBudget) -> Generator[_Member]:
    """Yield the regular files in stored order, reading through concatenated archives."""
    with open_decompressed(source.path) as decompressed:
        stream: Any = _TarStream(io.BufferedReader(decompressed, 1 << 20))
        options: dict[str, Any] = {"tarinfo": _StrictTarInfo, "ignore_zeros": True, "stream": True}
        with tarfile.open(fileobj=stream, mode="r|", **options) as archive:
            previous_offset = 0
            while member := archive.next():
                # A sparse member expands to more than it occupies.
                budget.add_bytes(max(archive.offset - previous_offset, member.size))
                stream.allowance = archive.offset - member.offset_data + _MAX_TAR_HEADER_BYTES
                previous_offset = archive.offset
                if member.isfile():
                    yield member.name, member.size, partial(archive.extractfile, member)
