"""The collapse gate, and `force`."""

import shutil

import pytest

import lexmill
from tests.support.cli import run_cli
from tests.support.runs import FAST_SETTINGS, read_last_record
from tests.support.topics import generate_topic_lines


@pytest.mark.parametrize(
    ("tokens", "words", "expected"),
    [(500, 50, None), (9000, 900, None), (499, 100, "499 tokens"), (9000, 49, "49 words")],
)
def test_collapse_is_a_count_below_half_of_the_baseline(tokens, words, expected):
    from lexmill.config.sections.publish import GateSettings
    from lexmill.storage.version_entry import CorpusSize
    from lexmill.workflow.gate import find_collapse

    violation = find_collapse(GateSettings(), CorpusSize(tokens, words), CorpusSize(1000, 100))
    assert expected in violation if expected else violation is None


@pytest.mark.parametrize(
    ("documents", "unit"),
    [(generate_topic_lines(1, 100), "tokens"), (["access denied try again"] * 10_000, "words")],
    ids=["tokens", "vocabulary"],
)
def test_a_collapsed_corpus_is_rejected_before_training(run_directory, documents, unit):
    with pytest.raises(lexmill.GateError, match=f"{unit} and the published model's had"):
        lexmill.run(documents, run_directory, settings=FAST_SETTINGS, on_progress=pytest.fail)
    with pytest.raises(lexmill.GateError):
        lexmill.train(run_directory, on_progress=pytest.fail)
    assert lexmill.status(run_directory).versions == ["v000001"]


def test_force_publishes_and_sets_a_new_baseline(run_directory):
    lexmill.prepare(generate_topic_lines(1, 100), run_directory, settings=FAST_SETTINGS)
    assert run_cli("train", run_directory).returncode == 3
    assert run_cli("train", run_directory, "--force").returncode == 0
    record = read_last_record(run_directory)
    assert (record["model"], "1,200 tokens" in record["forced"][0]) == ("v000002", True)
    assert lexmill.run(generate_topic_lines(2, 100), run_directory).versions[0] == "v000003"


def test_force_overrides_the_score_gate(run_directory):
    settings = FAST_SETTINGS | {"gate.min_analogy": 1}
    assert lexmill.train(run_directory, settings=settings, force=True).versions[0] == "v000002"


@pytest.mark.parametrize("source", ["own", "copy"])
def test_continued_training_passes_and_keeps_the_baseline(run_directory, tmp_path, source):
    initial_model = (
        run_directory
        if source == "own"
        else shutil.copytree(lexmill.status(run_directory).model, tmp_path / "v")
    )
    for seed in (1, 2):
        documents = generate_topic_lines(seed, 30)
        status = lexmill.run(
            documents, run_directory, settings=FAST_SETTINGS | {"train.init_from": initial_model}
        )
    assert status.versions[0] == "v000003"
    with pytest.raises(lexmill.GateError, match="had 36,000"):
        lexmill.run(documents, run_directory, settings=FAST_SETTINGS)


def test_a_truncated_taxonomy_is_rejected(tmp_path):
    rows = ["child,parent", *(f"n{i},n{i // 3}" for i in range(1, 30))]
    (edges := tmp_path / "edges.csv").write_text("\n".join(rows))
    lexmill.taxonomy(edges, tmp_path / "out")
    edges.write_text("\n".join(rows[:6]))
    with pytest.raises(lexmill.GateError, match="6 words"):
        lexmill.taxonomy(edges, tmp_path / "out", on_progress=pytest.fail)
