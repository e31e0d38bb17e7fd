"""What a command inherits from the run directory's previous commands."""

import shutil
from pathlib import Path

import pytest

import lexmill
from tests.support.cli import run_cli
from tests.support.runs import FAST_SETTINGS, read_last_record
from tests.support.topics import generate_topic_lines


def read_last_settings(directory):
    return read_last_record(directory)["settings"]


@pytest.mark.parametrize("has_settings_file", [True, False], ids=["saved", "release_0_1_0"])
def test_a_command_without_settings_repeats_the_last_run(run_directory, has_settings_file):
    policy = {"publish.keep": 7, "publish.align": True}
    for seed in range(2, 6):
        expected = lexmill.train(
            run_directory, settings=FAST_SETTINGS | policy | {"train.seed": seed}
        )
    if not has_settings_file:
        (run_directory / "lexmill-settings.json").unlink(missing_ok=True)
    assert lexmill.train(run_directory, on_progress=pytest.fail) == expected
    status = lexmill.train(run_directory, settings={"train.seed": 9})
    assert (len(status.versions), status.aligned_to) == (6, "v000005")


def test_the_defaults_of_a_model_kind_are_not_recovered_as_overrides(run_directory):
    lexmill.train(run_directory, settings=FAST_SETTINGS | {"train.model": "gaussian"})
    (run_directory / "lexmill-settings.json").unlink()
    lexmill.train(run_directory, settings={"train.model": "skipgram"})
    assert read_last_settings(run_directory)["train"]["learning_rate"] is None


def test_publish_settings_survive_another_config_until_they_are_unset(
    topic_corpus, run_directory, tmp_path
):
    (config := tmp_path / "c.toml").write_text("train.epochs = 1\ntrain.dim = 20")
    lexmill.train(
        run_directory, settings={"publish.keep": 7, "publish.align": True, "train.seed": 2}
    )
    lexmill.train(run_directory, config)
    settings = read_last_settings(run_directory)
    assert (settings["publish"], settings["train"]["seed"]) == ({"keep": 7, "align": True}, 1)
    lexmill.run(topic_corpus, run_directory, settings={"publish.keep": None})
    settings = read_last_settings(run_directory)
    assert (settings["publish"]["keep"], settings["vocab"]["min_count"]) == (3, 1)


def test_overrides_of_one_train_command_do_not_reach_the_next(run_directory):
    lexmill.train(run_directory, settings={"train.window": 2})
    lexmill.train(run_directory, settings={"train.seed": 2})
    settings = read_last_settings(run_directory)["train"]
    assert (settings["dim"], settings["window"], settings["seed"]) == (20, 5, 2)


def test_overrides_of_run_replace_the_previous_ones(topic_corpus, run_directory, caplog):
    lexmill.prepare(topic_corpus, run_directory, settings={})
    settings = read_last_settings(run_directory)
    assert (settings["vocab"]["min_count"], settings["train"]["dim"]) == (5, 20)
    assert "replace the previous run's vocab.min_count=1" in caplog.text


def test_train_uses_every_config_file_that_prepare_was_given(topic_corpus, tmp_path):
    (tmp_path / "a.toml").write_text("train.dim = 20\ntrain.epochs = 7\nreport.max_words = 0")
    (tmp_path / "b.toml").write_text("train.epochs = 1")
    run_cli("prepare", topic_corpus, "-o", "out", "-c", "a.toml", "-c", "b.toml", cwd=tmp_path)
    status = lexmill.train(tmp_path / "out")
    assert (lexmill.load(status.model).vector_size, len(status.losses)) == (20, 1)


def test_a_rejected_command_saves_no_settings(run_directory):
    before = lexmill.status(run_directory)
    with pytest.raises(lexmill.GateError):
        lexmill.train(run_directory, settings={"train.epochs": 1, "gate.min_analogy": 1})
    assert lexmill.train(run_directory, on_progress=pytest.fail).model == before.model


def test_saved_paths_resolve_after_a_move_and_in_another_working_directory(
    run_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("pairs.txt").write_text("t0w0 t0w1 9\nt0w0 t1w1 1")
    lexmill.train(
        run_directory,
        settings=FAST_SETTINGS | {"train.init_from": "run", "eval.similarity": "pairs.txt"},
    )
    monkeypatch.chdir(moved := shutil.move(run_directory, tmp_path / "moved"))
    status = lexmill.run(generate_topic_lines(1, 30), moved)
    assert (status.versions[0], list(status.scores["similarity"])) == ("v000003", ["pairs"])


def test_report_uses_the_saved_max_words(run_directory):
    page = Path(lexmill.train(run_directory, settings=FAST_SETTINGS).report)
    expected = page.read_bytes()
    assert Path(lexmill.report(run_directory)).read_bytes() == expected
    assert (
        Path(lexmill.report(run_directory, settings={"report.max_words": 50})).read_bytes()
        != expected
    )
