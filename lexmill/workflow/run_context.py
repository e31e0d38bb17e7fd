"""The state of a command that writes to a run directory: its lock, settings and record."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from msgspec import to_builtins

from lexmill.config import Settings
from lexmill.errors import DamagedError
from lexmill.storage.build_records import prune_build_records
from lexmill.storage.run_directory import RunDirectory
from lexmill.workflow.records import RunRecord, record_run
from lexmill.workflow.saved_settings import ResolvedSettings, SavedSettings, save_settings


@dataclass(frozen=True)
class RunContext:
    """What every stage receives while a command holds the lock on `directory`."""

    directory: RunDirectory
    settings: Settings
    record: RunRecord
    force: bool = False
    """Publish even if the gate rejects the model."""
    publish: bool = True
    """False keeps the new version as a candidate."""
    to_save: SavedSettings | None = None
    """The settings to save when the version is published."""


@contextmanager
def start_run(
    command: str,
    directory: RunDirectory,
    resolved: ResolvedSettings,
    force: bool = False,
    publish: bool = True,
) -> Iterator[RunContext]:
    """Lock and record the run. If it succeeds, save its settings and delete unreferenced shards."""
    with (
        directory.acquire_lock(resolved.settings.publish.keep) as locked,
        record_run(command, locked, resolved.settings) as record,
    ):
        yield RunContext(locked, resolved.settings, record, force, publish, resolved.to_save)
        with suppress(DamagedError):
            if locked.prepared.get_current():  # a taxonomy has no shards
                record.counts = to_builtins(locked.open_current_prepared().manifest.totals)
        if publish:  # `promote` saves the settings of a candidate
            save_settings(locked, resolved.to_save)
        locked.prepared.prune_index()
        prune_build_records(locked.prepared)
        prune_build_records(locked.models)
