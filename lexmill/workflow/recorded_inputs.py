"""Finding the input files and the initial model of a build record, by their content hashes."""

import os
from contextlib import suppress
from dataclasses import replace

from lexmill.errors import InputError
from lexmill.io.path import PathLike, StoragePath
from lexmill.storage.build_records import InitialModelReference
from lexmill.storage.content_hashes import InputFile, hash_sources
from lexmill.storage.file_discovery import SourceFile, find_sources
from lexmill.storage.run_directory import RunDirectory
from lexmill.workflow.initial_model import InitialModelSource, compute_model_digest

type SearchPaths = PathLike | list[PathLike] | None


def locate_input_files(
    files: list[InputFile], search_paths: SearchPaths
) -> tuple[list[SourceFile], list[str]]:
    """Return a source for each of `files` that is intact, and a message for each other one.

    Every file is read in full. One that is missing or changed is looked for in `search_paths`.
    """
    present = [
        SourceFile(file.name, path, *status)
        for file in files
        if (status := (path := StoragePath(file.path)).stat_file())
    ]
    hashed = {(file.path, file.xxh3_128): source for source, file in _hash_pairs(present)}
    lost_sizes = {file.size for file in files if (file.path, file.xxh3_128) not in hashed}
    moved = {}
    if lost_sizes and search_paths:
        patterns = [search_paths] if isinstance(search_paths, str | os.PathLike) else search_paths
        candidates = [source for source in find_sources(patterns) if source.size in lost_sizes]
        moved = {file.xxh3_128: source for source, file in _hash_pairs(candidates)}
    sizes, sources, differences = {s.path.location: s.size for s in present}, [], []
    for file in files:
        if source := hashed.get((file.path, file.xxh3_128)) or moved.get(file.xxh3_128):
            sources.append(replace(source, name=file.name))
        elif file.path not in sizes:
            differences.append(f"the input {file.path} is missing")
        else:
            differences.append(
                f"the input {file.path} has other contents ({sizes[file.path]:,} bytes;"
                f" it had {file.size:,})"
            )
    return sources, differences


def locate_initial_model(
    reference: InitialModelReference | None, directory: RunDirectory, search_paths: SearchPaths
) -> InitialModelSource:
    """Return the model of `reference`: at its recorded path, or else a version of `directory`."""
    if not reference:
        return InitialModelSource()
    if reference.file:
        sources, differences = locate_input_files([reference.file], search_paths)
        if differences:
            raise InputError(f"the version cannot be rebuilt: train.init_from: {differences[0]}")
        return InitialModelSource(reference.digest, sources[0].path, file=reference.file)
    for version in (StoragePath(reference.path), *directory.models.list_version_directories()):
        with suppress(InputError):
            if compute_model_digest(version) == reference.digest:
                return InitialModelSource(reference.digest, version)
    raise InputError(
        f"the version cannot be rebuilt: it continued the model {reference.path}"
        " (train.init_from), which has been deleted or replaced; restore that directory, and use"
        " `lexmill pin` to retain such versions"
    )


def _hash_pairs(sources: list[SourceFile]) -> list[tuple[SourceFile, InputFile]]:
    return list(zip(sources, hash_sources(sources), strict=True))
