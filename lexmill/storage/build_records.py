"""Build records: what a version was built from. The field names are stored JSON keys.

They hold paths and machine details, so they are kept in `builds/`, outside the version
directories, whose bytes do not depend on where they were built.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec

from lexmill.errors import DamagedError
from lexmill.io.path import StoragePath
from lexmill.storage.content_hashes import InputFile
from lexmill.storage.manifest import VersionedStruct, read_versioned_json, write_versioned_json
from lexmill.storage.version_entry import VERSION_PATTERN, VersionEntry
from lexmill.storage.version_store import VersionStore

BUILDS_DIRECTORY = "builds"


class Environment(msgspec.Struct, frozen=True):
    """The software and the processor that ran a stage."""

    versions: dict[str, str]
    cpu: str
    cpu_features: list[str]


class InitialModelReference(msgspec.Struct, frozen=True):
    """The model in `train.init_from`."""

    digest: str
    """A hash of the model's contents."""
    path: str
    """Its version directory or vector file, at the time of the build."""
    file: InputFile | None = None
    """Set for a vector file."""


class StoredRotation(msgspec.Struct, frozen=True):
    """The rotation that `publish.align` applied."""

    aligned_to: str
    matrix: bytes
    """(dim, dim) little-endian float32, in row-major order."""


class DataBuild(VersionedStruct, frozen=True, kw_only=True):
    """The origin of training data: prepared shards, or a taxonomy's edge list."""

    fingerprint: str
    """The `lookup_key` of the prepared version's manifest, or a hash of the edge list."""
    inputs: list[InputFile]
    """In corpus order."""
    is_in_memory: bool = False
    """The documents were given in memory, so `inputs` names a deleted temporary file."""
    initial_model: InitialModelReference | None = None
    """The model whose words and phrases the shards inherited."""
    environment: Environment


class ModelBuild(VersionedStruct, frozen=True, kw_only=True):
    """Everything that is needed to rebuild a model version."""

    fingerprint: str
    """The `lookup_key` of the model's manifest."""
    settings: dict[str, dict[str, Any]]
    environment: Environment
    data: DataBuild | None
    """None if the shards have no build record, as with those of lexmill 0.1.0."""
    initial_model: InitialModelReference | None = None
    rotation: StoredRotation | None = None
    stopped_at_epoch: int | None = None
    """Set if an `on_epoch` callback ended training before the last epoch."""
    reproduces: str | None = None
    """The path of the original version, if `reproduce` built this one."""


def read_build_record[B: (DataBuild, ModelBuild)](
    store: VersionStore, entry: VersionEntry, record_type: type[B]
) -> B | None:
    """Return the record of the version `entry`, or None if it has none."""
    if not (path := _get_record_directory(store) / f"{entry.name}.json").exists():
        return None
    record = read_versioned_json(path, record_type)
    # A writer without build records may have reused the name of a deleted version.
    return record if record.fingerprint == store.read_manifest(entry).lookup_key else None


def find_current_record[B: (DataBuild, ModelBuild)](
    store: VersionStore, record_type: type[B]
) -> B | None:
    """Return the record of the current version, or None if it is missing or corrupt."""
    with suppress(DamagedError):
        if entry := store.get_current():
            return read_build_record(store, entry, record_type)
    return None


def write_build_record(store: VersionStore, name: str, record: DataBuild | ModelBuild) -> None:
    """Write the record of the draft `name`, which must not be published before this returns."""
    directory = _get_record_directory(store).create_directory()
    write_versioned_json(directory / f"{name}.json", record)


def prune_build_records(store: VersionStore) -> None:
    """Delete the records of deleted versions. Requires the run directory's lock."""
    retained = {f"{version.name}.json" for version in store.list_version_directories()}
    directory = _get_record_directory(store)
    for path in directory.list_children():
        if re.fullmatch(rf"{VERSION_PATTERN}\.json", path.name) and path.name not in retained:
            path.delete_tree()
    directory.delete_temporary_files()


def _get_record_directory(store: VersionStore) -> StoragePath:
    return store.directory.parent / BUILDS_DIRECTORY / store.directory.name
