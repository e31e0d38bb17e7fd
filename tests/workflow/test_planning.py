import json
import os
import subprocess
import sys

import pytest

import lexmill
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines

SETTINGS = SMALL_SETTINGS | {"train.epochs": 1, "report.max_words": 0}


def snapshot_tree(root):
    return {path: (path.stat().st_size, path.stat().st_ctime_ns) for path in root.rglob("*")}


def write_corpus_file(path, seed):
    path.write_text("\n".join(generate_topic_lines(seed, 200)))


def plan_and_run(root, overrides=None, **options):
    """Return the planned stages by name and the executed names; check that they agree."""
    arguments = root / "corpus", root / "run", None, SETTINGS | (overrides or {})
    before = snapshot_tree(root)
    stages = {stage.name: stage for stage in lexmill.plan_run(*arguments, **options).stages}
    assert snapshot_tree(root) == before
    previous_version = lexmill.check_health(root / "run").model_version
    lexmill.run(*arguments, **options)
    health = lexmill.check_health(root / "run")
    executed = set(health.last_run.seconds) - {"total"}
    executed |= {"publish"} if health.model_version != previous_version else set()
    assert {name for name in stages if not stages[name].conditional} <= executed <= set(stages)
    return stages, executed


@pytest.fixture
def root(tmp_path):
    (tmp_path / "corpus").mkdir()
    for seed, name in enumerate("ab"):
        write_corpus_file(tmp_path / f"corpus/{name}.txt", seed)
    return tmp_path


def test_plan_agrees_with_the_run_as_files_change(root):
    stages, executed = plan_and_run(root)
    assert list(stages) == ["prepare", "train", "eval", "report", "publish"]
    assert not any(stage.conditional for stage in stages.values())
    assert plan_and_run(root) == ({}, set())

    os.utime(root / "corpus/a.txt")
    stages, executed = plan_and_run(root)
    assert stages["prepare"].reason == f"1 file(s) modified ({root}/corpus/a.txt)"
    assert executed == {"prepare"}

    (root / "corpus/b.txt").unlink()
    write_corpus_file(root / "corpus/c.txt", 2)
    stages, executed = plan_and_run(root)
    files = stages["prepare"].files
    assert (files.added, files.removed) == ([f"{root}/corpus/c.txt"], [f"{root}/corpus/b.txt"])
    assert executed == set(stages)

    (root / "run/reports/v000002.html").unlink()
    assert list(plan_and_run(root)[0]) == ["report"]
    (root / "run/models/v000002/vocab.parquet").write_bytes(b"")
    assert plan_and_run(root)[0]["train"].reason.endswith("vocab.parquet is corrupt")
    max(root.glob("run/prepared/*/vocab.parquet")).write_bytes(b"")
    assert plan_and_run(root)[0]["prepare"].reason.endswith("vocab.parquet is corrupt")


def test_plan_agrees_with_the_run_as_settings_change(root):
    plan_and_run(root)
    stages, _ = plan_and_run(root, {"train.dim": 8})
    assert next(iter(stages.values())).reason == "train.dim changed from 20 to 8"
    assert list(plan_and_run(root)[0]) == ["eval", "report", "publish"]  # v000001 is retained
    assert "publish" not in plan_and_run(root, {"train.seed": 2}, publish=False)[0]
    assert list(plan_and_run(root, {"train.seed": 2})[0]) == ["eval", "report", "publish"]
    lexmill.rollback(root / "run")
    assert plan_and_run(root, {"train.seed": 2}) == ({}, set())
    stages, _ = plan_and_run(root, {"eval.max_words": 50})
    assert list(stages["eval"].settings) == ["eval.max_words"]
    stages, executed = plan_and_run(root, {"vocab.subsample": 0.01})
    assert stages["prepare"].settings == {"vocab.subsample": {"old": 0, "new": 0.01}}
    assert executed == set(stages)
    stages, _ = plan_and_run(root, {"vocab.subsample": 0.01, "vocab.min_count": 2})
    assert stages["prepare"].reason == "vocab.min_count changed from 1 to 2"


def test_disk_estimate_is_close_to_the_size_of_the_run(topic_corpus, topic_run_directory, tmp_path):
    plan = lexmill.plan_run(topic_corpus, tmp_path / "new", settings=SMALL_SETTINGS)
    files = (
        file for name in ("prepared", "cache") for file in (topic_run_directory / name).rglob("*.*")
    )
    assert 1 / 3 < plan.stages[0].disk_bytes / sum(file.stat().st_size for file in files) < 3
    small, large = (
        lexmill.plan_run(topic_corpus, topic_run_directory, None, SMALL_SETTINGS | {"train.dim": d})
        for d in (1000, 2000)
    )
    assert large.memory_bytes - small.memory_bytes == 2 * 120 * 1000 * 4  # two tables of 120 words


@pytest.mark.parametrize("command", ["run", "status"])
def test_quick_commands_import_no_slow_library(topic_corpus, topic_run_directory, command):
    arguments = [topic_run_directory, "--check"]
    if command == "run":
        arguments = [topic_corpus, "--out", topic_run_directory, "--dry-run", "--min-count", "2"]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lexmill", command, *arguments, "--json"],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = {line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in modules
    assert modules.isdisjoint({"apache_beam", "numba", "scipy", "pandas"})
    printed = json.loads(result.stdout)
    assert printed["stages"][0]["name"] == "prepare" if command == "run" else printed["last_run"]
