"""A run that is stopped or killed resumes to the same bytes as an uninterrupted one."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lexmill
from tests.support.cli import build_command, format_set_options
from tests.support.crashes import train_until_crash
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines

pytestmark = pytest.mark.crash_recovery

KILL_COUNT = int(os.environ.get("LEXMILL_KILLS", "4"))
CHECKPOINT_SETTINGS = {
    **SMALL_SETTINGS,
    "train.seed": 2,
    "train.epochs": 2,
    "checkpoint.seconds": 0,
}


def train_uninterrupted(topic_run_directory, tmp_path, settings):
    copy = shutil.copytree(topic_run_directory, tmp_path / "uninterrupted")
    return read_directory_files(
        lexmill.train(copy, settings=settings | {"checkpoint.seconds": 99}).model
    )


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"train.model": "cbow"},
        {"train.subwords": True},
        {"train.model": "gaussian"},
        {"train.model": "mixture"},
        {"train.model": "box"},
    ],
    ids=str,
)
def test_every_model_resumes_in_mid_epoch_at_another_thread_count(
    topic_run_directory, run_directory, tmp_path, model
):
    settings, reports = CHECKPOINT_SETTINGS | model | {"train.parts": 2}, []
    train_until_crash(run_directory, settings | {"run.threads": 1}, 0.2)
    saved_share = lexmill.status(run_directory).checkpoint
    assert 0.15 < saved_share <= 0.2
    settings |= {"run.threads": 2, "checkpoint.seconds": 99}
    status = lexmill.train(run_directory, settings=settings, on_progress=reports.append)
    assert saved_share < reports[0].tokens / reports[0].total < 0.25
    assert read_directory_files(status.model) == train_uninterrupted(
        topic_run_directory, tmp_path, settings
    )
    assert (status.checkpoint, list(run_directory.glob("checkpoints/v*"))) == (None, [])


def test_resuming_crosses_shuffle_buffers_and_epochs(tmp_path, monkeypatch):
    monkeypatch.setattr("lexmill.trainer.data.stream.SHUFFLE_BUFFER_TOKENS", 3)
    lexmill.prepare(generate_topic_lines(0, 120_000), tmp_path / "run", settings=SMALL_SETTINGS)
    manifest = json.loads(next(tmp_path.glob("run/prepared/v*/manifest.json")).read_text())
    assert sum(len(shard["row_groups"]) for shard in manifest["shards"]) > 1
    settings = CHECKPOINT_SETTINGS | {"train.window": 1}
    expected = train_uninterrupted(tmp_path / "run", tmp_path, settings)
    for share in (0.3, 0.5, 0.8):
        train_until_crash(tmp_path / "run", settings, share)
    assert (
        read_directory_files(lexmill.train(tmp_path / "run", settings=settings).model) == expected
    )


@pytest.mark.parametrize(
    "pattern", ["v*/state-1.bin", "v*/position.json", "v*/manifest.json", "index.json"]
)
def test_a_corrupt_checkpoint_is_not_used(topic_run_directory, run_directory, tmp_path, pattern):
    train_until_crash(run_directory, CHECKPOINT_SETTINGS, 0.1)
    (path,) = run_directory.glob(f"checkpoints/{pattern}")
    data = bytearray(path.read_bytes())
    offset = data.index(b'"loss": ') + 8 if path.name == "position.json" else len(data) // 2
    data[offset] ^= 1
    path.write_bytes(data[:offset] if path.name in ("index.json", "manifest.json") else data)
    settings = CHECKPOINT_SETTINGS | {"checkpoint.seconds": 99}
    assert read_directory_files(
        lexmill.train(run_directory, settings=settings).model
    ) == train_uninterrupted(topic_run_directory, tmp_path, settings)
    assert not list(run_directory.glob("checkpoints/v*"))


def test_a_checkpoint_of_other_settings_is_not_used(topic_run_directory, run_directory, tmp_path):
    train_until_crash(run_directory, CHECKPOINT_SETTINGS, 0.1)
    other_settings = CHECKPOINT_SETTINGS | {"train.learning_rate": 0.03, "checkpoint.seconds": 99}
    assert read_directory_files(
        lexmill.train(run_directory, settings=other_settings).model
    ) == train_uninterrupted(topic_run_directory, tmp_path, other_settings)


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return
    pytest.fail(f"the run ended without logging {text!r}")


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_a_checkpoint_and_ends_the_run(
    topic_run_directory, run_directory, tmp_path, signal_number
):
    settings = CHECKPOINT_SETTINGS | {"train.epochs": 150, "checkpoint.seconds": 99}
    with subprocess.Popen(
        build_command("train", run_directory, *format_set_options(settings)),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        read_until(process, "epoch 3/")
        process.send_signal(signal_number)
        assert f"stopped by {signal_number.name}" in process.stderr.read()
    assert process.returncode == 128 + signal_number
    assert 0.02 <= lexmill.status(run_directory).checkpoint < 1
    assert json.loads(max(run_directory.glob("records/*")).read_text())["outcome"] == "stopped"
    assert read_directory_files(
        lexmill.train(run_directory, settings=settings).model
    ) == train_uninterrupted(topic_run_directory, tmp_path, settings)


def test_runs_killed_at_random_moments_end_as_an_uninterrupted_one(topic_run_directory, tmp_path):
    """`make test-kills` raises the number of kills to fifty."""
    corpus, rng = tmp_path / "texts", np.random.default_rng(0)
    corpus.mkdir()
    for index in range(4):
        (corpus / f"{index}.txt").write_text(
            "\n".join(generate_topic_lines(index, 10_000, words_per_topic=40))
        )
    settings = CHECKPOINT_SETTINGS | {
        "checkpoint.seconds": 0.01,
        "publish.align": True,
        "phrases.passes": 1,
    }
    log_markers = ["preparing", "prepared", "epoch 1/", "epoch 2/", "published"]

    def start_run(name):
        output_directory = shutil.copytree(topic_run_directory, tmp_path / name)
        arguments = build_command(
            "run", corpus, "--out", output_directory, *format_set_options(settings)
        )
        return output_directory, subprocess.Popen(
            arguments, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        )

    def read_outputs(output_directory):
        status = lexmill.status(output_directory)
        names = [
            re.sub(r"prepared/v\d+", "", name) for name in read_directory_files(output_directory)
        ]
        shards = read_directory_files(Path(status.vocab).parent)
        return (
            read_directory_files(status.model),
            shards,
            [n for n in names if not n.startswith("records/")],
        )

    (output_directory, process), times = start_run("uninterrupted"), []
    with process:
        for marker in log_markers:
            read_until(process, marker)
            times.append(time.monotonic())
    expected = read_outputs(output_directory)
    valid_vectors = {
        lexmill.load(model).vectors.tobytes() for model in (topic_run_directory, output_directory)
    }

    def load_repeatedly(output_directory, done):
        while not done.wait(0.005):
            assert lexmill.load(output_directory).vectors.tobytes() in valid_vectors

    for index in range(KILL_COUNT):
        (output_directory, process), done, stage = (
            start_run(str(index)),
            threading.Event(),
            index % 4,
        )
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(load_repeatedly, output_directory, done)
            try:
                with process:
                    read_until(process, log_markers[stage])
                    time.sleep(rng.uniform(0, 1.05) * (times[stage + 1] - times[stage]))
                    process.kill()
                lexmill.run(corpus, output_directory, settings=settings)
            finally:
                done.set()
        reading.result()
        assert read_outputs(output_directory) == expected, f"killed after {log_markers[stage]!r}"
        shutil.rmtree(output_directory)
