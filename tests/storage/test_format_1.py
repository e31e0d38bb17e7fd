"""What lexmill once stored keeps opening. The folders in data/ are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lexmill
from tests.support.models import assert_close

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"
# lexmill 0.1.0 wrote these on Python 3.11, and gave the results in queries.jsonl.
SAMPLES = FORMAT_1 / "samples"
QUERIES = [json.loads(line) for line in (SAMPLES / "queries.jsonl").read_bytes().splitlines()]


def test_a_model_of_format_1_answers_as_it_did():
    model = lexmill.load(FORMAT_1)
    assert (len(model), model.vector_size, model.index_to_key[-1]) == (21, 8, "학교")
    assert model["goat"][:3] == pytest.approx([-0.34422877, 1.1580852, 0.40473944])
    assert model["goats"][:3] == pytest.approx([-0.17211439, 0.5790426, 0.20236972])
    assert model.get_index("Hay Loft") == 9
    assert [word for word, _ in model.most_similar("goat", topn=2)] == ["sheep", "pony"]
    assert lexmill.verify(FORMAT_1).faults == []


def test_shards_of_format_1_can_be_searched_and_trained_on(tmp_path):
    assert lexmill.load_tfidf(FORMAT_1).search("trawler drifts pier", 1)[0].document == "22"
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    status = lexmill.train(run, settings={"train.dim": 20, "train.epochs": 5})
    assert (status.tokens, status.versions) == (162, ["v000002", "v000001"])


@pytest.mark.parametrize("query", QUERIES, ids="{0[sample]}-{0[method]}".format)
def test_each_model_kind_of_format_1_returns_the_same_results(query):
    actual = getattr(lexmill.load(SAMPLES / query["sample"]), query["method"])(*query["args"])
    assert_close(actual, query["expected"])


@pytest.mark.parametrize("sample", sorted({query["sample"] for query in QUERIES}))
def test_each_sample_of_format_1_verifies(sample):
    assert lexmill.verify(SAMPLES / sample).faults == []


def test_a_rollback_of_format_1_is_kept_and_can_be_undone(tmp_path):
    run = shutil.copytree(SAMPLES / "rollback", tmp_path / "run")
    status = lexmill.status(run)
    assert (status.versions[0], status.withdrawn) == ("v000002", ["v000003"])
    for target, expected_version in [(None, "v000001"), ("v000003", "v000003")]:
        lexmill.rollback(run, target)
        expected = np.load(run / "models" / expected_version / "vectors.npy")
        np.testing.assert_array_equal(lexmill.load(run).vectors, expected)
        assert len(lexmill.load_tfidf(run).search("goat", 2)) == 2


def test_training_that_was_interrupted_in_format_1_can_be_finished(tmp_path):
    run = shutil.copytree(SAMPLES / "checkpoint", tmp_path / "run")
    assert 0 < lexmill.status(run).checkpoint < 1
    settings = {"train": {"dim": 8, "epochs": 10, "seed": 5}}
    status = lexmill.train(run, settings=settings)
    assert (status.checkpoint, status.versions) == (None, ["v000002", "v000001"])
    assert lexmill.verify(run).faults == []
