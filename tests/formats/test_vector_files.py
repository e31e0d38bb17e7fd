"""Vector files, and exchange with fastText. oracles/test_exchange.py covers gensim."""

import gzip
import json
import struct

import fasttext
import numpy as np
import pyarrow.parquet as pq
import pytest

import lexmill
from lexmill.formats import word2vec
from lexmill.numerics.top_k import normalize_rows
from tests.support.cli import run_cli
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines
from tests.support.vector_files import (
    MODEL,
    UNKNOWN_WORDS,
    VECTORS,
    WORD2VEC_FORMATS,
    WORDS,
    assert_model_equals,
)


@pytest.fixture(scope="module")
def korean_corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("korean") / "a.txt"
    path.write_text("\n".join(generate_topic_lines(0, 500)).replace("w1", "학교") + "\n")
    return path


def compute_fasttext_vectors(model, words):
    """fasttext-community scales `model[word]` to length 1, so the length comes from its rows."""
    rows = [[model.get_input_vector(row) for row in model.get_subwords(word)[1]] for word in words]
    means = np.array([np.mean(word_rows, 0) for word_rows in rows])
    np.testing.assert_allclose(
        normalize_rows(np.array([model[word] for word in words])), normalize_rows(means), atol=1e-5
    )
    return means


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zst"])
@pytest.mark.parametrize("file_format", [*WORD2VEC_FORMATS, "fasttext"])
def test_exported_files_round_trip_and_truncated_ones_are_rejected(
    tmp_path, monkeypatch, file_format, suffix
):
    monkeypatch.setattr(word2vec, "_CHUNK_BYTES", 50)
    path = tmp_path / f"m.bin{suffix}"
    lexmill.export(MODEL, path, file_format)
    assert_model_equals(lexmill.load(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(lexmill.InputError, match=path.name):
        lexmill.load(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"2 2\na 1 2 \nb 3 4 \n", ["a", "b"]),
        (b"\xef\xbb\xbf2 2\r\na 1 2\r\n\r\nb 3.0 4e0", ["a", "b"]),
        (b"a\t1\t2\nb  3  4\n\n", ["a", "b"]),
        (b"7 1 2\n. . . 3 4\n", ["7", ". . ."]),
        (b"3 2\na 1 2\nb\xed\x95 3 4\na 5 6\n", ["a", "b\\xed\\x95"]),
    ],
)
def test_text_format_variants_are_read(tmp_path, content, words):
    (tmp_path / "m.txt").write_bytes(content)
    assert_model_equals(lexmill.load(tmp_path / "m.txt"), words, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"3 2\na 1 2\nb 3 4\n", "header says 3 words"),
        (b"2 2\na 1 2 3\nb 3 4 5\n", "line 2: 3 numbers"),
        (b"a 1 2\nb 3 x\nc 5 6\n", "line 2"),
        (b"a 1 2\nb nan 4\n", "'b' is not finite"),
        (b"2 3\na 0,25 1,50 -2,75\nb 0,50 1,25 3,00\n", "line 2: 0 numbers.*points"),
        (b"just some text\n", "not word2vec"),
        (b"2 2\ra 1 2\rb 3 4\r", "CR alone"),
        (b"", "not word2vec"),
        (gzip.compress(b"a 1 2\n"), "with its suffix"),
    ],
)
def test_a_malformed_file_raises_an_error_with_the_cause(tmp_path, content, message):
    (tmp_path / "m.txt").write_bytes(content)
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.load(tmp_path / "m.txt")


@pytest.mark.parametrize("settings", [{}, {"model": "cbow", "min_n": 1, "max_n": 4}])
def test_an_exported_bin_gives_the_same_vectors_in_fasttext(korean_corpus, tmp_path, settings):
    train = {"subwords": True, "buckets": 5000, **settings}
    lexmill.run(korean_corpus, tmp_path, settings={**SMALL_SETTINGS, "train": train})
    model, path = lexmill.load(tmp_path), str(tmp_path / "m.bin")
    assert run_cli("export", tmp_path, path, "--format", "fasttext").stdout == path + "\n"
    words = model.index_to_key + UNKNOWN_WORDS
    fasttext_result = compute_fasttext_vectors(fasttext.load_model(path), words)
    for actual in (fasttext_result, lexmill.load(path)[words]):
        np.testing.assert_allclose(actual, model[words], atol=1e-5)


def test_a_model_without_subwords_makes_a_small_bin(tmp_path):
    lexmill.export(MODEL, tmp_path / "m.bin", "fasttext")
    assert (tmp_path / "m.bin").stat().st_size < 1000
    fasttext_model = fasttext.load_model(str(tmp_path / "m.bin"))
    np.testing.assert_array_equal(compute_fasttext_vectors(fasttext_model, WORDS), VECTORS)


@pytest.mark.parametrize("options", [{}, {"minn": 5, "maxn": 5, "model": "cbow"}, {"maxn": 0}])
def test_a_bin_written_by_fasttext_loads_with_subwords(korean_corpus, tmp_path, options):
    fasttext_model = fasttext.train_unsupervised(
        str(korean_corpus), dim=10, bucket=3000, thread=1, verbose=0, **options
    )
    fasttext_model.save_model(str(tmp_path / "m.bin"))
    model = lexmill.load(tmp_path / "m.bin")
    assert model.index_to_key == fasttext_model.words
    words = fasttext_model.words + (["t0학교99"] if model.subwords else [])
    np.testing.assert_allclose(
        model[words], compute_fasttext_vectors(fasttext_model, words), atol=1e-6
    )
    assert "ภาษาไทย" not in model


def test_an_export_never_replaces_a_published_file(topic_corpus, tmp_path):
    target = f"{lexmill.run(topic_corpus, tmp_path, settings=SMALL_SETTINGS).model}/vectors.npy"
    with pytest.raises(lexmill.InputError, match="own files"):
        lexmill.export(MODEL, target, "npy")
    assert len(lexmill.export(tmp_path, tmp_path / "vectors.npy", "npy")) == 2


def test_a_quantised_model_is_rejected(tmp_path):
    lexmill.export(lexmill.Model(["a"], VECTORS[:1]), tmp_path / "m.ftz", "fasttext")
    data = bytearray((tmp_path / "m.ftz").read_bytes())
    struct.pack_into("?", data, 92 + len(b"a\0") + 9, True)
    (tmp_path / "m.ftz").write_bytes(data)
    with pytest.raises(lexmill.InputError, match="quantised"):
        lexmill.load(tmp_path / "m.ftz")


def test_a_jamo_bin_export_is_rejected_and_keeps_the_existing_file(korean_corpus, tmp_path):
    lexmill.run(
        korean_corpus,
        tmp_path,
        settings={**SMALL_SETTINGS, "train": {"subwords": True, "jamo": True}},
    )
    (tmp_path / "to").mkdir()
    (tmp_path / "to" / "m.bin").write_text("previous")
    with pytest.raises(lexmill.InputError, match="as word2vec"):
        lexmill.export(tmp_path, tmp_path / "to" / "m.bin", "fasttext")
    assert [path.read_text() for path in (tmp_path / "to").iterdir()] == ["previous"]


@pytest.mark.parametrize("key", ["a b", "a\tb", "a\nb", ""])
def test_keys_with_whitespace_are_preserved_or_rejected(tmp_path, key):
    model = lexmill.Model([key, "학교"], VECTORS[:2], counts=np.array([9, 5]))
    for file_format in [*WORD2VEC_FORMATS, "fasttext", *(["projector"] if key != "a b" else [])]:
        with pytest.raises(lexmill.InputError, match="export as parquet or npy"):
            lexmill.export(model, tmp_path / "m", file_format)
    lexmill.export(model, tmp_path / "m.parquet", "parquet")
    table = {"word": [key, "학교"], "vector": VECTORS[:2].tolist(), "count": [9, 5]}
    assert pq.read_table(tmp_path / "m.parquet").to_pydict() == table
    lexmill.export(model, tmp_path / "m.npy", "npy")
    assert np.array_equal(np.load(tmp_path / "m.npy"), VECTORS[:2])
    assert json.loads((tmp_path / "m.words.json").read_text()) == [key, "학교"]


@pytest.mark.parametrize(
    ("counts", "metadata"), [(None, "a\n물\n"), (np.array([9, 5]), "word\tcount\na\t9\n물\t5\n")]
)
def test_projector_metadata_has_a_header_only_over_two_columns(tmp_path, counts, metadata):
    lexmill.export(lexmill.Model(["a", "물"], VECTORS[:2], counts=counts), tmp_path, "projector")
    assert (tmp_path / "metadata.tsv").read_text() == metadata
    assert np.array_equal(np.loadtxt(tmp_path / "vectors.tsv", "f4", delimiter="\t"), VECTORS[:2])


def test_commands_accept_a_vector_file_and_evaluation_ignores_case(topic_run_directory, tmp_path):
    lexmill.export(topic_run_directory, tmp_path / "m.vec", "word2vec")
    assert (
        run_cli("similar", tmp_path / "m.vec", "t0w0").stdout
        == run_cli("similar", topic_run_directory, "t0w0").stdout
    )
    (tmp_path / "s.txt").write_text("T0W0 t0w1 9\nt0w0 T1W1 1")
    scores = run_cli(
        "eval", tmp_path / "m.vec", "--similarity", tmp_path / "s.txt", "--json"
    ).stdout
    assert json.loads(scores)["similarity"]["s"]["answered"] == 2
