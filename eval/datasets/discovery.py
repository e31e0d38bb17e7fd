"""Resolving the paths, globs and catalog names in the `eval` settings to dataset files."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from lexmill.errors import InputError
from lexmill.eval.datasets.catalog import DATA_DIRECTORY, load_catalog
from lexmill.io.codecs import get_codec
from lexmill.io.path import StoragePath
from lexmill.storage.file_discovery import find_sources

BUILT_IN_ANALOGIES = ("builtin-en", "builtin-ko")

_DOCUMENTATION_PATTERN = r"readme|licen[cs]e|\.md$"


class DatasetFiles(NamedTuple):
    """The files that one entry of a setting resolves to."""

    name: str | None
    """The built-in or catalog name, or None if the entry is a path."""
    files: dict[str, StoragePath]
    """By file stem; or by `name`, if that resolves to one file."""


def is_dataset_name(entry: str) -> bool:
    """Return whether `entry` is a built-in name, or a catalog name that no local path shadows."""
    is_public = entry.lower() in load_catalog() and not os.path.exists(entry)
    return is_public or entry in BUILT_IN_ANALOGIES


def find_dataset_files(
    task_name: str, entry: str, ignored_files: str | None = None
) -> DatasetFiles:
    """Resolve `entry`. In a directory, skip documentation and names that match `ignored_files`."""
    if entry in BUILT_IN_ANALOGIES and task_name == "analogies":
        path = DATA_DIRECTORY / f"{entry.removeprefix('builtin-')}.txt"
        return DatasetFiles(entry, {entry: StoragePath.parse_path(path)})
    if entry in BUILT_IN_ANALOGIES or not is_dataset_name(entry):
        name, paths = None, _list_matching_files(task_name, entry, ignored_files)
    else:
        name, paths = entry.lower(), _list_cached_files(task_name, entry.lower())
    if name and len(paths) == 1:
        return DatasetFiles(name, {name: paths[0]})
    return DatasetFiles(name, _index_by_name((get_stem(path), path) for path in paths))


def index_files(entries: list[DatasetFiles]) -> dict[str, StoragePath]:
    """Return the files of all `entries` by name. Raise `InputError` if two share a name."""
    return _index_by_name(item for entry in entries for item in entry.files.items())


def get_stem(path: StoragePath) -> str:
    """Return the file name without its compression suffix and its format suffix."""
    return PurePath(PurePath(path.name).stem if get_codec(path.name) else path.name).stem


def _index_by_name(named_paths: Iterable[tuple[str, StoragePath]]) -> dict[str, StoragePath]:
    files: dict[str, StoragePath] = {}
    for name, path in named_paths:
        if (other := files.setdefault(name, path)) != path:
            raise InputError(f"{other} and {path} share the name {name!r}; rename one")
    return files


def _list_cached_files(task_name: str, name: str) -> list[StoragePath]:
    """Return the verified files of the catalog dataset `name`. Never downloads."""
    dataset = load_catalog()[name]
    if dataset.kind != task_name:
        raise InputError(
            f"{name} is a dataset for {dataset.kind}; for {task_name}, {_format_choices(task_name)}"
        )
    if dataset.list_missing_files():
        raise InputError(
            f"{name} is not in the cache, {dataset.directory}; run: lexmill fetch {name}"
        )
    return [StoragePath.parse_path(dataset.get_cache_path(file)) for file in dataset.files]


def _list_matching_files(
    task_name: str, entry: str, ignored_files: str | None
) -> list[StoragePath]:
    """Return the files that the path or glob `entry` matches."""
    try:
        paths = [source.path for source in find_sources([entry])]
    except InputError as error:
        if re.fullmatch(r"[\w-]+", entry):  # may be a misspelt catalog name
            raise InputError(f"{error}, or {_format_choices(task_name)}") from None
        raise
    if StoragePath.parse_path(entry).is_directory():
        pattern = "|".join(filter(None, [_DOCUMENTATION_PATTERN, ignored_files]))
        paths = [path for path in paths if not re.search(pattern, path.name.lower())]
    if not paths:
        raise InputError(f"{entry} holds only documentation or metadata; name a dataset file")
    return paths


def _format_choices(task_name: str) -> str:
    """Return the part of an error message that lists the catalog's datasets for a task."""
    names = (name for name, dataset in load_catalog().items() if dataset.kind == task_name)
    return f"name one of {', '.join(names)}"
