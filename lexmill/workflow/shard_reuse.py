"""Reusing token shards: in another run directory, or with other subsampling settings.

The trainer subsamples, so `vocab.subsample` and its rule affect one column of the vocabulary only.
A derived version has hard links to the other files, or copies where a link is impossible, and so
outlives the version that it came from.
"""

import logging
import os
import shutil
import time
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lexmill.config import PREPARE_SECTIONS, Settings, VocabSettings
from lexmill.errors import InputError
from lexmill.io.path import StoragePath
from lexmill.storage.build_records import DataBuild, find_current_record, write_build_record
from lexmill.storage.manifest import (
    MANIFEST_FILE,
    FileChecksum,
    compute_checksum,
    compute_fingerprint,
    verify_checksums,
    write_versioned_json,
)
from lexmill.storage.prepared_corpus import VOCAB_FILE, VOCAB_SCHEMA, PreparedCorpus, create_parquet
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VersionEntry
from lexmill.workflow.fixed_vocabulary import resolve_fixed_vocabulary
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.saved_settings import (
    _OWN_DIRECTORY,
    INIT_FROM_KEY,
    SavedSettings,
    read_saved_settings,
    select_sections,
)

log = logging.getLogger(__name__)

SUBSAMPLING_KEYS = ("subsample", "subsample_rule")
"""The keys of the `vocab` section that do not affect the shards."""
_COPY_BUFFER_BYTES = 8 << 20


def dump_shard_settings(settings: Settings) -> dict[str, dict[str, Any]]:
    """Return the prepare sections without `SUBSAMPLING_KEYS`."""
    sections = resolve_fixed_vocabulary(settings).settings.dump_sections(*PREPARE_SECTIONS)
    for key in SUBSAMPLING_KEYS:
        del sections["vocab"][key]
    return sections


def find_subsampling_changes(settings: Settings, prepared: PreparedCorpus) -> dict[str, Any]:
    """Return the values of `SUBSAMPLING_KEYS` in `settings` that differ from `prepared`'s."""
    values, stored = settings.vocab.model_dump(mode="json"), prepared.manifest.settings["vocab"]
    return {key: values[key] for key in SUBSAMPLING_KEYS if values[key] != stored[key]}


def validate_shard_settings(settings: Settings, prepared: PreparedCorpus) -> None:
    """Raise `InputError` if `settings` require other shards than those of `prepared`."""
    stored, root = prepared.manifest.settings, prepared.directory.parent.parent
    for section, values in dump_shard_settings(settings).items():
        for key, value in values.items():
            if value != stored.get(section, {}).get(key, value):
                raise InputError(
                    f"{section}.{key} = {value!r}, but {root} was prepared with"
                    f" {stored[section][key]!r}; use `lexmill run`, or prepare it again"
                )


def read_experiment_settings(source: RunDirectory, target: RunDirectory) -> SavedSettings | None:
    """Return the settings that a new `target` inherits from `source`, or None if it has its own.

    It inherits the model and `eval` settings, but not the gate or the publishing policy.
    """
    if target.root.real_path == source.root.real_path or target.settings_file.exists():
        return None
    saved = read_saved_settings(source)
    for layer in (saved.config, saved.run_overrides, saved.train_overrides):
        if layer.get(INIT_FROM_KEY) == _OWN_DIRECTORY:
            layer[INIT_FROM_KEY] = source.root.location
    return replace(saved, policy=select_sections(saved.policy, ["eval"]))


def reuse_shards(context: RunContext, source: RunDirectory, settings: Settings) -> PreparedCorpus:
    """Make `source`'s latest shards current in this run's directory, subsampled by `settings`.

    `source` is the run's own directory, or another one, which is neither locked nor modified.
    """
    return source.prepared.read_with_retry(lambda: _derive_version(context, source, settings))


def _derive_version(
    context: RunContext, source: RunDirectory, settings: Settings
) -> PreparedCorpus:
    start_time, store = time.perf_counter(), context.directory.prepared
    prepared = source.open_current_prepared()
    validate_shard_settings(settings, prepared)
    manifest, changes = prepared.manifest, find_subsampling_changes(settings, prepared)
    if source.root.real_path == context.directory.root.real_path and not changes:
        return prepared
    if store.find_by_fingerprint(manifest.lookup_key):
        current = context.directory.open_current_prepared()
        has_same_shards = _get_shard_checksums(current) == _get_shard_checksums(prepared)
        if has_same_shards and not find_subsampling_changes(settings, current):
            return current
    verify_checksums(prepared.directory, manifest)
    entries = {entry.name: entry for entry in source.prepared.list_entries()}
    build = find_current_record(source.prepared, DataBuild)
    with store.create_draft() as draft:
        for name in manifest.files:
            if not (changes and name == VOCAB_FILE):
                _link_or_copy(prepared.directory / name, draft / name)
        if changes:
            log.info("rewriting the vocabulary for vocab.%s", " and vocab.".join(changes))
            _rewrite_vocabulary(prepared, draft / VOCAB_FILE, settings.vocab)
            vocab_settings = manifest.settings["vocab"] | changes
            manifest = replace(
                manifest,
                request=manifest.lookup_key,
                fingerprint=compute_fingerprint(manifest.lookup_key, vocab_settings),
                settings=manifest.settings | {"vocab": vocab_settings},
                files=manifest.files | {VOCAB_FILE: compute_checksum(draft / VOCAB_FILE)},
            )
        write_versioned_json(draft / MANIFEST_FILE, manifest)
        if (entry := entries.get(prepared.directory.name)) is None or (
            build and build.fingerprint != manifest.lookup_key
        ):
            raise FileNotFoundError(f"{prepared.directory} was replaced while it was being read")
        if build:
            write_build_record(store, draft.name, build)
        context.record.seconds["prepare"] = seconds = time.perf_counter() - start_time
        store.publish_version(VersionEntry(draft.name, {"prepare": seconds}, entry.notes))
    return context.directory.open_current_prepared()


def _get_shard_checksums(prepared: PreparedCorpus) -> dict[str, FileChecksum]:
    return {name: value for name, value in prepared.manifest.files.items() if name != VOCAB_FILE}


def _rewrite_vocabulary(
    prepared: PreparedCorpus, path: StoragePath, settings: VocabSettings
) -> None:
    """Write the vocabulary of `prepared` to `path`, with the bytes that `prepare` would write."""
    from lexmill.pipelines.prepare.vocabulary import compute_discard_probability

    table = prepared.read_vocabulary(*VOCAB_SCHEMA.names).combine_chunks()
    probabilities = compute_discard_probability(table["frequency"].to_numpy(), settings)
    index = VOCAB_SCHEMA.get_field_index("discard_probability")
    with create_parquet(path, VOCAB_SCHEMA) as writer:
        writer.write_table(table.set_column(index, VOCAB_SCHEMA.field(index), [probabilities]))


def _link_or_copy(source: StoragePath, target: StoragePath) -> None:
    """Create `target` as a hard link to `source`, or as a copy on another device or in a bucket."""
    target.parent.create_directory()
    if source.is_local and target.is_local:
        with suppress(OSError):
            return os.link(source.location, target.location)
    with source.open_input() as reader, target.write_atomically(durable=True) as writer:
        shutil.copyfileobj(reader, writer, _COPY_BUFFER_BYTES)
