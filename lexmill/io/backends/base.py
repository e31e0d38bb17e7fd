"""The operations that `StoragePath` delegates to a backend, which takes absolute paths or URLs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import pyarrow as pa
from pyarrow import fs

LOCK_FILE = ".lexmill.lock"

LockCheck = Callable[[], None]
"""Raises `BusyError` if this process no longer holds the directory's lock."""


class FileStatus(NamedTuple):
    """The metadata that shows whether a file has changed."""

    size: int
    modified_ns: int
    changed_ns: int = 0
    """The inode's change time. Tools can set `modified_ns` to any date, but not this."""


class DirectoryEntry(NamedTuple):
    is_directory: bool
    is_link: bool = False
    status: FileStatus | None = None
    """Set for an object, whose key may also be a directory: the prefix of other keys."""


DirectoryLister = Callable[[str], dict[str, DirectoryEntry]]
"""Maps the path of a directory to its entries by name; a missing directory has none."""


class StorageBackend(Protocol):
    """A missing file raises `FileNotFoundError`; a failed request raises `StorageError`."""

    is_local: bool

    def get_info(self, path: str) -> fs.FileInfo: ...

    def list_directory(self, path: str, recursive: bool) -> list[fs.FileInfo]: ...

    def stat_file(self, path: str) -> FileStatus | None: ...

    def open_tree(self, root: str) -> DirectoryLister: ...

    def resolve_links(self, path: str) -> str: ...

    def get_free_bytes(self, path: str) -> float: ...

    def create_directory(self, path: str) -> None: ...

    def delete_tree(self, path: str) -> None: ...

    def sync_path(self, path: str) -> None: ...

    def read_bytes(self, path: str) -> bytes: ...

    def open_input(self, path: str) -> pa.NativeFile: ...

    def open_output(self, path: str) -> pa.NativeFile: ...

    def write_atomically(
        self, path: str, durable: bool
    ) -> AbstractContextManager[pa.NativeFile]: ...

    def lock_directory(self, path: str) -> AbstractContextManager[LockCheck]: ...

    def is_locked(self, path: str) -> bool: ...


def format_busy_message(directory: str) -> str:
    return f"another run holds the lock on {directory}; wait for it to end"
