"""A model's queries against gensim's on the same vectors."""

import pytest

import lexmill
from lexmill.numerics import top_k
from lexmill.text.tokenizer import Tokenizer
from tests.oracles import call_oracle
from tests.support.models import VECTORS, WORDS, assert_close


@pytest.fixture
def model():
    return lexmill.Model(WORDS, VECTORS, tokenizer=Tokenizer())


@pytest.mark.parametrize(
    ("method", "args", "options"),
    [
        ("most_similar", ["w1"], {}),
        ("most_similar", [["w1", "w2"], ["w3"]], {"topn": 200}),
        ("most_similar", [[("w1", 2.0), VECTORS[5]]], {"restrict_vocab": 500}),
        ("most_similar", [], {"negative": "w1", "topn": None}),
        ("most_similar", ["w1"], {"topn": 0}),
        ("most_similar_cosmul", [["w1", "w2"], ["w3"]], {}),
        ("most_similar", [[["w700", -1.0]]], {"clip_start": 500, "clip_end": 900}),
        ("similar_by_vector", [], {"vector": VECTORS[7]}),
        ("similar_by_key", [], {"key": "w7", "restrict_vocab": 50}),
        ("rank_by_centrality", [["w1", "w2", "w3"]], {}),
        ("similar_by_word", ["학교"], {"topn": 3}),
        ("similarity", ["w1", "w2"], {}),
        ("n_similarity", [["w1", "w2"], ["w3", "w4", "absent"]], {}),
        ("distance", ["w1", "w2"], {}),
        ("distances", ["w1"], {}),
        ("distances", ["w1", ["w2", "w3"]], {}),
        ("doesnt_match", [["w1", "w2", "w3", "w4", "absent"]], {}),
        ("most_similar_to_given", ["w1", ["w2", "w3", "w4"]], {}),
        ("closer_than", ["w1", "w2"], {}),
        ("rank", ["w1", "w2"], {}),
        ("get_mean_vector", [["w1", "w2"], [1, -3]], {}),
        ("get_mean_vector", [["w1", "absent", VECTORS[4]]], {}),
        ("most_similar", ["w1"], {"clip_end": 0}),
        ("most_similar_cosmul", ["w1"], {"restrict_vocab": 0}),
        ("rank_by_centrality", [["absent", "w1", "w2", "gone", "w3"]], {"use_norm": False}),
        ("get_vector", ["w1"], {"norm": True}),
        ("get_normed_vectors", [], {}),
        ("get_index", ["absent", -1], {}),
        ("__getitem__", [["w1", 2]], {}),
    ],
)
def test_query_results_match_gensim(model, method, args, options):
    expected = call_oracle("call_method", WORDS, VECTORS, method, *args, **options)
    assert_close(getattr(model, method)(*args, **options), expected)


@pytest.mark.parametrize(("word_count", "topn"), [(0, 5), (3, 1), (40, 7), (2, 5000)])
def test_batched_neighbours_match_gensim(model, monkeypatch, word_count, topn):
    monkeypatch.setattr(top_k, "_BLOCK_ELEMENTS", 3000)
    monkeypatch.setattr(top_k, "_QUERY_BATCH_SIZE", 25)
    words = WORDS[-word_count:] if word_count else []
    queries = [[word] for word in words]
    expected = call_oracle("map_method", WORDS, VECTORS, "most_similar", queries, topn=topn)
    actual = model.neighbours(words, topn)
    assert_close(*([[score for _, score in row] for row in rows] for rows in (actual, expected)))
    assert_close([row[:1] for row in actual], [row[:1] for row in expected])
