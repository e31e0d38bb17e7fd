"""N-grams, embedding bags, and unknown words."""

from pathlib import Path

import numba
import numpy as np
import pytest

import lexmill
from lexmill.text.ngrams import NgramSpec
from lexmill.trainer.data.ngram_bags import build_ngram_bags
from lexmill.trainer.kernels import embedding_bag as bags
from lexmill.trainer.kernels.sgd_step import KernelSpec
from tests.support.topics import SMALL_SETTINGS
from tests.support.trainer import list_ngram_hashes


@pytest.fixture(scope="module")
def model(topic_corpus, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("subwords")
    # So few buckets that every unknown n-gram hashes to a trained one.
    lexmill.run(
        topic_corpus,
        output_directory,
        settings={**SMALL_SETTINGS, "train": {"subwords": True, "buckets": 200}},
    )
    return lexmill.load(output_directory)


def test_merged_rows_train_exactly_as_separate_buckets_would():
    words, ngram_spec = (
        ["nation", "nations", "station", "banana", "a", "학교"],
        NgramSpec(2, 5, 300),
    )
    separate = np.hstack([np.zeros((6, 300)), np.eye(6)])
    for word, hashes in enumerate(list_ngram_hashes(ngram_spec, words)):
        np.add.at(separate[word], np.array(hashes) % 300, 1)
    merged, *_ = build_ngram_bags(words, ngram_spec)
    entry_words = np.repeat(np.arange(6), np.diff(merged.offsets))
    reads, writes = np.zeros((2, 6, merged.rows.max() + 1))
    np.add.at(reads, (entry_words, merged.rows), merged.weights)
    np.add.at(writes, (entry_words, merged.rows), 1)
    # How far each word moves when each other word's rows take a unit step.
    expected = separate / separate.sum(1, keepdims=True) @ separate.T
    np.testing.assert_allclose(reads @ writes.T, expected, atol=1e-6)
    assert reads.shape[1] < separate.any(0).sum() / 3


@pytest.mark.parametrize("dim", [5, 300])
def test_a_round_equals_numpy_and_damps_shared_rows(dim):
    rng, spec = np.random.default_rng(0), KernelSpec.for_dimension(dim, 5)
    table, updates = np.float32(rng.normal(size=(2, 3, spec.stride)))
    expected, word_rows = table.copy(), np.uint32([2, 0])
    word_bags = bags.EmbeddingBags(
        np.array([0, 2, 3]),
        np.uint32([0, 1, 0] + [0] * bags.PREFETCH_DISTANCE),
        np.float32([0.25, 0.75, 1]),
    )
    index = bags.InvertedIndex(np.uint32([0, 1]), np.array([0, 2, 3]), word_bags.rows)

    @numba.njit
    def run_round(
        spec, table, word_bags, word_rows, vectors, snapshots, updates, index, contractions
    ):
        bags.compose_bags(spec, table, word_bags, word_rows, vectors, snapshots)
        vectors += updates
        bags.compute_bag_deltas(spec, word_rows, vectors, snapshots)
        bags.scatter_updates(spec, table, index, 0, 2, snapshots, contractions, np.float32(0.5))

    vectors, snapshots = np.zeros((2, *table.shape), np.float32)
    run_round(
        spec, table, word_bags, word_rows, vectors, snapshots, updates, index, np.float32([8, 1])
    )
    composed = [0.25 * expected[0] + 0.75 * expected[1], expected[0]]
    np.testing.assert_allclose((vectors - updates)[word_rows], composed, atol=1e-5)
    expected[0] += (updates[2] + updates[0]) * 2 / 8
    expected[1] += updates[2] * 0.5
    np.testing.assert_allclose(table, expected, atol=1e-5)


def test_an_unknown_word_gets_one_vector_from_every_method(model):
    assert "T3W99" in model
    assert not model.has_index_for("T3W99")
    assert 0 < model.trained_share("T3W99") < model.trained_share("t3w9") == 1
    ((word, score),) = model.most_similar("T3W99", topn=1)
    assert score == pytest.approx(model.similarity("t3w99", word), abs=1e-6)
    assert model.neighbours(["t3w99"], 1) == [[(word, pytest.approx(score, abs=1e-6))]]


def test_a_word_with_no_trained_n_gram_is_refused_though_its_buckets_are_full(model):
    assert model.trained_share("ภาษาไทย") == 0
    with pytest.raises(lexmill.UnknownWordError, match="none of its character n-grams"):
        model.most_similar("ภาษาไทย")


def test_a_small_corpus_makes_a_small_model_that_embeds_unknown_words(topic_corpus, tmp_path):
    status = lexmill.run(
        topic_corpus, tmp_path, settings={**SMALL_SETTINGS, "train.subwords": True}
    )
    assert sum(path.stat().st_size for path in Path(status.model).iterdir()) < 100_000
    assert {word[:2] for word, _ in lexmill.load(tmp_path).most_similar("t5w77")} == {"t5"}


def test_words_too_short_for_any_n_gram_still_train(topic_corpus, tmp_path):
    train = {"subwords": True, "min_n": 15, "max_n": 20}
    lexmill.run(topic_corpus, tmp_path, settings={**SMALL_SETTINGS, "train": train})
    model = lexmill.load(tmp_path)
    assert model.most_similar("t1w1")[0][0].startswith("t1")
    assert "x" * 30 not in model
