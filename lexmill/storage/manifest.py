"""Manifests and checksums. A manifest is written last and lists the files of its directory."""

import hashlib
import math
from typing import Any

import msgspec

from lexmill.errors import InputError
from lexmill.io.path import StoragePath, create_corruption_error

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
_END_BYTES = 16_384


class FileChecksum(msgspec.Struct, frozen=True):
    """`ends` hashes the first and last 16 KiB, for every load; `sha256` hashes every byte."""

    size: int
    ends: str
    sha256: str


class VersionedStruct(msgspec.Struct, frozen=True, kw_only=True):
    """The base of JSON files that are stored with a format version and a checksum."""

    format: int = FORMAT_VERSION


class Manifest(VersionedStruct, frozen=True, kw_only=True):
    """The base of the manifests of prepared corpora, models and checkpoints."""

    fingerprint: str
    """A hash of the inputs and settings that the directory's files were computed from."""
    settings: dict[str, dict[str, Any]]
    files: dict[str, FileChecksum]
    request: str | None = None
    """A hash of the inputs and settings alone, if `fingerprint` also covers the file contents."""

    @property
    def lookup_key(self) -> str:
        """The hash that a run can compute before it writes the directory, to find it for reuse."""
        return self.request or self.fingerprint

    def __post_init__(self) -> None:
        for name in self.files:
            if {"", ".", ".."} & set(name.split("/")):
                raise ValueError(f"{name!r} is not a relative path inside the directory")


def compute_fingerprint(*inputs: Any) -> str:
    """Return the SHA-256 of `inputs` as JSON, which identifies a result computed from them."""
    return _hash_json([FORMAT_VERSION, *inputs])


def compute_checksum(path: StoragePath, sha256: str | None = None) -> FileChecksum:
    """Flush the file to disk and return its checksum. A known `sha256` saves reading it."""
    path.sync_to_disk()
    return FileChecksum(*_hash_file_ends(path), sha256 or _hash_file(path))


def verify_checksums(
    directory: StoragePath, manifest: Manifest, *, max_hashed_bytes: float = math.inf
) -> None:
    """Raise `DamagedError` if a file in `directory` differs from its entry in `manifest`.

    A file that is newer than the manifest is hashed in full. Copying can make every file newer,
    so files larger than `max_hashed_bytes` are checked only by size and ends.
    """
    infos = directory.list_entries(recursive=True)
    manifest_info = infos.get(directory / MANIFEST_FILE)
    manifest_mtime_ns = manifest_info.mtime_ns if manifest_info else 0
    for name, expected in manifest.files.items():
        info = infos.get(path := directory / name)
        is_newer = info is not None and info.mtime_ns > manifest_mtime_ns
        # Reading an object is slow, and it cannot change without getting a new time.
        if is_newer or path.is_local or info is None or info.size != expected.size:
            full_hash = is_newer and expected.size <= max_hashed_bytes
            verify_checksum(path, expected, full_hash=full_hash)


def verify_checksum(path: StoragePath, expected: FileChecksum, *, full_hash: bool) -> None:
    """Raise `DamagedError` unless the size, the ends and, with `full_hash`, all bytes match."""
    if not path.exists():
        raise create_corruption_error(path, "it is missing")
    size, ends = _hash_file_ends(path)
    if size != expected.size:
        raise create_corruption_error(path, f"it has {size:,} bytes, not {expected.size:,}")
    if ends != expected.ends or (full_hash and _hash_file(path) != expected.sha256):
        raise create_corruption_error(path, "its checksum differs from the manifest's")


def read_versioned_json[V: VersionedStruct](path: StoragePath, struct_type: type[V]) -> V:
    """Read a `struct_type`, rejecting a newer format version or a wrong checksum."""
    fields = path.read_json(dict[str, Any])
    if isinstance(version := fields.get("format"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, newer than {FORMAT_VERSION}; upgrade lexmill"
        )
    if fields.pop("checksum", None) != _hash_json(fields):
        raise create_corruption_error(path, "it does not match its own checksum")
    try:
        return msgspec.convert(fields, struct_type)
    except msgspec.ValidationError as error:
        raise create_corruption_error(path, str(error)) from None


def write_versioned_json(path: StoragePath, value: VersionedStruct) -> None:
    """Write `value` and its checksum atomically, and flush them to disk."""
    fields = msgspec.json.decode(msgspec.json.encode(value))
    path.write_json(fields | {"checksum": _hash_json(fields)}, durable=True)


def _hash_json(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def _hash_file_ends(path: StoragePath) -> tuple[int, str]:
    """Return the file's size and a hash of its first and last `_END_BYTES`."""
    with path.open_input() as file:
        size = file.size()
        ends = file.read_at(_END_BYTES, 0) + file.read_at(_END_BYTES, max(0, size - _END_BYTES))
    return size, hashlib.sha256(ends).hexdigest()[:16]


def _hash_file(path: StoragePath) -> str:
    digest = hashlib.sha256()
    with path.open_input() as file:
        while chunk := file.read_buffer(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
