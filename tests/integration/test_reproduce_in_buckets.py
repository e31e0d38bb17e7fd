"""Shared shards and rebuilds in S3 and GCS, against emulators on loopback."""

import pytest

import lexmill
from tests.support import object_servers
from tests.support.runs import FAST_SETTINGS
from tests.support.topics import generate_topic_lines

pytestmark = pytest.mark.object_storage
service, bucket = object_servers.service, object_servers.bucket


def test_experiment_in_a_bucket_is_rebuilt_from_objects(service, bucket, tmp_path):
    service.put_object("texts/a.txt", "\n".join(generate_topic_lines(0)[:400]).encode())
    lexmill.prepare(f"{bucket}/texts/", tmp_path / "base", settings=FAST_SETTINGS)
    lexmill.train(tmp_path / "base", publish_to=f"{bucket}/run")
    assert not lexmill.verify(f"{bucket}/run").faults
    assert lexmill.reproduce(f"{bucket}/run", out=tmp_path / "rebuild").is_identical
    stored = service.read_objects("run/builds/").values()
    assert stored
    assert not any(object_servers.SECRET_ACCESS_KEY.encode() in data for data in stored)
