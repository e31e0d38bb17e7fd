import shutil
import signal

import pytest

import lexmill
from tests.support.files import VECTOR_FILE_TEXT
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


@pytest.fixture(scope="session")
def topic_corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "topics.txt"
    path.write_text("\n".join(generate_topic_lines(0)))
    return path


@pytest.fixture(scope="session")
def topic_run_directory(topic_corpus, tmp_path_factory):
    """A finished run directory, shared by all tests and so read-only."""
    output_directory = tmp_path_factory.mktemp("run")
    lexmill.run(topic_corpus, output_directory, settings=SMALL_SETTINGS)
    return output_directory


@pytest.fixture
def run_directory(topic_run_directory, tmp_path):
    """A copy of `topic_run_directory` that the test may modify."""
    return shutil.copytree(topic_run_directory, tmp_path / "run")


@pytest.fixture
def vector_file(tmp_path):
    (path := tmp_path / "model.vec").write_text(VECTOR_FILE_TEXT)
    return path


@pytest.fixture(scope="session", autouse=True)
def _restore_sigint_handler():
    """A shell starts background jobs with SIGINT ignored, which subprocesses would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolate_user_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
