"""Candidates, `promote`, and pinned versions."""

from pathlib import Path

import pytest

import lexmill
from tests.support.cli import run_cli
from tests.support.runs import FAST_SETTINGS
from tests.support.topics import generate_topic_lines


def run_with_word(run_directory, word, settings=(), **options):
    """Run on the topic corpus and one document that has only `word`."""
    documents = [*generate_topic_lines(0, 2000), word]
    return lexmill.run(documents, run_directory, settings=FAST_SETTINGS | dict(settings), **options)


def list_names(directory, pattern):
    return sorted(path.stem for path in directory.glob(pattern))


def test_promote_publishes_the_model_search_index_and_report_together(run_directory):
    before = lexmill.status(run_directory)
    staged = run_with_word(run_directory, "cello", publish=False)
    assert (staged.model, staged.report) == (before.model, before.report)
    assert (staged.search_index, staged.versions) == (before.search_index, ["v000001"])
    assert "cello" in lexmill.load(staged.candidate)
    assert "cello" not in lexmill.load(run_directory)
    assert lexmill.compare(run_directory, staged.candidate)["analogies"]

    lexmill.prepare(generate_topic_lines(5), run_directory)  # replaces the latest shards
    assert lexmill.promote(run_directory) == staged.candidate
    after = lexmill.status(run_directory)
    assert (after.model, after.candidate) == (staged.candidate, None)
    assert Path(after.report).name == "v000002.html"
    assert len(lexmill.load_tfidf(run_directory).search("cello")) == 1
    with pytest.raises(lexmill.InputError, match="no candidate"):
        lexmill.promote(run_directory)


def test_the_first_version_can_be_a_candidate(tmp_path):
    status = run_with_word(tmp_path, "cello", publish=False)
    assert (status.model, status.versions) == (None, [])
    with pytest.raises(lexmill.InputError, match="lexmill promote"):
        lexmill.load(tmp_path)
    assert run_cli("promote", tmp_path).stdout == f"{status.candidate}\n"
    assert "cello" in lexmill.load(tmp_path)


def test_the_settings_of_a_candidate_are_saved_only_on_promotion(run_directory):
    lexmill.train(run_directory, settings=FAST_SETTINGS | {"publish.keep": 2}, publish=False)
    assert lexmill.train(run_directory, on_progress=pytest.fail).versions == ["v000001"]
    lexmill.promote(run_directory)
    assert lexmill.train(run_directory, on_progress=pytest.fail).versions[0] == "v000002"
    lexmill.train(run_directory, settings=FAST_SETTINGS | {"train.seed": 3}, publish=False)
    lexmill.promote(run_directory)
    assert list_names(run_directory, "models/v*") == ["v000002", "v000003"]


@pytest.mark.parametrize("align", [False, True])
def test_a_candidate_is_not_trained_again(run_directory, align):
    settings = {"publish.align": align}
    candidate = run_with_word(run_directory, "cello", settings, publish=False).candidate
    repeated = run_with_word(
        run_directory, "cello", publish=False, settings=settings, on_progress=pytest.fail
    )
    assert repeated.candidate == candidate
    status = run_with_word(run_directory, "cello", settings, on_progress=pytest.fail)
    assert (status.model, status.candidate) == (candidate, None)


def test_a_newer_version_replaces_the_candidate_and_a_rejected_one_does_not(run_directory):
    run_with_word(run_directory, "cello", publish=False)
    run_with_word(run_directory, "viola", publish=False)
    with pytest.raises(lexmill.GateError):
        run_with_word(run_directory, "flute", {"gate.min_analogy": 1}, publish=False)
    assert "viola" in lexmill.load(lexmill.status(run_directory).candidate)
    assert run_with_word(run_directory, "oboe").candidate is None
    for pattern in ("models/v*", "reports/*"):
        assert list_names(run_directory, pattern) == ["v000001", "v000004"]


def test_promote_after_a_rollback_requires_force(run_directory):
    run_with_word(run_directory, "cello")
    run_with_word(run_directory, "viola", publish=False)
    lexmill.rollback(run_directory)
    with pytest.raises(lexmill.GateError, match="against v000002, and now v000001 is current"):
        lexmill.promote(run_directory)
    assert lexmill.promote(run_directory, force=True).endswith("v000003")


def test_a_corrupt_candidate_is_not_promoted(run_directory):
    candidate = run_with_word(run_directory, "cello", publish=False).candidate
    (Path(candidate) / "vectors.npy").write_bytes(b"")
    assert len(lexmill.verify(run_directory).faults) == 1
    with pytest.raises(lexmill.DamagedError, match="was not promoted"):
        lexmill.promote(run_directory)


def test_a_lost_index_does_not_publish_the_candidate(run_directory):
    candidate = run_with_word(run_directory, "cello", publish=False).candidate
    (run_directory / "models" / "index.json").unlink()
    assert lexmill.status(run_directory).candidate == candidate
    (run_directory / "models" / ".index-backup.json").unlink()
    assert lexmill.status(run_directory).versions == ["v000001"]


def test_a_pinned_version_is_retained_in_addition_until_it_is_unpinned(run_directory):
    run_with_word(run_directory, "cello", {"publish.keep": 2})
    assert run_cli("pin", run_directory, "v000002").returncode == 0
    for word in ("viola", "flute", "oboe"):
        status = run_with_word(run_directory, word)
    assert (status.versions, status.pinned) == (["v000005", "v000004", "v000002"], ["v000002"])
    lexmill.rollback(run_directory, "v000002")
    assert len(lexmill.load_tfidf(run_directory).search("cello")) == 1
    lexmill.rollback(run_directory, "v000005")
    lexmill.unpin(run_directory, "v000002")
    assert run_with_word(run_directory, "harp").versions == ["v000006", "v000005"]
    with pytest.raises(lexmill.InputError, match="choose from v000006, v000005"):
        lexmill.pin(run_directory, "v000002")


@pytest.mark.parametrize("name", ["promote", "accept", "pin"])
def test_a_mistyped_directory_is_not_created(tmp_path, name):
    with pytest.raises(lexmill.InputError, match="holds no"):
        getattr(lexmill, name)(tmp_path / "typo", *["v000001"] * (name == "pin"))
    assert not (tmp_path / "typo").exists()
