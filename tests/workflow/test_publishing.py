"""Version retention, the score gate, alignment and the lock."""

from pathlib import Path

import numpy as np
import pytest

import lexmill
from lexmill.storage.run_directory import RunDirectory
from tests.support.cli import run_cli
from tests.support.files import read_directory_files
from tests.support.runs import retrain_model
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


def test_pruning_keeps_loaded_models_and_foreign_files(run_directory):
    loaded, first = lexmill.load(run_directory), Path(lexmill.status(run_directory).model)
    vectors = loaded.vectors.copy()
    (first / "notes.txt").write_text("mine")
    for seed in range(2, 7):
        lexmill.train(
            run_directory, settings={"train.dim": 20, "train.epochs": 1, "train.seed": seed}
        )
    assert len(list(run_directory.glob("models/*/manifest.json"))) == 3
    assert [path.name for path in first.iterdir()] == ["notes.txt"]
    assert np.array_equal(loaded.vectors, vectors)


def test_a_foreign_manifest_in_the_run_directory_is_ignored(run_directory):
    (run_directory / "manifest.json").write_text("{}")
    assert (len(lexmill.load(run_directory)), lexmill.verify(run_directory).faults) == (120, [])


def test_a_version_directory_is_rejected_as_a_run_directory(topic_corpus, run_directory):
    version = lexmill.status(run_directory).model
    before = read_directory_files(version)
    for command in (lexmill.status, lexmill.report, lambda out: lexmill.run(topic_corpus, out)):
        with pytest.raises(lexmill.InputError, match="is one version; give the run directory"):
            command(version)
    assert read_directory_files(version) == before


def test_a_foreign_index_is_not_overwritten(topic_corpus, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "index.json").write_text('{"mine": 1}')
    with pytest.raises(lexmill.InputError, match=r"index\.json"):
        lexmill.run(topic_corpus, tmp_path, settings=SMALL_SETTINGS)
    assert (tmp_path / "models" / "index.json").read_text() == '{"mine": 1}'


def test_the_gate_fails_a_null_score_with_exit_3(run_directory):
    before = lexmill.status(run_directory)
    result = run_cli(
        "train", run_directory, "--dim", 20, "--seed", 2, "--set", "gate.min_analogy=0"
    )
    assert (result.returncode, lexmill.status(run_directory).versions) == (3, before.versions)
    assert "answered no question" in result.stderr


def test_a_concurrent_run_exits_4(run_directory):
    with RunDirectory.from_path(run_directory).acquire_lock():
        assert run_cli("train", run_directory).returncode == 4


def test_a_retained_version_is_published_again_without_training(run_directory):
    first = lexmill.status(run_directory)
    retrain_model(run_directory, 2)
    assert (
        lexmill.train(run_directory, settings=SMALL_SETTINGS, on_progress=pytest.fail).model
        == first.model
    )


def test_a_run_opens_each_model_once(run_directory, monkeypatch):
    opened, load = [], np.load
    monkeypatch.setattr(
        np, "load", lambda path, **options: opened.append(path) or load(path, **options)
    )
    retrain_model(run_directory, 2, train__init_from=run_directory, publish__align=True)
    assert [Path(p).parent.name for p in opened if "vectors" in p] == ["v000001", "v000002"]


def test_a_reader_retries_when_its_version_is_pruned(run_directory, monkeypatch):
    from lexmill.formats import loading

    def publish_then_read(directory):
        monkeypatch.undo()
        for seed in (2, 3):
            retrain_model(run_directory, seed, publish__keep=2)
        return loading.read_model(directory)

    monkeypatch.setattr(loading, "read_model", publish_then_read)
    assert lexmill.load(run_directory).settings["train"]["seed"] == 3


@pytest.fixture
def analogy_run(tmp_path):
    """Return a run whose words form a grid, and so satisfy analogies; and its settings."""
    rng, cells = np.random.default_rng(0), [(r, c) for r in range(8) for c in range(4)]
    lines = [f"r{r} w{r}x{c} c{c}" for r, c in rng.choice(cells, 20_000)]
    questions = [f"w{r}x0 w{r}x{c} w{(r + 1) % 8}x0 w{(r + 1) % 8}x{c}" for r, c in cells if c]
    (tmp_path / "grid.txt").write_text("\n".join(questions))
    settings = {**SMALL_SETTINGS, "eval.analogies": tmp_path / "grid.txt", "gate.max_drop": 0.2}
    status = lexmill.run(lines, tmp_path / "out", settings=settings)
    assert status.scores["analogies"]["grid"]["accuracy"] > 0.9
    return tmp_path / "out", settings


def test_the_gate_rejects_a_score_drop_and_accepts_an_equal_score(analogy_run):
    out, settings = analogy_run
    with pytest.raises(lexmill.GateError, match=r"a drop of more than gate\.max_drop = 0\.2"):
        lexmill.train(out, settings=settings | {"train.learning_rate": 1e-7})
    assert lexmill.status(out).versions == ["v000001"]
    assert sorted(path.name for path in out.glob("reports/*")) == ["rejected.html", "v000001.html"]
    assert len(lexmill.train(out, settings=settings | {"train.seed": 2}).versions) == 2
    assert sorted(path.name for path in out.glob("reports/*")) == ["v000001.html", "v000002.html"]


def test_the_gate_rejects_a_model_without_the_analogy_words(analogy_run):
    out, settings = analogy_run
    with pytest.raises(lexmill.GateError, match=r"no question of analogies\.accuracy:grid"):
        lexmill.run(
            generate_topic_lines(0, 100), out, settings=settings | {"gate.min_size_ratio": 0}
        )


@pytest.mark.parametrize("subwords", [False, True])
def test_alignment_rotates_every_matrix_onto_the_baseline(run_directory, subwords):
    first = retrain_model(run_directory, 1, train__subwords=subwords)
    unaligned = lexmill.load(retrain_model(run_directory, 2, train__subwords=subwords).model)
    lexmill.rollback(run_directory)
    status = retrain_model(run_directory, 2, train__subwords=subwords, publish__align=True)
    old, new = lexmill.load(first.model), lexmill.load(run_directory)

    def compute_mean_cosine(model):
        return (model.get_normed_vectors() * old.get_normed_vectors()).sum(1).mean()

    assert compute_mean_cosine(unaligned) < 0.6 < 0.9 < compute_mean_cosine(new)
    assert new.vectors @ new.outputs.T == pytest.approx(
        unaligned.vectors @ unaligned.outputs.T, abs=1e-3
    )
    if subwords:
        assert new.similarity("t0w1x", "t1w1") == pytest.approx(
            unaligned.similarity("t0w1x", "t1w1"), abs=1e-4
        )
    assert status.aligned_to == Path(first.model).name
    assert (new.settings["publish"], unaligned.settings["publish"]) == (
        {"align": True},
        {"align": False},
    )
    assert retrain_model(run_directory, 2, train__subwords=subwords, publish__align=True) == status


def test_a_model_of_another_dimension_is_published_unaligned_with_a_warning(run_directory, caplog):
    assert retrain_model(run_directory, 2, train__dim=17, publish__align=True).aligned_to is None
    assert "not aligned to v000001" in caplog.text


def test_an_unaligned_run_does_not_depend_on_the_model_that_it_replaces(
    topic_corpus, run_directory, tmp_path
):
    independent = lexmill.run(
        topic_corpus, tmp_path / "alone", settings={**SMALL_SETTINGS, "train.seed": 2}
    )
    assert read_directory_files(retrain_model(run_directory, 2).model) == read_directory_files(
        independent.model
    )


@pytest.mark.parametrize("subwords", [False, True])
def test_a_steady_start_is_the_same_for_a_word_whose_rank_has_changed(tmp_path, subwords):
    settings = SMALL_SETTINGS | {"train.steady_start": True, "train.subwords": subwords}
    first, second = (
        lexmill.load(
            lexmill.run(
                generate_topic_lines(seed, 300),
                tmp_path,
                settings=settings | {"train.learning_rate": 1e-9},
            ).model
        )
        for seed in (1, 2)
    )
    assert first.index_to_key != second.index_to_key
    assert second[first.index_to_key] == pytest.approx(first.vectors, abs=1e-6)
    assert len(np.unique(first.vectors, axis=0)) == len(first)
