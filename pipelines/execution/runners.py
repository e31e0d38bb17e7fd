"""Running a Beam pipeline on local threads, on a Dask cluster, or on any other named runner."""

import argparse
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from lexmill.config.sections.run import RunSettings
from lexmill.errors import InputError, LexmillError
from lexmill.pipelines.execution.host_isolation import (
    discard_library_warning_filters,
    isolate_beam_logging,
)
from lexmill.pipelines.execution.task_context import TaskContext

_DASK_PARTITIONS_PER_THREAD = 4  # enough to balance the load, few enough for a cheap shuffle

with isolate_beam_logging(), discard_library_warning_filters():
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
    from apache_beam.runners import create_runner
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    from apache_beam.utils.thread_pool_executor import shared_unbounded_instance

__all__ = ["beam", "get_parallelism", "run_pipeline"]

_dask_config_lock = threading.Lock()  # overlapping `dask.config.set` blocks restore wrong values


def _reset_after_fork() -> None:
    """Reset Beam's shared thread pool, whose idle threads exist only in the parent process."""
    global _dask_config_lock
    shared_unbounded_instance().__init__()
    _dask_config_lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_after_fork)


def get_parallelism(settings: RunSettings) -> int:
    """Return how many tasks can run at once: Dask's worker threads, or else `run.threads`."""
    if settings.runner != "dask":
        return settings.thread_count
    with isolate_beam_logging(), _connect_to_dask(settings) as client:
        return _wait_for_dask_threads(client, settings)


@contextmanager
def run_pipeline(context: TaskContext) -> Iterator[beam.Pipeline]:
    """Yield an empty pipeline, run it when the block exits, and raise any task's failure.

    The pipeline may have only one terminal transform.
    """
    settings = context.run_settings
    run = {"local": _run_on_threads, "dask": _run_on_dask}.get(
        settings.runner, _run_on_named_runner
    )
    try:
        with isolate_beam_logging(), run(settings) as pipeline:
            yield pipeline
    except LexmillError as runner_error:  # may be only a consequence of a task's failure
        raise context.read_failure() or runner_error from runner_error.__cause__
    context.raise_if_failed()


@contextmanager
def _run_on_threads(settings: RunSettings) -> Iterator[beam.Pipeline]:
    """Use Beam's embedded runner in `in_memory` mode, the only mode that opens no port."""
    options = _parse_options(
        [], direct_running_mode="in_memory", direct_num_workers=settings.thread_count
    )
    yield (pipeline := beam.Pipeline(FnApiRunner(), options))
    # Beam may run a task on the calling thread, where it would wrap a KeyboardInterrupt.
    executor = ThreadPoolExecutor(1, "lexmill-beam")
    future = executor.submit(lambda: pipeline.run().wait_until_finish())
    executor.shutdown(wait=False)
    future.result()


@contextmanager
def _run_on_dask(settings: RunSettings) -> Iterator[beam.Pipeline]:
    """Use the cluster at `run.scheduler`. Fail if it has no worker for `run.wait_seconds`."""
    with _connect_to_dask(settings) as client:
        import dask
        from apache_beam.runners.dask import dask_runner
        from distributed import wait

        # DaskRunner rejects notebooks for lack of interactive features, which lexmill never uses.
        dask_runner.is_in_notebook = lambda: False
        partition_count = _DASK_PARTITIONS_PER_THREAD * _wait_for_dask_threads(client, settings)
        flags = [
            f"--dask_client_address={settings.scheduler}",
            f"--dask_npartitions={partition_count}",
            *settings.options,
        ]
        yield (pipeline := beam.Pipeline(dask_runner.DaskRunner(), _parse_options(flags)))
        with _translate_runner_errors(settings):
            # The "disk" shuffle method works on one machine only.
            with _dask_config_lock, dask.config.set({"dataframe.shuffle.method": "tasks"}):
                result = pipeline.run()
            with result.client:
                while not all(future.done() for future in result.futures):
                    try:
                        wait(result.futures, timeout=1)
                    except TimeoutError:  # Dask itself waits for new workers indefinitely
                        _wait_for_dask_threads(client, settings)
                result.wait_until_finish()


@contextmanager
def _run_on_named_runner(settings: RunSettings) -> Iterator[beam.Pipeline]:
    """Use the Beam runner that `run.runner` names, with the flags in `run.options`."""
    try:
        runner = create_runner(settings.runner)
        pipeline = beam.Pipeline(runner, _parse_options(list(settings.options)))
    except (ValueError, ImportError) as error:
        raise InputError(f"run.runner = {settings.runner!r}: {error}") from None
    yield pipeline
    with _translate_runner_errors(settings):
        pipeline.run().wait_until_finish()


def _parse_options(flags: list[str], **overrides: Any) -> PipelineOptions:
    """Return Beam's options, raising `InputError` for an invalid flag.

    Beam itself parses flags lazily, and on an error prints its usage and exits the process.
    """
    if flags:
        parser = _BeamArgumentParser(
            add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve"
        )
        for options_class in PipelineOptions.__subclasses__():
            options_class._add_argparse_args(parser)
        try:
            parser.parse_known_args(flags)
        except argparse.ArgumentError as error:
            raise InputError(f"run.options: {error}") from None
    return PipelineOptions(flags, pipeline_type_check=False, **overrides)


@contextmanager
def _translate_runner_errors(settings: RunSettings) -> Iterator[None]:
    """Convert a runner's exception into a `LexmillError` that names the runner."""
    try:
        yield
    except LexmillError:
        raise
    except Exception as error:
        raise LexmillError(
            f"the job failed on {settings.scheduler or settings.runner}"
            f" ({type(error).__name__}: {error}); see the workers' logs"
        ) from error


@contextmanager
def _connect_to_dask(settings: RunSettings) -> Iterator[Any]:
    """Yield a `distributed.Client` for `run.scheduler`, leaving the host's default client as is."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'run.runner = "dask" needs Dask; run: pip install "lexmill[dask]"'
        ) from None
    try:
        client = Client(settings.scheduler, timeout=settings.wait_seconds, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"run.scheduler = {settings.scheduler!r}: {error}; expected tcp://HOST:PORT"
        ) from None
    except OSError:
        raise LexmillError(
            f"no Dask scheduler responded at {settings.scheduler} within run.wait_seconds ="
            f" {settings.wait_seconds:g}; start one, or correct run.scheduler"
        ) from None
    with client:
        yield client


def _wait_for_dask_threads(client: Any, settings: RunSettings) -> int:
    """Return the cluster's thread count, waiting up to `run.wait_seconds` for a worker."""
    deadline = time.monotonic() + settings.wait_seconds
    while not (thread_count := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise LexmillError(
                f"{settings.scheduler} has had no worker for {settings.wait_seconds:g} s; start one"
                f" with `dask worker {settings.scheduler}`, or raise run.wait_seconds"
            )
        time.sleep(0.1)
    return int(thread_count)
