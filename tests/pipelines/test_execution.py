"""The execution engine, on jobs that are unrelated to `prepare`."""

import socket
import threading

import pytest

import lexmill
from lexmill.config.sections.run import RunSettings
from lexmill.io.path import StoragePath
from lexmill.pipelines.execution.map_reduce import run_map, run_map_reduce
from lexmill.pipelines.execution.task_context import TaskContext, run_if_uncommitted

_barrier = threading.Barrier(2)


@pytest.fixture
def context(tmp_path):
    return TaskContext(RunSettings(threads=2), StoragePath.parse_path(tmp_path))


def wait_at_barrier(index, item, context):
    _barrier.wait(timeout=60)
    (context.output_directory / item).write_json(index)


def compute_square(index, item, context):
    if item < 0:
        raise lexmill.InputError(f"item {index} is negative")
    return item * item


def write_partition(partition, results, context):
    (context.output_directory / f"{partition}.json").write_json(results[partition::2])


def test_two_tasks_run_concurrently_without_a_socket(tmp_path, context, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setattr("grpc.server", None)
    with context.run_job():
        run_map(wait_at_barrier, ["a", "b"], context)
    assert {path.name: int(path.read_text()) for path in tmp_path.iterdir()} == {"a": 0, "b": 1}


def test_each_reducer_receives_all_results_in_order(context):
    with context.run_job():
        run_map_reduce(compute_square, write_partition, range(7), 2, context)
    outputs = [path.read_json(list[int]) for path in context.output_directory.list_children()]
    assert outputs == [[0, 4, 16, 36], [1, 9, 25]]


def test_a_mapper_error_reaches_the_launcher_and_no_reducer_runs(tmp_path, context):
    with pytest.raises(lexmill.InputError, match="item 2 is negative"), context.run_job():
        run_map_reduce(compute_square, write_partition, [1, 2, -3, 4], 2, context)
    assert not list(tmp_path.glob("*.json"))


def test_a_worker_of_another_version_is_rejected(context, monkeypatch):
    monkeypatch.setattr("lexmill.pipelines.execution.task_context.__version__", "0.0.0")
    with (
        pytest.raises(lexmill.LexmillError, match=r"a worker has lexmill 0\.0\.0"),
        context.run_task("map-000000"),
    ):
        pytest.fail("the task ran")


def test_a_committed_result_is_not_recomputed(context):
    path = context.output_directory / "result.json"
    run_if_uncommitted(path, lambda: 1)
    run_if_uncommitted(path, lambda: 2)
    assert path.read_json(int) == 1
