import functools
import hashlib
import logging
import pickle
import re
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest
from click.testing import CliRunner

import lexmill
from lexmill.cli.app import app
from lexmill.config import EvalSettings
from lexmill.eval.datasets import catalog
from lexmill.eval.suite import Suite, resolve_dataset_paths

DATASETS = {
    "analogies": {"a/I1 [noun+s].txt": b"cat cats\noak oaks", "b/L1.txt": b"cat pet\noak tree"},
    "similarity": {"ratings.txt": b"cat dog 7"},
    "entailment": {"positive.txt": b"cat pet", "negative.txt": b"oak pet"},
}


@pytest.fixture
def dataset_server(tmp_path, monkeypatch):
    """A loopback server in place of the real host, with a dataset `toy-KIND` of each kind."""
    root, requests = tmp_path / "root" / "owner" / "commit", []
    for kind, files in DATASETS.items():
        for file, content in files.items():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_bytes(content)
        digests = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
        toy = catalog.PublicDataset(
            f"toy-{kind}", kind, "", "Its makers", "CC0", "owner/commit", digests
        )
        monkeypatch.setitem(catalog.load_catalog(), toy.name, toy)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "root")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(catalog, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LEXMILL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield root, requests
        server.shutdown()


@pytest.mark.parametrize("kind", DATASETS)
def test_a_name_works_once_it_is_fetched_and_nothing_else_downloads(dataset_server, kind):
    name, requests = f"toy-{kind}", dataset_server[1]
    settings = EvalSettings(**{kind: name})
    with pytest.raises(lexmill.InputError, match=f"run: lexmill fetch {name}$"):
        Suite.read(settings)
    assert not requests
    printed = CliRunner().invoke(app, ["fetch", name, name]).stdout
    assert re.search(r"credit +Its makers\n +licence +CC0", printed)
    assert (
        list(Suite.read(settings).datasets[kind]) == resolve_dataset_paths(settings)[kind] == [name]
    )
    assert len(requests) == len(DATASETS[kind])


def test_a_corrupt_cache_is_rejected_and_then_repaired_from_a_mirror(dataset_server, monkeypatch):
    path = catalog.fetch("toy-similarity").directory / "ratings.txt"
    path.write_text("cat dog 1")
    with pytest.raises(lexmill.InputError, match="lexmill fetch"):
        Suite.read(EvalSettings(similarity="toy-similarity"))
    mirror = catalog.HOST
    monkeypatch.setattr(catalog, "HOST", f"{mirror}/gone")
    catalog.fetch("toy-similarity", mirror)
    assert path.read_text() == "cat dog 7"


def test_a_changed_or_missing_download_is_an_error_and_leaves_nothing(dataset_server):
    (dataset_server[0] / "ratings.txt").write_text("cat dog 1")
    with pytest.raises(lexmill.LexmillError, match="pinned checksum"):
        catalog.fetch("toy-similarity")
    (dataset_server[0] / "ratings.txt").unlink()
    with pytest.raises(lexmill.LexmillError, match="404"):
        catalog.fetch("toy-similarity")
    assert not list(catalog.load_catalog()["toy-similarity"].directory.iterdir())


def test_an_unknown_name_lists_the_valid_names(dataset_server):
    with pytest.raises(lexmill.InputError, match="choose from google"):
        catalog.fetch("gogle")
    with pytest.raises(lexmill.InputError, match="name one of google"):
        Suite.read(EvalSettings(analogies="gogle"))
    with pytest.raises(lexmill.InputError, match="a dataset for similarity"):
        Suite.read(EvalSettings(analogies="men"))
    with pytest.raises(lexmill.InputError, match="any password in"):
        catalog.fetch("toy-similarity", catalog.HOST.replace("//", "//me:secret@"))
    assert not dataset_server[1]


def test_every_public_file_has_a_checksum_and_a_unique_cache_path():
    for dataset in catalog.load_catalog().values():
        assert all(re.fullmatch(r"[0-9a-f]{64}", digest) for digest in dataset.files.values())
        assert len(set(map(dataset.get_cache_path, dataset.files))) == len(dataset.files)


def test_fetch_leaves_the_logger_unchanged_and_its_result_can_be_pickled(
    dataset_server, monkeypatch
):
    logger = pooch.get_logger()
    monkeypatch.setattr(logger, "level", logging.DEBUG)
    fetched = lexmill.fetch("toy-similarity")
    assert (logger.level, logger.filters) == (logging.DEBUG, [])
    assert pickle.loads(pickle.dumps(fetched)) == fetched
