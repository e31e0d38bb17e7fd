"""The public functions `verify` and `rollback`."""

from collections.abc import Iterator
from dataclasses import dataclass

from lexmill.errors import DamagedError, InputError
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.storage.manifest import MANIFEST_FILE, Manifest, read_versioned_json, verify_checksum
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_store import VersionStore


@dataclass(frozen=True)
class VerificationResult:
    files: int
    """The number of files that were checked."""
    faults: list[str]
    """One message for each corrupt or unreadable file."""


@translate_os_errors("verify the run directory")
def verify(out: PathLike) -> VerificationResult:
    """Verify the SHA-256 of every file in a run directory, or in one version directory."""
    directory = RunDirectory.from_path(out)
    if directory.is_version_directory:
        results = list(_verify_version(directory.root))
    else:
        stores = directory.prepared, directory.checkpoints, directory.models
        results = [result for store in stores for result in _verify_store(store)]
    if not results:
        raise InputError(f"{out} holds nothing to verify; give a directory that lexmill wrote")
    return VerificationResult(len(results), [message for message in results if message])


@translate_os_errors("roll back")
def rollback(out: PathLike, to: str | None = None) -> str:
    """Make the version `to`, or else the previous version, current; return its path.

    While a withdrawn version is retained, no run publishes it again; only `to` restores it.
    """
    RunDirectory.from_path(out).get_current_model()  # before locking, which creates `out`
    with RunDirectory.from_path(out).acquire_lock() as directory:
        current, *others = directory.models.list_entries()
        if to == current.name:
            return (directory.models.directory / to).location
        entry = next(
            (other for other in others if (other.name == to if to else not other.withdrawn)), None
        )
        if not entry:
            retained = ", ".join(other.name for other in others)
            missing = f"no version {to}" if to else f"no version from before {current.name}"
            raise InputError(
                f"{out} retains {missing}" + (retained and f"; --to can name {retained}")
            )
        if message := find_corrupt_file(directory.models.directory / entry.name):
            raise DamagedError(f"{current.name} stays current, since {message}")
        directory.models.roll_back(entry)
        return (directory.models.directory / entry.name).location


def find_corrupt_file(version: StoragePath) -> str | None:
    """Hash the files of the directory `version`; return the message for the first corrupt one."""
    return next(filter(None, _verify_version(version)), None)


def _verify_store(store: VersionStore) -> list[str | None]:
    """Verify each version, ignoring those that a concurrent run deletes in the meantime."""
    try:
        results = {
            entry.name: list(_verify_version(store.directory / entry.name))
            for entry in store.list_retained()
        }
        return [result for entry in store.list_retained() for result in results.pop(entry.name, [])]
    except DamagedError as error:
        return [str(error)]


def _verify_version(version: StoragePath) -> Iterator[str | None]:
    """Yield, for each file of `version`, an error message or None."""
    try:
        files = read_versioned_json(version / MANIFEST_FILE, Manifest).files
    except DamagedError as error:
        yield str(error)
        return
    for name, checksum in files.items():
        try:
            verify_checksum(version / name, checksum, full_hash=True)
            yield None
        except DamagedError as error:
            yield str(error)
        except OSError as error:  # a local read error; transport errors are `StorageError`
            yield f"{version / name} cannot be read: {error}"
