"""The command line, run in a subprocess."""

import json
import os
import pty
import subprocess
import sys
from typing import get_args

import pytest

import lexmill
from lexmill.config import CorpusSettings
from tests.support.cli import run_cli

HEAVY_MODULES = ["apache_beam", "numba", "pydantic"]


def test_prepare_train_and_query_from_the_command_line(topic_corpus, tmp_path):
    (tmp_path / "c.toml").write_text("[train]\ndim = 20\nepochs = 9\n[vocab]\nsubsample = 0")
    (tmp_path / "q.txt").write_text("t0w0 t0w1 t1w0 t1w1")
    options = ["--config", tmp_path / "c.toml", "--set", f"eval.analogies=[{tmp_path}/q.txt]"]
    assert run_cli("prepare", topic_corpus, "--out", tmp_path, *options).returncode == 0
    trained = run_cli("train", tmp_path, "--epochs", 2, *options)
    assert "epoch 2/2: mean loss" in trained.stderr
    assert "3CosAdd" in trained.stdout

    status = json.loads(run_cli("status", tmp_path, "--json").stdout)
    assert (status["documents"], status["tokens"]) == (3000, 36_000)
    assert all(map(os.path.exists, [status["vocab"], status["model"], *status["shards"]]))
    assert all(status["seconds"][stage] > 0 for stage in ("prepare", "train", "eval"))
    assert json.loads(run_cli("eval", tmp_path, "--json").stdout)["analogies"]["q"]["answered"] == 1

    neighbors = json.loads(run_cli("similar", tmp_path, "T3W1", "t4w1", "--json").stdout)
    assert {row["word"][:2] for row in neighbors["T3W1"]} == {"t3"}
    answer = json.loads(run_cli("analogy", tmp_path, "t0w0", "t1w0", "t0w1", "--json").stdout)
    assert answer[0]["word"].startswith("t1")


def test_a_flag_sets_only_the_setting_that_its_help_names(topic_corpus, run_directory):
    flags = ["--min-count", 1, "--set", "vocab.min_count=7", "--set", "vocab.subsample=0"]
    assert "up to date" in run_cli("prepare", topic_corpus, "--out", run_directory, *flags).stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("run absent.txt --out o", "absent.txt: no file"),
        ("run CORPUS --out o --set train.dim=-3", "train.dim = -3"),
        ("run CORPUS --out o --config absent.toml", "absent.toml"),
        ("run CORPUS --out o --analogies absent.txt", "eval.analogies: absent.txt"),
        ("run CORPUS --out CORPUS", "is a file"),
        ("run CORPUS --out o --dim 0", "train.dim = 0"),
        ("run CORPUS --out o --config=", "cannot read the settings file"),
        ("run CORPUS", "--out"),
        ("train absent", "lexmill prepare"),
        ("status absent", "lexmill prepare"),
        ("similar absent word", "absent"),
        ("similar RUN t0w99", "did you mean"),
        ("senses RUN t0w0", "`lexmill senses` requires a mixture model"),
        ("select RUN t0w0", "`lexmill select` requires a box or taxonomy model"),
    ],
)
def test_bad_usage_exits_2_without_a_traceback(
    topic_corpus, topic_run_directory, tmp_path, args, message
):
    paths = {"CORPUS": topic_corpus, "RUN": topic_run_directory}
    result = run_cli(*(paths.get(arg, arg) for arg in args.split()), cwd=tmp_path)
    assert (result.returncode, result.stdout, os.listdir(tmp_path)) == (2, "", [])
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_the_corpus_help_lists_every_format():
    formats = set(get_args(CorpusSettings.model_fields["format"].annotation)) - {"auto"}
    listing = run_cli("prepare", "--help").stdout.partition("Formats:")[2].partition(".")[0]
    assert {name.strip() for name in listing.split(",")} == formats


def test_a_terminal_gets_a_progress_bar_with_speed_and_time_left(topic_corpus, tmp_path):
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "lexmill", "run", topic_corpus, "-o", tmp_path, "--dim", "20"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    terminal_output = b""
    with subprocess.Popen(
        command, stderr=terminal, stdout=subprocess.PIPE, env=environment
    ) as child:
        os.close(terminal)
        try:
            while chunk := os.read(controller, 4096):
                terminal_output += chunk
        except OSError:  # how Linux reports that the other end has closed
            pass
    assert child.returncode == 0
    assert all(part in terminal_output.decode() for part in ("━", "tokens/s", "left"))


def test_escape_codes_in_a_corpus_are_printed_escaped(tmp_path):
    (tmp_path / "a.txt").write_text("a \x1b[2J\n" * 9)
    settings = {"tokenizer.kind": "whitespace", "vocab.subsample": 0, "train.dim": 20}
    lexmill.run(tmp_path / "a.txt", tmp_path, settings=settings)
    assert "\\x1b[2j" in run_cli("similar", tmp_path, "a").stdout


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("app(['similar', run, 't0w0'], standalone_mode=False)", HEAVY_MODULES),
        ("app(['search', run, 't0w0'], standalone_mode=False)", HEAVY_MODULES),
        ("app(['verify', run], standalone_mode=False)", HEAVY_MODULES),
        ("lexmill.evaluate(run)", ["apache_beam", "numba"]),
        ("lexmill.train(run, settings={'train.dim': 20, 'train.seed': 5})", ["apache_beam"]),
    ],
)
def test_each_command_imports_only_what_it_needs(topic_corpus, tmp_path, code, absent):
    lexmill.run(topic_corpus, tmp_path, settings={"train.dim": 20})
    check = f"assert not set({absent}) & set(sys.modules)"
    script = f"import sys, lexmill; from lexmill.cli import app; run = sys.argv[1]; {code}; {check}"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 0
