"""The requests that an object store must support, and the retry policy for all of them."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from lexmill.errors import StorageError

CONCURRENT_REQUESTS = 16
CONNECT_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 60
MAX_ATTEMPTS = 8
INITIAL_BACKOFF_SECONDS = 0.1

CONNECTION_FAILED = 0
"""The status of a request that got no complete response."""
_RETRIED_STATUSES = {CONNECTION_FAILED, 408, 409, 429, 500, 502, 503, 504}


class PreconditionError(StorageError):
    """The object does not have the revision that the request named."""


class ObjectInfo(NamedTuple):
    key: str
    """Ends in `/` for a common prefix or a directory marker."""
    size: int = 0
    modified_ns: int = 0
    revision: str = ""
    """The value that conditional requests compare: an ETag in S3, a generation in GCS."""
    checksum: str = ""


class MultipartUpload(Protocol):
    """The object is replaced only by `commit_upload`."""

    def upload_part(self, data: bytes) -> None: ...

    def commit_upload(self) -> None: ...

    def abort_upload(self) -> None: ...


class ObjectClient(Protocol):
    """One bucket. Each method makes a single attempt, and raises the SDK's own exceptions."""

    def head_object(self, key: str) -> ObjectInfo: ...

    def list_objects(self, prefix: str, recursive: bool, limit: int | None) -> list[ObjectInfo]: ...

    def get_object(self, key: str) -> tuple[bytes, str]:
        """Return the content and its revision, both from one response."""

    def get_range(self, key: str, start: int, stop: int, revision: str) -> bytes: ...

    def put_object(self, key: str, data: bytes, revision: str | None) -> None:
        """Require the current `revision`, unless it is None; `""` requires that there is none."""

    def delete_object(self, key: str) -> None: ...

    def start_upload(self, key: str, url: str) -> MultipartUpload: ...

    def get_error_status(self, error: Exception) -> int | None:
        """Return the HTTP status, `CONNECTION_FAILED`, or None for an error of the client."""


def call_with_retry[T](client: ObjectClient, url: str, request: Callable[[], T]) -> T:
    """Retry transient failures with exponential backoff, and translate the SDK's exceptions.

    The SDKs' own retries are off: they differ, and boto3's do not cover a truncated body.
    """
    attempt = 1
    while True:
        try:
            return request()
        except (MemoryError, StorageError, FileNotFoundError):
            raise
        except Exception as error:
            status = client.get_error_status(error)
            if status == 404:
                raise FileNotFoundError(2, "No such object or bucket", url) from None
            if status == 412:
                raise PreconditionError(f"{url} changed while it was in use; run again") from None
            if status not in _RETRIED_STATUSES or attempt == MAX_ATTEMPTS:
                remedy = "the credentials" if status in (None, 401, 403) else "the service"
                raise StorageError(
                    f"a request for {url} failed after {attempt} attempt(s): {error};"
                    f" check {remedy} and run again"
                ) from None
        jitter = random.SystemRandom().uniform(0.5, 1)  # the global generator belongs to the host
        time.sleep(INITIAL_BACKOFF_SECONDS * 2 ** (attempt - 1) * jitter)
        attempt += 1
