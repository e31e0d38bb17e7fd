"""Deciding whether a stored version makes training unnecessary. Nothing here writes.

A version is reused only if its fingerprint matches, which an upgrade of lexmill prevents. A
rollback must outlast an upgrade, so withdrawn versions are also compared by their provenance.
"""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lexmill.config import PREPARE_SECTIONS
from lexmill.config.loading import flatten_settings
from lexmill.config.sections.file_selection import FileSelectionSettings
from lexmill.errors import DamagedError
from lexmill.storage.version_entry import Provenance, VersionEntry
from lexmill.workflow.records import RunRecord, iterate_model_records, list_input_digests
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.saved_settings import INIT_FROM_KEY, select_non_defaults, select_sections
from lexmill.workflow.task import TrainingTask


def find_equivalent_version(context: RunContext, task: TrainingTask) -> VersionEntry | None:
    """Return the intact or withdrawn version that `task` would reproduce, or None if it is stale.

    A withdrawn entry of lexmill 0.1.0 is returned with its provenance filled in.
    """
    models = context.directory.models
    # A model that depends on its baseline can be reused only while it is current.
    search_depth = 1 if task.depends_on_baseline else context.settings.publish.keep
    if entry := models.find_by_fingerprint(task.fingerprint, search_depth=search_depth):
        return entry
    for entry in models.list_entries():
        if not entry.withdrawn:
            continue
        stored = entry.notes.provenance or _recover_provenance(context, task, entry)
        if stored and is_same_request(stored, create_provenance(context, task)):
            return replace(entry, notes=replace(entry.notes, provenance=stored))
    return None


def create_provenance(context: RunContext, task: TrainingTask) -> Provenance:
    """Describe the input of `task`, and the settings of this run that affect its model."""
    # In-memory documents are read with other `corpus` settings than those of the run.
    shard_settings = task.prepared.manifest.settings if task.prepared else {}
    return _build_provenance(context.record, task, shard_settings)


def _build_provenance(
    record: RunRecord, task: TrainingTask, manifest_settings: dict[str, dict[str, Any]]
) -> Provenance:
    """Take the settings from `record`, with the prepare sections of `manifest_settings` on top."""
    recorded = flatten_settings(record.settings)
    for key in FileSelectionSettings.model_fields:  # the input digests cover their effect
        recorded.pop(f"corpus.{key}", None)
    recorded |= select_sections(flatten_settings(manifest_settings), PREPARE_SECTIONS)
    settings = select_sections(recorded, [*PREPARE_SECTIONS, *task.sections])
    settings["publish.align"] = recorded["publish.align"]
    settings[INIT_FROM_KEY] = task.initial_model.fingerprint_key
    overridden = sorted(select_non_defaults(settings))
    return Provenance(task.data_digest, task.input_digests, record.versions, settings, overridden)


def is_same_request(previous: Provenance, current: Provenance) -> bool:
    """Return whether two runs had the same corpus and the same user settings.

    A setting that both runs left at its default is equal, even if the default has changed.
    """
    keys = {*previous.overridden_keys, *current.overridden_keys}
    if previous.data_digest == current.data_digest:
        keys = {key for key in keys if key.partition(".")[0] not in PREPARE_SECTIONS}
    elif previous.versions == current.versions:
        return False  # only an upgrade can turn the same input into other training data
    elif set(previous.input_digests).isdisjoint(current.input_digests):
        return False
    return all(previous.settings.get(key) == current.settings.get(key) for key in keys)


def _recover_provenance(
    context: RunContext, task: TrainingTask, entry: VersionEntry
) -> Provenance | None:
    """Build the provenance of an entry of lexmill 0.1.0 from its latest run record, if any."""
    for record in iterate_model_records(context.directory):
        if (fingerprint := record.fingerprints["model"]) == entry.notes.fingerprint:
            # The record holds the initial model's path, not its digest.
            if record.settings["train"]["init_from"] != context.settings.train.init_from:
                return None
            manifest_settings = {}
            if task.prepared:
                with suppress(DamagedError):  # the user may have deleted the version
                    manifest_settings = context.directory.models.read_manifest(entry).settings
            return replace(
                _build_provenance(record, task, manifest_settings),
                data_digest=entry.notes.shards,
                input_digests=[*list_input_digests(record), fingerprint],
            )
    return None
