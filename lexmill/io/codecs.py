"""Compressed streams, with the codec selected by the file name."""

import gzip
import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from lexmill.io.decoders import DECODERS
from lexmill.io.path import StoragePath

_CODECS = {"gz": "gzip", "bz2": "bz2", "xz": "xz", "zst": "zstd"}
_TAR_CODECS = {"tgz": "gzip", "tbz2": "bz2", "txz": "xz", "tzst": "zstd"}
_BUFFER_BYTES = 1 << 16

READ_ERRORS = (OSError, EOFError, lzma.LZMAError, pa.ArrowInvalid)
"""The exceptions that reading a corrupt or truncated compressed file raises."""


def get_codec(name: str) -> str | None:
    """Return the codec for the last suffix of `name`, or None if it is not compressed."""
    suffix = name.rpartition(".")[2].lower() if "." in name else ""
    return _CODECS.get(suffix) or _TAR_CODECS.get(suffix)


def get_format_suffix(name: str) -> str:
    """Return the lowercase suffix before any codec suffix: `jsonl` for `a.JSONL.gz`."""
    suffixes = name.rpartition("/")[2].lower().split(".")[1:]
    if suffixes and get_codec(name) and suffixes.pop() in _TAR_CODECS:
        return "tar"
    return suffixes[-1] if suffixes else ""


@contextmanager
def open_decompressed(path: StoragePath) -> Iterator[pa.NativeFile]:
    """Yield a stream of the file's bytes, decompressed if its name has a codec suffix."""
    codec = get_codec(path.name)
    with path.open_input() as file:
        if codec in DECODERS:
            with io.BufferedReader(DECODERS[codec](file)) as decompressed:
                # Unwrapped, a `PythonFile` claims to be seekable, and `read()` asks for its size.
                yield pa.BufferedInputStream(pa.PythonFile(decompressed, mode="r"), _BUFFER_BYTES)
        else:
            yield pa.CompressedInputStream(file, codec) if codec else file


def open_compressor(file: pa.NativeFile, name: str) -> pa.NativeFile:
    """Wrap `file` in the codec for the file name `name`. Closing the result flushes the codec."""
    codec = get_codec(name)
    if codec == "gzip":  # Arrow's stream offers only the slowest compression level
        return pa.PythonFile(gzip.GzipFile("", "w", 1, file, mtime=0), mode="w")
    if codec == "xz":
        return pa.PythonFile(lzma.LZMAFile(file, "w", preset=1), mode="w")
    return pa.CompressedOutputStream(file, codec) if codec else file
