"""Opening a text-based corpus file: decompression, encoding, and rejection of binary files."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.codecs import open_decompressed
from lexmill.io.encoding import select_encoding
from lexmill.storage.file_discovery import SourceFile

_BINARY_SIGNATURES = {
    rb"\x1f\x8b": "a gzip archive; end its name in .gz",
    rb"BZh\d1AY&SY": "a bzip2 archive; end its name in .bz2",
    rb"\xfd7zXZ": "an xz archive; end its name in .xz",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive; end its name in .zst",
    rb"PK\x03\x04": "a zip archive or an office file; end its name in .zip, or save it as text",
    rb"\xd0\xcf\x11\xe0": "an office file; save it as text or CSV",
    rb".{257}ustar[ \0]": "a tar archive; put .tar in its name, as in a.tar or a.tar.gz",
    rb"PAR1\x15": "a Parquet file; end its name in .parquet, or set corpus.format=parquet",
    rb"%PDF-": "a PDF file; convert it to text",
}
_BINARY_SIGNATURE_PATTERN = re.compile(
    b"|".join(b"(%s)" % signature for signature in _BINARY_SIGNATURES), re.DOTALL
)
_SIGNATURE_BYTES = 512

# Undecodable bytes become a lone surrogate. That is invalid UTF-8, so only their record is bad.
_ERROR_HANDLER = "lexmill-surrogate"
codecs.register_error(_ERROR_HANDLER, lambda error: ("\udcff", getattr(error, "end", 0)))


@contextmanager
def open_stream(
    source: SourceFile, corpus: CorpusSettings
) -> Iterator[tuple[io.BufferedReader, str]]:
    """Yield the decompressed bytes and their encoding. Raise `InputError` for a binary file."""
    with open_decompressed(source.path) as decompressed:
        stream = io.BufferedReader(decompressed, min(1 << 20, source.size + 4096))
        head = stream.peek()[:_SIGNATURE_BYTES]
        if match := _BINARY_SIGNATURE_PATTERN.match(head):
            description = list(_BINARY_SIGNATURES.values())[(match.lastindex or 1) - 1]
            raise InputError(f"{source.name} is {description}")
        encoding = select_encoding(head, corpus.encoding)
        if "\0" in head.decode(encoding, "ignore"):
            raise InputError(
                f"{source.name} contains NUL bytes, so it is not text; exclude it,"
                " or if it is UTF-16 set corpus.encoding"
            )
        yield stream, encoding


def decode_stream(stream: io.BufferedReader, encoding: str) -> io.TextIOWrapper:
    """Return `stream` as text with LF line ends and a lone surrogate for undecodable bytes."""
    return io.TextIOWrapper(stream, encoding, _ERROR_HANDLER)


def encode_utf8(text: str) -> bytes:
    """Encode `text`. The result is invalid UTF-8 wherever `decode_stream` could not decode."""
    return text.encode(errors="surrogatepass")
