"""The exclusive lock on a directory: `flock` if it is local, a lease in object storage."""

from contextlib import AbstractContextManager

from lexmill.io.backends import get_backend
from lexmill.io.backends.base import LOCK_FILE, LockCheck
from lexmill.io.path import StoragePath

__all__ = ["LOCK_FILE", "LockCheck", "acquire_lock", "is_locked"]


def acquire_lock(directory: StoragePath) -> AbstractContextManager[LockCheck]:
    """Lock `directory`, or raise `BusyError`. A forked child does not inherit the lock."""
    return get_backend(directory.location).lock_directory(directory.location)


def is_locked(directory: StoragePath) -> bool:
    """Return whether a live process holds the lock on `directory`. This writes nothing."""
    return get_backend(directory.location).is_locked(directory.location)
