"""The public function `check_health`: the last run, the model's age and changes of the input."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lexmill.errors import DamagedError, InputError, StorageError
from lexmill.io.durations import format_duration, parse_duration
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.storage.locks import is_locked
from lexmill.storage.manifest import MANIFEST_FILE
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VersionEntry
from lexmill.workflow.input_changes import compare_inputs, find_input_record
from lexmill.workflow.records import RunRecord, iterate_records

OUTCOMES = ("done", "rejected", "failed", "stopped", "killed", "running")


@dataclass(frozen=True)
class RunOutcome:
    """The result of one `run`, `prepare`, `train` or `taxonomy` command."""

    command: str
    started: str
    """An ISO time in UTC."""
    outcome: str
    """One of `OUTCOMES`. SIGINT and SIGTERM give `stopped`."""
    error: str | None
    seconds: dict[str, float]


@dataclass(frozen=True)
class Health:
    """What a monitor needs to know about a run directory."""

    problems: list[str]
    """The reasons to raise an alert. Empty if the directory is healthy."""
    last_run: RunOutcome | None
    model_version: str | None
    model_created: str | None
    """The ISO time, in UTC, at which the published model was trained."""
    model_age_seconds: float | None
    input_changed: bool | None
    """Whether the corpus differs from the published model's. None if that is unknown."""
    input_changes: str | None
    """The files that were added, modified or removed, or the error of listing them."""


@translate_os_errors("read the run directory")
def check_health(out: PathLike, max_age: str | timedelta | None = None) -> Health:
    """Report on the run directory `out`. A model older than `max_age`, such as `36h`, is a problem.

    So are a missing or corrupt model, and a last finished run whose outcome is not `done`.
    """
    max_age = parse_duration(max_age) if isinstance(max_age, str) else max_age
    directory = RunDirectory.from_path(out)
    outcomes, problems = _iterate_outcomes(directory), []
    finished_run = last_run = next(outcomes, None)
    if last_run and last_run.outcome == "running":  # a retry must not clear an alert
        finished_run = next(outcomes, None)
    if finished_run and finished_run.outcome != "done":
        problems.append(_format_failure(finished_run))

    entry, created, age = directory.models.get_current(), None, None
    try:
        entry, created = directory.models.read_with_retry(lambda: _read_model(directory))
    except DamagedError as error:
        problems.append(str(error))
    if not entry:
        problems.append(f"{directory.root} has no published model")
    elif created:
        age = max(datetime.now(UTC) - created, timedelta(0))
        if max_age is not None and age > max_age:
            problems.append(
                f"the model {entry.name} is {format_duration(age)} old, and the maximum age is"
                f" {format_duration(max_age)}"
            )
    input_changed, input_changes = _check_input(directory, entry)
    return Health(
        problems=problems,
        last_run=last_run,
        model_version=entry.name if entry else None,
        model_created=created.isoformat(timespec="seconds") if created else None,
        model_age_seconds=None if age is None else age.total_seconds(),
        input_changed=input_changed,
        input_changes=input_changes,
    )


def _iterate_outcomes(directory: RunDirectory) -> Iterator[RunOutcome]:
    """Yield the outcome of each run, newest first.

    A killed run cannot update its record, so `running` holds only while the lock is held.
    """
    may_be_running = True
    for index, record in enumerate(iterate_records(directory)):
        outcome = record.outcome
        if outcome == "running" and not (may_be_running and is_locked(directory.root)):
            if index == 0:  # the run may have ended since its record was read
                record = _reload_record(directory, record)
            outcome = "killed" if record.outcome == "running" else record.outcome
        may_be_running = may_be_running and not record.settings  # a setup failure takes no lock
        started = record.started.isoformat(timespec="seconds")
        yield RunOutcome(record.command, started, outcome, record.error, record.seconds)


def _reload_record(directory: RunDirectory, record: RunRecord) -> RunRecord:
    return next(
        (new for new in iterate_records(directory) if new.started == record.started), record
    )


def _format_failure(run: RunOutcome) -> str:
    verb = "failed" if run.outcome == "failed" else f"was {run.outcome}"
    cause = f": {run.error}" if run.error else ""
    return f"the last run (`lexmill {run.command}`, started {run.started}) {verb}{cause}"


def _read_model(directory: RunDirectory) -> tuple[VersionEntry | None, datetime | None]:
    """Return the published model and its creation time; raise `DamagedError` if it is corrupt."""
    if not (entry := directory.models.get_current()):
        return None, None
    if corruption := directory.models.find_corruption(entry):
        raise corruption
    # Entries of lexmill 0.1.0 have no time, and copying a directory may reset the file's.
    manifest_info = (directory.models.directory / entry.name / MANIFEST_FILE).get_info()
    modified = datetime.fromtimestamp(manifest_info.mtime_ns / 1e9, UTC)
    return entry, min(modified, entry.notes.created or modified)


def _check_input(
    directory: RunDirectory, model: VersionEntry | None
) -> tuple[bool | None, str | None]:
    """List the corpus again, and compare it with that of `model`, or else of the latest shards."""
    record = None
    with suppress(DamagedError):
        prepared = directory.find_prepared(model) if model else None
        for entry in directory.prepared.list_entries():
            if not model or (prepared and prepared.directory.name == entry.name):
                record = find_input_record(directory, entry)
                break
    if not (record and record.selection):
        return None, None
    try:
        sources = record.selection.resolve_dates().find_files(quiet=True)
    except (InputError, StorageError) as error:
        return True, str(error)
    changes = compare_inputs(record.inputs, sources)
    return bool(changes), changes.format_summary() or None
