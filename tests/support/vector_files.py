"""A small model whose words and values are edge cases for the vector file formats."""

import numpy as np

import lexmill

WORDS = ["the", "학교", "2024", "é", "a\u00a0b", '"quoted"', "nan", "😀"]
VECTORS = np.float32(np.random.default_rng(0).normal(size=(8, 5)) * [1, 1, 1e-8, 1e8, 1])
MODEL = lexmill.Model(WORDS, VECTORS)
UNKNOWN_WORDS = ["t0학교99", "t1w", "t4학교에서", "t3학교𐐨"]
WORD2VEC_FORMATS = ["word2vec", "word2vec-binary", "glove"]


def assert_model_equals(model, words=WORDS, vectors=VECTORS):
    assert model.index_to_key == words
    np.testing.assert_array_equal(model.vectors, vectors)
