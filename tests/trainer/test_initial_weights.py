"""Training from a previous model, or from another tool's vector file."""

import numpy as np
import pytest

import lexmill
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS, compute_topic_purity, generate_topic_lines

# Topic 7 is gone, and every other topic has three new words.
NEW_LINES = [
    line for line in generate_topic_lines(1, words_per_topic=18) if not line.startswith("t7")
]
KINDS = [{}, {"train.model": "cbow"}, {"train.subwords": True}]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_frozen_words_keep_their_bytes_and_new_words_join_their_topics(
    run_directory, tmp_path, kind
):
    lexmill.train(run_directory, settings=SMALL_SETTINGS | kind)
    settings = SMALL_SETTINGS | kind | {"train.init_from": run_directory, "train.freeze": True}
    previous, new = (
        lexmill.load(run_directory),
        lexmill.load(lexmill.run(NEW_LINES, tmp_path / "b", settings=settings).model),
    )
    assert len(new) == len(previous) + 7 * 3
    assert np.array_equal(new[previous.index_to_key], previous.vectors)
    assert compute_topic_purity(new) > 0.9
    assert new.get_vecattr("t7w0", "count") == previous.get_vecattr("t7w0", "count")
    if previous.subwords:
        assert new["t7w1x"] == pytest.approx(previous["t7w1x"], abs=1e-6)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_training_starts_from_the_previous_vectors(run_directory, tmp_path, kind):
    settings = SMALL_SETTINGS | kind | {"train.init_from": run_directory, "train.seed": 5}
    previous = lexmill.load(run_directory)
    lexmill.run(
        NEW_LINES, tmp_path / "unchanged", settings=settings | {"train.learning_rate": 1e-9}
    )
    unchanged = lexmill.load(tmp_path / "unchanged")
    assert unchanged[previous.index_to_key] == pytest.approx(previous.vectors, abs=1e-4)
    assert unchanged.outputs[unchanged.get_index("t0w0")] == pytest.approx(
        previous.outputs[previous.get_index("t0w0")], abs=1e-4
    )
    lexmill.run(NEW_LINES, tmp_path / "trained", settings=settings)
    trained = lexmill.load(tmp_path / "trained")
    assert 0.8 < trained.similarity("t0w0", previous["t0w0"]) < 0.99999


def test_a_foreign_file_s_words_are_normalised_as_the_corpus_s_are(run_directory, tmp_path):
    rows = {"T0W0": 1, "t0w0": 2, "T0W1": 3, "T0w1": 4, "Elsewhere": 5}
    (tmp_path / "glove.txt").write_text("".join(f"{w}{f' 0.{n}' * 20}\n" for w, n in rows.items()))
    settings = SMALL_SETTINGS | {"train.init_from": tmp_path / "glove.txt", "train.freeze": True}
    status = lexmill.run(NEW_LINES, run_directory, settings=settings | {"publish.align": True})
    model = lexmill.load(run_directory)
    assert model[["t0w0", "t0w1", "elsewhere"]][:, 0] == pytest.approx([0.2, 0.3, 0.5])
    assert str(tmp_path).encode() not in read_directory_files(status.model)["manifest.json"]


def test_a_directory_continues_from_itself_once_for_each_change(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    settings = SMALL_SETTINGS | {"train.init_from": tmp_path / "link"}
    first = lexmill.run(generate_topic_lines(0), tmp_path, settings=settings)
    second = lexmill.run(NEW_LINES, tmp_path, settings=settings)
    assert lexmill.run(NEW_LINES, tmp_path, settings=settings) == second
    assert np.array_equal(lexmill.load(tmp_path)["t7w0"], lexmill.load(first.model)["t7w0"])
    with pytest.raises(lexmill.InputError, match="would be deleted"):
        lexmill.train(tmp_path, settings=SMALL_SETTINGS | {"train.init_from": first.model})


def test_a_new_initial_model_makes_the_result_stale(run_directory, tmp_path):
    settings = SMALL_SETTINGS | {"train.init_from": run_directory}
    first = lexmill.run(NEW_LINES, tmp_path / "out", settings=settings)
    lexmill.train(run_directory, settings=SMALL_SETTINGS | {"train.seed": 2})
    assert lexmill.run(NEW_LINES, tmp_path / "out", settings=settings).model != first.model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train.dim": 30}, r"set train\.dim=20"),
        ({"train.init_from": "absent"}, "init_from: absent: no file"),
        ({"train.init_from": None, "train.freeze": True}, "needs train.init_from"),
        ({"train.model": "box"}, "for skipgram and cbow"),
    ],
)
def test_an_incompatible_initial_model_is_refused(
    topic_run_directory, run_directory, change, message
):
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.train(
            run_directory,
            settings=SMALL_SETTINGS | {"train.init_from": topic_run_directory} | change,
        )
