"""Storage backends. `get_backend` is the only code that selects local or object storage."""

import functools
import os
import re

from lexmill.io.backends.base import StorageBackend
from lexmill.io.backends.local import LocalBackend

BUCKET_URL = re.compile(r"(s3|gs)://([\w.-]+)(?=/|$)")
_LOCAL = LocalBackend()


def get_backend(path: str) -> StorageBackend:
    """Return the backend for an absolute path or a bucket URL."""
    match = BUCKET_URL.match(path)
    return _create_object_backend(*match.groups()) if match else _LOCAL


@functools.cache
def _create_object_backend(scheme: str, bucket: str) -> StorageBackend:
    """Create the backend of one bucket. Its SDK is imported here because that is slow."""
    from lexmill.io.backends.objects import ObjectBackend

    if scheme == "s3":
        from lexmill.io.backends.s3 import S3Client

        return ObjectBackend(f"s3://{bucket}", lambda: S3Client(bucket))
    from lexmill.io.backends.gcs import GcsClient

    return ObjectBackend(f"gs://{bucket}", lambda: GcsClient(bucket))


# A forked child must not share its parent's HTTP connections or their pool's mutexes.
os.register_at_fork(after_in_child=_create_object_backend.cache_clear)
