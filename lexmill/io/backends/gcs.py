"""Google Cloud Storage, through google-cloud-storage."""

import http.client
import os
from collections.abc import Callable
from typing import Any

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import TransportError
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from lexmill.errors import StorageError
from lexmill.io.backends.client import (
    CONNECT_TIMEOUT_SECONDS,
    CONNECTION_FAILED,
    READ_TIMEOUT_SECONDS,
    ObjectInfo,
)

_TIMEOUT = (CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
_SINGLE_ATTEMPT: dict[str, Any] = {"retry": None, "timeout": _TIMEOUT}
_CONNECTION_ERRORS = (
    ConnectionError,
    DataCorruption,
    TransportError,
    http.client.HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)


class GcsClient:
    """The `ObjectClient` for one GCS bucket."""

    def __init__(self, bucket: str) -> None:
        # The SDK reads STORAGE_EMULATOR_HOST itself; Google's C++ tools use this other name.
        endpoint = os.environ.get("CLOUD_STORAGE_EMULATOR_ENDPOINT")
        client = Client(
            project=None,
            client_options={"api_endpoint": endpoint},
            use_auth_w_custom_endpoint=not endpoint,
        )
        self._bucket = client.bucket(bucket)

    def head_object(self, key: str) -> ObjectInfo:
        blob = self._bucket.blob(key)
        blob.reload(**_SINGLE_ATTEMPT)
        return _parse_blob(blob)

    def list_objects(self, prefix: str, recursive: bool, limit: int | None) -> list[ObjectInfo]:
        delimiter = None if recursive else "/"
        blobs = self._bucket.list_blobs(
            prefix=prefix, delimiter=delimiter, max_results=limit, **_SINGLE_ATTEMPT
        )
        objects = list(map(_parse_blob, blobs))  # `prefixes` fills as the pages are read
        return objects + list(map(ObjectInfo, blobs.prefixes))

    def get_object(self, key: str) -> tuple[bytes, str]:
        blob = self._bucket.blob(key)
        data = blob.download_as_bytes(raw_download=True, **_SINGLE_ATTEMPT)
        return data, str(blob.generation or "")

    def get_range(self, key: str, start: int, stop: int, revision: str) -> bytes:
        data: bytes = self._bucket.blob(key).download_as_bytes(
            start=start,
            end=stop - 1,
            raw_download=True,
            checksum=None,  # the service has one only for the whole object
            if_generation_match=int(revision),
            **_SINGLE_ATTEMPT,
        )
        return data

    def put_object(self, key: str, data: bytes, revision: str | None) -> None:
        self._bucket.blob(key).upload_from_string(
            data,
            content_type="application/octet-stream",
            if_generation_match=None if revision is None else int(revision or 0),
            **_SINGLE_ATTEMPT,
        )

    def delete_object(self, key: str) -> None:
        self._bucket.delete_blob(key, **_SINGLE_ATTEMPT)

    def start_upload(self, key: str, url: str) -> "_GcsUpload":
        return _GcsUpload(self._bucket.blob(key), url)

    def get_error_status(self, error: Exception) -> int | None:
        if isinstance(error, GoogleAPICallError):
            return error.code and int(error.code)
        if isinstance(error, InvalidResponse):
            return int(error.response.status_code)
        return CONNECTION_FAILED if isinstance(error, _CONNECTION_ERRORS) else None


class _GcsUpload:
    """A resumable upload. The SDK retries its chunks, since only the SDK knows their offsets."""

    def __init__(self, blob: Any, url: str) -> None:
        self._url = url
        self._writer = blob.open("wb", retry=DEFAULT_RETRY, timeout=_TIMEOUT)

    def upload_part(self, data: bytes) -> None:
        self._call_writer(lambda: self._writer.write(data))

    def commit_upload(self) -> None:
        self._call_writer(self._writer.close)

    def abort_upload(self) -> None:
        try:
            self._call_writer(self._writer.terminate)
        finally:
            # If the cancellation failed, the writer's finalizer would commit the partial object.
            self._writer.close = lambda: None

    def _call_writer(self, operation: Callable[[], object]) -> None:
        """Call `operation`, and translate the SDK's exceptions to `StorageError`."""
        try:
            operation()
        except MemoryError:
            raise
        except Exception as error:
            raise StorageError(f"the upload of {self._url} failed: {error}; run again") from None


def _parse_blob(blob: Any) -> ObjectInfo:
    modified_ns = int(blob.updated.timestamp() * 1e9)
    return ObjectInfo(blob.name, blob.size, modified_ns, str(blob.generation), blob.crc32c)
