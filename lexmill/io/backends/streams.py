"""File objects over an object store's ranged reads and multipart uploads."""

import io
from contextlib import suppress
from typing import Any

from lexmill.errors import InputError, StorageError
from lexmill.io.backends.client import (
    MultipartUpload,
    ObjectClient,
    ObjectInfo,
    PreconditionError,
    call_with_retry,
)

PART_BYTES = 32 << 20
"""S3 allows 10,000 parts, so an object can have 312 GiB."""
_MIN_READ_BYTES = 64 << 10
_MAX_READAHEAD_BYTES = 16 << 20


class ObjectReader(io.RawIOBase):
    """Reads one revision of an object. The readahead doubles while reads are sequential."""

    def __init__(self, client: ObjectClient, url: str, info: ObjectInfo) -> None:
        self._client, self._url, self._info = client, url, info
        self._position = self._buffer_start = 0
        self._buffer = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._info.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        remaining = max(0, self._info.size - self._position)
        size = remaining if size < 0 else min(size, remaining)
        offset = self._position - self._buffer_start
        is_sequential = 0 <= offset <= len(self._buffer)
        data = self._buffer[offset : offset + size] if is_sequential else b""
        if missing := size - len(data):
            readahead = min(2 * len(self._buffer), _MAX_READAHEAD_BYTES) * is_sequential
            start = self._position + len(data)
            stop = min(start + max(missing, readahead, _MIN_READ_BYTES), self._info.size)
            self._buffer, self._buffer_start = self._fetch_range(start, stop), start
            data += self._buffer[:missing]
        self._position += size
        return data

    def _fetch_range(self, start: int, stop: int) -> bytes:
        """Download the bytes `[start, stop)`; fail if the content changed since opening."""
        client, key = self._client, self._info.key

        def request_range() -> bytes:
            data = client.get_range(key, start, stop, self._info.revision)
            if len(data) != stop - start:
                raise StorageError(
                    f"{self._url} returned {len(data):,} bytes for a range of {stop - start:,};"
                    " run again"
                )
            return data

        try:
            return call_with_retry(client, self._url, request_range)
        except PreconditionError:  # a repeated task may have written the same bytes again
            current = call_with_retry(client, self._url, lambda: client.head_object(key))
            if current.checksum != self._info.checksum:
                raise
            self._info = current
            return call_with_retry(client, self._url, request_range)


class ObjectWriter:
    """Buffers writes into parts. An object smaller than one part takes a single request.

    Not an `io.IOBase`, whose finalizer would call `close` and so commit an abandoned upload.
    """

    def __init__(self, client: ObjectClient, url: str, key: str, commit_on_close: bool) -> None:
        self._client, self._url, self._key = client, url, key
        self._commit_on_close = commit_on_close
        self._buffer = bytearray()
        self._upload: MultipartUpload | None = None
        self._has_failed = False
        self.closed = False

    def write(self, data: Any) -> int:
        remaining = memoryview(data)  # a large array is copied one part at a time
        try:
            while len(remaining) > (free_bytes := PART_BYTES - len(self._buffer)):
                self._upload = self._upload or self._client.start_upload(self._key, self._url)
                self._upload.upload_part(b"".join([self._buffer, remaining[:free_bytes]]))
                self._buffer, remaining = bytearray(), remaining[free_bytes:]
        except BaseException:
            self.abort_upload()
            raise
        self._buffer += remaining
        return len(data)

    def flush(self) -> None:
        """Does nothing: every part but the last must have `PART_BYTES`."""

    def close(self) -> None:
        was_open, self.closed = not self.closed, True
        if was_open and self._commit_on_close and not self._has_failed:
            self.commit_upload()

    def commit_upload(self) -> None:
        data = bytes(self._buffer)
        try:
            if self._has_failed:
                raise StorageError(f"the upload of {self._url} was aborted; run again")
            if self._upload:
                self._upload.upload_part(data)
                self._upload.commit_upload()
            else:
                put_object(self._client, self._url, self._key, data)
        except BaseException:
            self.abort_upload()
            raise

    def abort_upload(self) -> None:
        upload, self._upload, self._has_failed = self._upload, None, True
        self._buffer = bytearray()
        if upload:
            with suppress(StorageError, FileNotFoundError):
                upload.abort_upload()


def put_object(
    client: ObjectClient, url: str, key: str, data: bytes, revision: str | None = None
) -> None:
    """Upload `data` in one request, with retries. `revision` is as in `ObjectClient`."""
    try:
        call_with_retry(client, url, lambda: client.put_object(key, data, revision))
    except FileNotFoundError:
        if revision:
            raise PreconditionError(f"{url} was deleted while it was in use; run again") from None
        raise InputError(f"the bucket of {url} does not exist; create it first") from None
