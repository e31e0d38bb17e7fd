"""The local lock across a fork."""

import multiprocessing
import os

import pytest

import lexmill
from lexmill.io.path import StoragePath
from lexmill.storage.locks import acquire_lock


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_keep_the_lock_of_a_killed_parent(tmp_path):
    context, directory = multiprocessing.get_context("fork"), StoragePath.parse_path(tmp_path)
    child_started, test_finished = context.Event(), context.Event()

    def fork_and_exit():
        with acquire_lock(directory):
            if not os.fork():
                child_started.set()
                test_finished.wait(60)
            os._exit(0)

    (parent := context.Process(target=fork_and_exit)).start()
    try:
        assert child_started.wait(60)
        parent.join()
        with acquire_lock(directory), pytest.raises(lexmill.BusyError), acquire_lock(directory):
            pass
    finally:
        test_finished.set()
