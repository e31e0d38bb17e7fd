"""An output directory of Parquet files that pyarrow, DuckDB and Spark read as one table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lexmill.errors import InputError
from lexmill.io.path import PathLike, StoragePath
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.locks import LockCheck, acquire_lock

# Those readers skip names that begin with a period or an underscore.
_CACHE_DIRECTORY = ".lexmill-cache"
_SUCCESS_FILE = "_SUCCESS"
_PART_NAME = re.compile(r"part-\d{6,}\.parquet")


@dataclass(frozen=True)
class ParquetDataset:
    """A locked output directory."""

    root: StoragePath
    check_lock: LockCheck

    @property
    def cache_directory(self) -> StoragePath:
        return self.root / _CACHE_DIRECTORY

    def validate_sources(self, sources: list[SourceFile]) -> None:
        """Raise `InputError` if one of `sources` is a file that `publish_parts` would replace."""
        root = self.root.real_path
        for source in sources:
            path = source.path.real_path
            if path.parent == root and _PART_NAME.fullmatch(path.name):
                raise InputError(
                    f"the corpus file {source.name} is in the output directory {self.root};"
                    " choose an output directory outside the corpus"
                )

    def publish_parts(self, paths: list[StoragePath], summary: object) -> None:
        """Replace the table by copies of `paths`. `_SUCCESS` holds `summary` once it is whole."""
        self.check_lock()
        (self.root / _SUCCESS_FILE).delete_tree()
        targets = [self.root / f"part-{index:06d}.parquet" for index in range(len(paths))]
        for path, target in zip(paths, targets, strict=True):
            data = path.read_bytes()
            # An unchanged part keeps its modification time, by which later jobs cache it.
            if target.get_info().size != len(data) or target.read_bytes() != data:
                target.write_bytes(data, durable=True)
        for path in set(self.root.list_children()).difference(targets):
            if _PART_NAME.fullmatch(path.name):
                path.delete_tree()
        self.root.delete_temporary_files()
        (self.root / _SUCCESS_FILE).write_json(summary, durable=True)


@contextmanager
def open_dataset(directory: PathLike) -> Iterator[ParquetDataset]:
    """Lock `directory`, which must be new, empty or an earlier output of this kind."""
    root = StoragePath.parse_path(directory)
    if root.get_info().is_file:
        raise InputError(f"{root} is a file; give a directory")
    names = [path.name for path in root.list_children()]
    visible_names = [name for name in names if not name.startswith(".")]
    if visible_names and _CACHE_DIRECTORY not in names:
        raise InputError(
            f"{root} already contains {visible_names[0]}; give a new or empty output directory"
        )
    with acquire_lock((root / _CACHE_DIRECTORY).create_directory()) as check_lock:
        yield ParquetDataset(root, check_lock)
