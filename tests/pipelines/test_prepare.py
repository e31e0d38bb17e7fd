"""The Beam stages against counts computed in plain Python."""

import random
import threading

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import lexmill
from lexmill.config import VocabSettings
from lexmill.pipelines.prepare import tfidf, vocabulary, word_counts
from lexmill.pipelines.tokenization.transform import BundleTokenizer
from tests.support.corpora import (
    SUFFIXES,
    assert_statistics,
    generate_zipf_documents,
    read_prepared_corpus,
    read_prepared_files,
    reduce_size_limits,
    write_corpus_file,
    write_corpus_files,
)


def test_statistics_equal_an_independent_count(tmp_path):
    documents = generate_zipf_documents(0)
    (tmp_path / "a.txt").write_text("\n".join(map(" ".join, documents)))
    status = lexmill.prepare(
        tmp_path / "a.txt", tmp_path / "out", settings={"vocab.subsample": 0.01}
    )
    assert_statistics(status, documents, 5, subsample=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_counts_and_ids_do_not_depend_on_files_splits_or_threads(tmp_path, monkeypatch, seed):
    rng, documents = random.Random(seed), generate_zipf_documents(seed)
    reduce_size_limits(monkeypatch, chunk_bytes=rng.choice([200, 500, 3000]))
    names = write_corpus_files(tmp_path / "in", documents, 1 + 2 * seed, rng)
    settings = {"vocab.min_count": 3, "run.threads": 1 + seed % 3}
    status = lexmill.prepare(tmp_path / "in", tmp_path / "out", settings=settings)
    assert_statistics(status, documents, 3)
    assert [name for name, _ in read_prepared_corpus(status)[2]] == names


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_one_large_file_gives_the_same_bytes_on_any_threads(tmp_path, monkeypatch, suffix):
    reduce_size_limits(monkeypatch, chunk_bytes=1000)
    documents, path = generate_zipf_documents(9, count=30), tmp_path / f"a.{suffix}"
    names = write_corpus_file(path, documents, random.Random(1))
    serial, parallel = (
        lexmill.prepare(path, tmp_path / f"out{n}", settings={"run.threads": n}) for n in (1, 3)
    )
    assert_statistics(serial, documents, 5)
    assert [name for name, _ in read_prepared_corpus(serial)[2]] == names
    assert read_prepared_files(serial) == read_prepared_files(parallel)


def test_a_long_line_is_one_document_read_in_bounded_chunks(tmp_path, monkeypatch):
    reduce_size_limits(monkeypatch)
    documents = [["first"], [f"w{n % 97}" for n in range(3000)], ["last"]]
    (tmp_path / "a.txt").write_text("\n".join(map(" ".join, documents)))
    status = lexmill.prepare(tmp_path / "a.txt", tmp_path / "out", settings={"vocab.min_count": 1})
    assert_statistics(status, documents, 1)
    assert max(len(" ".join(line)) for _, line in read_prepared_corpus(status)[1]) <= 300
    assert (status.records, read_prepared_corpus(status)[2][2][0]) == (3, f"{tmp_path}/a.txt:3")


def test_a_file_is_one_document_however_long(tmp_path, monkeypatch):
    reduce_size_limits(monkeypatch)
    documents = generate_zipf_documents(7, count=12)
    for index, document in enumerate(documents):
        (tmp_path / f"{index:02d}.txt").write_text("\n".join(document) + "\n")
    settings = {"vocab.min_count": 2, "corpus.document": "file"}
    status = lexmill.prepare(tmp_path / "*.txt", tmp_path / "out", settings=settings)
    assert_statistics(status, documents, 2)
    assert read_prepared_corpus(status)[2][3][0] == str(tmp_path / "03.txt")


@pytest.mark.parametrize(
    ("name", "content", "document", "rows"),
    [
        ("a.txt", "a b\nc\n\nd", "line", [(0, "a b"), (1, "c"), (2, "d")]),
        ("a.txt", "a b\nc\n\nd", "file", [(0, "a b c"), (0, "d")]),
        ("a.jsonl", '{"text": "a b\\nc"}\n{"text": "d"}', "line", [(0, "a b"), (0, "c"), (1, "d")]),
    ],
)
def test_shards_record_where_windows_stop(tmp_path, name, content, document, rows):
    (tmp_path / name).write_text(content)
    settings = {"vocab.min_count": 1, "corpus.document": document}
    _, lines, _ = read_prepared_corpus(
        lexmill.prepare(tmp_path / name, tmp_path / "out", settings=settings)
    )
    assert [(number, " ".join(line)) for number, line in lines] == rows


def test_a_word_once_in_each_of_a_hundred_files_is_counted(tmp_path):
    for index in range(100):
        (tmp_path / f"{index}.txt").write_text(f"only{index} shared alone{index}")
    vocab, _, _ = read_prepared_corpus(lexmill.prepare(tmp_path, tmp_path / "out"))
    assert [(row["word"], row["count"]) for row in vocab] == [("shared", 100)]


def test_counts_exceed_32_bits_exactly():
    batch = pa.record_batch({"word": ["a"], "count": [2**60 + 1], "document_frequency": [2**32]})
    assert word_counts.merge_counts([[batch], [batch]])[0].to_pylist() == [
        {"word": "a", "count": 2**61 + 2, "document_frequency": 2**33}
    ]


def test_discard_rules():
    frequency = np.array([0.01, 1e-4, 1e-6])

    def compute_discard(**settings):
        return vocabulary.compute_discard_probability(frequency, VocabSettings(**settings)).tolist()

    assert compute_discard() == pytest.approx([0.9, 0, 0])
    assert compute_discard(subsample_rule="word2vec") == pytest.approx([0.89, 0, 0])
    assert compute_discard(subsample=0) == [0, 0, 0]


def test_max_size_keeps_the_most_frequent_and_breaks_ties_by_word(tmp_path):
    (tmp_path / "a.txt").write_text("c c c b b a a d")
    settings = {"vocab.min_count": 1, "vocab.max_size": 2}
    vocab, _, _ = read_prepared_corpus(
        lexmill.prepare(tmp_path / "a.txt", tmp_path / "out", settings=settings)
    )
    assert [(row["word"], row["frequency"]) for row in vocab] == [("c", 0.6), ("a", 0.4)]


def test_sklearn_idf_equals_sklearn_and_duckdb_reads_the_shards(tmp_path):
    documents = generate_zipf_documents(8)
    (tmp_path / "a.txt").write_text("\n".join(map(" ".join, documents)))
    settings = {"vocab.min_count": 1, "tfidf.idf": "sklearn"}
    status = lexmill.prepare(tmp_path / "a.txt", tmp_path / "out", settings=settings)
    words = [word for (word,) in duckdb.read_parquet(status.vocab).select("word").fetchall()]
    matrix = np.zeros((len(documents), len(words)))
    for row, (_, ids, weights) in enumerate(duckdb.read_parquet(status.tfidf).fetchall()):
        matrix[row, ids] = weights
    expected = TfidfVectorizer(analyzer=list, vocabulary=words).fit_transform(documents)
    np.testing.assert_allclose(matrix, expected.toarray(), atol=1e-6)
    lines = [[words[n] for n in ids] for _, ids in duckdb.read_parquet(status.shards).fetchall()]
    assert lines == documents


@pytest.mark.parametrize("word_count", [1, 63, 64, 4096, 4097, 300_000])
def test_tfidf_rows_are_in_order_at_every_size_of_vocabulary(word_count):
    rng = np.random.default_rng(word_count)
    weights, offsets = rng.uniform(-1, 3, word_count), np.array([0, 0, 1, 4, 3000, 3050], np.int32)
    ids = np.append(rng.integers(word_count, size=3049), word_count - 1).astype(np.int32)
    rows = tfidf.compute_tfidf_rows(pa.array(list("abcde")), offsets, ids, weights).to_pylist()
    for row, document in zip(rows, np.split(ids, offsets[1:-1]), strict=True):
        dense = np.bincount(document, minlength=word_count) * weights
        assert row["word_ids"] == np.flatnonzero(dense > 0).tolist()
        expected = dense[dense > 0] / np.linalg.norm(dense[dense > 0])
        assert row["weights"] == pytest.approx(expected, rel=1e-6)


def test_one_archive_among_other_files_is_tokenized_on_every_thread(tmp_path, monkeypatch):
    reduce_size_limits(monkeypatch)
    for index in range(4):
        (tmp_path / f"{index}.txt").write_text("a b\n" * 140)
    write_corpus_file(tmp_path / "large.txt.gz", [["long", "one"]] * 2000, random.Random(0))
    barrier, build_block = threading.Barrier(4), BundleTokenizer._build_block

    def wait_then_build(tokenizer, key, index, batch):
        if 10 <= index < 14:
            barrier.wait(timeout=60)
        return build_block(tokenizer, key, index, batch)

    monkeypatch.setattr(BundleTokenizer, "_build_block", wait_then_build)
    assert (
        lexmill.prepare(tmp_path, tmp_path / "out", settings={"run.threads": 4}).documents == 2560
    )
