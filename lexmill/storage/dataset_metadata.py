"""Files in a data set's directory that are not its data: cards, state files and stale parts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

import msgspec
import pyarrow.parquet as pq

from lexmill.errors import InputError
from lexmill.io.codecs import READ_ERRORS, get_format_suffix
from lexmill.io.path import StoragePath
from lexmill.storage.exclusions import Exclusion

_TABLE_SUFFIXES = {"parquet", "arrow", "jsonl", "ndjson", "json", "csv", "tsv"}
_METADATA_NAME = re.compile(
    r"""(?: readme | licen[cs]e | citation | changelog )(?: \.(?: md | txt | rst | cff ))?
    | dataset_(?: infos? | dict )\.json | state\.json | .*\.py""",
    re.IGNORECASE | re.VERBOSE,
)
# The Hugging Face cache keeps a repository's bookkeeping beside its `snapshots`.
_CACHE_FILE = re.compile(r"/datasets--[^/]+/(?:blobs|refs)/")
_SPARK_PART = re.compile(r"part-\d{5}")
_TRANSACTION_ID = re.compile(r"-tid-(\d+)-")


class _DatabricksCommit(msgspec.Struct):
    removed: list[str] = []


class _DeltaFile(msgspec.Struct):
    path: str
    deletion_vector: object = msgspec.field(name="deletionVector", default=None)


class _DeltaAction(msgspec.Struct):
    add: _DeltaFile | None = None
    remove: _DeltaFile | None = None


def find_non_data_files(files: list[StoragePath]) -> dict[str, Exclusion]:
    """Return the locations of those `files` that are not a table's data.

    A README may be a document in a corpus of text, so it is metadata only among tables. One
    Python file is a loading script; several are documents.
    """
    metadata, parts = set[str](), list[StoragePath]()
    has_table = has_text = False
    for file in files:
        name = file.name
        if _METADATA_NAME.fullmatch(name) or _CACHE_FILE.search(file.location):
            metadata.add(file.location)
        elif not has_text:
            has_text = get_format_suffix(name) not in _TABLE_SUFFIXES
            has_table = True
        if _SPARK_PART.match(name):
            parts.append(file)
    exclusions = {}
    if has_table and not has_text and sum(name.endswith(".py") for name in metadata) <= 1:
        exclusions = {
            location: Exclusion.METADATA
            for location in metadata
            if not location.endswith("/state.json")
            or location.removesuffix("state.json") + "dataset_info.json" in metadata
        }
    return exclusions | dict.fromkeys(_find_stale_parts(parts), Exclusion.STALE_PART)


def _find_stale_parts(parts: list[StoragePath]) -> Iterator[str]:
    """Yield the `parts` that a Databricks or Delta Lake log shows to be removed or uncommitted."""
    parts_by_directory: dict[str, list[StoragePath]] = {}
    for part in parts:
        parts_by_directory.setdefault(part.parent.location, []).append(part)
    live_files: dict[str, set[str] | None] = {}
    for location, siblings in parts_by_directory.items():
        directory = StoragePath(location)
        if any(_TRANSACTION_ID.search(part.name) for part in siblings):
            yield from _find_stale_databricks_parts(directory, siblings)
        while "=" in directory.name:  # a partition such as day=1
            directory = directory.parent
        if directory.location not in live_files:
            live_files[directory.location] = _replay_delta_log(directory)
        if (live := live_files[directory.location]) is not None:
            yield from (part.location for part in siblings if part.location not in live)


def _find_stale_databricks_parts(directory: StoragePath, parts: list[StoragePath]) -> Iterator[str]:
    markers = {path.name: path for path in directory.list_children() if path.name.startswith("_")}
    removed: set[str] = set()
    for name, marker in markers.items():
        if name.startswith("_committed_"):
            with suppress(msgspec.DecodeError):  # a marker that is still being written
                removed.update(
                    msgspec.json.decode(marker.read_bytes(), type=_DatabricksCommit).removed
                )
    for part in parts:
        transaction = match[1] if (match := _TRANSACTION_ID.search(part.name)) else ""
        is_pending = (
            f"_started_{transaction}" in markers and f"_committed_{transaction}" not in markers
        )
        if is_pending or part.name in removed:
            yield part.location


def _replay_delta_log(table: StoragePath) -> set[str] | None:
    """Return the locations of the files in a Delta table's latest version, or None."""
    log_files = sorted((table / "_delta_log").list_children(), key=lambda path: path.name)
    if not (commits := [path for path in log_files if re.fullmatch(r"\d{20}\.json", path.name)]):
        return None
    live: dict[str, _DeltaFile] = {}
    try:
        if int(commits[0].name[:20]):  # earlier commits have expired, so start at a checkpoint
            checkpoints = [
                path for path in log_files if re.search(r"\.checkpoint\.[\d.]*parquet$", path.name)
            ]
            if not checkpoints:
                raise ValueError("it has neither its first commit nor a classic checkpoint")
            version = checkpoints[0].name[:20]
            commits = [path for path in commits if path.name[:20] > version]
            for path in checkpoints:
                if path.name.startswith(version):
                    with path.open_input() as stream:
                        rows = pq.ParquetFile(stream).read(["add"])["add"].drop_null().to_pylist()
                    live |= {row["path"]: msgspec.convert(row, _DeltaFile) for row in rows}
        for path in commits:
            actions = msgspec.json.Decoder(_DeltaAction).decode_lines(path.read_bytes())
            for file in filter(None, (action.remove for action in actions)):
                live.pop(file.path, None)
            live |= {action.add.path: action.add for action in actions if action.add}
    except (ValueError, KeyError, *READ_ERRORS) as error:
        raise InputError(f"{table}/_delta_log cannot be read: {error}") from None
    if any(file.deletion_vector for file in live.values()):
        raise InputError(
            f"{table} is a Delta table with deletion vectors, so its files contain deleted rows;"
            " run REORG TABLE ... APPLY (PURGE), or export it as Parquet"
        )
    return {(table / unquote(path)).location for path in live}
