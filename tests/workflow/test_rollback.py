"""Rolling back, and keeping a rollback in force across later runs and upgrades."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lexmill
from lexmill.storage.version_entry import Provenance
from lexmill.workflow import corpus_task
from lexmill.workflow.staleness import is_same_request
from tests.support.cli import run_cli
from tests.support.runs import FAST_SETTINGS, retrain_model
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines

RELEASE_SAMPLES = Path(__file__).parents[1] / "data" / "format-1" / "samples"


def test_rollback_steps_back_and_can_be_undone(run_directory):
    first, second, third = (retrain_model(run_directory, seed) for seed in (1, 2, 3))
    assert run_cli("rollback", run_directory).stdout.strip() == second.model
    assert lexmill.rollback(run_directory) == first.model
    assert (lexmill.status(run_directory).scores, lexmill.status(run_directory).report) == (
        first.scores,
        first.report,
    )
    assert np.array_equal(lexmill.load(run_directory).vectors, lexmill.load(first.model).vectors)
    with pytest.raises(lexmill.InputError, match="no version from before v000001; --to can"):
        lexmill.rollback(run_directory)
    assert lexmill.rollback(run_directory, to="v000003") == third.model


def test_rollback_withdraws_skipped_versions_and_rolling_forward_does_not(run_directory):
    for seed in (2, 3):
        retrain_model(run_directory, seed)
    lexmill.rollback(run_directory, to="v000001")
    assert lexmill.status(run_directory).withdrawn == ["v000003", "v000002"]
    lexmill.rollback(run_directory, to="v000003")
    assert lexmill.status(run_directory).withdrawn == ["v000002"]
    assert lexmill.rollback(run_directory).endswith("v000001")


@pytest.mark.parametrize("kind", ["plain", "aligned", "continued"])
def test_a_rollback_persists_until_the_input_changes(run_directory, kind, caplog):
    overrides = {
        "aligned": {"publish.align": True},
        "continued": {"train.init_from": run_directory},
    }
    first, settings = lexmill.status(run_directory), SMALL_SETTINGS | overrides.get(kind, {})
    settings["gate.min_size_ratio"] = 0
    lexmill.run(generate_topic_lines(1, 300), run_directory, settings=settings)
    lexmill.rollback(run_directory)
    if kind == "aligned":  # an operator may delete the bad model
        shutil.rmtree(run_directory / "models" / "v000002")
    status = lexmill.run(
        generate_topic_lines(1, 300), run_directory, settings=settings, on_progress=pytest.fail
    )
    assert (status.model, status.withdrawn) == (first.model, ["v000002"])
    assert f"lexmill rollback {run_directory} --to v000002" in caplog.text
    assert (
        lexmill.run(generate_topic_lines(2, 300), run_directory, settings=settings).versions[0]
        == "v000003"
    )


def test_a_run_fails_if_the_rollback_target_became_corrupt(run_directory):
    retrain_model(run_directory, 2)
    Path(lexmill.rollback(run_directory), "vectors.npy").unlink()
    with pytest.raises(lexmill.DamagedError, match=r"vectors\.npy is corrupt, .* rolled back"):
        retrain_model(run_directory, 2)


def test_rollback_rejects_a_corrupt_version(run_directory):
    first, second = retrain_model(run_directory, 1), retrain_model(run_directory, 2)
    Path(first.model, "outputs.npy").write_bytes(b"")
    with pytest.raises(lexmill.DamagedError, match=r"outputs\.npy"):
        lexmill.rollback(run_directory)
    assert lexmill.status(run_directory).model == second.model


def simulate_upgrade(monkeypatch):
    """Change lexmill's version, and with it every fingerprint and the digest of the shards."""
    for module in ("prepare", "corpus_task", "taxonomy", "records"):
        monkeypatch.setattr(f"lexmill.workflow.{module}.__version__", "99.0")
    compute_digest = corpus_task.compute_shards_digest
    monkeypatch.setattr(corpus_task, "compute_shards_digest", lambda p: compute_digest(p)[::-1])


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("file", "corpus"),
        ("file", "vocab.max_size"),
        ("documents", "corpus"),
        ("documents", "train.seed"),
    ],
)
def test_a_rollback_persists_across_an_upgrade(
    run_directory, tmp_path, monkeypatch, source, change
):
    settings = FAST_SETTINGS | {"gate.min_size_ratio": 0}
    documents, file = generate_topic_lines(1, 100), tmp_path / "corpus.txt"
    file.write_text("\n".join(documents))
    corpus = file if source == "file" else documents
    lexmill.run(corpus, run_directory, settings=settings)
    lexmill.rollback(run_directory)
    simulate_upgrade(monkeypatch)
    status = lexmill.run(corpus, run_directory, settings=settings, on_progress=pytest.fail)
    assert status.versions == ["v000001", "v000002"]
    assert lexmill.train(run_directory, on_progress=pytest.fail).versions == status.versions
    if change == "corpus":
        documents.append("one more document")
        file.write_text("\n".join(documents))
    else:
        settings[change] = 50
    assert lexmill.run(corpus, run_directory, settings=settings).versions[0] == "v000003"


@pytest.mark.parametrize("has_provenance", [True, False], ids=["current", "release_0_1_0"])
def test_a_rollback_of_a_taxonomy_persists_across_an_upgrade(tmp_path, monkeypatch, has_provenance):
    monkeypatch.setattr("lexmill.workflow.taxonomy.__version__", "0.1.0")
    if not has_provenance:
        monkeypatch.setattr("lexmill.workflow.train.create_provenance", lambda *_: None)
        monkeypatch.setattr("lexmill.models.serialization.compute_fingerprint", lambda key, _: key)
    edges, directory = tmp_path / "edges.csv", tmp_path / "out"
    for node_count in (30, 31):
        edges.write_text(
            "child,parent\n" + "".join(f"n{i},n{i // 3}\n" for i in range(1, node_count))
        )
        lexmill.taxonomy(edges, directory)
    lexmill.rollback(directory)
    simulate_upgrade(monkeypatch)
    assert lexmill.taxonomy(edges, directory, on_progress=pytest.fail).versions[0] == "v000001"
    assert (
        lexmill.taxonomy(edges, directory, settings={"taxonomy.seed": 2}).versions[0] == "v000003"
    )


def test_a_rollback_by_release_0_1_0_persists_after_its_record_is_pruned(tmp_path):
    """The sample has no records, so the test writes the one that the manifest implies."""
    directory = shutil.copytree(RELEASE_SAMPLES / "rollback", tmp_path / "run")
    manifest = json.loads((directory / "models" / "v000003" / "manifest.json").read_text())
    settings = manifest["settings"]
    settings["train"] |= {"learning_rate": None, "parts": None}  # the manifest has resolved values
    record = {
        "command": "train",
        "started": "2027-01-01T00:00:00Z",
        "outcome": "done",
        "versions": {"lexmill": "0.1.0"},
        "settings": settings,
        "fingerprints": {"model": manifest["fingerprint"]},
        "model": "v000003",
    }
    (directory / "records").mkdir()
    (directory / "records" / "20270101T000000.000000Z.json").write_text(json.dumps(record))
    for _ in range(2):
        assert lexmill.train(directory, on_progress=pytest.fail).versions[0] == "v000002"
        shutil.rmtree(directory / "records")
    assert lexmill.train(directory, settings={"train.seed": 7}).versions[0] == "v000004"


@pytest.mark.parametrize(
    ("previous", "current", "expected"),
    [
        ((5, False), (10, False), True),
        ((5, False), (5, True), True),
        ((10, True), (10, False), True),
        ((5, False), (7, True), False),
        ((7, True), (10, False), False),
    ],
)
def test_a_changed_default_is_not_a_changed_setting(previous, current, expected):
    def create_provenance(window, is_overridden):
        keys = ["train.window"] if is_overridden else []
        return Provenance("shards", [], {}, {"train.window": window}, keys)

    assert is_same_request(create_provenance(*previous), create_provenance(*current)) is expected
