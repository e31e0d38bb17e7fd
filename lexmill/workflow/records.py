"""Run records: one JSON file for each command, whether it succeeds or fails."""

import contextlib
import logging
import platform
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from lexmill import __version__
from lexmill.config import Settings
from lexmill.errors import DamagedError, GateError, StorageError, redact_credentials
from lexmill.io.path import StoragePath
from lexmill.storage.file_selection import FileSelection
from lexmill.storage.manifest import VersionedStruct, compute_fingerprint
from lexmill.storage.run_directory import RECORD_PATTERN, RunDirectory
from lexmill.text.versions import get_tokenizer_versions

log = logging.getLogger(__name__)

MAX_RECORD_COUNT = 100
_SUMMARY_FIELDS = ("command", "outcome", "seconds", "counts", "model", "candidate", "scores")
_RECORDED_PACKAGES = ("apache-beam", "numba", "numpy", "pyarrow")
# Messages quote input text with `repr`. A quote after ` = ` opens the value of a setting instead.
_QUOTED_INPUT = re.compile(r"""(?<!\w)(?<! = )b?['"].*""", re.DOTALL)


class RunRecord(msgspec.Struct, kw_only=True):
    """The contents of `records/TIME.json`. The field names are documented JSON keys."""

    format: int = VersionedStruct().format
    command: str
    started: datetime
    outcome: str = "running"
    """`done`, `rejected`, `stopped` or `failed`. A run that was killed stays `running`."""
    error: str | None = None
    versions: dict[str, str]
    settings: dict[str, dict[str, Any]] = {}
    """Empty if the run failed before its settings were valid."""
    fingerprints: dict[str, str] = {}
    seconds: dict[str, float] = {}
    """The duration of each stage that had work to do, and the total."""
    counts: dict[str, int] = {}
    """The totals of the shards, if the run succeeded."""
    model: str | None = None
    candidate: str | None = None
    """The version that a run with `publish=False` stored; `model` is then None."""
    resumed_at: float = 0.0
    checkpoints: int = 0
    losses: list[float | None] = []
    scores: dict[str, Any] | None = None
    change: dict[str, Any] | None = None
    aligned_to: str | None = None
    forced: list[str] = []
    """The reasons for rejection that `force` overrode."""
    selection: FileSelection | None = None
    """How `inputs` were selected, with the resolved dates."""
    inputs: list[dict[str, Any]] = []


@contextlib.contextmanager
def record_setup_failure(command: str, directory: RunDirectory) -> Iterator[None]:
    """Record a failure that precedes `record_run`, such as a missing corpus or a bad setting.

    A mistyped command creates no directory, so only an existing run directory gets the record.
    """
    record, start_time = _create_record(command), time.perf_counter()
    try:
        yield
    except BaseException as error:
        _set_failure(record, error)
        record.seconds["total"] = time.perf_counter() - start_time
        _log_summary(record)
        with contextlib.suppress(OSError, StorageError):
            if directory.is_initialized:
                _write_record(directory, record)
                _prune_records(directory)
        raise


@contextlib.contextmanager
def record_run(command: str, directory: RunDirectory, settings: Settings) -> Iterator[RunRecord]:
    """Write a record to the locked `directory` when the run starts, and again when it ends."""
    record, start_time = create_run_record(command, settings), time.perf_counter()
    _write_record(directory, record)
    try:
        _prune_records(directory)
        directory.records.delete_temporary_files()
        yield record
        record.outcome = "done"
    except BaseException as error:
        _set_failure(record, error)
        raise
    finally:
        record.seconds["total"] = time.perf_counter() - start_time
        _log_summary(record)
        with contextlib.suppress(OSError, StorageError):  # must not hide the run's own error
            _write_record(directory, record)


def create_run_record(command: str, settings: Settings, *, has_libraries: bool = True) -> RunRecord:
    """Return the initial record of a run with `settings`, without writing it.

    `has_libraries=False` omits the versions of libraries, which are slow to read.
    """
    record = _create_record(command, _RECORDED_PACKAGES if has_libraries else ())
    # A runner's flags may hold secrets.
    record.settings = settings.model_dump(mode="json", exclude={"run": {"options"}})
    record.versions |= get_tokenizer_versions(settings.tokenizer.kind)
    return record


def iterate_records(directory: RunDirectory) -> Iterator[RunRecord]:
    """Yield the readable records, newest first."""
    for path in reversed(_list_records(directory)):
        with contextlib.suppress(DamagedError):
            yield path.read_json(RunRecord)


def iterate_model_records(directory: RunDirectory) -> Iterator[RunRecord]:
    """Yield the records of the runs that published or confirmed a model, newest first."""
    return (r for r in iterate_records(directory) if r.outcome == "done" and r.model)


def list_input_digests(record: RunRecord) -> list[str]:
    """Return two hashes of the input of `record`, or [] if it read no corpus.

    The first identifies in-memory documents. The second covers each file's name, size and
    modification time, and so also holds for a copy of the file and for records of lexmill 0.1.0.
    """
    if "inputs" not in record.fingerprints:
        return []
    files = [(file["name"], file["size"], file["modified_ns"]) for file in record.inputs]
    return [record.fingerprints["inputs"], compute_fingerprint(sanitize_strings(files))]


def _create_record(command: str, packages: tuple[str, ...] = _RECORDED_PACKAGES) -> RunRecord:
    import importlib.metadata  # slow to import, and readers of records do not need it

    versions = {"lexmill": __version__, "python": platform.python_version()}
    for package in packages:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return RunRecord(command=command, started=datetime.now(UTC), versions=versions)


def _log_summary(record: RunRecord) -> None:
    """Pass the result to log handlers, in the `summary` attribute of a debug message."""
    summary = {name: getattr(record, name) for name in _SUMMARY_FIELDS}
    log.debug("%s: %s", record.command, record.outcome, extra={"summary": summary})


def _set_failure(record: RunRecord, error: BaseException) -> None:
    """Set the outcome and the message. The message ends where it would quote the user's input."""
    record.error = str(error) or None
    if record.error and not isinstance(error, OSError | StorageError):  # these quote only paths
        record.error = _QUOTED_INPUT.sub("[redacted; see the log]", record.error)
    if isinstance(error, GateError):
        record.outcome = "rejected"
    else:
        record.outcome = "failed" if isinstance(error, Exception) else "stopped"


def _write_record(directory: RunDirectory, record: RunRecord) -> None:
    path = directory.records.create_directory() / f"{record.started:%Y%m%dT%H%M%S.%fZ}.json"
    path.write_json(sanitize_strings(msgspec.to_builtins(record)))


def sanitize_strings(value: Any) -> Any:
    """Redact URL credentials, and escape the surrogates of file names that are not UTF-8."""
    if isinstance(value, dict):
        return {key: sanitize_strings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_strings(item) for item in value]
    if isinstance(value, str):
        return redact_credentials(value).encode(errors="backslashreplace").decode()
    return value


def _list_records(directory: RunDirectory) -> list[StoragePath]:
    """Return the paths of the record files, oldest first."""
    return [
        path
        for path in directory.records.list_children()
        if re.fullmatch(RECORD_PATTERN, path.name)
    ]


def _prune_records(directory: RunDirectory) -> None:
    """Delete all but the newest `MAX_RECORD_COUNT` records."""
    for path in _list_records(directory)[:-MAX_RECORD_COUNT]:
        path.delete_tree()
