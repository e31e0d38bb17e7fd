"""Corrupt files, full disks and changing input: a clear error or a correct rebuild."""

import json
import os
import resource
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lexmill
from lexmill.pipelines.prepare import stages
from tests.support.cli import format_set_options, run_cli
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def flip_bit_silently(path):
    """Corrupt the file without changing its size, its ends or its modification time."""
    times = path.stat()
    flip_bit(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def reverse_matrix_rows(path):
    np.save(path, np.load(path)[::-1].copy())


@pytest.mark.parametrize(
    ("name", "corrupt_file"),
    [
        ("vectors.npy", truncate_file),
        ("vectors.npy", reverse_matrix_rows),
        ("outputs.npy", flip_bit),
        ("vectors.npy", Path.unlink),
        ("vocab.parquet", truncate_file),
        ("manifest.json", truncate_file),
    ],
)
def test_a_corrupt_model_is_refused_and_then_rebuilt(
    topic_corpus, topic_run_directory, run_directory, name, corrupt_file
):
    corrupt_file(Path(lexmill.status(run_directory).model) / name)
    with pytest.raises(lexmill.InputError, match=name):
        lexmill.load(run_directory)
    lexmill.run(topic_corpus, run_directory, settings=SMALL_SETTINGS)
    assert np.array_equal(
        lexmill.load(run_directory).vectors, lexmill.load(topic_run_directory).vectors
    )
    assert lexmill.verify(run_directory).faults == []


def test_a_corrupt_index_is_named_and_a_deleted_one_loses_no_model(run_directory):
    settings = {**SMALL_SETTINGS, "train.seed": 2}
    before = lexmill.train(run_directory, settings=settings)
    index = run_directory / "models" / "index.json"
    index.write_text(index.read_text().replace('"scores"', '"scares"'))
    with pytest.raises(lexmill.DamagedError, match=r"index\.json"):
        lexmill.train(run_directory, settings=settings)
    index.unlink()
    after = lexmill.train(run_directory, settings=settings, on_progress=pytest.fail)
    assert (after.versions, after.scores, after.model_is_stale) == (
        before.versions,
        before.scores,
        False,
    )


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 99}, "upgrade"), ({"dim": 9}, "its own checksum")]
)
def test_a_manifest_that_was_edited_is_refused(run_directory, change, message):
    path = Path(lexmill.status(run_directory).model) / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.load(run_directory)


def test_a_file_written_to_after_its_manifest_is_checked_in_full(run_directory):
    shard = Path(lexmill.status(run_directory).shards[0])
    assert shard.stat().st_size > 2 * 4096
    flip_bit(shard)
    with pytest.raises(lexmill.DamagedError, match=shard.name):
        lexmill.train(run_directory, settings=SMALL_SETTINGS)


def test_a_silently_corrupted_shard_is_named_by_verify_and_train_and_rebuilt_by_run(tmp_path):
    corpus, output_directory = tmp_path / "text.txt", tmp_path / "out"
    corpus.write_text("\n".join(generate_topic_lines(1, 8000)))
    clean = lexmill.run(corpus, tmp_path / "clean", settings=SMALL_SETTINGS)
    flip_bit_silently(
        shard := Path(lexmill.prepare(corpus, output_directory, settings=SMALL_SETTINGS).shards[0])
    )
    result = run_cli("verify", output_directory)
    assert (result.returncode, str(shard) in result.stderr) == (1, True)
    with pytest.raises(lexmill.DamagedError, match=shard.name):
        lexmill.train(output_directory, settings=SMALL_SETTINGS)
    assert read_directory_files(
        lexmill.run(corpus, output_directory, settings=SMALL_SETTINGS).model
    ) == read_directory_files(clean.model)
    assert lexmill.verify(output_directory).faults == []


def test_verify_names_each_corrupt_file_of_every_kept_version(run_directory):
    older = Path(lexmill.status(run_directory).model)
    newer = Path(lexmill.train(run_directory, settings={**SMALL_SETTINGS, "train.seed": 2}).model)
    assert lexmill.verify(run_directory).faults == []
    flip_bit_silently(older / "vectors.npy")
    (newer / "outputs.npy").unlink()
    reported_paths = [fault.split()[0] for fault in lexmill.verify(run_directory).faults]
    assert reported_paths == [str(newer / "outputs.npy"), str(older / "vectors.npy")]
    assert len(lexmill.verify(older).faults) == 1


def test_alignment_to_a_corrupt_model_stops_before_training(run_directory):
    truncate_file(Path(lexmill.status(run_directory).model) / "vectors.npy")
    with pytest.raises(lexmill.DamagedError, match="no other model to compare with"):
        lexmill.train(
            run_directory,
            settings={**SMALL_SETTINGS, "publish.align": True},
            on_progress=pytest.fail,
        )


@pytest.mark.parametrize("stage", ["prepare", "checkpoint", "model"])
def test_a_write_that_fails_partway_leaves_the_previous_model(topic_corpus, run_directory, stage):
    before = lexmill.status(run_directory)
    settings = SMALL_SETTINGS | {
        "train.seed": 2,
        "checkpoint.seconds": 0 if stage == "checkpoint" else 99,
    }
    if stage == "prepare":
        settings["vocab.min_count"] = 2
    result = run_cli(
        *("run", topic_corpus, "--out", run_directory, *format_set_options(settings)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "File too large" in result.stderr
    assert (lexmill.status(run_directory), lexmill.verify(run_directory).faults) == (before, [])
    assert len(list(run_directory.glob("*/v*/"))) == 2


def test_an_unwritable_run_directory_is_refused(topic_corpus):
    with pytest.raises(lexmill.InputError, match=f"cannot write to {topic_corpus}/run"):
        lexmill.run(topic_corpus, topic_corpus / "run")


def test_too_little_disk_or_memory_is_reported_before_training(run_directory, monkeypatch):
    settings = {**SMALL_SETTINGS, "train.seed": 2}
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=30_000))
        with pytest.raises(lexmill.InputError, match=r"a checkpoint need .* free disk space"):
            lexmill.train(run_directory, settings=settings, on_progress=pytest.fail)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2_000_000))
    with pytest.raises(lexmill.InputError, match=r"of memory, and 2\.0 MB is free"):
        lexmill.train(
            run_directory, settings=settings | {"train.dim": 4096}, on_progress=pytest.fail
        )


def test_input_that_changes_while_it_is_read_publishes_nothing(
    run_directory, tmp_path, monkeypatch
):
    before, corpus = lexmill.status(run_directory), tmp_path / "text.txt"
    write_shards = stages.write_shards
    corpus.write_text("old words\n")

    def append_then_write(*arguments):
        corpus.write_text("old words\nnew ones\n")
        write_shards(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(stages, "write_shards", append_then_write)
        with pytest.raises(lexmill.LexmillError, match=r"text\.txt changed while"):
            lexmill.run(corpus, run_directory, settings=SMALL_SETTINGS)
    assert lexmill.status(run_directory) == before
    assert lexmill.run(corpus, run_directory, settings=SMALL_SETTINGS, force=True).words == 4
