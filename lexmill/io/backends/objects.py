"""Object storage as a file system. A directory is a key prefix, and needs no marker object."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress

import pyarrow as pa
from pyarrow import fs

from lexmill.errors import StorageError
from lexmill.io.backends.base import (
    LOCK_FILE,
    DirectoryEntry,
    DirectoryLister,
    FileStatus,
    LockCheck,
)
from lexmill.io.backends.client import (
    CONCURRENT_REQUESTS,
    ObjectClient,
    ObjectInfo,
    call_with_retry,
)
from lexmill.io.backends.lease import hold_lease, is_lease_held
from lexmill.io.backends.streams import ObjectReader, ObjectWriter


class ObjectBackend:
    """The `StorageBackend` for the URLs of one bucket."""

    is_local = False

    def __init__(self, bucket_url: str, create_client: Callable[[], ObjectClient]) -> None:
        self._root = f"{bucket_url}/"
        try:
            self._client = create_client()
        except Exception as error:  # the SDKs' configuration errors have no common base class
            raise StorageError(
                f"cannot connect to {bucket_url}: {error}; check the credentials and the endpoint"
            ) from None

    def get_info(self, path: str) -> fs.FileInfo:
        """Describe `path`. An empty object with keys below it counts as a directory marker."""
        info = None
        if self._get_key(path):
            with suppress(FileNotFoundError):
                info = self._head_object(path)
        if not (info and info.size) and self._list_objects(path, limit=1):
            return fs.FileInfo(path, fs.FileType.Directory)
        return self._describe_file(info) if info else fs.FileInfo(path, fs.FileType.NotFound)

    def list_directory(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        """Return the objects below `path`, and a directory for each prefix of their keys."""
        entries: dict[str, fs.FileInfo] = {}
        objects = self._list_objects(path, recursive=recursive)
        for info in objects:
            parent = (self._root + info.key).rpartition("/")[0]
            while len(parent) > len(path) and parent not in entries:
                entries[parent] = fs.FileInfo(parent, fs.FileType.Directory)
                parent = parent.rpartition("/")[0]
        for info in objects:
            if not info.key.endswith("/") and (info.size or self._root + info.key not in entries):
                entries[self._root + info.key] = self._describe_file(info)
        return list(entries.values())

    def stat_file(self, path: str) -> FileStatus | None:
        return _convert_to_status(info) if (info := self.get_info(path)).is_file else None

    def open_tree(self, root: str) -> DirectoryLister:
        """List all objects below `root` once, since each request is slow."""
        tree = defaultdict[str, dict[str, DirectoryEntry]](dict)
        infos = self.list_directory(root, recursive=True)
        parents = {info.path.rpartition("/")[0] for info in infos}
        for info in infos:
            parent, _, name = info.path.rpartition("/")
            status = _convert_to_status(info) if info.is_file else None
            tree[parent][name] = DirectoryEntry(not status or info.path in parents, status=status)
        return tree.__getitem__

    def resolve_links(self, path: str) -> str:
        return path

    def get_free_bytes(self, path: str) -> float:
        return math.inf

    def create_directory(self, path: str) -> None:
        """Does nothing: a prefix exists once an object has it."""

    def sync_path(self, path: str) -> None:
        """Does nothing: an object is durable once its upload has returned."""

    def delete_tree(self, path: str) -> None:
        if children := [self._root + info.key for info in self._list_objects(path)]:
            with ThreadPoolExecutor(CONCURRENT_REQUESTS) as executor:
                list(executor.map(self._delete_object, children))
        else:
            self._delete_object(path)

    def read_bytes(self, path: str) -> bytes:
        """Use one request, so a concurrent replacement never mixes old and new content."""
        key = self._get_key(path)
        return call_with_retry(self._client, path, lambda: self._client.get_object(key))[0]

    def open_input(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(ObjectReader(self._client, path, self._head_object(path)), mode="r")

    def open_output(self, path: str) -> pa.NativeFile:
        writer = ObjectWriter(self._client, path, self._get_key(path), commit_on_close=True)
        return pa.PythonFile(writer, mode="w")

    @contextmanager
    def write_atomically(self, path: str, durable: bool) -> Iterator[pa.NativeFile]:
        """Upload directly to the final key, which changes only when the upload is committed."""
        writer = ObjectWriter(self._client, path, self._get_key(path), commit_on_close=False)
        try:
            with pa.PythonFile(writer, mode="w") as file:
                yield file
        except BaseException:
            writer.abort_upload()
            raise
        writer.commit_upload()

    def lock_directory(self, path: str) -> AbstractContextManager[LockCheck]:
        return hold_lease(self._client, path, self._get_key(f"{path}/{LOCK_FILE}"))

    def is_locked(self, path: str) -> bool:
        return is_lease_held(self._client, path, self._get_key(f"{path}/{LOCK_FILE}"))

    def _get_key(self, path: str) -> str:
        return path[len(self._root) :]

    def _head_object(self, path: str) -> ObjectInfo:
        key = self._get_key(path)
        return call_with_retry(self._client, path, lambda: self._client.head_object(key))

    def _list_objects(
        self, path: str, *, recursive: bool = True, limit: int | None = None
    ) -> list[ObjectInfo]:
        client, prefix = self._client, self._get_key(f"{path}/")
        with suppress(FileNotFoundError):  # the bucket does not exist
            return call_with_retry(
                client, path, lambda: client.list_objects(prefix, recursive, limit)
            )
        return []

    def _delete_object(self, path: str) -> None:
        key = self._get_key(path)
        with suppress(FileNotFoundError):
            call_with_retry(self._client, path, lambda: self._client.delete_object(key))

    def _describe_file(self, info: ObjectInfo) -> fs.FileInfo:
        path = self._root + info.key
        return fs.FileInfo(path, fs.FileType.File, size=info.size, mtime_ns=info.modified_ns)


def _convert_to_status(info: fs.FileInfo) -> FileStatus:
    """Truncate the time to seconds, since a listing may be more precise than a HEAD request."""
    return FileStatus(info.size, info.mtime_ns // 10**9 * 10**9)
