"""Telling a live lease from an abandoned one, against emulators on loopback."""

import pytest

from lexmill.io.backends import lease
from lexmill.io.path import StoragePath
from lexmill.storage.locks import LOCK_FILE, acquire_lock, is_locked
from tests.support import object_servers

pytestmark = pytest.mark.object_storage
service, bucket = object_servers.service, object_servers.bucket


def test_only_a_renewed_lease_counts_as_locked(service, bucket, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)
    directory = StoragePath(f"{bucket}/run")
    assert not is_locked(directory)
    with acquire_lock(directory):
        assert is_locked(directory)
    assert not is_locked(directory)
    service.put_object(f"run/{LOCK_FILE}", b"killed-holder 1")
    assert not is_locked(directory)
