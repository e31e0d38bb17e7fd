"""Vector files exchanged with gensim."""

import numpy as np
import pytest

import lexmill
from lexmill.formats import word2vec
from tests.oracles import call_oracle
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines
from tests.support.vector_files import (
    MODEL,
    UNKNOWN_WORDS,
    VECTORS,
    WORD2VEC_FORMATS,
    WORDS,
    assert_model_equals,
)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("file_format", WORD2VEC_FORMATS)
def test_word2vec_and_glove_round_trip_through_gensim(tmp_path, monkeypatch, file_format, suffix):
    monkeypatch.setattr(word2vec, "_CHUNK_BYTES", 50)
    export_path, copy_path = (str(tmp_path / f"{name}{suffix}") for name in ("export", "copy"))
    lexmill.export(MODEL, export_path, file_format)
    options = {"binary": "binary" in file_format, "no_header": file_format == "glove"}
    words, vectors = call_oracle("copy_word2vec_file", export_path, copy_path, **options)
    assert words == WORDS
    np.testing.assert_array_equal(vectors, VECTORS)
    assert_model_equals(lexmill.load(copy_path))


@pytest.mark.parametrize("settings", [{}, {"model": "cbow", "min_n": 1, "max_n": 4}])
def test_an_exported_bin_gives_the_same_vectors_in_gensim(tmp_path, settings):
    corpus = [line.replace("w1", "학교") for line in generate_topic_lines(0, 500)]
    train = {"subwords": True, "buckets": 5000, **settings}
    lexmill.run(corpus, tmp_path / "run", settings={**SMALL_SETTINGS, "train": train})
    model, path = lexmill.load(tmp_path / "run"), str(tmp_path / "m.bin")
    lexmill.export(model, path, "fasttext")
    words = model.index_to_key + UNKNOWN_WORDS
    actual = call_oracle("get_fasttext_vectors", path, words)
    np.testing.assert_allclose(actual, model[words], atol=1e-5)


def test_gensim_reads_a_bin_without_subwords(tmp_path):
    lexmill.export(MODEL, tmp_path / "m.bin", "fasttext")
    words, vectors = call_oracle("read_fasttext_file", str(tmp_path / "m.bin"))
    assert words == WORDS
    np.testing.assert_array_equal(vectors, VECTORS)


@pytest.mark.parametrize("file_name", ["lee_fasttext.bin", "lee_fasttext_new.bin"])
def test_older_fasttext_format_versions_load(file_name):
    path = call_oracle("get_test_data_path", file_name)
    words = ["the", "government", "governments99"]
    expected = call_oracle("get_fasttext_vectors", path, words)
    np.testing.assert_allclose(lexmill.load(path)[words], expected, atol=1e-6)
