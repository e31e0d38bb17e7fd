"""The path of a file or directory, on this machine or in object storage."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa
from pyarrow import fs

from lexmill.errors import DamagedError, InputError, StorageError
from lexmill.io.backends import BUCKET_URL, get_backend
from lexmill.io.backends.base import DirectoryLister, FileStatus, StorageBackend
from lexmill.io.backends.local import TEMPORARY_NAME

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, order=True)
class StoragePath:
    """An absolute local path or a bucket URL. It is pickled to workers without credentials."""

    location: str

    @classmethod
    def parse_path(cls, path: PathLike) -> "StoragePath":
        """Validate a user's path or URL; expand `~` and make a local path absolute."""
        name = os.fspath(path)
        if BUCKET_URL.match(name):
            return cls(name.rstrip("/"))
        if "://" in name:  # the message omits the URL, which may contain a password
            raise InputError(
                f"this {name.partition('://')[0]}:// URL is not supported; give a local path,"
                " s3://BUCKET/PATH or gs://BUCKET/PATH, with any credentials in the environment"
            )
        if not name:
            raise InputError("the path is an empty string; give a file or directory")
        return cls(os.path.abspath(os.path.expanduser(name)))

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(f"{self.location.rstrip('/')}/{name}".rstrip("/"))

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def parent(self) -> "StoragePath":
        return StoragePath(self.location.rpartition("/")[0] or "/")

    @property
    def real_path(self) -> "StoragePath":
        """The path with symbolic links resolved."""
        return StoragePath(self._backend.resolve_links(self.location))

    @property
    def is_local(self) -> bool:
        """Whether `location` works with `os` and `mmap`, and an access costs no network request."""
        return self._backend.is_local

    @property
    def _backend(self) -> StorageBackend:
        return get_backend(self.location)

    def get_info(self) -> fs.FileInfo:
        """Return the type, size and modification time. A missing path has type `NotFound`."""
        try:
            return self._backend.get_info(self.location)
        except UnicodeEncodeError:
            raise self._create_name_error() from None

    def stat_file(self) -> FileStatus | None:
        """Return the status of a regular file, or None for a directory or a missing path."""
        try:
            return self._backend.stat_file(self.location)
        except UnicodeEncodeError:
            raise self._create_name_error() from None

    def exists(self) -> bool:
        return bool(self.get_info().type != fs.FileType.NotFound)

    def is_directory(self) -> bool:
        return bool(self.get_info().type == fs.FileType.Directory)

    def get_free_bytes(self) -> float:
        """Return the space available in this directory, which is infinite in object storage."""
        return self._backend.get_free_bytes(self.location)

    def list_entries(self, *, recursive: bool = False) -> dict["StoragePath", fs.FileInfo]:
        """Return the information of each child, or with `recursive` of each descendant."""
        entries = self._backend.list_directory(self.location, recursive)
        return {StoragePath(info.path): info for info in entries}

    def list_children(self) -> list["StoragePath"]:
        """Return the files and directories directly in this directory, sorted by name."""
        return sorted(self.list_entries())

    def open_tree(self) -> DirectoryLister:
        """Return a function that lists this directory or any directory below it."""
        return self._backend.open_tree(self.location)

    def create_directory(self) -> "StoragePath":
        """Create this directory and its parents, and return it. A no-op in object storage."""
        self._backend.create_directory(self.location)
        return self

    def delete_tree(self) -> None:
        """Remove the file, link or directory tree, if it exists."""
        self._backend.delete_tree(self.location)

    def delete_temporary_files(self) -> None:
        """Remove what killed atomic writes left in this directory. Requires the run's lock."""
        for child in self.list_children():
            if TEMPORARY_NAME.fullmatch(child.name):
                child.delete_tree()

    def open_input(self) -> pa.NativeFile:
        """Open the file for seekable binary reading, without decompression."""
        return self._backend.open_input(self.location)

    def open_output(self) -> pa.NativeFile:
        """Open the file for writing in place. To replace a file, use `write_atomically`."""
        return self._backend.open_output(self.location)

    def write_atomically(self, *, durable: bool = False) -> AbstractContextManager[pa.NativeFile]:
        """Yield a stream whose content replaces the file if the block ends without an exception.

        Concurrent writers do not interfere, and the last to finish wins. A symbolic link is
        written through, and a replaced file keeps its permissions. `durable` adds an `fsync`.
        """
        return self._backend.write_atomically(self.location, durable)

    def sync_to_disk(self) -> None:
        """Make the file's bytes, or the directory's entries, survive a power failure."""
        self._backend.sync_path(self.location)

    def read_bytes(self) -> bytes:
        return self._backend.read_bytes(self.location)

    def read_json[T](self, value_type: type[T]) -> T:
        """Decode one of lexmill's files; raise `DamagedError` if it is missing or invalid."""
        try:
            return msgspec.json.decode(self.read_bytes(), type=value_type)
        except (FileNotFoundError, NotADirectoryError):
            raise create_corruption_error(self, "it is missing") from None
        except ValueError as error:
            raise create_corruption_error(self, str(error)) from None

    def write_bytes(self, data: bytes, *, durable: bool = False) -> None:
        """Replace the file with `data`, atomically."""
        with self.write_atomically(durable=durable) as file:
            file.write(data)

    def write_json(self, value: Any, *, durable: bool = False) -> None:
        """Replace the file with `value` as indented JSON, atomically."""
        text = msgspec.json.format(msgspec.json.encode(value), indent=1)
        self.write_bytes(text + b"\n", durable=durable)

    def _create_name_error(self) -> InputError:
        return InputError(f"the name {os.fsencode(self.location)!r} is not UTF-8; rename it")


@contextmanager
def translate_os_errors(action: str) -> Iterator[None]:
    """Raise `StorageError` for a failed system call, such as on a full disk.

    Arrow's `OSError` for corrupt data has no `errno`, and passes through.
    """
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise StorageError(f"cannot {action}: {error}") from error


def create_corruption_error(path: StoragePath, reason: str) -> DamagedError:
    """Return the error for a file that differs from what lexmill wrote, for `reason`."""
    return DamagedError(
        f"{path} is corrupt ({reason}); restore it, or delete it and run again",
        path.location,
    )
