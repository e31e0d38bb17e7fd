"""The check that an output does not overwrite a command's inputs, a model, or a model's corpus."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from lexmill.errors import DamagedError, InputError
from lexmill.io.path import PathLike, StoragePath
from lexmill.storage.locks import LOCK_FILE
from lexmill.storage.manifest import MANIFEST_FILE
from lexmill.storage.prepared_corpus import VOCAB_FILE
from lexmill.storage.run_directory import RunDirectory, is_run_output


class _RecordedInput(msgspec.Struct):
    name: str
    path: str | None = None
    """Absolute. Records of 0.1.0 have only `name`, relative to the run's working directory."""
    size: int | None = None


class _RecordedInputs(msgspec.Struct):
    """The only field of a run record that this module reads."""

    inputs: list[_RecordedInput] = []


def validate_output(output: StoragePath, inputs: Iterable[PathLike]) -> None:
    """Raise `InputError` if writing `output` would destroy data that the command depends on.

    Each of `inputs` is a file, a run directory or a version directory. Symbolic and hard links
    count as the file that they refer to.
    """
    if _is_model_file(output) or _is_model_file(output.real_path):
        raise InputError(f"{output} is one of a run directory's own files; choose another output")
    if not output.get_info().is_file:
        return
    for source in map(StoragePath.parse_path, inputs):
        if _is_same_file(output, source):
            raise InputError(f"{output} is this command's input {source}; choose another output")
        for recorded in _read_recorded_inputs(source):
            if _is_recorded_input(output, recorded):
                raise InputError(
                    f"{output} is the corpus file {recorded.name} of {source};"
                    " choose another output path"
                )


def _is_model_file(path: StoragePath) -> bool:
    """Return whether `path` belongs to a run directory, or to a version copied out of one."""
    if path.name == LOCK_FILE or is_run_output(path):
        return True
    parent = path.parent
    if not ((parent / MANIFEST_FILE).exists() and (parent / VOCAB_FILE).exists()):
        return False
    with suppress(DamagedError):
        return path.name in (MANIFEST_FILE, *(parent / MANIFEST_FILE).read_json(_FileList).files)
    return True


class _FileList(msgspec.Struct):
    """The only field of a manifest that this module reads."""

    files: dict[str, object]


def _is_same_file(first: StoragePath, second: StoragePath) -> bool:
    with suppress(OSError, ValueError):  # one is missing, or is a URL
        return os.path.samefile(first.location, second.location)
    return first == second


def _read_recorded_inputs(source: StoragePath) -> Iterator[_RecordedInput]:
    """Yield the inputs of every kept run of the run directory that is or contains `source`."""
    if not source.is_directory():
        return
    source = source.real_path
    root = source.parent.parent if is_run_output(source) else source
    seen = set()
    for path in RunDirectory(root).records.list_children():
        with suppress(DamagedError):
            for recorded in path.read_json(_RecordedInputs).inputs:
                if (identity := msgspec.structs.astuple(recorded)) not in seen:
                    seen.add(identity)
                    yield recorded


def _is_recorded_input(output: StoragePath, recorded: _RecordedInput) -> bool:
    """Return whether `output` is the corpus file `recorded`, even if that has been moved."""
    if _is_same_file(output, StoragePath(recorded.path or recorded.name)):
        return True
    if recorded.path and os.path.lexists(recorded.path):
        return False
    paths = (output.location, output.real_path.location)
    suffix = "/" + recorded.name.rpartition("../")[2]
    if not recorded.path and any(path.endswith(suffix) for path in paths):
        return True  # the run's working directory is unknown, and the file may have grown since
    # The corpus may have moved, so compare the file name and the size.
    name = recorded.name.rpartition("/")[2]
    return name in (output.name, output.real_path.name) and output.get_info().size == recorded.size
