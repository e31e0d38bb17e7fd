"""Corpora and run directories in S3 and GCS, against emulators on loopback."""

import gzip

import numpy as np
import pytest

import lexmill
from lexmill.io.backends import lease
from lexmill.io.path import StoragePath
from lexmill.storage import locks
from lexmill.storage.file_discovery import find_sources, verify_sources_unchanged
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VersionEntry
from tests.support import object_servers
from tests.support.cli import run_cli
from tests.support.files import read_directory_files
from tests.support.object_servers import SECRET_ACCESS_KEY
from tests.support.topics import SMALL_SETTINGS

pytestmark = pytest.mark.object_storage
service, bucket = object_servers.service, object_servers.bucket


def test_a_run_in_object_storage_equals_a_local_one(
    service, bucket, topic_corpus, topic_run_directory
):
    text = gzip.compress(topic_corpus.read_bytes())
    service.put_object("texts/topics.txt.gz", text)
    corpus, run_url = f"{bucket}/texts/", f"{bucket}/run"

    def interrupt_training(progress):
        if progress.tokens > progress.total / 40:
            raise TimeoutError

    with pytest.raises(lexmill.LexmillError):
        lexmill.run(
            corpus,
            run_url,
            settings=SMALL_SETTINGS | {"checkpoint.seconds": 0},
            on_progress=interrupt_training,
        )
    assert lexmill.status(run_url).checkpoint
    first_status = lexmill.run(corpus, run_url, settings=SMALL_SETTINGS)
    assert service.read_objects("run/models/v000001/") == read_directory_files(
        lexmill.status(topic_run_directory).model
    )
    assert lexmill.run(corpus, run_url, settings=SMALL_SETTINGS) == first_status
    model = lexmill.load(run_url)
    assert isinstance(model.vectors.base, np.memmap)

    lexmill.train(run_url, settings=SMALL_SETTINGS | {"train.seed": 2})
    assert not np.array_equal(lexmill.load(run_url).vectors, model.vectors)
    assert (lexmill.rollback(run_url), lexmill.verify(run_url).faults) == (first_status.model, [])
    assert "t0w" in run_cli("similar", run_url, "t0w0").stdout
    assert not any(SECRET_ACCESS_KEY.encode() in data for data in service.read_objects().values())

    lexmill.train(run_url, settings=SMALL_SETTINGS | {"train.seed": 3, "publish.keep": 2})
    assert {key.split("/")[0] for key in service.read_objects("run/models/v")} == {
        "000001",
        "000003",
    }
    assert not service.read_objects("run/checkpoints/v")
    assert not any("/work/" in key for key in service.read_objects())

    model = lexmill.load(run_url)
    with pytest.raises(lexmill.InputError, match="corpus file"):
        lexmill.export(run_url, f"{corpus}topics.txt.gz", "glove")
    for export_format, name in (("word2vec", "v.txt.gz"), ("fasttext", "v.bin")):
        lexmill.export(run_url, f"{bucket}/{name}", export_format)
        assert lexmill.load(f"{bucket}/{name}").vectors == pytest.approx(model.vectors, abs=1e-5)


def test_a_corrupt_object_is_named_and_never_cached(bucket, topic_run_directory):
    files = read_directory_files(lexmill.status(topic_run_directory).model)
    for name, data in files.items():
        (bucket / "model" / name).write_bytes(data[::-1] if name == "outputs.npy" else data)
    with pytest.raises(lexmill.DamagedError, match=f"{bucket}/model/outputs.npy"):
        lexmill.load(f"{bucket}/model")
    (bucket / "model" / "outputs.npy").write_bytes(files["outputs.npy"])
    assert np.array_equal(
        lexmill.load(f"{bucket}/model").outputs, lexmill.load(topic_run_directory).outputs
    )


def test_directories_and_globs_name_the_same_files_as_on_disk(service, bucket, tmp_path):
    for name in ("a.txt", "b.csv", "in/c.txt", "in/deep/d e.txt", "in/.hidden", "in/_SUCCESS"):
        service.put_object(name, b"x")
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    for pattern in ("", "in", "a.txt", "*.txt", "i*", "**/*.txt", "in/*/d?e.txt", "[ab].*"):
        local, remote = (find_sources([f"{root}/{pattern}"]) for root in (tmp_path, bucket))
        assert [source.name.removeprefix(bucket.location) for source in remote] == [
            source.name.removeprefix(str(tmp_path)) for source in local
        ]
        verify_sources_unchanged(remote)


def test_a_renewed_lease_is_busy_and_an_expired_one_is_taken_over(bucket, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)
    directory = RunDirectory(bucket / "run")
    with directory.acquire_lock(), pytest.raises(lexmill.BusyError), directory.acquire_lock():
        pass
    (directory.root / locks.LOCK_FILE).write_bytes(b"an expired lease")
    with directory.acquire_lock() as locked:
        locked.check_lock()


def test_a_run_that_lost_its_lease_does_not_publish(bucket):
    with RunDirectory(bucket / "run").acquire_lock() as locked:
        (locked.root / locks.LOCK_FILE).write_bytes(b"another run")
        with pytest.raises(lexmill.BusyError):
            locked.models.publish_version(VersionEntry("v000001", {}))
    assert (locked.models.list_entries(), (locked.root / locks.LOCK_FILE).read_bytes()) == (
        [],
        b"another run",
    )


def test_a_url_with_a_password_is_refused_without_repeating_it():
    with pytest.raises(lexmill.InputError, match="credentials in the environment") as error:
        StoragePath.parse_path(f"s3://key:{SECRET_ACCESS_KEY}@bucket/run")
    assert SECRET_ACCESS_KEY not in str(error.value)
