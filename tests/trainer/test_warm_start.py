"""What `train.init_from` retains: vectors, counts, idf and phrases."""

import numpy as np
import pytest

import lexmill
from tests.support.topics import generate_topic_lines
from tests.support.trainer import generate_noisy_lines

SETTINGS = {"train.dim": 30, "report.max_words": 0}
QUICK_SETTINGS = SETTINGS | {"train.epochs": 1, "vocab.min_count": 1, "vocab.subsample": 0}


def measure_purity(model, queries=None):
    """Return the share of five nearest neighbours that are of the query's topic."""
    queries = queries or model.index_to_key
    return np.mean([
        int(neighbor[1:]) // 25 == int(query[1:]) // 25
        for query, neighbors in zip(queries, model.neighbours(queries, 5), strict=True)
        for neighbor, _ in neighbors
    ])  # fmt: skip


def train_model(lines, directory, settings):
    return lexmill.load(lexmill.run(lines, directory, settings=settings).model)


def get_counts(model):
    return dict(zip(model.index_to_key, model.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    "settings",
    [{}, {"train.model": "cbow"}, {"train.subwords": True, "train.whiten": 0.2}],
    ids=str,
)
def test_small_increments_keep_the_previous_quality_and_learn_a_new_word(tmp_path, settings):
    settings = SETTINGS | settings | {"train.init_from": tmp_path}
    before = train_model(generate_noisy_lines(0, 20_000), tmp_path, settings)
    initial_purity = measure_purity(before)
    for seed in (1, 2):
        lines = generate_noisy_lines(seed, 200)
        lines += [f"w{i} w{i + 5} w0007 w{i + 10} w{i + 15}" for i in range(10)] * (seed == 1)
        after = train_model(lines, tmp_path, settings)
    assert measure_purity(after, before.index_to_key) > initial_purity - 0.01 > 0.9
    assert measure_purity(after, ["w0007"]) >= 0.8


def test_a_vector_file_is_not_forgotten_after_two_increments(tmp_path):
    before = train_model(generate_noisy_lines(0, 20_000), tmp_path / "base", SETTINGS)
    lexmill.export(before, init_from := tmp_path / "base.vec", "word2vec")
    for seed in (1, 2):
        settings = SETTINGS | {"train.init_from": init_from}
        after = train_model(generate_noisy_lines(seed, 200), tmp_path / "out", settings)
        init_from = tmp_path / "out"
    assert measure_purity(after) > measure_purity(before) - 0.02 > 0.9
    assert after.counts.min() > 0


@pytest.mark.parametrize("formula", ["textbook", "sklearn"])
@pytest.mark.parametrize(
    ("line_count", "is_cumulative"), [(30, False), (3000, False), (30, True), (300, True)]
)
def test_counts_and_idf_equal_those_of_the_whole_text(tmp_path, formula, line_count, is_cumulative):
    previous_lines, new_lines = (
        generate_topic_lines(0, 600),
        generate_topic_lines(1, line_count, words_per_topic=16),
    )
    settings = QUICK_SETTINGS | {"tfidf.idf": formula}
    expected = train_model(previous_lines + new_lines, tmp_path / "whole", settings)
    settings["train.init_from"] = tmp_path / "out"
    train_model(previous_lines, tmp_path / "out", settings)
    actual = train_model(previous_lines * is_cumulative + new_lines, tmp_path / "out", settings)
    assert get_counts(actual) == get_counts(expected)
    assert actual.counts.tolist() == expected.counts.tolist()  # in descending order
    rows = [actual.get_index(word) for word in expected.index_to_key]
    assert actual.idf[rows] == pytest.approx(expected.idf)


def test_previous_phrases_are_joined_and_previous_words_are_counted_below_min_count(tmp_path):
    settings = SETTINGS | {"train.epochs": 1, "train.init_from": tmp_path}
    lines = generate_topic_lines(0, 600) + [
        f"t0w{i % 15} new york city t1w{i % 14}" for i in range(60)
    ]
    train_model(lines, tmp_path, settings | {"phrases.passes": 2})
    lines = [*generate_topic_lines(1, 100), "t0w0 New York City"]
    model = train_model(lines, tmp_path, settings | {"phrases.passes": 0})
    assert model.get_vecattr("New York City", "count") == 61


def test_shards_that_lack_the_previous_phrases_are_refused(tmp_path):
    lines = generate_topic_lines(0, 600) + [f"t0w{i % 15} new york t1w{i % 14}" for i in range(60)]
    train_model(lines, tmp_path / "base", QUICK_SETTINGS | {"phrases.passes": 1})
    lexmill.prepare(lines, tmp_path / "out")
    with pytest.raises(lexmill.InputError, match=r"prepare them again with train\.init_from"):
        lexmill.train(tmp_path / "out", settings=SETTINGS | {"train.init_from": tmp_path / "base"})
