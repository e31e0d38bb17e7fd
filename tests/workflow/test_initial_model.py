"""Validation of `train.init_from` before any work starts."""

import pytest

import lexmill
from lexmill.workflow import initial_model
from tests.support.runs import FAST_SETTINGS, retrain_model
from tests.support.topics import generate_topic_lines


@pytest.fixture
def vector_file(topic_run_directory, tmp_path):
    return lexmill.export(topic_run_directory, tmp_path / "vectors.vec", "word2vec")[0]


@pytest.mark.parametrize("source", ["directory", "file", "own", "gaussian"])
def test_a_mismatch_is_rejected_before_the_corpus_is_read(
    run_directory, vector_file, tmp_path, source
):
    if source == "gaussian":
        retrain_model(run_directory, 1, train__model="gaussian", train__epochs=1)
    output_directory = run_directory if source == "own" else tmp_path / "out"
    settings = {"train.init_from": vector_file if source == "file" else run_directory}
    documents = iter(generate_topic_lines(0, 2000))
    message = "is a gaussian model" if source == "gaussian" else r"set train\.dim=20"
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.run(documents, output_directory, settings=settings)
    assert next(documents, None) is not None
    assert len(list(output_directory.glob("prepared/v*"))) == (source == "own")


def test_a_vector_file_is_loaded_once_and_only_for_training(vector_file, tmp_path, monkeypatch):
    loaded_paths = []

    def record_load(path):
        loaded_paths.append(path)
        return lexmill.load(path)

    monkeypatch.setattr(initial_model, "ensure_loaded", record_load)
    settings = FAST_SETTINGS | {"train.init_from": vector_file}
    for _ in range(2):
        status = lexmill.run(generate_topic_lines(0, 50), tmp_path / "out", settings=settings)
    assert (status.versions, loaded_paths) == (["v000001"], [vector_file])
