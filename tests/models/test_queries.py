"""A model's queries. oracles/test_queries.py compares the results with gensim's."""

import difflib
import pickle

import numpy as np
import pytest

import lexmill
from lexmill.models import lookup
from lexmill.models.subwords import Subwords
from lexmill.numerics import top_k
from lexmill.text.ngrams import NgramSpec
from lexmill.text.tokenizer import Tokenizer
from tests.support.models import VECTORS, WORDS, assert_close


@pytest.fixture
def model():
    return lexmill.Model(WORDS, VECTORS, tokenizer=Tokenizer())


@pytest.mark.parametrize(("word_count", "topn"), [(0, 5), (3, 1), (40, 7), (2, 5000)])
def test_a_batch_equals_one_query_at_a_time(model, monkeypatch, word_count, topn):
    monkeypatch.setattr(top_k, "_BLOCK_ELEMENTS", 3000)
    monkeypatch.setattr(top_k, "_QUERY_BATCH_SIZE", 25)
    words = WORDS[-word_count:] if word_count else []
    expected = [[score for _, score in model.most_similar(word, topn=topn)] for word in words]
    actual = model.neighbours(words, topn)
    assert_close([[score for _, score in ranking] for ranking in actual], expected)
    assert_close(
        [ranking[:1] for ranking in actual], [model.most_similar(w, topn=1) for w in words]
    )


def test_a_returned_vector_is_read_only(model):
    vector = model["w1"]
    with pytest.raises(ValueError, match="read-only"):
        vector += 1


@pytest.mark.parametrize("ngram_spec", [NgramSpec(), NgramSpec(1, 4, 99, (3, 5)), NgramSpec(5, 5)])
def test_single_and_batch_ngram_hashes_are_equal(ngram_spec):
    rng = np.random.default_rng(0)
    random_words = ["".join(rng.choice([*"ab_é학교😀"], size)) for size in rng.integers(0, 12, 100)]
    for word in ["", "</s>", "a\udcedb", *random_words]:
        np.testing.assert_array_equal(ngram_spec.hash_word(word), ngram_spec.hash_words([word])[1])


def test_single_and_batch_subword_vectors_are_equal(monkeypatch):
    monkeypatch.setattr(lookup, "_CACHE_SIZE", 8)
    subwords = Subwords(NgramSpec(buckets=500), VECTORS[:500], None, WORDS)
    model = lexmill.Model(WORDS, VECTORS, tokenizer=Tokenizer(), subwords=subwords)
    words = ["ภาษา", "w7", "two words", *(f"W{n**3}x" for n in range(10, 50))]
    vectors, missing = model.gather_vectors(words)
    assert missing == [0, 2]
    expected = [model[word] if word in model else np.zeros(12) for word in words]
    np.testing.assert_array_equal(vectors, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))[words[-1]], vectors[-1])
    assert model.rank(words[-1], words[-2]) > 1


def test_spelling_suggestions_are_computed_lazily(model, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyError) as caught:  # noqa: PT012
        patch.delattr(difflib, "get_close_matches")
        model["cafe"]
    assert "did you mean 'café'" in pickle.loads(pickle.dumps(caught.value)).args[0]


def test_query_words_are_normalized_by_the_tokenizer(model):
    assert model.get_index("CAFE\u0301") == model.key_to_index["café"]
    assert "w1" not in dict(model.most_similar("W1"))


@pytest.mark.parametrize(
    ("word", "advice"), [("cafe", "did you mean 'café'"), ("w1 w2", "2 words"), ("", "absent")]
)
def test_an_unknown_word_is_a_key_error_with_advice(model, word, advice):
    assert word not in model
    with pytest.raises(KeyError, match=advice):
        model.most_similar(word)


def test_empty_and_zero_queries_never_give_nan(model):
    with pytest.raises(lexmill.InputError, match="empty"):
        model.most_similar([])
    with pytest.raises(lexmill.UnknownWordError):
        model.n_similarity(["absent"], ["w1"])
    assert model.most_similar("w1", "w1", topn=1)[0][1] == 0


def test_text_vectors_are_weighted_means_of_tokenized_text():
    idf = np.array([-0.5, 1.0, 3.0])
    model = lexmill.Model(["the", "a", "b"], np.eye(3, dtype="f4"), idf=idf, tokenizer=Tokenizer())
    assert_close(model.text_vector("The A, a; B unknown"), [0.25, 0.5, 0.25])
    actual = model.text_vectors(["The A, a; B", "the", "", "unknown"], "tfidf")
    np.testing.assert_allclose(actual, [[0, 0.4, 0.6], [1, 0, 0], [0, 0, 0], [0, 0, 0]])
    with pytest.raises(lexmill.UnknownWordError, match="no word of"):
        model.text_vector("unknown")
