"""Phrases with connector words. oracles/test_phrases.py compares them with gensim's."""

import random

import lexmill
from tests.support.corpora import (
    read_phrase_table,
    read_prepared_files,
    reduce_size_limits,
    write_corpus_files,
)

SETTINGS = {"phrases.passes": 2, "phrases.connector_words": "english", "train.epochs": 1}
NAMES = ["united states of america", "lord of the rings", "rock and roll", "bank of england"]


def generate_connector_documents(seed):
    rng = random.Random(seed)
    units = [*NAMES * 2, *["of", "the", "and"] * 6, "bank", *(f"w{n}" for n in range(60))]
    return [" ".join(rng.choices(units, k=rng.randint(1, 12))).split() for _ in range(500)]


def test_queries_and_a_continued_model_keep_phrases_with_connector_words(tmp_path):
    texts = [" ".join(document) for document in generate_connector_documents(0)]
    lexmill.run(texts, tmp_path / "a", settings=SETTINGS)
    model, expected = lexmill.load(tmp_path / "a"), {name.replace(" ", "_") for name in NAMES}
    assert {word for word in model if "_" in word} == expected
    assert model.get_index("Lord of the Rings") == model.get_index("lord_of_the_rings")
    assert model.tokenizer.tokenize("the bank of the bank of England of") == [
        *("the", "bank", "of", "the", "bank_of_england", "of")
    ]

    settings = {"train.init_from": tmp_path / "a", "train.epochs": 1, "phrases.passes": 1}
    lexmill.run(texts[:200], tmp_path / "b", settings=settings)
    continued = lexmill.load(tmp_path / "b")
    for name in NAMES:
        assert continued.get_vecattr(name, "count") > 0
        assert continued.tokenizer.tokenize(name) == [name.replace(" ", "_")]


def test_connector_phrases_do_not_depend_on_the_thread_count(tmp_path, monkeypatch):
    reduce_size_limits(monkeypatch, chunk_bytes=1500)
    write_corpus_files(tmp_path / "in", generate_connector_documents(3), 4, random.Random(3))
    settings = SETTINGS | {"phrases.threshold": -0.5, "phrases.min_count": 1}
    serial, parallel = (
        lexmill.prepare(tmp_path / "in", tmp_path / str(n), settings=settings | {"run.threads": n})
        for n in (1, 3)
    )
    assert {None, "of", "of the"} <= {row["connectors"] for row in read_phrase_table(serial)}
    assert read_prepared_files(parallel) == read_prepared_files(serial)


def test_a_corpus_of_only_connector_words_has_no_phrase(tmp_path):
    assert lexmill.prepare(["of the of the"] * 5, tmp_path, settings=SETTINGS).phrases == 0
