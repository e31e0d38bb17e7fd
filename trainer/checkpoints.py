"""Saving a learner's parameter tables between two batches, and restoring them."""

import hashlib
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from lexmill.errors import DamagedError
from lexmill.io.path import StoragePath
from lexmill.storage.checkpoint import (
    POSITION_FILE,
    TABLE_FILE_PATTERN,
    CheckpointManifest,
    TrainingPosition,
    delete_checkpoint,
)
from lexmill.storage.manifest import (
    MANIFEST_FILE,
    compute_checksum,
    read_versioned_json,
    verify_checksum,
    write_versioned_json,
)
from lexmill.storage.version_entry import VersionEntry, VersionNotes
from lexmill.storage.version_store import VersionStore
from lexmill.trainer.parameters import Parameters, ParameterTable

log = logging.getLogger(__name__)

_CHECKPOINTS_PER_RUN = 20
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 1.0, 600.0
_MIN_INTERVAL_PER_WRITE_TIME = 30  # so writes take at most 1/30 of the training time
_IO_BLOCK_BYTES = 8 << 20


class CheckpointManager:
    """Saves and restores the checkpoints of the run that `fingerprint` identifies.

    Training blocks only while the tables are written. A background thread then syncs the files
    and commits the checkpoint. With `interval_seconds=None`, the interval is chosen automatically.
    """

    def __init__(
        self, store: VersionStore, fingerprint: str, interval_seconds: float | None
    ) -> None:
        self.store, self._fingerprint, self._interval_seconds = store, fingerprint, interval_seconds
        self._committer = ThreadPoolExecutor(1, thread_name_prefix="lexmill-checkpoint")
        self._pending_commit: Future[None] | None = None
        self._saved_at_seconds = self._write_seconds = 0.0
        self.saved_count = 0
        self.resumed_at = 0.0
        """The share of training that the restored checkpoint had completed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        self._committer.shutdown()
        if not exception_type:
            self.wait_for_commit()

    def restore(self, parameters: Parameters) -> TrainingPosition:
        """Load this run's checkpoint into `parameters`, and return its position.

        Without one, return the initial position. A corrupt or stale checkpoint is deleted.
        """
        try:
            checkpoint = self._find_checkpoint(parameters)
        except DamagedError as error:
            log.warning("%s is corrupt; training starts from the beginning", error.path)
            checkpoint = None
        if not checkpoint:
            delete_checkpoint(self.store)
            return TrainingPosition()
        self.store.delete_unindexed()
        directory, position = checkpoint
        for index, table in enumerate(parameters.values()):
            with (directory / TABLE_FILE_PATTERN.format(index)).open_input() as file:
                for block in _split_bytes(table):
                    file.readinto(block)
        self._saved_at_seconds, self.resumed_at = position.seconds, position.share
        log.info("resuming from the checkpoint at %.0f%% of training", 100 * position.share)
        return position

    def is_due(self, position: TrainingPosition) -> bool:
        """Return whether the interval has elapsed since the last checkpoint."""
        if self._pending_commit and self._pending_commit.done():
            self.wait_for_commit()
        interval = self._interval_seconds
        if interval is None:
            if self._pending_commit:
                return False
            interval = max(
                min(
                    position.seconds / position.share / _CHECKPOINTS_PER_RUN, _MAX_INTERVAL_SECONDS
                ),
                _MIN_INTERVAL_SECONDS,
                _MIN_INTERVAL_PER_WRITE_TIME * self._write_seconds,
            )
        return position.share < 1 and position.seconds - self._saved_at_seconds >= interval

    def save(self, parameters: Parameters, position: TrainingPosition) -> None:
        """Write the tables to a draft version, and start committing it in the background."""
        self.wait_for_commit()
        start_time = time.perf_counter()
        with ExitStack() as stack:
            draft = stack.enter_context(self.store.create_draft())
            names = [TABLE_FILE_PATTERN.format(index) for index in range(len(parameters))]
            with ThreadPoolExecutor(len(parameters)) as writers:
                paths = [draft / name for name in names]
                results = writers.map(_write_table, paths, parameters.values())
                digests = dict(zip(names, results, strict=True))
            self._saved_at_seconds = position.seconds
            self._write_seconds = time.perf_counter() - start_time
            shapes = _list_shapes(parameters)
            self._pending_commit = self._committer.submit(
                self._commit_draft, stack.pop_all(), draft, digests, shapes, position
            )
        self.saved_count += 1

    def wait_for_commit(self) -> None:
        """Block until the last checkpoint is durable, and raise its error if it failed."""
        commit, self._pending_commit = self._pending_commit, None
        if commit:
            commit.result()

    def _find_checkpoint(
        self, parameters: Parameters
    ) -> tuple[StoragePath, TrainingPosition] | None:
        """Return the verified checkpoint, if its fingerprint and table shapes match this run."""
        if not (entry := self.store.get_current()):
            return None
        directory = self.store.directory / entry.name
        manifest = read_versioned_json(directory / MANIFEST_FILE, CheckpointManifest)
        if manifest.fingerprint != self._fingerprint or manifest.shapes != _list_shapes(parameters):
            return None
        for name, expected in manifest.files.items():
            verify_checksum(directory / name, expected, full_hash=True)
        return directory, (directory / POSITION_FILE).read_json(TrainingPosition)

    def _commit_draft(
        self,
        draft_context: ExitStack,
        draft: StoragePath,
        digests: dict[str, str],
        shapes: list[tuple[int, ...]],
        position: TrainingPosition,
    ) -> None:
        """Write the position and the manifest, and make `draft` the current checkpoint."""
        with draft_context:
            (draft / POSITION_FILE).write_json(position)
            files = {
                name: compute_checksum(draft / name, digests.get(name))
                for name in [*digests, POSITION_FILE]
            }
            manifest = CheckpointManifest(
                fingerprint=self._fingerprint, settings={}, files=files, shapes=shapes
            )
            write_versioned_json(draft / MANIFEST_FILE, manifest)
            notes = VersionNotes(share=position.share)
            self.store.publish_version(VersionEntry(draft.name, {}, notes))


def _list_shapes(parameters: Parameters) -> list[tuple[int, ...]]:
    return [table.values.shape for table in parameters.values()]


def _write_table(path: StoragePath, table: ParameterTable) -> str:
    """Write the raw bytes and return their SHA-256. Each block is hashed while it is in cache."""
    digest = hashlib.sha256()
    with path.open_output() as file:
        for block in _split_bytes(table):
            digest.update(block)
            file.write(block)
    return digest.hexdigest()


def _split_bytes(table: ParameterTable) -> list[memoryview]:
    """Return writable views of the table's bytes, in blocks of `_IO_BLOCK_BYTES`."""
    view = table.values.data.cast("B")
    return [view[start : start + _IO_BLOCK_BYTES] for start in range(0, len(view), _IO_BLOCK_BYTES)]
