"""Learning and joining phrases. oracles/test_phrases.py compares the scores with gensim's."""

import math
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import lexmill
from lexmill.io.path import StoragePath
from lexmill.storage.prepared_corpus import PreparedCorpus, read_tokenizer
from tests.support.corpora import (
    generate_phrase_documents,
    read_phrase_table,
    read_prepared_files,
    reduce_size_limits,
    write_corpus_files,
)


def test_phrases_do_not_depend_on_the_thread_count(tmp_path, monkeypatch):
    reduce_size_limits(monkeypatch, chunk_bytes=1500)
    write_corpus_files(tmp_path / "in", generate_phrase_documents(9), 9, random.Random(9))
    settings = {"phrases.passes": 3, "phrases.threshold": 0.2}
    serial, parallel = (
        lexmill.prepare(tmp_path / "in", tmp_path / str(n), settings=settings | {"run.threads": n})
        for n in (1, 3)
    )
    assert {1, 2} <= {row["pass"] for row in read_phrase_table(serial)}
    assert read_prepared_files(parallel) == read_prepared_files(serial)


def test_the_defaults_join_names_and_the_model_applies_them_to_queries(tmp_path):
    documents = generate_phrase_documents(0)
    lexmill.run(
        map(" ".join, documents), tmp_path, settings={"phrases.passes": 2, "train.epochs": 1}
    )
    model, rows = lexmill.load(tmp_path), read_phrase_table(lexmill.status(tmp_path))
    joined = {word for word in model.index_to_key if "_" in word}
    assert {"new_york", "new_york_times", "snake_case_name"} <= joined
    assert not any("it_" in word or "_is" in word or "w1" in word for word in joined)
    phrases = {(row["pass"], row["left"], row["right"]): row for row in rows}
    assert {(1, "new", "york"), (1, "snake_case", "name"), (2, "new_york", "times")} <= set(phrases)
    assert all(0.5 < row["score"] <= 1 for row in rows)
    counts = Counter(word for document in documents for word in document)
    pair_count = sum(
        pair == ("new", "york") for document in documents for pair in pairwise(document)
    )
    pmi = math.log(pair_count * counts.total() / (counts["new"] * counts["york"]))
    assert phrases[1, "new", "york"]["count"] == pair_count
    assert phrases[1, "new", "york"]["score"] == pytest.approx(
        pmi / math.log(counts.total() / pair_count)
    )
    assert (model["New York Times"] == model["new_york_times"]).all()
    assert (model.text_vector("Snake_Case name") == model["snake_case_name"]).all()


@pytest.mark.parametrize(("document", "tokens"), [("line", ["a", "b"]), ("file", ["a_b"])])
def test_a_phrase_crosses_a_line_break_only_where_windows_do(tmp_path, document, tokens):
    (tmp_path / "a.txt").write_text("a b\n\n" * 20 + "a\nb\n\n" * 5 + "a\n\nb\n\n")
    settings = {
        "phrases": {"passes": 1, "stop_words": [], "threshold": 0.3},
        "corpus.document": document,
    }
    status = lexmill.prepare(tmp_path / "a.txt", tmp_path / "out", settings=settings)
    assert (
        status.joined_tokens
        == read_phrase_table(status)[0]["count"]
        == (25 if document == "file" else 20)
    )
    prepared = PreparedCorpus.from_directory(StoragePath.parse_path(Path(status.vocab).parent))
    tokenizer = read_tokenizer(prepared.directory, prepared.manifest)
    assert (tokenizer.tokenize("a\nb"), tokenizer.tokenize("a\n\nb")) == (tokens, ["a", "b"])


def test_a_corpus_with_no_phrases_is_unchanged(tmp_path):
    settings = {"phrases.passes": 2, "vocab.min_count": 1}
    status = lexmill.prepare(["one two", "three"], tmp_path, settings=settings)
    assert (status.phrases, status.words, read_phrase_table(status)) == (0, 3, [])


def test_a_threshold_that_npmi_cannot_reach_is_rejected(tmp_path):
    with pytest.raises(lexmill.InputError, match=r"threshold = 100.*phrases\.score=mikolov"):
        lexmill.prepare(["a b"], tmp_path, settings={"phrases.threshold": 100})
