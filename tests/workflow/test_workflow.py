"""Staleness, records and logs, and corpora given from Python."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import lexmill
from tests.support.cli import format_set_options, run_cli
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS


def test_only_stale_stages_run_again(topic_corpus, run_directory, tmp_path):
    first = lexmill.status(run_directory)
    assert (
        lexmill.run(topic_corpus, run_directory, settings={**SMALL_SETTINGS, "run.threads": 3})
        == first
    )

    (tmp_path / "pairs.txt").write_text("t0w0 t0w1 9\nt0w0 t1w1 1")
    settings = {**SMALL_SETTINGS, "eval.similarity": tmp_path / "pairs.txt"}
    scored = lexmill.run(topic_corpus, run_directory, settings=settings)
    assert scored.model == first.model
    assert scored.scores["similarity"]["pairs"]["spearman"] == pytest.approx(1)
    assert lexmill.evaluate(run_directory) == scored.scores

    trained = lexmill.run(
        topic_corpus, run_directory, settings={**SMALL_SETTINGS, "train.epochs": 1}
    )
    assert (trained.shards, len(trained.losses)) == (first.shards, 1)

    (tmp_path / "more.txt").write_text("new words")
    assert (
        lexmill.run(
            [topic_corpus, tmp_path / "more.txt"], run_directory, settings=SMALL_SETTINGS
        ).words
        == 122
    )


def test_a_run_with_nothing_stale_writes_only_its_record(topic_corpus, run_directory):
    before = read_directory_files(run_directory)
    script = "from lexmill.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    arguments = ["run", topic_corpus, "--out", run_directory, *format_set_options(SMALL_SETTINGS)]
    program = [sys.executable, "-c", f"import sys\n{script}", *arguments]
    modules = subprocess.check_output(program, text=True).split()
    assert not {"apache_beam", "numba", "scipy", "jinja2"} & set(modules)
    changed = [
        name
        for name, data in read_directory_files(run_directory).items()
        if before.get(name) != data
    ]
    assert [name.partition("/")[0] for name in changed] == ["records"]


def test_a_replaced_file_with_equal_size_and_mtime_is_stale(tmp_path):
    path = tmp_path / "text.txt"
    for text in ("cat dog", "cow hen"):
        path.write_text(text)
        os.utime(path, (0, 0))
        status = lexmill.prepare(path, tmp_path / "out", settings=SMALL_SETTINGS)
        assert pq.read_table(status.vocab)["word"].to_pylist() == text.split()


def test_status_reports_a_model_that_is_older_than_the_shards(run_directory):
    assert not lexmill.status(run_directory).model_is_stale
    assert lexmill.prepare(["other words"], run_directory, settings=SMALL_SETTINGS).model_is_stale


def test_status_reports_the_checkpoint_of_an_interrupted_first_taxonomy(tmp_path):
    def interrupt_halfway(progress):
        if 2 * progress.epoch > progress.epochs:
            raise InterruptedError

    rows = ["child,parent", *(f"n{i},n{i // 3}" for i in range(1, 30))]
    (edges := tmp_path / "edges.csv").write_text("\n".join(rows))
    settings = {"checkpoint.seconds": 0, "taxonomy.epochs": 6}
    with pytest.raises(lexmill.LexmillError):
        lexmill.taxonomy(edges, tmp_path / "out", settings=settings, on_progress=interrupt_halfway)
    status = lexmill.status(tmp_path / "out")
    assert (status.model, status.checkpoint) == (None, 0.5)


def test_a_run_directory_inside_its_corpus_is_not_read_as_text(topic_corpus, tmp_path):
    shutil.copy(topic_corpus, tmp_path)
    first = lexmill.run(tmp_path, tmp_path, settings=SMALL_SETTINGS | {"checkpoint.seconds": 0.01})
    assert lexmill.run(tmp_path, tmp_path, settings=SMALL_SETTINGS) == first


def test_each_run_leaves_a_record(topic_corpus, run_directory):
    with pytest.raises(lexmill.GateError):
        lexmill.train(
            run_directory, settings={**SMALL_SETTINGS, "train.seed": 2, "gate.min_analogy": 1}
        )
    done, rejected = (
        json.loads(path.read_text()) for path in sorted(run_directory.glob("records/*"))
    )
    status = lexmill.status(run_directory)
    assert (done["outcome"], done["model"]) == ("done", status.versions[0])
    assert (done["losses"], done["scores"]) == (status.losses, status.scores)
    assert done["settings"]["train"]["dim"] == 20
    assert done["versions"]["numpy"] == np.__version__
    assert done["inputs"][0]["size"] == topic_corpus.stat().st_size
    assert set(done["seconds"]) == {"prepare", "train", "eval", "report", "total"}
    assert (rejected["outcome"], rejected["model"]) == ("rejected", None)
    assert "gate.min_analogy" in rejected["error"]
    assert rejected["fingerprints"]["shards"] == done["fingerprints"]["shards"]


def test_old_records_are_pruned_and_foreign_files_are_kept(run_directory, monkeypatch):
    monkeypatch.setattr("lexmill.workflow.records.MAX_RECORD_COUNT", 3)
    (run_directory / "records" / "0.json").write_text("mine")
    for _ in range(4):
        lexmill.train(run_directory, settings=SMALL_SETTINGS)
    assert len(list(run_directory.glob("records/*"))) == 4
    assert (run_directory / "records" / "0.json").read_text() == "mine"


def test_logs_can_be_json_lines(run_directory):
    settings = format_set_options({**SMALL_SETTINGS, "train.epochs": 2, "gate.min_analogy": 0})
    result = run_cli("train", run_directory, "--log-format", "json", *settings)
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert [line["epoch"] for line in lines if "loss" in line] == [1, 2]
    assert (lines[-1]["level"], lines[-1]["exit_code"], result.returncode) == ("error", 3, 3)


def test_train_rejects_a_change_to_the_prepare_settings(run_directory):
    with pytest.raises(lexmill.InputError, match=r"vocab\.min_count = 9, but .* prepared with 1"):
        lexmill.train(run_directory, settings={"vocab.min_count": 9})


def test_a_version_directory_is_a_complete_memory_mapped_model(run_directory, tmp_path):
    model = lexmill.load(shutil.copytree(lexmill.status(run_directory).model, tmp_path / "copy"))
    assert isinstance(model.vectors.base, np.memmap)
    assert model.settings["train"]["dim"] == 20
    assert "T0W0" in model


def test_documents_in_memory_train_as_their_file_does(topic_corpus, topic_run_directory, tmp_path):
    lines = topic_corpus.read_text().split("\n")
    first = lexmill.run(iter(lines), tmp_path, settings=SMALL_SETTINGS)
    model, from_file = lexmill.load(tmp_path), lexmill.load(topic_run_directory)
    assert np.array_equal(model.vectors, from_file.vectors)
    assert np.array_equal(
        model.text_vector(lines[0], "tfidf"), from_file.text_vector(lines[0], "tfidf")
    )
    assert lexmill.run(lines, tmp_path, settings=SMALL_SETTINGS) == first
    assert not list(tmp_path.glob("*.jsonl"))


def test_token_lists_are_not_tokenized_again(tmp_path):
    lexmill.run((["C++", "isn't", "학교"] for _ in range(9)), tmp_path, settings=SMALL_SETTINGS)
    assert lexmill.load(tmp_path).index_to_key == ["C++", "isn't", "학교"]


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([], "is empty"),
        ([["york", 0.5]], "token 1 is not a string or an integer"),
        (["some text", None], "document 1 is None"),
        ([["a"], "some text"], "a list of tokens"),
        (["absent.txt", "texts/"], "no file"),
    ],
)
def test_invalid_documents_raise_a_specific_error(tmp_path, corpus, message):
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.prepare(corpus, tmp_path)
