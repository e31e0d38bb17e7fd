import json
import os
import shutil
import time
from datetime import timedelta

import pytest

import lexmill
from lexmill.io.durations import format_duration, parse_duration
from lexmill.io.path import StoragePath
from lexmill.storage.locks import acquire_lock
from tests.support.cli import run_cli
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


def add_running_record(run_directory, name="29990101T000000.000000Z.json"):
    """Write what a run leaves if it is killed: its initial record."""
    record = json.loads(min((run_directory / "records").iterdir()).read_text())
    record |= {"outcome": "running", "started": f"{name[:4]}-01-01T00:00:00Z"}
    (run_directory / "records" / name).write_text(json.dumps(record))


def test_outcome_follows_each_run(topic_corpus, run_directory):
    def get_state():
        health = lexmill.check_health(run_directory)
        return health.last_run.outcome, len(health.problems)

    assert get_state() == ("done", 0)
    with pytest.raises(lexmill.InputError):
        lexmill.run(run_directory / "unmounted", run_directory)
    assert get_state() == ("failed", 1)
    assert "unmounted: no file matches" in lexmill.check_health(run_directory).problems[0]
    with pytest.raises(lexmill.GateError):
        lexmill.run(generate_topic_lines(1, 20), run_directory)
    assert get_state() == ("rejected", 1)
    lexmill.run(topic_corpus, run_directory)
    assert get_state() == ("done", 0)


def test_running_record_means_killed_unless_the_lock_is_held(run_directory):
    add_running_record(run_directory, "29980101T000000.000000Z.json")
    health = lexmill.check_health(run_directory)
    assert health.last_run.outcome == "killed"
    assert "was killed" in health.problems[0]
    with acquire_lock(StoragePath(str(run_directory))):
        health = lexmill.check_health(run_directory)
        assert (health.last_run.outcome, health.problems) == ("running", [])
        add_running_record(run_directory)  # a retry does not clear the alert
        health = lexmill.check_health(run_directory)
        assert health.last_run.outcome == "running"
        assert "was killed" in health.problems[0]


def test_old_or_corrupt_model_is_a_problem(run_directory):
    version = run_directory / "models/v000001"
    os.utime(version / "manifest.json", (time.time() - 37 * 3600,) * 2)
    assert not lexmill.check_health(run_directory, timedelta(hours=38)).problems
    assert lexmill.check_health(run_directory, "36h").problems == [
        "the model v000001 is 1d13h old, and the maximum age is 1d12h"
    ]
    (version / "vocab.parquet").write_bytes(b"")
    assert "vocab.parquet is corrupt" in lexmill.check_health(run_directory).problems[0]


def test_input_is_compared_with_that_of_the_published_model(tmp_path, monkeypatch):
    (corpus := tmp_path / "corpus").mkdir()
    for seed, name in enumerate("ab"):
        (corpus / f"{name}.txt").write_text("\n".join(generate_topic_lines(seed, 300)))
    monkeypatch.chdir(tmp_path)
    lexmill.run("corpus", "run", settings=SMALL_SETTINGS | {"corpus.exclude": "*.log"})
    monkeypatch.chdir(corpus)
    (corpus / "excluded.log").write_text("text")
    assert lexmill.check_health("../run").input_changed is False
    (corpus / "a.txt").rename(corpus / "c.txt")
    (corpus / "b.txt").write_text("\n".join(generate_topic_lines(2, 300)))
    lexmill.prepare(".", "../run")
    health = lexmill.check_health("../run")
    assert (health.input_changed, health.problems) == (True, [])
    assert health.input_changes == (
        f"1 file(s) added ({corpus}/c.txt); 1 file(s) modified ({corpus}/b.txt);"
        " 1 file(s) removed (corpus/a.txt)"
    )
    lexmill.train("../run")
    assert lexmill.check_health("../run").input_changed is False
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(corpus)
    assert "no file matches" in lexmill.check_health("run").input_changes


def test_check_sets_the_exit_code(run_directory, tmp_path):
    assert run_cli("status", run_directory, "--check", "--max-age", "36h").returncode == 0
    add_running_record(run_directory)
    assert "last run    killed" in run_cli("status", run_directory, check=True).stdout
    result = run_cli("status", run_directory, "--check", "--json")
    assert (result.returncode, json.loads(result.stdout)["last_run"]["outcome"]) == (1, "killed")
    result = run_cli("status", tmp_path / "missing", "--check")
    assert result.returncode == 1
    assert "has no published model" in result.stderr


def test_durations():
    assert parse_duration("1D 12h") == parse_duration("1.5d") == timedelta(hours=36)
    assert [format_duration(timedelta(seconds=s)) for s in (0, 61, 86_460)] == ["0s", "1m1s", "1d"]
    for text in ("36", "", "-1h", "1 month"):
        with pytest.raises(lexmill.InputError, match="not a duration"):
            parse_duration(text)
