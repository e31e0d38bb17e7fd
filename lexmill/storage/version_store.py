"""The version store: numbered directories, and an index that names the current one.

A version is written in full and then entered in the index, which is replaced atomically.
A reader therefore sees a complete version, old or new, even if the writer is killed.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from lexmill.errors import DamagedError
from lexmill.io.path import StoragePath
from lexmill.storage.locks import LockCheck
from lexmill.storage.manifest import (
    MANIFEST_FILE,
    Manifest,
    VersionedStruct,
    read_versioned_json,
    verify_checksums,
    write_versioned_json,
)
from lexmill.storage.prepared_corpus import VOCAB_FILE
from lexmill.storage.version_entry import VERSION_PATTERN, VersionEntry

log = logging.getLogger(__name__)

INDEX = "index.json"
INDEX_BACKUP = ".index-backup.json"
_DRAFT_MARKER = ".draft"


class VersionIndex(VersionedStruct, frozen=True, kw_only=True):
    versions: list[VersionEntry]
    """The current version, those that it replaced, and then the withdrawn ones."""
    candidate: VersionEntry | UnsetType = UNSET
    """A complete version that awaits promotion. Its directory keeps the draft marker."""


def skip_lock_check() -> None:
    """The `LockCheck` of a reader, which holds no lock. Unlike a lambda, it can be pickled."""


@dataclass(frozen=True)
class VersionStore:
    """The versions in `directory`. Methods that write require the run directory's lock."""

    directory: StoragePath
    keep_count: int
    check_lock: LockCheck = skip_lock_check
    backs_up_index: bool = False
    """Keep a copy of the index, whose order and notes the version directories do not record."""
    list_referenced: Callable[[], Collection[str]] = tuple
    """Returns the names of the versions that are retained in addition to `keep_count`."""

    def list_entries(self) -> list[VersionEntry]:
        """Return the index. Without it or its backup, list the intact versions, newest first."""
        if index := self._read_index():
            return index.versions
        entries = [
            VersionEntry(version.name, {})
            for version in reversed(self.list_version_directories())
            if not (version / _DRAFT_MARKER).exists()
        ]
        return [entry for entry in entries if not self.find_corruption(entry)]

    def get_current(self) -> VersionEntry | None:
        """Return the entry of the current version, or None if the store is empty."""
        return next(iter(self.list_entries()), None)

    def get_candidate(self) -> VersionEntry | None:
        """Return the entry of the version that awaits promotion, or None."""
        index = self._read_index()
        return (index and index.candidate) or None

    def list_retained(self) -> list[VersionEntry]:
        """Return `list_entries`, followed by the candidate if there is one."""
        return [*self.list_entries(), *filter(None, [self.get_candidate()])]

    def read_manifest(self, entry: VersionEntry) -> Manifest:
        """Read the manifest of the version `entry`."""
        return read_versioned_json(self.directory / entry.name / MANIFEST_FILE, Manifest)

    def find_corruption(self, entry: VersionEntry) -> DamagedError | None:
        """Return the error that `verify_checksums` raises for the version `entry`, or None."""
        try:
            verify_checksums(self.directory / entry.name, self.read_manifest(entry))
        except DamagedError as error:
            return error
        return None

    def read_with_retry[T](self, read: Callable[[], T]) -> T:
        """Call `read` without the lock; retry if it fails and the current version has changed."""
        while True:
            previous = self.get_current()
            try:
                return read()
            except (DamagedError, OSError):
                if self.get_current() == previous:
                    raise

    def find_by_fingerprint(
        self, fingerprint: str, *, search_depth: int = 1
    ) -> VersionEntry | None:
        """Return the first version whose manifest has `fingerprint` and whose checksums verify.

        Search the first `search_depth` entries, and all withdrawn ones. A withdrawn version
        matches even if its files were deleted. Last comes the candidate, unless the current
        version is no longer the one that it was built to replace.
        """
        entries, candidate = self.list_entries(), self.get_candidate()
        searched = [e for index, e in enumerate(entries) if index < search_depth or e.withdrawn]
        if candidate and candidate.notes.replaces == (entries[0].name if entries else None):
            searched.append(candidate)
        for entry in searched:
            if entry.withdrawn and entry.notes.fingerprint == fingerprint:
                return entry
            try:
                if (manifest := self.read_manifest(entry)).lookup_key == fingerprint:
                    verify_checksums(self.directory / entry.name, manifest)
                    return entry
            except DamagedError as error:
                log.warning("%s is corrupt, so its version cannot be reused", error.path)
        return None

    @contextmanager
    def create_draft(self) -> Iterator[StoragePath]:
        """Yield the directory of a new version. It is deleted on exit unless it was published."""
        self.delete_unindexed()
        names = [version.name for version in self.list_version_directories()]
        names += [entry.name for entry in self.list_retained()]
        last_number = max((int(name[1:]) for name in names), default=0)
        draft = (self.directory / f"v{last_number + 1:06d}").create_directory()
        try:
            (draft / _DRAFT_MARKER).open_output().close()
            yield draft
        finally:
            self.delete_unindexed()

    def publish_version(self, entry: VersionEntry) -> None:
        """Put `entry` first in the index, followed by up to `keep_count - 1` intact versions.

        Pinned versions are retained in addition. A change of version discards the candidate.
        """
        (self.directory / entry.name).sync_to_disk()
        entries = self.list_entries()
        others = [other for other in entries if other.name != entry.name]
        retained = {other.name for other in others if other.notes.pinned}
        intact = (e for e in others if not (e.notes.pinned or self.find_corruption(e)))
        retained.update(other.name for other in islice(intact, self.keep_count - 1))
        retained.update(self.list_referenced())
        versions = [entry, *(other for other in others if other.name in retained)]
        if entries and entries[0].name == entry.name:
            self._write_index(versions)
        else:
            self._write_index_copies(VersionIndex(versions=versions))

    def set_candidate(self, entry: VersionEntry | None) -> None:
        """Replace the candidate with `entry`, or discard it. The current version is unchanged."""
        if entry != self.get_candidate():
            if entry:
                (self.directory / entry.name).sync_to_disk()
            index = VersionIndex(versions=self.list_entries(), candidate=entry or UNSET)
            self._write_index_copies(index)

    def update_entry(self, entry: VersionEntry) -> None:
        """Replace the index entry that has the name of `entry`, unless it is unchanged."""
        if entry not in (entries := self.list_entries()):
            self._write_index([entry if other.name == entry.name else other for other in entries])

    def prune_index(self) -> None:
        """Delete the versions past `keep_count` that `list_referenced` no longer returns."""
        entries = self.list_entries()
        if excess := entries[self.keep_count :]:
            referenced = self.list_referenced()
            retained = [entry for entry in excess if entry.name in referenced]
            if retained != excess:
                self._write_index(entries[: self.keep_count] + retained)
                self.delete_unindexed()

    def roll_back(self, target: VersionEntry) -> None:
        """Make `target` current, and mark the versions published after it as withdrawn."""
        entries = self.list_entries()
        newer = entries[: entries.index(target)]
        if target.withdrawn:  # its index position says nothing about its age
            newer = [entry for entry in newer[:1] if entry.name > target.name]
        others = [
            replace(entry, withdrawn=entry.withdrawn or entry in newer)
            for entry in entries
            if entry != target
        ]
        others.sort(key=lambda entry: entry.withdrawn)
        self._write_index([replace(target, withdrawn=False), *others])

    def delete_unindexed(self) -> None:
        """Delete drafts, temporary files, and versions that are not in the index."""
        self.check_lock()
        index = self.directory / INDEX
        if self.backs_up_index:
            self._repair_index_copies()
        published, candidate = {entry.name for entry in self.list_entries()}, self.get_candidate()
        for version in self.list_version_directories():
            if version.name in published:
                (version / _DRAFT_MARKER).delete_tree()
                continue
            if candidate and version.name == candidate.name:
                continue
            names = [child.name for child in version.list_children()]
            if _DRAFT_MARKER in names or not names:
                for name in sorted(names, key=_DRAFT_MARKER.__eq__):  # the marker is deleted last
                    (version / name).delete_tree()
                version.delete_tree()
            elif index.exists():  # without the index, any version may still be in use
                _delete_version(version)
        self.directory.delete_temporary_files()

    def _write_index(self, versions: list[VersionEntry]) -> None:
        """Replace the versions of the index, and keep its candidate."""
        candidate = self.get_candidate() or UNSET
        self._write_index_copies(VersionIndex(versions=versions, candidate=candidate))

    def _write_index_copies(self, index: VersionIndex) -> None:
        self.check_lock()
        write_versioned_json(self.directory / INDEX, index)
        self.directory.sync_to_disk()
        if self.backs_up_index:
            write_versioned_json(self.directory / INDEX_BACKUP, index)

    def _read_index(self) -> VersionIndex | None:
        if (path := self.directory / INDEX).exists():
            return read_versioned_json(path, VersionIndex)
        return self._read_backup()

    def _read_backup(self) -> VersionIndex | None:
        """Return None if the backup is missing or corrupt, or if all its versions were deleted."""
        if self.backs_up_index:
            with suppress(DamagedError):
                index = read_versioned_json(self.directory / INDEX_BACKUP, VersionIndex)
                entries = [*index.versions, *([index.candidate] if index.candidate else [])]
                if any((self.directory / entry.name / MANIFEST_FILE).exists() for entry in entries):
                    return index
        return None

    def _repair_index_copies(self) -> None:
        """Restore a deleted index from its backup, or a missing or stale backup from the index."""
        backup = self._read_backup()
        if not (self.directory / INDEX).exists():
            if backup:
                self._write_index_copies(backup)
        elif (index := self._read_index()) and index != backup:
            write_versioned_json(self.directory / INDEX_BACKUP, index)

    def list_version_directories(self) -> list[StoragePath]:
        """Return every version directory, indexed or not, oldest first."""
        return sorted(
            path
            for path, info in self.directory.list_entries().items()
            if re.fullmatch(VERSION_PATTERN, path.name) and not info.is_file
        )


def _delete_version(version: StoragePath) -> None:
    """Delete the files that the manifest of `version` lists, and leave any others."""
    try:
        names = read_versioned_json(version / MANIFEST_FILE, Manifest).files
    except DamagedError:
        if (version / VOCAB_FILE).exists():
            log.warning(
                "%s is not in the index and has no valid manifest; delete it manually", version
            )
        return
    for name in names:
        (version / name).delete_tree()
    for subdirectory in {name.rpartition("/")[0] for name in names} - {""}:
        if not (version / subdirectory).list_children():
            (version / subdirectory).delete_tree()
    (version / MANIFEST_FILE).delete_tree()
    if not version.list_children():
        version.delete_tree()
