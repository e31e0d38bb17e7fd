"""Skip-gram and CBOW, trained through the public API."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

import lexmill
from lexmill.pipelines.prepare import shards
from lexmill.trainer.data import stream
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS, compute_topic_purity, generate_topic_lines

MODELS = {
    "skipgram": {},
    "cbow": {"train.model": "cbow"},
    "subwords": {"train.subwords": True},
    "directional": {"train.directional": True},
    "cbow-subwords": {"train.model": "cbow", "train.subwords": True},
}
for_every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def generate_zipf_lines():
    words = np.random.default_rng(0).zipf(1.2, size=(2000, 20)) % 5000
    return [" ".join(f"word{n}" for n in line) for line in words]


CORPORA = {
    "one word": (["a a a a a a"] * 20, {}),
    "two words": (["a b"], {}),
    "skewed": (["a " * 300 + f"b{n % 7}" for n in range(40)], {"train.parts": 4}),
    "zipf": (generate_zipf_lines(), {"train.parts": 16, "vocab.subsample": 1e-3}),
    "wide": (generate_topic_lines(1, 300), {"train.window": 30, "train.parts": 3}),
}


@for_every_model
@pytest.mark.parametrize("corpus", CORPORA)
def test_one_two_and_five_threads_write_the_same_bytes(tmp_path, corpus, model):
    lines, settings = CORPORA[corpus]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    one, two, five = (
        lexmill.run(
            tmp_path / "a.txt",
            tmp_path / str(n),
            settings={**SMALL_SETTINGS, **model, **settings, "run.threads": n},
        )
        for n in (1, 2, 5)
    )
    assert read_directory_files(one.model) == read_directory_files(two.model)
    assert read_directory_files(one.model) == read_directory_files(five.model)
    assert np.load(Path(one.model) / "outputs.npy").any() or corpus == "one word"
    assert np.mean(one.losses[1:]) < 0.98 * one.losses[0]
    if corpus != "two words":  # whose epochs have two examples, so that a single loss is noisy
        assert one.losses[-1] < 0.95 * one.losses[0]


@for_every_model
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_words_of_a_topic_become_nearest_neighbours(topic_corpus, tmp_path, model, seed):
    settings = {**SMALL_SETTINGS, **model, "train.seed": seed, "train.parts": 2**seed}
    status = lexmill.run(topic_corpus, tmp_path, settings=settings)
    assert compute_topic_purity(lexmill.load(tmp_path)) == 1
    assert len(status.losses) == 5
    assert all(loss < previous * 1.01 for previous, loss in pairwise(status.losses))
    assert status.losses[-1] < 0.95 * status.losses[0]


@pytest.mark.parametrize("model", ["skipgram", "cbow"])
@pytest.mark.parametrize("loss", ["nce", "softmax"])
def test_the_other_losses_learn_the_topics_at_any_thread_count(topic_corpus, tmp_path, model, loss):
    settings = {**SMALL_SETTINGS, "train": {"model": model, "loss": loss, "parts": 2, "epochs": 2}}
    one, three = (
        lexmill.run(topic_corpus, tmp_path / str(n), settings={**settings, "run.threads": n})
        for n in (1, 3)
    )
    assert read_directory_files(one.model) == read_directory_files(three.model)
    assert compute_topic_purity(lexmill.load(one.model)) == 1
    if loss == "softmax":  # a word is one of its topic's 15, at random
        assert one.losses[-1] == pytest.approx(np.log(15), abs=0.1)


def test_nce_recovers_the_true_probabilities(tmp_path):
    rng, probabilities = np.random.default_rng(0), np.array([0.6, 0.25, 0.1, 0.05])
    words = rng.choice(list("abcd"), size=40_000, p=probabilities)
    (tmp_path / "a.txt").write_text("\n".join(f"cue {word}" for word in words))
    lexmill.run(tmp_path / "a.txt", tmp_path, settings={**SMALL_SETTINGS, "train.loss": "nce"})
    model = lexmill.load(tmp_path)
    estimates = np.exp(model.outputs @ model["cue"]) / len(model)
    assert estimates == pytest.approx([0, *probabilities], rel=0.1, abs=0.005)


def test_the_softmax_is_refused_on_a_large_vocabulary(tmp_path):
    (tmp_path / "a.txt").write_text(" ".join(map(str, range(10_001))))
    with pytest.raises(lexmill.InputError, match=r"at most 10,000 words.*vocab\.max_size"):
        lexmill.run(
            tmp_path / "a.txt", tmp_path, settings={**SMALL_SETTINGS, "train.loss": "softmax"}
        )


def test_a_word_that_dominates_its_partition_is_still_sampled_as_a_negative(tmp_path):
    words = np.random.default_rng(0).zipf(1.3, size=(3000, 30)) % 500
    (tmp_path / "a.txt").write_text("\n".join(" ".join(map(str, line)) for line in words))
    scores = []
    for parts in (1, 16):
        lexmill.run(tmp_path / "a.txt", tmp_path, settings={**SMALL_SETTINGS, "train.parts": parts})
        model = lexmill.load(tmp_path)
        scores.append((model.vectors[:50] @ model.outputs[0]).mean())
    assert scores[1] == pytest.approx(scores[0], abs=0.15)


def test_a_tiny_corpus_is_trained_under_the_defaults(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(generate_topic_lines(0, 150)))
    lexmill.run(tmp_path / "a.txt", tmp_path, settings={"train.dim": 20})
    assert compute_topic_purity(lexmill.load(tmp_path)) > 0.9


def test_any_dimension_and_number_of_negatives(topic_corpus, tmp_path):
    lexmill.run(
        topic_corpus, tmp_path, settings={**SMALL_SETTINGS, "train.dim": 33, "train.negatives": 21}
    )
    model = lexmill.load(tmp_path)
    assert model.vectors.shape == (120, 33)
    assert compute_topic_purity(model) == 1


def test_the_seed_changes_the_vectors(topic_run_directory, tmp_path):
    shutil.copytree(topic_run_directory, tmp_path / "run")
    lexmill.train(tmp_path / "run", settings={"train.dim": 20, "train.seed": 2})
    assert not np.allclose(
        lexmill.load(tmp_path / "run").vectors, lexmill.load(topic_run_directory).vectors
    )


def test_words_at_the_end_of_a_long_line_are_trained(tmp_path):
    (tmp_path / "a.txt").write_text(" ".join(generate_topic_lines(0, 2500)) + " last final")
    reports = []
    status = lexmill.run(
        tmp_path / "a.txt", tmp_path, settings=SMALL_SETTINGS, on_progress=reports.append
    )
    assert np.linalg.norm(lexmill.load(tmp_path)[["last", "final"]], axis=1).min() > 0.15
    assert reports[-1].tokens == reports[-1].total == 5 * status.tokens == 5 * 30_002


@for_every_model
def test_divergence_raises_an_error_and_keeps_the_published_model(
    topic_run_directory, tmp_path, model
):
    run = shutil.copytree(topic_run_directory, tmp_path / "run")
    before = lexmill.status(run)
    with pytest.raises(lexmill.GateError, match=r"lower train\.learning_rate from 50"):
        lexmill.train(run, settings={**model, "train.dim": 20, "train.learning_rate": 50})
    assert lexmill.status(run) == before


@for_every_model
def test_untrained_vectors_are_never_published(tmp_path, model):
    (tmp_path / "a.txt").write_text("a\nb\nc\n" * 10)
    with pytest.raises(lexmill.InputError, match=r"no training pairs .* vocab\.min_count=1"):
        lexmill.run(tmp_path / "a.txt", tmp_path, settings={**SMALL_SETTINGS, **model})
    assert lexmill.status(tmp_path).model is None


def test_a_shard_corrupted_in_the_second_epoch_is_named(topic_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "SHUFFLE_BUFFER_TOKENS", 5000)
    monkeypatch.setattr(shards, "ROW_GROUP_TOKENS", 2000)
    shard = Path(lexmill.prepare(topic_corpus, tmp_path, settings=SMALL_SETTINGS).shards[0])
    data = bytearray(shard.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = bytes(600)

    def corrupt_shard(progress):
        if progress.epoch == 2:
            shard.write_bytes(data)

    with pytest.raises(lexmill.InputError, match=f"{shard} is corrupt"):
        lexmill.train(tmp_path, settings=SMALL_SETTINGS, on_progress=corrupt_shard)


@pytest.mark.parametrize("power", [0, 0.25])
def test_whitening_equals_the_documented_transform(run_directory, power):
    settings = SMALL_SETTINGS | {"train.subwords": True}
    plain = lexmill.load(lexmill.train(run_directory, settings=settings).model)
    whitened = lexmill.load(
        lexmill.train(run_directory, settings=settings | {"train.whiten": power}).model
    )
    mean, covariance = plain.vectors.mean(0), np.cov(plain.vectors.T)
    scaling = fractional_matrix_power(covariance / np.diag(covariance).mean(), -power)
    assert whitened.vectors == pytest.approx((plain.vectors - mean) @ scaling, abs=1e-3)
    products = (plain.vectors - mean) @ plain.outputs.T
    assert whitened.vectors @ whitened.outputs.T == pytest.approx(products, abs=1e-3)
    total, count = whitened.subwords.sum_ngram_vectors(["t0w1"])
    expected = (plain.subwords.sum_ngram_vectors(["t0w1"])[0] / count - mean) @ scaling
    assert total / count == pytest.approx(expected, abs=1e-3)


def test_only_a_directional_model_distinguishes_left_from_right_contexts(tmp_path):
    pairs = np.random.default_rng(0).integers(10, size=(20_000, 2))
    lines = [f"pre{a} mid{b}" if n % 2 else f"mid{b} post{a}" for n, (a, b) in enumerate(pairs)]

    def compute_gap(**train):
        settings = SMALL_SETTINGS | {f"train.{key}": value for key, value in train.items()}
        model = lexmill.load(lexmill.run(lines, tmp_path, settings=settings).model)
        pre, post = (model[[f"{kind}{n}" for n in range(10)]] for kind in ("pre", "post"))
        return np.linalg.norm(pre.mean(0) - post.mean(0)) / np.linalg.norm(pre.mean(0))

    assert compute_gap(directional=True) > 2 * compute_gap()
