"""Degenerate corpora and settings give a good model or a clear error."""

import os
import signal
import unicodedata

import numpy as np
import pytest

import lexmill
from lexmill.storage.run_directory import RunDirectory
from lexmill.trainer.runtime.signals import DeferredSignals
from lexmill.workflow import prepare
from tests.support.topics import SMALL_SETTINGS, compute_topic_purity, generate_topic_lines
from tests.support.trainer import generate_noisy_lines

NO_REPORT = {"report.max_words": 0}


@pytest.mark.parametrize("pattern", ["0", "a b", "a b c"])
def test_a_repeated_pattern_does_not_diverge_at_the_best_preset_s_rate(tmp_path, pattern):
    lines = generate_noisy_lines(0, 3000) + [f"{pattern} " * 2000] * 40
    settings = NO_REPORT | {"train.dim": 20, "train.epochs": 3, "vocab.subsample": 0.001}
    status = lexmill.run(lines, tmp_path, "best", settings)
    assert np.abs(lexmill.load(tmp_path).vectors).max() < 5
    assert status.losses[-1] < 3


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_walks_on_a_40_node_graph_give_its_communities_in_five_epochs(tmp_path, model):
    rng, communities = np.random.default_rng(0), np.arange(40) // 10
    edges = np.triu(rng.random((40, 40)) < np.where(communities[:, None] == communities, 0.7, 0.02))
    edges = (edges | edges.T) & ~np.eye(40, dtype=bool)
    lines = []
    for node in list(range(40)) * 5:
        walk = [node]
        for _ in range(15):
            walk.append(rng.choice(np.flatnonzero(edges[walk[-1]])))
        lines.append(" ".join(f"c{step // 10}n{step}" for step in walk))
    lexmill.run(lines, tmp_path, settings=NO_REPORT | {"train.epochs": 5, "train.model": model})
    assert compute_topic_purity(lexmill.load(tmp_path)) > 0.6  # chance is below 0.001


def test_one_word_lines_add_no_epochs(tmp_path):
    lines, settings = generate_topic_lines(0), NO_REPORT | {"train.dim": 20}
    expected = len(lexmill.run(lines, tmp_path / "a", settings=settings).losses)
    one_word_lines = ["ok"] * 20_000 + [f"entry{index}" for index in range(1000)] * 5
    status = lexmill.run(lines + one_word_lines, tmp_path / "b", settings=settings)
    assert 5 <= len(status.losses) <= expected


def test_huge_weights_are_not_published_although_the_loss_is_within_its_limit(tmp_path):
    settings = SMALL_SETTINGS | NO_REPORT | {"train.model": "cbow", "train.negatives": 1000}
    settings |= {"train.epochs": 2, "train.learning_rate": 0.035}
    with pytest.raises(lexmill.GateError, match=r"a weight reached .* lower train\.negatives"):
        lexmill.run(generate_noisy_lines(0, 3000), tmp_path, settings=settings)


def test_a_taxonomy_past_the_depth_limit_is_refused_before_training(tmp_path):
    edges = tmp_path / "edges.csv"
    edges.write_text("child,parent\n" + "".join(f"n{i + 1},n{i}\n" for i in range(64)))
    with pytest.raises(lexmill.InputError, match="'n64' is 65 levels deep"):
        lexmill.taxonomy(edges, tmp_path / "out", on_progress=lambda _: pytest.fail("it trained"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_during_training_has_the_original_signal_handlers():
    expected = signal.getsignal(signal.SIGTERM)
    with DeferredSignals() as signals:
        signals.start_deferring()
        if not (process_id := os.fork()):
            os._exit(signal.getsignal(signal.SIGTERM) != expected)
        assert signal.getsignal(signal.SIGTERM) != expected
    assert os.waitpid(process_id, 0)[1] == 0
    assert signal.getsignal(signal.SIGTERM) == expected


def test_another_unicode_version_makes_the_shards_stale(tmp_path, monkeypatch):
    fingerprints = []
    for version in (unicodedata.unidata_version, "99.0.0"):
        monkeypatch.setattr(prepare, "get_tokenizer_versions", lambda _, v=version: {"unicode": v})
        lexmill.prepare(generate_topic_lines(0, 100), tmp_path)
        fingerprints.append(
            RunDirectory.from_path(tmp_path).open_current_prepared().manifest.fingerprint
        )
    assert fingerprints[0] != fingerprints[1]
