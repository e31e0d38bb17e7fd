"""The local file system: atomic replacement by rename, and `flock` for mutual exclusion."""

import fcntl
import io
import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
from pyarrow import fs

from lexmill.errors import BusyError, InputError
from lexmill.io.backends.base import (
    LOCK_FILE,
    DirectoryEntry,
    DirectoryLister,
    FileStatus,
    LockCheck,
    format_busy_message,
)

TEMPORARY_NAME = re.compile(r"\.lexmill-[0-9a-f]{32}\.partial")
_LOCK_ATTEMPTS, _LOCK_RETRY_SECONDS = 10, 0.02
_ACL_ATTRIBUTE = "system.posix_acl_access"

_lock_files: set[io.FileIO] = set()


class LocalBackend:
    """The `StorageBackend` for absolute paths."""

    is_local = True

    def __init__(self) -> None:
        self._filesystem = fs.LocalFileSystem()

    def get_info(self, path: str) -> fs.FileInfo:
        return self._filesystem.get_file_info(path)

    def list_directory(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
        return list(self._filesystem.get_file_info(selector))

    def stat_file(self, path: str) -> FileStatus | None:
        path.encode()  # raise `UnicodeEncodeError` now, since Arrow could not open the file
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            if not os.path.islink(path):
                return None
        else:
            if stat.S_ISREG(status.st_mode):
                return FileStatus(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if stat.S_ISDIR(status.st_mode):
                return None
        raise InputError(f"{path} is a pipe, a device or a broken link; give a regular file")

    def open_tree(self, root: str) -> DirectoryLister:
        return _scan_directory

    def resolve_links(self, path: str) -> str:
        return os.path.realpath(path)

    def get_free_bytes(self, path: str) -> float:
        return shutil.disk_usage(path).free

    def create_directory(self, path: str) -> None:
        self._filesystem.create_dir(path)

    def delete_tree(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                self._filesystem.delete_dir(path)
            else:
                os.unlink(path)

    def sync_path(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def read_bytes(self, path: str) -> bytes:
        with self.open_input(path) as file:
            return bytes(file.read())

    def open_input(self, path: str) -> pa.NativeFile:
        return self._filesystem.open_input_file(path)

    def open_output(self, path: str) -> pa.NativeFile:
        return self._filesystem.open_output_stream(path, compression=None)

    @contextmanager
    def write_atomically(self, path: str, durable: bool) -> Iterator[pa.NativeFile]:
        """Write a temporary file beside the target of `path`, then rename it over that target."""
        previous = _stat_replaced_file(path)
        target = os.path.realpath(path) if os.path.islink(path) else path
        temporary = os.path.join(os.path.dirname(target), f".lexmill-{uuid.uuid4().hex}.partial")
        # A replacement stays private until it has the permissions of the file that it replaces.
        mode = 0o600 if previous else 0o666
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with self.open_output(temporary) as file:
                yield file
            if previous:
                _copy_permissions(target, previous, descriptor)
            if durable:
                os.fsync(descriptor)
            os.replace(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
        finally:
            os.close(descriptor)

    @contextmanager
    def lock_directory(self, path: str) -> Iterator[LockCheck]:
        """Take an exclusive `flock`, which the kernel releases on exit, even after SIGKILL."""
        try:
            self.create_directory(path)
            lock_file = io.FileIO(os.path.join(path, LOCK_FILE), "a")
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error}; choose another directory") from None

        def confirm_ownership() -> None:
            if lock_file.closed:  # as it is in a forked child
                raise BusyError(format_busy_message(path))

        _lock_files.add(lock_file)
        try:
            for _ in range(_LOCK_ATTEMPTS):  # `is_locked` holds a shared lock for an instant
                if _try_lock(lock_file, fcntl.LOCK_EX):
                    break
                time.sleep(_LOCK_RETRY_SECONDS)
            else:
                raise BusyError(format_busy_message(path))
            yield confirm_ownership
        finally:
            _lock_files.discard(lock_file)
            if not lock_file.closed:
                # Closing alone would leave the lock with a child that has not yet closed its copy.
                with lock_file:
                    fcntl.flock(lock_file, fcntl.LOCK_UN)

    def is_locked(self, path: str) -> bool:
        with suppress(FileNotFoundError), io.FileIO(os.path.join(path, LOCK_FILE)) as lock_file:
            if not _try_lock(lock_file, fcntl.LOCK_SH):
                return True
            fcntl.flock(lock_file, fcntl.LOCK_UN)
        return False


def _try_lock(lock_file: io.FileIO, operation: int) -> bool:
    """Apply the `flock` `operation` without blocking, and return whether it succeeded."""
    try:
        fcntl.flock(lock_file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _scan_directory(path: str) -> dict[str, DirectoryEntry]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as entries:
        return {entry.name: DirectoryEntry(entry.is_dir(), entry.is_symlink()) for entry in entries}
    return {}


def _stat_replaced_file(path: str) -> os.stat_result | None:
    """Return the status of the regular file at `path`, or None if nothing is there."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is a directory, a pipe or a device; give the name of a file")
    return status


def _copy_permissions(source: str, status: os.stat_result, descriptor: int) -> None:
    """Give `descriptor` the owner, group, ACL and mode of `source`, or else narrower access."""
    with suppress(OSError):  # only root can change the owner
        os.fchown(descriptor, status.st_uid, -1)
    mode = status.st_mode & 0o777
    try:
        if os.fstat(descriptor).st_gid != status.st_gid:
            os.fchown(descriptor, -1, status.st_gid)
        if acl := _read_acl(source):
            os.setxattr(descriptor, _ACL_ATTRIBUTE, acl)
        elif _read_acl(descriptor):  # inherited from the directory's default ACL
            os.removexattr(descriptor, _ACL_ATTRIBUTE)
    except OSError:  # the group bits would apply to other users than before
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != mode:
        with suppress(PermissionError):  # FAT and some network mounts have fixed modes
            os.fchmod(descriptor, mode)


def _read_acl(file: str | int) -> bytes | None:
    with suppress(AttributeError, OSError):  # no ACL, or no extended attributes on this system
        return os.getxattr(file, _ACL_ATTRIBUTE)
    return None


def _close_inherited_locks() -> None:
    """Close the lock files in a forked child, which would keep `flock` after its parent."""
    while _lock_files:
        _lock_files.pop().close()


os.register_at_fork(after_in_child=_close_inherited_locks)
