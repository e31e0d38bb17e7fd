"""The same pipelines on a real Dask cluster, on loopback, and on another Beam runner."""

import os
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import Client

import lexmill
from lexmill.pipelines.execution.local_cluster import start_cluster
from lexmill.pipelines.prepare import shards
from lexmill.pipelines.readers import splits
from tests.support.corpora import generate_zipf_documents, read_prepared_files, write_corpus_files

pytestmark = pytest.mark.cluster

SETTINGS = {"phrases.passes": 1, "phrases.threshold": 0.05}


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as cluster:
        yield cluster


def get_dask_settings(cluster):
    return {"run.runner": "dask", "run.scheduler": cluster.scheduler_address}


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """A corpus of many tasks. The patched limits are read only by the launcher."""
    monkeypatch.setattr(splits, "SPLIT_BYTES", 2000)
    monkeypatch.setattr(splits, "BUNDLE_BYTES", 500)
    monkeypatch.setattr(shards, "_SHARD_TOKEN_RANGE", (2000, 2000))
    write_corpus_files(tmp_path / "in", generate_zipf_documents(0, count=50), 8, random.Random(0))
    return tmp_path / "in"


def test_the_cluster_listens_on_loopback_only(cluster):
    processes = [psutil.Process(), *(psutil.Process(w.pid) for w in cluster.workers.values())]
    sockets = [connection for process in processes for connection in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(tmp_path, corpus, cluster):
    def kill_a_busy_worker():
        """Kill a worker that has both results and running tasks, so that both are lost."""
        while not finished:
            for worker in list(cluster.scheduler.workers.values()):
                if (
                    worker.processing
                    and worker.has_what
                    and any(tmp_path.glob("dask/cache/*.json"))
                ):
                    os.kill(worker.pid, signal.SIGKILL)
                    return worker.address
            time.sleep(0.002)

    finished = False
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_a_busy_worker)
        try:
            status = lexmill.prepare(
                corpus, tmp_path / "dask", settings=SETTINGS | get_dask_settings(cluster)
            )
        finally:
            finished = True
    assert killed.result()
    assert killed.result() not in cluster.scheduler.workers
    assert status.phrases
    assert len(status.shards) > 1
    assert read_prepared_files(status) == read_prepared_files(
        lexmill.prepare(corpus, tmp_path / "local", settings=SETTINGS)
    )
    with pytest.raises(ValueError, match="No clients found"):  # none was left open
        Client.current()


def test_a_bad_record_on_a_worker_is_named(tmp_path, corpus, cluster):
    (corpus / "bad.jsonl").write_text('{"text": "a"}\noops')
    with pytest.raises(lexmill.InputError, match=r"bad\.jsonl, line 2"):
        lexmill.prepare(corpus, tmp_path / "out", settings=get_dask_settings(cluster))


def test_dask_runs_from_a_notebook(tmp_path, cluster, monkeypatch):
    monkeypatch.setattr("apache_beam.runners.dask.dask_runner.is_in_notebook", lambda: True)
    status = lexmill.prepare(
        ["a b", "c"], tmp_path, settings=get_dask_settings(cluster) | {"vocab.min_count": 1}
    )
    assert status.words == 3


def test_a_missing_scheduler_or_worker_is_named(tmp_path):
    def run_prepare(settings):
        lexmill.prepare(["a b"], tmp_path, settings=settings | {"run.wait_seconds": 0.5})

    with pytest.raises(lexmill.InputError, match=r"needs run\.scheduler"):
        run_prepare({"run.runner": "dask"})
    with pytest.raises(lexmill.InputError, match=r"only with run\.runner=dask"):
        run_prepare({"run.scheduler": "127.0.0.1:0"})
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(lexmill.LexmillError, match="no Dask scheduler responded"):
            run_prepare(
                {"run.runner": "dask", "run.scheduler": f"127.0.0.1:{unused.getsockname()[1]}"}
            )
    with (
        start_cluster(worker_count=0) as idle,
        pytest.raises(lexmill.LexmillError, match="no worker"),
    ):
        lexmill.prepare(
            ["a b"], tmp_path, settings=get_dask_settings(idle) | {"run.wait_seconds": 2}
        )


def test_another_beam_runner_takes_its_own_options(tmp_path, corpus):
    def run_prepare(runner, *options):
        settings = {"run.runner": runner, "run.options": options}
        return lexmill.prepare(corpus, tmp_path / runner, settings=settings)

    with pytest.raises(lexmill.InputError, match=r"run\.runner = 'Flunk'.*FlinkRunner"):
        run_prepare("Flunk")
    with pytest.raises(lexmill.InputError, match=r"run\.options"):
        run_prepare("BundleBasedDirectRunner", "--direct_num_workers=many")
    other = run_prepare("BundleBasedDirectRunner", "--direct_num_workers=1")
    assert read_prepared_files(other) == read_prepared_files(run_prepare("local"))
