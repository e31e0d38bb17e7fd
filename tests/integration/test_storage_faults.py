"""Failed requests, concurrent writers and forks, against S3 and GCS emulators on loopback."""

import gzip
import multiprocessing
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexmill
from lexmill.errors import StorageError
from lexmill.io.backends import client, lease, streams
from lexmill.io.path import StoragePath
from lexmill.storage.locks import LOCK_FILE, acquire_lock
from lexmill.storage.prepared_corpus import open_parquet
from tests.support import object_servers
from tests.support.files import VECTOR_FILE_TEXT, read_directory_files
from tests.support.object_servers import Fault
from tests.support.topics import SMALL_SETTINGS

pytestmark = pytest.mark.object_storage
service, bucket = object_servers.service, object_servers.bucket

VECTORS = VECTOR_FILE_TEXT.encode()
UPLOAD = r"^(PUT|POST) "
MIN_PART_BYTES = 5 << 20


@pytest.fixture(autouse=True)
def _shorten_backoff(monkeypatch):
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.001)


def upload_model(service, run_directory):
    for name, data in read_directory_files(lexmill.status(run_directory).model).items():
        service.put_object(f"model/{name}", data)


@pytest.mark.parametrize("action", [429, 500, 503, "drop", "truncate"])
def test_transient_read_failures_are_retried(service, bucket, action):
    service.put_object("v.txt.gz", gzip.compress(VECTORS))
    service.put_object("small", b"12")
    service.proxy.faults += [Fault("^GET .*Range", action, 3), Fault("^GET .*small", action, 3)]
    assert lexmill.load(f"{bucket}/v.txt.gz").vectors.tolist() == [[1, 0], [0, 1]]
    assert (bucket / "small").read_bytes() == b"12"
    assert [fault.count for fault in service.proxy.faults] == [0, 0]


@pytest.mark.parametrize(("status", "attempt_count"), [(403, 1), (503, client.MAX_ATTEMPTS)])
@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz", "v.txt.xz", "v.zst"])
def test_a_failed_read_of_vectors_is_not_bad_input(
    service, bucket, tmp_path, name, status, attempt_count
):
    (tmp_path / "v.txt").write_bytes(VECTORS)
    lexmill.export(tmp_path / "v.txt", f"{bucket}/{name}", "word2vec")
    service.proxy.faults.append(Fault("Range", status, skip=1))
    with pytest.raises(StorageError, match=f"{name} failed after {attempt_count} attempt") as error:
        lexmill.load(f"{bucket}/{name}")
    assert error.value.exit_code == 1
    assert "max retries" not in str(error.value)


def test_a_failed_read_of_a_model_is_not_corruption(service, bucket, topic_run_directory):
    upload_model(service, topic_run_directory)
    service.proxy.faults.append(Fault("vocab.parquet.*Range", 403))
    with pytest.raises(StorageError), open_parquet(bucket / "model/vocab.parquet") as file:
        file.read()
    with pytest.raises(StorageError, match=r"vocab\.parquet"):
        lexmill.load(f"{bucket}/model")


def test_a_failed_read_of_a_parquet_page_is_not_corruption(service, bucket):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": np.random.default_rng(0).random(50_000)}), sink)
    service.put_object("a.parquet", sink.getvalue().to_pybytes())
    service.proxy.faults.append(Fault("Range", 403, skip=1))
    with pytest.raises(StorageError), open_parquet(bucket / "a.parquet") as file:
        file.read()


@pytest.mark.parametrize("name", ["c.txt.gz", "c.csv", "c.parquet"])
def test_a_failed_read_of_a_corpus_is_not_bad_input(service, bucket, tmp_path, name):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": ["a b c"]}), sink)
    files = {"c.txt.gz": gzip.compress(b"a b c\n"), "c.csv": b"text\na b c\n"}
    service.put_object(name, files.get(name) or sink.getvalue().to_pybytes())
    service.proxy.faults.append(Fault("Range", 503))
    with pytest.raises(lexmill.LexmillError, match=f"{name} failed after") as error:
        lexmill.prepare(f"{bucket}/{name}", tmp_path / "out", settings=SMALL_SETTINGS)
    assert error.value.exit_code == 1


def test_a_full_cache_disk_is_not_reported_as_corruption(
    service, bucket, topic_run_directory, monkeypatch
):
    upload_model(service, topic_run_directory)
    monkeypatch.setattr(
        "lexmill.io.backends.local.LocalBackend.open_output",
        lambda backend, path: pa.OSFile("/dev/full", "w"),
    )
    with pytest.raises(StorageError, match=r"local cache .*No space left"):
        lexmill.load(f"{bucket}/model")


def test_a_small_object_is_read_in_one_request(service, bucket):
    service.put_object("index.json", b"old")
    replacement = b"a longer replacement"
    service.proxy.faults.append(
        Fault("^GET .*index", lambda: service.put_object("index.json", replacement))
    )
    assert (bucket / "index.json").read_bytes() == replacement
    assert sum("index.json" in request for request in service.proxy.requests) == 1


def test_random_reads_match_the_bytes_of_the_object(service, bucket):
    rng = random.Random(0)
    service.put_object("data", data := rng.randbytes(1 << 20))
    with (bucket / "data").open_input() as file:
        for _ in range(60):
            if rng.random() < 0.3:
                file.seek(rng.randrange(len(data) + 1))
            start, size = file.tell(), rng.choice([0, 1, 5000, 70_000, 300_000])
            assert file.read(size) == data[start : start + size]


def test_a_reader_never_mixes_two_revisions(service, bucket):
    service.put_object("data", b"a" * 200_000)
    with (bucket / "data").open_input() as file:
        assert file.read(1) == b"a"
        service.proxy.faults.append(Fault("Range", 412, 1))  # the GCS emulator has no conditions
        assert file.read_at(1, 199_999) == b"a"  # the same bytes under a new revision
        service.put_object("data", b"b" * 200_000)
        service.proxy.faults.append(Fault("Range", 412, int(bucket.location.startswith("gs"))))
        with pytest.raises(StorageError, match="changed"):
            file.read_at(1, 100_000)


def test_a_large_upload_is_retried_and_needs_no_copy(service, bucket, monkeypatch):
    monkeypatch.setattr(streams, "PART_BYTES", MIN_PART_BYTES)
    data = random.Random(0).randbytes(2 * MIN_PART_BYTES + 1)
    service.proxy.faults.append(Fault("^PUT ", 503, 1))
    with (bucket / "large").write_atomically() as file:
        for chunk in (data[:3], data[3:-2], data[-2:]):
            file.write(np.frombuffer(chunk, "u1"))
    lexmill.export(lexmill.Model(["a"], np.ones((1, 2), "f4")), f"{bucket}/v.txt", "glove")
    assert service.read_objects() == {"large": data, "v.txt": b"a 1 1\n"}
    assert service.proxy.faults[0].count == 0
    assert not any(
        "copy" in request.lower() or "rewrite" in request for request in service.proxy.requests
    )


@pytest.mark.parametrize("size", [10, MIN_PART_BYTES + 1])
def test_an_aborted_upload_leaves_the_previous_object(service, bucket, monkeypatch, size):
    monkeypatch.setattr(streams, "PART_BYTES", MIN_PART_BYTES)
    service.put_object("data", b"previous")

    def write_and_fail():
        with (bucket / "data").write_atomically() as file:
            file.write(bytes(size))
            file.close()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_and_fail()
    assert service.read_objects() == {"data": b"previous"}


def test_listings_need_no_markers_and_allow_any_key(service, bucket):
    if bucket.location.startswith("s3"):  # the GCS emulator stores objects as files
        for key in ("c", "c/x//y.txt", "c/marker/"):
            service.put_object(key, b"text" * key.endswith("txt"))
        assert StoragePath(f"{bucket}/c/x//y.txt").read_bytes() == b"text"
        assert (
            (bucket / "c").list_entries(recursive=True)[StoragePath(f"{bucket}/c/x//y.txt")].is_file
        )
    service.put_object("c/deep/a.txt", b"text")
    service.put_object("cc/a.txt", b"text")
    assert (bucket / "c").is_directory()
    assert not (bucket / "c").list_entries()[bucket / "c/deep"].is_file
    assert (bucket / "c").list_entries(recursive=True)[bucket / "c/deep/a.txt"].size == 4
    (bucket / "c").delete_tree()
    assert set(service.read_objects()) - {"c"} == {"cc/a.txt"}


def test_only_one_of_two_simultaneous_runs_gets_the_lease(service, bucket):
    if bucket.location.startswith("s3"):
        fault = Fault(UPLOAD, lambda: service.put_object(f"run/{LOCK_FILE}", b"another run"), 1)
    else:  # the emulator ignores the condition, so answer as the service would
        fault = Fault("ifGenerationMatch=0", 412, 1)
    service.proxy.faults.append(fault)
    with pytest.raises(lexmill.BusyError), acquire_lock(bucket / "run"):
        pass


@pytest.mark.parametrize(("pattern", "action"), [("^GET", 503), (UPLOAD, 503), (UPLOAD, "drop")])
def test_the_lease_survives_failed_requests(service, bucket, monkeypatch, pattern, action):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 1e-3)
    service.proxy.faults.append(Fault(pattern, action, 1))
    with acquire_lock(bucket / "run") as confirm_ownership:
        service.proxy.faults.append(Fault(pattern, action, 2))
        confirm_ownership()
    assert service.read_objects() == {f"run/{LOCK_FILE}": b""}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_client_and_no_lease(service, bucket):
    def use_storage():
        (bucket / "from-child").write_bytes((bucket / "from-parent").read_bytes())
        with pytest.raises(lexmill.BusyError):
            confirm_ownership()

    with acquire_lock(bucket / "run") as confirm_ownership:
        (bucket / "from-parent").write_bytes(b"data")
        child = multiprocessing.get_context("fork").Process(target=use_storage, daemon=True)
        child.start()
        child.join(60)
        confirm_ownership()
    assert (child.exitcode, service.read_objects()["from-child"]) == (0, b"data")


def test_the_endpoint_variable_of_googles_cpp_tools_is_honoured(monkeypatch):
    with object_servers.start_service("gs") as gcs:
        bucket = gcs.create_bucket()
        with monkeypatch.context() as patch:
            patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{gcs.port}")  # no proxy
            patch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", gcs.proxy.endpoint)
            (bucket / "a").write_bytes(b"data")
        assert gcs.read_objects() == {"a": b"data"}
        assert gcs.proxy.requests


def test_a_missing_bucket_is_bad_input(bucket):
    with pytest.raises(lexmill.InputError, match=r"bucket .* does not exist"):
        StoragePath(f"{bucket}-missing/a").write_bytes(b"")
