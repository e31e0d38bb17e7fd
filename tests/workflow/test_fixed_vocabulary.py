import numpy as np
import pyarrow.parquet as pq
import pytest

import lexmill
from tests.support.runs import FAST_SETTINGS

ALL_WORDS = [f"t{topic}w{word}" for topic in range(8) for word in range(15)]


def write_words(path, words):
    path.write_text("\n".join(words))
    return {"vocab.file": path}


def test_the_order_gives_the_ids_and_absent_words_are_reported(tmp_path, caplog):
    settings = write_words(tmp_path / "words.txt", ["<pad>", "Rare", "absent", "common"])
    lexmill.prepare(
        ["common other common rare", "other common"], tmp_path / "run", settings=settings
    )
    shards = tmp_path / "run/prepared/v000001"
    vocabulary = pq.read_table(shards / "vocab.parquet").to_pydict()
    assert vocabulary["word"] == ["<pad>", "rare", "absent", "common"]
    assert vocabulary["count"] == [0, 1, 0, 3]
    assert pq.read_table(shards / "tokens")["word_ids"].to_pylist() == [[3, 3, 1], [3]]
    assert "2 of the 4 words of vocab.file do not occur" in caplog.text
    assert "'absent'" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"vocab.subsample": 1e-3, "report.max_words": 200},
        {"train.subwords": True, "train.whiten": 0.2},
        {"train.model": "mixture", "report.max_words": 200},
        {"train.model": "box", "report.max_words": 200},
    ],
)
def test_the_order_and_absent_words_do_not_change_the_vectors(topic_corpus, tmp_path, options):
    words = np.random.default_rng(0).permutation([*ALL_WORDS, "t3w99", "xyz"]).tolist()
    settings = FAST_SETTINGS | options
    lexmill.run(topic_corpus, tmp_path / "default", settings=settings)
    settings |= write_words(tmp_path / "words.txt", words)
    lexmill.run(topic_corpus, tmp_path / "fixed", settings=settings)
    default, fixed = (lexmill.load(tmp_path / name) for name in ("default", "fixed"))
    assert fixed.index_to_key == words
    rows = [fixed.get_index(word) for word in default]
    for name, table in default.tables.items():
        actual = fixed.tables[name]
        np.testing.assert_array_equal(actual if "ngram" in name else actual[rows], table)
    assert fixed.get_vecattr("xyz", "count") == 0
    if default.subwords:
        np.testing.assert_allclose(fixed["t3w99"], default["t3w99"], atol=1e-6)
    elif default.outputs is not None:
        assert not fixed["t3w99"].any()


def test_the_contents_and_not_the_path_decide_staleness(topic_corpus, tmp_path):
    def run_with_words(name, words):
        settings = FAST_SETTINGS | write_words(tmp_path / name, words)
        lexmill.run(topic_corpus, tmp_path / "run", settings=settings)
        return lexmill.load(tmp_path / "run").version

    assert run_with_words("a.txt", ALL_WORDS) == "v000001"
    assert run_with_words("b.csv", ["word", *ALL_WORDS]) == "v000001"
    assert run_with_words("b.csv", ALL_WORDS[::-1]) == "v000002"
    assert str(tmp_path) not in (tmp_path / "run/models/v000002/manifest.json").read_text()
    for settings in ({"train.seed": 5}, {"vocab.file": tmp_path / "b.csv"}):
        lexmill.train(tmp_path / "run", settings=FAST_SETTINGS | settings)
        assert lexmill.load(tmp_path / "run").index_to_key == ALL_WORDS[::-1]
    with pytest.raises(lexmill.InputError, match=r"vocab\.file"):
        lexmill.train(tmp_path / "run", settings={"vocab.file": tmp_path / "a.txt"})


def test_a_version_is_reproduced_without_the_word_list(topic_corpus, tmp_path):
    settings = FAST_SETTINGS | write_words(tmp_path / "words.txt", ["<pad>", *ALL_WORDS])
    lexmill.run(topic_corpus, tmp_path / "run", settings=settings)
    lexmill.train(tmp_path / "run", settings=settings | {"vocab.subsample": 1e-3})
    (tmp_path / "words.txt").unlink()
    result = lexmill.reproduce(tmp_path / "run", "v000002", out=tmp_path / "copy")
    assert result.differences == []
    assert lexmill.load(tmp_path / "copy").index_to_key == ["<pad>", *ALL_WORDS]


def test_a_listed_phrase_is_counted(tmp_path):
    settings = {"phrases.passes": 1} | write_words(tmp_path / "w", ["w7", "new_york", "york"])
    lexmill.prepare([f"w{index} New York" for index in range(20)], tmp_path / "run", None, settings)
    vocabulary = pq.read_table(tmp_path / "run/prepared/v000001/vocab.parquet")
    assert vocabulary["count"].to_pylist() == [1, 20, 0]


def test_a_saved_relative_path_resolves_in_another_directory(tmp_path, monkeypatch):
    write_words(tmp_path / "words.txt", ["b", "a"])
    monkeypatch.chdir(tmp_path)
    lexmill.prepare(["a a b"], "run", settings={"vocab.file": "words.txt"})
    monkeypatch.chdir(tmp_path / "run")
    lexmill.prepare(["a a b c"], tmp_path / "run")
    vocabulary = pq.read_table(tmp_path / "run/prepared/v000002/vocab.parquet")
    assert vocabulary["word"].to_pylist() == ["b", "a"]


def test_a_warm_start_keeps_the_fixed_ids(topic_run_directory, tmp_path):
    words = ["t7w0", "t0w1", "new", "t0w0"]
    settings = FAST_SETTINGS | write_words(tmp_path / "words.txt", words)
    settings |= {"train.init_from": topic_run_directory, "train.freeze": True}
    lexmill.run(["t0w0 new t0w1 t0w2"] * 50, tmp_path / "run", settings=settings)
    model = lexmill.load(tmp_path / "run")
    assert model.index_to_key == words
    np.testing.assert_array_equal(model["t7w0"], lexmill.load(topic_run_directory)["t7w0"])


@pytest.mark.parametrize(
    ("words", "message"),
    [(["Cat", "cat"], "'Cat' and 'cat'.*same token"), (["dog"], "no word of vocab.file occurs")],
)
def test_an_unusable_vocabulary_is_refused(tmp_path, words, message):
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.prepare(["a cat"], tmp_path / "run", settings=write_words(tmp_path / "w", words))
