"""The model, its search index and its report switch together."""

import json
from pathlib import Path

import pytest

import lexmill
from tests.support import object_servers
from tests.support.runs import FAST_SETTINGS
from tests.support.topics import generate_topic_lines

service, bucket = object_servers.service, object_servers.bucket


def make_documents(marker):
    return [*generate_topic_lines(0, 200), f"{marker} t0w0"]


def get_published_state(directory):
    """Return the marker words of the model and of the search index, and the report."""
    vocabularies = lexmill.load(directory).index_to_key, lexmill.load_tfidf(directory).words
    markers = [[word for word in words if word.isalpha()] for words in vocabularies]
    return *markers, Path(lexmill.report(directory)).read_bytes()


@pytest.fixture
def first_state(tmp_path):
    report = Path(lexmill.run(make_documents("violin"), tmp_path, settings=FAST_SETTINGS).report)
    return ["violin"], ["violin"], report.read_bytes()


def test_a_rejected_run_and_a_prepare_command_change_nothing_published(tmp_path, first_state):
    with pytest.raises(lexmill.GateError):
        lexmill.run(
            make_documents("cello"), tmp_path, settings=FAST_SETTINGS | {"gate.min_analogy": 1}
        )
    assert get_published_state(tmp_path) == first_state
    status = lexmill.prepare(make_documents("oboe"), tmp_path, settings=FAST_SETTINGS)
    assert (status.search_index[-7:], Path(status.vocab).parent.name) == ("v000001", "v000003")
    assert get_published_state(tmp_path) == first_state
    lexmill.train(tmp_path, settings=FAST_SETTINGS)
    assert get_published_state(tmp_path)[:2] == (["oboe"], ["oboe"])


def test_a_rollback_restores_everything_and_survives_lost_indexes(tmp_path, first_state):
    lexmill.run(make_documents("cello"), tmp_path, settings=FAST_SETTINGS)
    lexmill.rollback(tmp_path)
    assert get_published_state(tmp_path) == first_state
    for index in tmp_path.glob("*/index.json"):
        index.unlink()
    assert get_published_state(tmp_path) == first_state
    status = lexmill.run(make_documents("cello"), tmp_path, settings=FAST_SETTINGS)
    assert (status.withdrawn, get_published_state(tmp_path)) == (["v000002"], first_state)
    assert (tmp_path / "models" / "index.json").exists()


def test_shards_are_deleted_with_the_last_model_that_refers_to_them(tmp_path, first_state):
    for marker in ("cello", "oboe"):
        lexmill.run(make_documents(marker), tmp_path, settings=FAST_SETTINGS | {"publish.keep": 2})
    assert sorted(path.name for path in tmp_path.glob("prepared/v*")) == ["v000002", "v000003"]
    assert lexmill.verify(tmp_path).faults == []


def test_new_document_ids_are_published_without_training(tmp_path):
    corpus, directory = tmp_path / "corpus.jsonl", tmp_path / "out"
    for prefix in "ab":
        rows = (
            {"id": f"{prefix}{i}", "text": text}
            for i, text in enumerate(generate_topic_lines(0, 50))
        )
        corpus.write_text("\n".join(map(json.dumps, rows)))
        assert lexmill.run(corpus, directory, settings=FAST_SETTINGS).versions == ["v000001"]
        assert lexmill.load_tfidf(directory).ids[0] == f"{prefix}0"


def test_versions_in_object_storage_are_pruned_and_drafts_are_cleared(service, bucket):
    from lexmill.storage.manifest import (
        MANIFEST_FILE,
        Manifest,
        compute_checksum,
        write_versioned_json,
    )
    from lexmill.storage.version_entry import VersionEntry
    from lexmill.storage.version_store import VersionStore

    store = VersionStore(bucket / "models", keep_count=2, backs_up_index=True)
    for key in (".draft", "tokens/partial"):  # a killed run, with no directory markers
        service.put_object(f"models/v000001/{key}", b"")
    for _ in range(3):
        with store.create_draft() as draft:
            (draft / "tokens/0").write_bytes(b"data")
            files = {"tokens/0": compute_checksum(draft / "tokens/0")}
            write_versioned_json(
                draft / MANIFEST_FILE, Manifest(fingerprint="", settings={}, files=files)
            )
            store.publish_version(VersionEntry(draft.name, {}))
    assert [entry.name for entry in store.list_entries()] == ["v000003", "v000002"]
    assert [key for key in service.read_objects() if "v000001" in key] == []
