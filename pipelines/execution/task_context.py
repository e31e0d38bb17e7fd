"""The state that all tasks of a job share: its directories, cancellation and error reporting.

A job runs while its marker file exists. A failed task or the launcher cancels the job by
deleting that file, which works from any machine and even on a full disk.
"""

import functools
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import msgspec

from lexmill import __version__
from lexmill.config.sections.run import RunSettings
from lexmill.errors import InputError, LexmillError, StorageError
from lexmill.io.path import StoragePath

_CANCELLATION_CHECKS_PER_SECOND = 5
_SHUTDOWN_TIMEOUT_SECONDS = 1.0
_ERROR_CLASSES = {cls.__name__: cls for cls in (InputError, StorageError, LexmillError)}

_active_job_ids: list[str] = []
"""The job id of each task that is running in this process."""
_task_finished = threading.Condition()


def _reset_after_fork() -> None:
    global _task_finished
    _active_job_ids.clear()
    _task_finished = threading.Condition()


os.register_at_fork(after_in_child=_reset_after_fork)


class CancelledError(Exception):
    """Another task failed, or the user interrupted the job."""


class _TaskFailure(msgspec.Struct):
    message: str
    error_class: str


@dataclass
class TaskContext:
    """Created by the launcher and pickled to every task. A job adds its state in a subclass."""

    run_settings: RunSettings
    output_directory: StoragePath
    job_id: str = field(default_factory=lambda: uuid.uuid4().hex, kw_only=True)

    def __post_init__(self) -> None:
        self._launcher_versions = self.describe_versions()

    @property
    def work_directory(self) -> StoragePath:
        """Holds intermediate files, and is deleted when the job succeeds."""
        return self.output_directory / "work"

    @property
    def _marker_path(self) -> StoragePath:
        return self.work_directory / f"{self.job_id}.running"

    @property
    def _failure_directory(self) -> StoragePath:
        return self.work_directory / "failures"

    def describe_versions(self) -> str:
        """Return this process's library versions, which must equal the launcher's."""
        return f"lexmill {__version__}"

    @contextmanager
    def run_job(self) -> Iterator[None]:
        """Let tasks run within the block. On exit, cancel any that remain. For the launcher."""
        self._failure_directory.create_directory()
        self._marker_path.open_output().close()
        try:
            yield
        finally:
            self._cancel_job()
            with _task_finished:  # or tasks would write to a directory that is being deleted
                _task_finished.wait_for(
                    lambda: self.job_id not in _active_job_ids, _SHUTDOWN_TIMEOUT_SECONDS
                )
        self.work_directory.delete_tree()

    @contextmanager
    def run_task(self, task_name: str) -> Iterator[None]:
        """Record an exception in the block and cancel the job; runners do neither reliably.

        Expected errors are then suppressed, so that the runner does not retry the task.
        """
        if (versions := self.describe_versions()) != self._launcher_versions:
            raise LexmillError(f"a worker has {versions}; install {self._launcher_versions} there")
        _active_job_ids.append(self.job_id)
        try:
            yield
        except CancelledError:
            if self.run_settings.runner != "local" and not self.work_directory.exists():
                raise LexmillError(
                    f"a worker cannot access {self.output_directory}; the corpus and the output"
                    " directory must have the same paths on every machine"
                ) from None
        except (LexmillError, OSError, MemoryError) as error:
            self._record_failure(task_name, error)
        except BaseException as error:  # if the runner retries, the retry only sees a cancellation
            self._record_failure(task_name, error)
            raise
        finally:
            with _task_finished:
                _active_job_ids.remove(self.job_id)
                _task_finished.notify_all()

    def raise_if_cancelled(self) -> None:
        """Raise `CancelledError` if the job has ended. Cheap enough to call for every chunk."""
        interval = int(time.monotonic() * _CANCELLATION_CHECKS_PER_SECOND)
        if not _exists_cached(self._marker_path, interval):
            raise CancelledError

    def raise_if_failed(self) -> None:
        """Raise the error of the task that cancelled the job, if any. For the launcher."""
        if not self._marker_path.exists():
            raise self.read_failure() or LexmillError(
                f"a task failed and could not write its error to {self.output_directory};"
                " is the disk full?"
            )

    def read_failure(self) -> LexmillError | None:
        """Return the earliest recorded error of the failed task whose name sorts first."""
        for path in self._failure_directory.list_children():
            if path.name.endswith(".json"):
                failure = path.read_json(_TaskFailure)
                return _ERROR_CLASSES[failure.error_class](failure.message)
        return None

    def _record_failure(self, task_name: str, error: BaseException) -> None:
        """Write `error` to a file for `read_failure`, then cancel the job."""
        message, subject = str(error), f"task {task_name} in {self.output_directory}"
        if isinstance(error, MemoryError):
            message = f"{subject} ran out of memory (MemoryError); lower run.threads"
        elif not isinstance(error, LexmillError):
            message = f"{subject} failed: {type(error).__name__}: {error}"
        class_names = (name for name, cls in _ERROR_CLASSES.items() if isinstance(error, cls))
        failure = _TaskFailure(message, next(class_names, LexmillError.__name__))
        with suppress(OSError, LexmillError):
            if self.work_directory.exists():  # a duplicate attempt may outlive the job
                attempt_name = f"{task_name}-{time.time_ns()}-{uuid.uuid4().hex}"
                (self._failure_directory / f"{attempt_name}.json").write_json(failure)
        self._cancel_job()

    def _cancel_job(self) -> None:
        with suppress(OSError, StorageError):  # another task may be deleting the marker too
            self._marker_path.delete_tree()
        _exists_cached.cache_clear()


def run_if_uncommitted(result_path: StoragePath, compute_result: Callable[[], object]) -> None:
    """Write `compute_result()` to `result_path` as JSON, unless an earlier attempt did."""
    if result_path.exists():
        return
    try:
        result_path.write_json(compute_result())
    except OSError, StorageError:
        # A slow duplicate attempt loses its inputs when the launcher deletes a finished stage.
        if result_path.parent.exists() and not result_path.exists():
            raise


@functools.lru_cache(maxsize=8)
def _exists_cached(path: StoragePath, interval: int) -> bool:
    """Return whether `path` exists, querying storage once for each value of `interval`."""
    return path.exists()
