"""Runners may run a task twice, at the same time or as a retry."""

import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import lexmill
from lexmill.pipelines.execution import map_reduce
from lexmill.pipelines.execution.task_context import TaskContext
from lexmill.pipelines.prepare import stages
from lexmill.pipelines.tokenization.transform import BundleTokenizer
from tests.support.corpora import read_prepared_files

SETTINGS = {"vocab.min_count": 1, "phrases.passes": 1, "phrases.min_count": 2, "run.threads": 1}


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "a.txt").write_text("new york is big\nnew york is old\nwe left\n")
    return tmp_path / "a.txt"


def test_simultaneous_attempts_give_the_same_bytes(tmp_path, corpus, monkeypatch):
    def duplicate_task(task):
        def run_attempts(*arguments, **options):
            barrier = threading.Barrier(4)

            def run_attempt(_):
                barrier.wait()
                return task(*arguments, **options)

            with ThreadPoolExecutor(4) as pool:
                return list(pool.map(run_attempt, range(4))).pop()

        return run_attempts

    expected = read_prepared_files(lexmill.prepare(corpus, tmp_path / "once", settings=SETTINGS))
    monkeypatch.setattr(
        BundleTokenizer, "tokenize_bundle", duplicate_task(BundleTokenizer.tokenize_bundle)
    )
    for name in ("count_partition", "count_pairs", "join_phrases", "write_shard"):
        monkeypatch.setattr(stages, name, duplicate_task(getattr(stages, name)))
    for index in range(3):
        assert (
            read_prepared_files(lexmill.prepare(corpus, tmp_path / str(index), settings=SETTINGS))
            == expected
        )


def test_an_aborted_second_attempt_keeps_the_committed_shard(tmp_path, corpus, monkeypatch):
    def write_then_abort(plan, context, write_shard=stages.write_shard):
        result = write_shard(plan, context)
        with monkeypatch.context() as patch:
            patch.setattr(TaskContext, "raise_if_cancelled", lambda _: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                write_shard(plan, context)
        return result

    expected = read_prepared_files(lexmill.prepare(corpus, tmp_path / "once", settings=SETTINGS))
    monkeypatch.setattr(stages, "write_shard", write_then_abort)
    assert (
        read_prepared_files(lexmill.prepare(corpus, tmp_path / "twice", settings=SETTINGS))
        == expected
    )


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("injected")])
def test_a_retry_does_not_erase_the_first_error(tmp_path, corpus, monkeypatch, error):
    def raise_error(*_):
        raise error

    def write_with_retry(plans, context):
        with suppress(Exception):
            map_reduce._run_map_task((0, plans[0]), stages._run_shard_task, 0, context)
        write_shards(plans, context)

    write_shards = stages.write_shards
    monkeypatch.setattr(stages, "write_shard", raise_error)
    monkeypatch.setattr(stages, "write_shards", write_with_retry)
    with pytest.raises(lexmill.LexmillError, match=type(error).__name__):
        lexmill.prepare(corpus, tmp_path / "out", settings=SETTINGS)


def test_blocks_of_another_unicode_version_are_not_reused(tmp_path, corpus, monkeypatch):
    def list_cache_keys(min_count):
        lexmill.prepare(corpus, tmp_path / "out", settings={"vocab.min_count": min_count})
        return {path.stem for path in tmp_path.glob("out/cache/*.json")}

    original_keys = list_cache_keys(1)
    assert list_cache_keys(2) == original_keys
    monkeypatch.setattr(unicodedata, "unidata_version", "14.0.0")
    assert list_cache_keys(1).isdisjoint(original_keys)
