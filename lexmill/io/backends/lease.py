"""Mutual exclusion in object storage: a lease object that changes only by compare-and-swap.

The holder rewrites the object at every heartbeat and empties it on release. A contender takes it
over after `_MAX_MISSED_HEARTBEATS` intervals without a change, so no clocks are compared.
"""

import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lexmill.errors import BusyError, LexmillError
from lexmill.io.backends.base import LOCK_FILE, LockCheck, format_busy_message
from lexmill.io.backends.client import ObjectClient, PreconditionError, call_with_retry
from lexmill.io.backends.streams import put_object

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2.0
_MAX_MISSED_HEARTBEATS = 15


@contextmanager
def hold_lease(client: ObjectClient, directory: str, key: str) -> Iterator[LockCheck]:
    """Hold the lease object `key` of `directory`, and renew it from a background thread."""
    lease, stop_event = _Lease(client, directory, key), threading.Event()

    def send_heartbeats() -> None:
        while not stop_event.wait(HEARTBEAT_SECONDS):
            with suppress(LexmillError):  # `confirm_ownership` reports a lost lease
                lease.renew_lease()

    lease.acquire_lease()
    heartbeat_thread = threading.Thread(target=send_heartbeats, name="lexmill-lease", daemon=True)
    heartbeat_thread.start()
    try:
        yield lease.confirm_ownership
    finally:
        if lease.owner_pid == os.getpid():
            stop_event.set()
            heartbeat_thread.join()
            with suppress(LexmillError):  # an unreleased lease expires
                lease.release_lease()


def is_lease_held(client: ObjectClient, directory: str, key: str) -> bool:
    """Return whether the lease is being renewed. For a killed holder, this waits for its expiry."""
    try:
        _Lease(client, directory, key).wait_for_expiry()
    except BusyError:
        return True
    return False


class _Lease:
    """The object's content is the holder's random token and its count of renewals."""

    def __init__(self, client: ObjectClient, directory: str, key: str) -> None:
        self._client, self._directory, self._key = client, directory, key
        self._url = f"{directory}/{LOCK_FILE}"
        self._token = uuid.uuid4().hex.encode()
        self._renewal_count, self._renewed_at = 0, 0.0
        self._renewal_mutex = threading.Lock()
        self.owner_pid = os.getpid()

    def acquire_lease(self) -> None:
        self._renew_from(self.wait_for_expiry())

    def renew_lease(self) -> None:
        with self._renewal_mutex:
            self._renew_from(self._read_owned_revision())

    def release_lease(self) -> None:
        self._compare_and_swap(self._read_owned_revision(), b"")

    def confirm_ownership(self) -> None:
        """Raise `BusyError` if the lease is lost; renew it if under two thirds of it remain."""
        if self.owner_pid != os.getpid():
            raise BusyError(format_busy_message(self._directory))
        self._read_owned_revision()
        if time.monotonic() - self._renewed_at > HEARTBEAT_SECONDS * _MAX_MISSED_HEARTBEATS / 3:
            self.renew_lease()

    def wait_for_expiry(self) -> str:
        """Return the revision of a free or expired lease; raise `BusyError` if it is renewed."""
        initial_content, revision = self._read_lease()
        if initial_content:
            log.info("%s is held; waiting for a heartbeat from its holder", self._url)
            for _ in range(_MAX_MISSED_HEARTBEATS):
                time.sleep(HEARTBEAT_SECONDS)
                content, revision = self._read_lease()
                if not content:
                    break
                if content != initial_content:
                    raise BusyError(format_busy_message(self._directory))
        return revision

    def _renew_from(self, revision: str) -> None:
        """Write the next renewal, provided that the object still has `revision`."""
        started_at = time.monotonic()
        self._renewal_count += 1
        self._compare_and_swap(revision, b"%s %d" % (self._token, self._renewal_count))
        self._renewed_at = started_at

    def _compare_and_swap(self, revision: str, content: bytes) -> None:
        try:
            put_object(self._client, self._url, self._key, content, revision)
        except PreconditionError:
            # A retry conflicts with its own first attempt if only that attempt's response was lost.
            if self._read_lease()[0] != content:
                raise BusyError(format_busy_message(self._directory)) from None

    def _read_owned_revision(self) -> str:
        content, revision = self._read_lease()
        if not content.startswith(self._token):
            raise BusyError(format_busy_message(self._directory))
        return revision

    def _read_lease(self) -> tuple[bytes, str]:
        """Return the content and the revision, both empty if the object does not exist."""
        with suppress(FileNotFoundError):
            client = self._client
            return call_with_retry(client, self._url, lambda: client.get_object(self._key))
        return b"", ""
