"""Shared shards, changed subsampling, and the per-epoch callback."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import lexmill
from tests.support.files import read_directory_files
from tests.support.runs import FAST_SETTINGS
from tests.support.topics import generate_topic_lines

SUBSAMPLING = {"vocab.subsample": 0.003, "vocab.subsample_rule": "word2vec"}
THREE_EPOCHS = FAST_SETTINGS | {"train.epochs": 3}


@pytest.fixture
def corpus(tmp_path):
    (path := tmp_path / "corpus.txt").write_text("\n".join(generate_topic_lines(0)[:400]))
    return path


def test_subsampling_change_rewrites_only_the_vocabulary(corpus, tmp_path):
    expected = lexmill.run(corpus, tmp_path / "direct", settings=FAST_SETTINGS | SUBSAMPLING)
    inode = os.stat(lexmill.prepare(corpus, tmp_path / "run", None, FAST_SETTINGS).shards[0]).st_ino
    actual = lexmill.train(tmp_path / "run", settings=SUBSAMPLING)
    assert Path(actual.vocab).read_bytes() == Path(expected.vocab).read_bytes()
    assert read_directory_files(actual.model) == read_directory_files(expected.model)
    assert lexmill.run(corpus, tmp_path / "run").model == actual.model
    assert lexmill.reproduce(tmp_path / "run", out=tmp_path / "rebuild").is_identical

    restored = lexmill.run(corpus, tmp_path / "run", settings=FAST_SETTINGS)
    assert Path(restored.vocab).read_bytes() != Path(expected.vocab).read_bytes()
    assert os.stat(actual.shards[0]).st_ino == os.stat(restored.shards[0]).st_ino == inode
    assert not lexmill.verify(tmp_path / "run").faults


def test_subsampling_of_token_lists_can_change(tmp_path):
    documents = [["Alpha", "beta"]] * 9
    inode = os.stat(lexmill.prepare(documents, tmp_path).shards[0]).st_ino
    assert (
        os.stat(lexmill.prepare(documents, tmp_path, None, SUBSAMPLING).shards[0]).st_ino == inode
    )


def test_nightly_preset_trains_on_default_shards(corpus, tmp_path):
    lexmill.prepare(corpus, tmp_path / "run")
    settings = {"train.epochs": 1, "train.dim": 8, "gate.max_drop": None, "report.max_words": 0}
    model = lexmill.load(lexmill.train(tmp_path / "run", "nightly", settings).model)
    assert model.settings["vocab"]["subsample_rule"] == "word2vec"


@pytest.mark.parametrize("can_link", [True, False])
def test_experiment_outlives_the_directory_of_its_shards(corpus, tmp_path, monkeypatch, can_link):
    def refuse_link(*_):
        raise OSError(18, "Invalid cross-device link")

    source, other = tmp_path / "run", tmp_path / "other"
    original = lexmill.run(corpus, source, settings=FAST_SETTINGS | {"publish.align": True})
    before = read_directory_files(source)
    if not can_link:
        monkeypatch.setattr(os, "link", refuse_link)
    result = lexmill.train(source, publish_to=other)
    assert (
        read_directory_files(result.model)["vectors.npy"]
        == (read_directory_files(original.model)["vectors.npy"])
    )
    assert os.path.samefile(result.shards[0], original.shards[0]) == can_link
    assert lexmill.train(source, publish_to=other) == result
    tuned = lexmill.train(source, settings=SUBSAMPLING, publish_to=other)
    assert (len(tuned.versions), tuned.aligned_to) == (2, None)
    assert read_directory_files(source) == before

    query = corpus.read_text().split()[0]
    expected_hits = lexmill.load_tfidf(source).search(query)
    shutil.rmtree(source)
    assert lexmill.load_tfidf(other).search(query) == expected_hits != []
    assert not lexmill.verify(other).faults
    assert lexmill.train(other).model == tuned.model
    assert lexmill.reproduce(other, out=tmp_path / "rebuild").is_identical


def test_experiment_follows_new_shards_and_refuses_other_settings(corpus, tmp_path):
    source, other = tmp_path / "run", tmp_path / "other"
    lexmill.prepare(corpus, source, settings=FAST_SETTINGS)
    with pytest.raises(lexmill.InputError, match=r"vocab\.min_count = 77, but .*run was prepared"):
        lexmill.train(source, settings={"vocab.min_count": 77}, publish_to=other)
    first = lexmill.train(source, publish_to=other)
    corpus.write_text("\n".join(generate_topic_lines(1)[:500]))
    lexmill.prepare(corpus, source)
    second = lexmill.train(source, publish_to=other)
    assert (first.documents, second.documents, len(second.versions)) == (400, 500, 2)


def test_callback_stops_early_and_that_model_is_published(corpus, tmp_path):
    snapshots, settings = [], THREE_EPOCHS | {"publish.align": True, "train.whiten": 0.2}

    def stop_after_two(model, progress):
        snapshots.append(model)
        return progress.epoch == 2

    lexmill.run(corpus, tmp_path / "run", settings=settings | {"train.seed": 5})
    stopped = lexmill.run(corpus, tmp_path / "run", settings=settings, on_epoch=stop_after_two)
    assert (len(snapshots), len(stopped.losses), stopped.aligned_to) == (2, 2, "v000001")
    assert np.array_equal(lexmill.load(tmp_path / "run").vectors, snapshots[1].vectors)
    assert not np.array_equal(snapshots[0].vectors, snapshots[1].vectors)
    rebuilt = lexmill.reproduce(tmp_path / "run", out=tmp_path / "rebuild")
    assert read_directory_files(rebuilt.model) == read_directory_files(stopped.model)
    assert len(lexmill.train(tmp_path / "run").losses) == 3


@pytest.mark.parametrize(
    "settings",
    [
        {"train.subwords": True},
        {"train.directional": True},
        {"train.init_from": "base"},
        *({"train.model": kind} for kind in ("gaussian", "mixture", "box")),
    ],
    ids=str,
)
def test_callback_does_not_change_the_model(corpus, tmp_path, monkeypatch, settings):
    monkeypatch.chdir(tmp_path)
    if "train.init_from" in settings:
        lexmill.run(corpus, "base", settings=FAST_SETTINGS)
    expected, snapshots = lexmill.run(corpus, "run", settings=THREE_EPOCHS | settings), []
    actual = lexmill.train("run", on_epoch=lambda model, _: snapshots.append(model))
    assert (len(snapshots), actual.versions) == (3, expected.versions)
    assert np.array_equal(snapshots[-1].vectors, lexmill.load("run").vectors)


def test_stopped_model_is_not_continued_on_the_same_corpus(corpus, tmp_path):
    settings = THREE_EPOCHS | {"train.init_from": tmp_path / "run"}
    for _ in range(2):
        result = lexmill.run(corpus, tmp_path / "run", None, settings, on_epoch=lambda *_: True)
    assert (result.versions, len(result.losses)) == (["v000001"], 1)
