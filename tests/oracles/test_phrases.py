"""Phrases against gensim's scores and joining, with counts computed in plain Python."""

import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import lexmill
from lexmill.io.path import StoragePath
from lexmill.storage.prepared_corpus import PreparedCorpus, read_tokenizer
from tests.oracles import call_oracle
from tests.pipelines.test_connector_words import generate_connector_documents
from tests.support.corpora import (
    assert_statistics,
    generate_phrase_documents,
    read_phrase_table,
    read_prepared_files,
    reduce_size_limits,
    write_corpus_files,
)


def compute_expected_phrases(documents, scorer, threshold, passes):
    """Return the phrase table, and `documents` as gensim joins them with that table."""
    table = {}
    for pass_number in range(1, passes + 1):
        words = Counter(word for document in documents for word in document)
        scores = {}
        for (a, b), n in Counter(pair for d in documents for pair in pairwise(d)).items():
            counts = words[a], words[b], n, words.total(), 5, words.total()
            score = call_oracle("score_phrase", scorer, *counts)
            if n >= 5 and score > threshold and not {a, b} & {"it", "is"}:
                table[pass_number, a, b], scores[f"{a} {b}"] = (n, pytest.approx(score)), score
        documents = call_oracle("join_phrases", documents, scores, threshold)
    return table, documents


@pytest.mark.parametrize(
    ("score", "scorer", "threshold", "file_count"),
    [("npmi", "npmi_scorer", 0.2, 1), ("mikolov", "original_scorer", 3, 9)],
)
def test_three_passes_equal_gensim_for_any_file_layout(
    tmp_path, monkeypatch, score, scorer, threshold, file_count
):
    reduce_size_limits(monkeypatch, chunk_bytes=1500)
    documents = generate_phrase_documents(file_count)
    write_corpus_files(tmp_path / "in", documents, file_count, random.Random(file_count))
    settings = {"phrases": {"passes": 3, "score": score, "threshold": threshold}}
    status = lexmill.prepare(tmp_path / "in", tmp_path / "out", settings=settings)
    table, joined = compute_expected_phrases(documents, scorer, threshold, 3)
    rows = read_phrase_table(status)
    assert {(r["pass"], r["left"], r["right"]): (r["count"], r["score"]) for r in rows} == table
    assert {1, 2} <= {row["pass"] for row in rows}
    assert_statistics(status, joined, 5)

    prepared = PreparedCorpus.from_directory(StoragePath.parse_path(Path(status.vocab).parent))
    tokenizer = read_tokenizer(prepared.directory, prepared.manifest)
    assert [tokenizer.tokenize(" ".join(document)) for document in documents] == joined
    settings["run.threads"] = 3
    assert read_prepared_files(
        lexmill.prepare(tmp_path / "in", tmp_path / "3", settings=settings)
    ) == read_prepared_files(status)


@pytest.mark.parametrize("seed", [1, 2])
def test_connector_words_give_the_phrases_and_tokens_of_gensim(tmp_path, monkeypatch, seed):
    reduce_size_limits(monkeypatch, chunk_bytes=1500)
    documents, connectors = generate_connector_documents(seed), ["of", "the", "and"]
    write_corpus_files(tmp_path / "in", documents, 5, random.Random(seed))
    settings = {"passes": 2, "threshold": 0.2, "connector_words": connectors, "stop_words": []}
    status = lexmill.prepare(tmp_path / "in", tmp_path / "out", settings={"phrases": settings})
    options = {"scoring": "npmi", "threshold": 0.2, "connector_words": frozenset(connectors)}
    joined = documents
    for pass_number in (1, 2):
        scores, joined = call_oracle("learn_and_join_phrases", joined, **options)
        rows = [row for row in read_phrase_table(status) if row["pass"] == pass_number]
        assert any(row["connectors"] for row in rows)
        assert {
            " ".join(filter(None, (row["left"], row["connectors"], row["right"]))): row["score"]
            for row in rows
        } == pytest.approx(scores)
    assert_statistics(status, joined, 5)
    prepared = PreparedCorpus.from_directory(StoragePath.parse_path(Path(status.vocab).parent))
    tokenizer = read_tokenizer(prepared.directory, prepared.manifest)
    assert [tokenizer.tokenize(" ".join(document)) for document in documents] == joined
