import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexmill
from lexmill.text.tokenizer import Tokenizer
from tests.support.cli import run_cli
from tests.support.runs import FAST_SETTINGS


@pytest.fixture(scope="module")
def model(topic_run_directory):
    return lexmill.load(topic_run_directory)


@pytest.mark.parametrize("passes", [0, 1])
def test_encode_gives_the_ids_that_prepare_wrote(tmp_path, passes):
    rng = np.random.default_rng(0)
    items = ["New York", "cat,", "CAFÉ", "ΟΔΟΣ", "학교", "a_b", "e\u0301", "—", "(x)", "it's"]
    texts = [" ".join([*rng.choice(items, 8), f"rare{index}"]) for index in range(200)]
    settings = FAST_SETTINGS | {"phrases.passes": passes, "vocab.min_count": 2}
    lexmill.run(texts, tmp_path, settings=settings)
    expected = pq.read_table(tmp_path / "prepared/v000001/tokens")["word_ids"].to_pylist()
    model = lexmill.load(tmp_path)
    assert ("new_york" in model) == bool(passes)
    assert model.encode(texts) == model.encode(pa.array(texts)) == expected


def test_encode_omits_or_replaces_unknown_words(model):
    texts, row = ["T0W1, zebra", "", None, ["t0w1"]], model.get_index("t0w1")
    assert model.encode(texts) == [[row], [], [], [row]]
    assert model.encode(texts, unknown_id=-1) == [[row, -1], [], [], [row]]
    assert model.encode(texts, ids={"<unk>": 0, "zebra": 1}) == [[0, 1], [], [], [0]]
    with pytest.raises(lexmill.InputError, match="load_ids"):
        model.encode(texts, ids="vectors.parquet")


def test_neighbours_reports_unknown_words_and_answers_the_rest(model, caplog):
    known = model.neighbours(["t0w1", "t1w1"], 3)
    rankings = model.neighbours(["t0w1", "zebra", "t1w1"], 3)
    assert [[word for word, _ in ranking] for ranking in rankings] == [
        [word for word, _ in ranking] for ranking in (known[0], [], known[1])
    ]
    assert "1 of 3 words are not in the model: 'zebra'" in caplog.text
    with pytest.raises(lexmill.UnknownWordError, match="row index"):
        model.neighbours(["t0w1", len(model)])


def test_an_unknown_stop_word_is_named_as_one():
    model = lexmill.Model(["cat"], np.ones((1, 2)), tokenizer=Tokenizer(stop_words=["the"]))
    with pytest.raises(lexmill.UnknownWordError, match=r"tokenizer\.stop_words"):
        model["The"]


def test_similar_fails_only_if_no_word_is_known(topic_run_directory):
    result = run_cli("similar", topic_run_directory, "t0w1", "zebra", "t1w1", "--json")
    assert (result.returncode, list(json.loads(result.stdout))) == (0, ["t0w1", "t1w1"])
    assert "'zebra' is not in the model" in result.stderr
    result = run_cli("similar", topic_run_directory, "zebra", "okapi")
    assert (result.returncode, result.stdout) == (2, "")
    assert "'zebra'" in result.stderr
    assert "'okapi'" in result.stderr
