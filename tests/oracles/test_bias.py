"""A debiased subword model, as gensim reads it."""

import numpy as np

import lexmill
from lexmill.eval.tasks.bias import debias
from tests.oracles import call_oracle
from tests.support.evaluation import WORDS

GROUP_A, GROUP_B = WORDS[:3], WORDS[3:7]


def test_debiasing_removes_one_direction_even_from_words_built_from_n_grams(tmp_path):
    call_oracle("train_fasttext", WORDS, str(tmp_path / "m.bin"), vector_size=12, bucket=3000)
    model, queries = lexmill.load(tmp_path / "m.bin"), [*WORDS, "r7c1x", "rr1c2"]
    direction = model.get_mean_vector(GROUP_A) - model.get_mean_vector(GROUP_B)
    direction /= np.linalg.norm(direction)
    expected = model[queries] - np.outer(model[queries] @ direction, direction)
    assert abs(model[queries] - expected).max() > 1e-3
    lexmill.export(debias(model, groups=[GROUP_A, GROUP_B]), tmp_path / "debiased.bin", "fasttext")
    actual = call_oracle("get_fasttext_vectors", str(tmp_path / "debiased.bin"), queries)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
