"""Local copies of directories in object storage, since only a local file can be memory-mapped."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from lexmill.errors import StorageError
from lexmill.io.path import StoragePath, create_corruption_error
from lexmill.storage.manifest import FileChecksum, Manifest, compute_fingerprint

_CACHED_VERSION_COUNT = 3  # for each run directory
_CHUNK_BYTES = 16 << 20


def download_to_cache(directory: StoragePath, manifest: Manifest) -> StoragePath:
    """Return a local directory with the manifest's files, downloading those that it lacks.

    A local `directory` is returned as it is. A copy is named by its files' checksums, and the
    least recently used copies are evicted.
    """
    if directory.is_local:
        return directory
    from platformdirs import user_cache_path

    run_key = compute_fingerprint(directory.parent.location)[:16]
    run_cache = user_cache_path("lexmill") / "models" / run_key
    local_copy = run_cache / compute_fingerprint(manifest.files)[:16]
    try:
        local_copy.mkdir(mode=0o700, parents=True, exist_ok=True)
        local_copy.touch()  # mark it as recently used, so a concurrent load does not evict it
        for name, expected in manifest.files.items():
            target = StoragePath(str(local_copy / name))
            if target.get_info().size != expected.size:
                target.parent.create_directory()
                _download_file(directory / name, target, expected)
    except OSError as error:
        if error.filename and str(error.filename).startswith(directory.location):
            raise create_corruption_error(StoragePath(error.filename), "it is missing") from None
        raise StorageError(
            f"cannot copy {directory} to the local cache {local_copy}: {error};"
            " free some space there, or set XDG_CACHE_HOME"
        ) from None
    with suppress(FileNotFoundError):  # another process is evicting too
        for stale in sorted(run_cache.iterdir(), key=_get_last_use_time)[:-_CACHED_VERSION_COUNT]:
            shutil.rmtree(stale, ignore_errors=True)
    return StoragePath(str(local_copy))


def _download_file(source: StoragePath, target: StoragePath, expected: FileChecksum) -> None:
    """Copy `source` to `target` atomically, or raise `DamagedError` if its SHA-256 differs."""
    digest = hashlib.sha256()
    with source.open_input() as stream, target.write_atomically(durable=True) as sink:
        while chunk := stream.read_buffer(_CHUNK_BYTES):
            digest.update(chunk)
            sink.write(chunk)
        if digest.hexdigest() != expected.sha256:
            raise create_corruption_error(source, "its checksum differs from the manifest's")


def _get_last_use_time(local_copy: Path) -> float:
    return local_copy.stat().st_mtime
