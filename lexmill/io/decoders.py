"""Decoders for the codecs that Arrow lacks (xz), limits (zstd) or reads slowly (bzip2).

Each reads concatenated streams, and raises one of `codecs.READ_ERRORS` for corrupt, truncated
or trailing data. The standard library's file classes silently stop at a corrupt stream header.
"""

import io
import lzma
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

_INPUT_BYTES = 1 << 17
_MAX_ZSTD_WINDOW_LOG = 31  # `zstd --long=31`; the library's default limit is 27


class _ConcatenatedReader(io.RawIOBase):
    """Decodes each stream with a new decompressor, skipping `padding` bytes between streams."""

    def __init__(
        self,
        file: pa.NativeFile,
        create_decompressor: Callable[[], Any],
        error_type: type[Exception],
        padding: bytes = b"",
    ) -> None:
        self._file, self._create_decompressor = file, create_decompressor
        self._error_type, self._padding = error_type, padding
        self._decompressor = create_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data.lstrip(self._padding)
                while not compressed:
                    if not (chunk := self._file.read(_INPUT_BYTES)):
                        return 0
                    compressed = chunk.lstrip(self._padding)
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._file.read(_INPUT_BYTES)
                if not compressed:
                    raise EOFError("the compressed stream ends before its end-of-stream marker")
            try:
                data = self._decompressor.decompress(compressed, len(buffer))
            except self._error_type as error:
                raise OSError(f"{error} (before byte {self._file.tell():,})") from None
            if data:
                buffer[: len(data)] = data
                return len(data)


class _ErrorRecordingFile(io.RawIOBase):
    """A file that keeps the exception of a failed read, which `indexed_bzip2` would replace."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file = file
        self.error: BaseException | None = None

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def read(self, size: int = -1) -> Any:
        try:
            return self._file.read(size)
        except BaseException as error:
            self.error = error
            raise


class _Bzip2Reader(io.RawIOBase):
    """Decodes with `indexed_bzip2`, which on one thread is several times faster than libbz2."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file, self._size = _ErrorRecordingFile(file), file.size()
        self._decoder: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        import indexed_bzip2

        try:
            if self._decoder is None:
                self._decoder = indexed_bzip2.open(self._file, parallelization=1)
            byte_count: int = self._decoder.readinto(buffer)
        except Exception as error:  # C++ exceptions arrive as several built-in types
            reason = f"{error} (before byte {self._file.tell():,})"
            raise self._file.error or OSError(reason) from None
        if not byte_count and (offset := self._decoder.tell_compressed() // 8) < self._size:
            raise OSError(f"no bzip2 stream begins at byte {offset - 1:,}")
        return byte_count

    def close(self) -> None:
        if self._decoder is not None:
            self._decoder.close()
        super().close()


def _open_xz(file: pa.NativeFile) -> io.RawIOBase:
    return _ConcatenatedReader(file, lzma.LZMADecompressor, lzma.LZMAError, padding=b"\0")


def _open_zstd(file: pa.NativeFile) -> io.RawIOBase:
    from compression import zstd

    options = {zstd.DecompressionParameter.window_log_max.value: _MAX_ZSTD_WINDOW_LOG}
    create_decompressor = partial(zstd.ZstdDecompressor, options=options)
    return _ConcatenatedReader(file, create_decompressor, zstd.ZstdError)


DECODERS: dict[str, Callable[[pa.NativeFile], io.RawIOBase]] = {
    "bz2": _Bzip2Reader,
    "xz": _open_xz,
    "zstd": _open_zstd,
}
