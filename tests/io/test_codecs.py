"""Decompression of concatenated streams."""

import bz2
import io
import lzma
from compression import zstd

import pyarrow as pa
import pytest

from lexmill.errors import StorageError
from lexmill.io.codecs import READ_ERRORS, open_decompressed
from lexmill.io.decoders import DECODERS
from lexmill.io.path import StoragePath


@pytest.mark.parametrize("padding", [0, 4, 1 << 17])
def test_xz_streams_are_read_across_padding(tmp_path, padding):
    payloads = [b"first\n" * 50_000, b"", b"last\n"]
    archive = b"".join(lzma.compress(payload) + bytes(padding) for payload in payloads)
    (path := tmp_path / "a.xz").write_bytes(archive)
    with open_decompressed(StoragePath.parse_path(path)) as stream:
        assert stream.read(1 << 20) == b"".join(payloads)
    for suffix in (b"not an xz stream", lzma.compress(b"more")[:-5]):
        path.write_bytes(archive + suffix)
        with pytest.raises(READ_ERRORS), open_decompressed(StoragePath.parse_path(path)) as stream:
            stream.read(1 << 20)


def compress_with_long_window(data):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()  # the size is unknown, as in a pipe


COMPRESSORS = {"xz": lzma.compress, "bz2": bz2.compress, "zst": compress_with_long_window}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_an_unsized_read_returns_every_stream_or_raises(tmp_path, suffix):
    first, second = map(COMPRESSORS[suffix], [b"first\n" * 50_000, b"last\n"])
    (path := tmp_path / f"a.{suffix}").write_bytes(first + second)
    with open_decompressed(StoragePath.parse_path(path)) as stream:
        assert stream.read() == b"first\n" * 50_000 + b"last\n"
    for corrupt in [b"X" + second[1:], *(second[:size] for size in range(1, len(second)))]:
        path.write_bytes(first + corrupt)
        with pytest.raises(READ_ERRORS), open_decompressed(StoragePath.parse_path(path)) as stream:
            stream.read()


@pytest.mark.parametrize("codec", DECODERS)
def test_a_storage_failure_is_not_reported_as_corruption(codec):
    class FailingFile(io.BytesIO):
        def read(self, size=-1):
            raise StorageError("timeout")

    with pytest.raises(StorageError):
        DECODERS[codec](pa.PythonFile(FailingFile(bytes(100)), mode="r")).read(10)
