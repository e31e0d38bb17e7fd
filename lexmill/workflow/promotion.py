"""The public functions `promote`, `pin`, `unpin` and `accept`, which change only the index."""

import msgspec
from msgspec.structs import replace

from lexmill.config import Settings
from lexmill.errors import DamagedError, GateError, InputError
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.storage.run_directory import RunDirectory
from lexmill.workflow.maintenance import find_corrupt_file
from lexmill.workflow.metrics import reset_best_scores
from lexmill.workflow.publish import delete_unreferenced_reports
from lexmill.workflow.saved_settings import SavedSettings, save_settings


@translate_os_errors("promote the candidate")
def promote(out: PathLike, *, force: bool = False) -> str:
    """Publish the candidate of `out` with its search index, report and settings; return its path.

    `force` promotes a candidate that was gated against a version that is no longer current.
    """
    unlocked = RunDirectory.from_path(out)
    if not unlocked.is_initialized:  # locking would create `out`
        raise InputError(f"{out} holds no candidate; give the directory that `lexmill run` wrote")
    with unlocked.acquire_lock() as directory:
        if not (candidate := directory.models.get_candidate()):
            raise InputError(
                f"{out} holds no candidate; create one with `lexmill run --no-publish`"
            )
        notes, entries = candidate.notes, directory.models.list_entries()
        if entries and notes.replaces != entries[0].name:
            if not force:
                raise GateError(
                    f"{candidate.name} passed the gate against {notes.replaces}, and now"
                    f" {entries[0].name} is current; run again with --no-publish, or use --force"
                )
            notes = replace(notes, best=reset_best_scores(candidate.name, notes.scores))
        if message := find_corrupt_file(path := directory.models.directory / candidate.name):
            raise DamagedError(f"{candidate.name} was not promoted, since {message}")
        settings = msgspec.convert(notes.saved_settings, SavedSettings)
        keep_count = int(settings.policy.get("publish.keep") or Settings().publish.keep)
        # A candidate may be an earlier version that is still retained.
        is_pinned = any(entry.name == candidate.name and entry.notes.pinned for entry in entries)
        notes = replace(notes, pinned=is_pinned, replaces=None, saved_settings={})
        # Settings first: after a kill between the two writes, `promote` can be repeated.
        save_settings(directory, settings)
        models = RunDirectory(directory.root, keep_count, directory.check_lock).models
        models.publish_version(replace(candidate, notes=notes))
        models.delete_unindexed()
        delete_unreferenced_reports(directory)
        directory.prepared.prune_index()
        return path.location


def pin(out: PathLike, version: str) -> str:
    """Exempt `version`, with its shards and report, from `publish.keep`; return its path."""
    return _set_pinned(out, version, is_pinned=True)


def unpin(out: PathLike, version: str) -> str:
    """Undo `pin`, so that the next publication may delete `version`; return its path."""
    return _set_pinned(out, version, is_pinned=False)


@translate_os_errors("accept the baseline")
def accept(out: PathLike) -> str:
    """Make the published model the best version for `gate.max_drop`; return its path."""
    RunDirectory.from_path(out).get_current_model()  # before locking, which creates `out`
    with RunDirectory.from_path(out).acquire_lock() as directory:
        entry = directory.get_current_model()
        best = reset_best_scores(entry.name, entry.notes.scores)
        directory.models.update_entry(replace(entry, notes=replace(entry.notes, best=best)))
        return (directory.models.directory / entry.name).location


@translate_os_errors("update the index")
def _set_pinned(out: PathLike, version: str, *, is_pinned: bool) -> str:
    RunDirectory.from_path(out).get_current_model()  # before locking, which creates `out`
    with RunDirectory.from_path(out).acquire_lock() as directory:
        models = directory.models
        entries = {entry.name: entry for entry in models.list_entries()}
        if not (entry := entries.get(version)):
            raise InputError(
                f"{out} has no published version {version}; choose from {', '.join(entries)}"
            )
        if is_pinned and (message := find_corrupt_file(models.directory / version)):
            raise DamagedError(f"{version} was not pinned, since {message}")
        models.update_entry(replace(entry, notes=replace(entry.notes, pinned=is_pinned)))
        return (models.directory / version).location
