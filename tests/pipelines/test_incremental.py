"""Incremental `prepare`: only changed files are read, and the result equals an uncached run's."""

import errno
import random
import shutil
import signal
import threading
import time

import pytest

import lexmill
from lexmill.io.path import StoragePath
from lexmill.pipelines.tokenization import transform
from tests.support.corpora import (
    SUFFIXES,
    generate_zipf_documents,
    read_prepared_files,
    reduce_size_limits,
    write_corpus_file,
    write_corpus_files,
)


@pytest.fixture
def opened_files(monkeypatch, tmp_path):
    """The names of the corpus files that were read."""
    names, original = set(), StoragePath.open_input

    def record_open(path):
        if path.parent.location == str(tmp_path / "in"):
            names.add(path.name)
        return original(path)

    monkeypatch.setattr(StoragePath, "open_input", record_open)
    return names


def run_prepare(tmp_path, **settings):
    return lexmill.prepare(tmp_path / "in", tmp_path / "out", settings=settings)


def assert_equals_uncached_run(tmp_path, status, **settings):
    shutil.rmtree(tmp_path / "uncached", ignore_errors=True)
    uncached = lexmill.prepare(tmp_path / "in", tmp_path / "uncached", settings=settings)
    assert read_prepared_files(status) == read_prepared_files(uncached)
    actual_names, expected_names = (
        {p.name for p in (tmp_path / out / "cache").iterdir()} for out in ("out", "uncached")
    )
    assert actual_names == expected_names


@pytest.mark.parametrize(("seed", "chunk_bytes"), [(0, 400), (1, 3000), (2, 100_000)])
def test_only_added_and_changed_files_are_read(
    tmp_path, monkeypatch, opened_files, seed, chunk_bytes
):
    reduce_size_limits(monkeypatch, chunk_bytes)
    rng, directory = random.Random(seed), tmp_path / "in"
    settings = {"phrases": {"passes": seed % 2, "threshold": 0.05}}
    write_corpus_files(directory, generate_zipf_documents(seed, count=40), 20, rng)
    (directory / "005-empty.txt").touch()
    run_prepare(tmp_path, **settings)
    for step in range(2):
        changed, removed = rng.sample(sorted(directory.glob("???.*")), 2)
        added = directory / f"{rng.randrange(20):03d}-{step}.{rng.choice(SUFFIXES)}"
        removed.unlink()
        for path in (changed, added):
            write_corpus_file(path, generate_zipf_documents(rng.random(), count=3), rng)
        opened_files.clear()
        status = run_prepare(tmp_path, **settings)
        assert opened_files == {changed.name, added.name}
        assert_equals_uncached_run(tmp_path, status, **settings)


def test_only_read_settings_invalidate_the_cache(tmp_path, opened_files):
    write_corpus_files(tmp_path / "in", generate_zipf_documents(0), 3, random.Random(0))
    run_prepare(tmp_path)
    opened_files.clear()
    run_prepare(tmp_path, vocab={"min_count": 2}, phrases={"passes": 1})
    assert not opened_files
    run_prepare(tmp_path, tokenizer={"lowercase": False})
    assert len(opened_files) == 3


@pytest.mark.parametrize("suffix", ["words", "documents", "json"])
@pytest.mark.parametrize("added", [False, True])
def test_a_corrupt_entry_is_rebuilt(tmp_path, suffix, added):
    write_corpus_files(tmp_path / "in", generate_zipf_documents(0), 3, random.Random(0))
    run_prepare(tmp_path, vocab={"min_count": 2})
    (path,) = (tmp_path / "out" / "cache").glob(f"*.{suffix}")
    data = bytearray(path.read_bytes())
    data[data.rindex(b'"empty": ') + 9 if suffix == "json" else len(data) // 2] ^= 1
    path.write_bytes(data)
    if added:
        (tmp_path / "in" / "new.txt").write_text("w1 w2")
    assert_equals_uncached_run(tmp_path, run_prepare(tmp_path, vocab={"min_count": 5}))


def test_cache_cleanup_keeps_unrelated_files(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "notes.json").write_text("{}")
    for text in ("a b", "c d"):  # equal sizes must not give equal cache keys
        status = lexmill.prepare([text], tmp_path, settings={"vocab.min_count": 1})
        assert text[0].encode() in b"".join(p.read_bytes() for p in tmp_path.glob("cache/*.words"))
    assert (status.tokens, len(list(tmp_path.glob("cache/*")))) == (2, 4)
    assert (tmp_path / "cache" / "notes.json").exists()


def add_chunk_hook(monkeypatch, action):
    """Call `action` with each chunk's index before the chunk is tokenized."""
    original = transform.read_chunks

    def read_chunks(split, corpus):
        for index, chunk in enumerate(original(split, corpus)):
            action(index)
            yield chunk

    monkeypatch.setattr(transform, "read_chunks", read_chunks)


def test_a_file_that_changes_while_it_is_read_leaves_no_entry(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text("a b")
    add_chunk_hook(monkeypatch, lambda _: path.write_text("a b c"))
    with pytest.raises(lexmill.LexmillError, match=r"a\.txt changed while"):
        lexmill.prepare(path, tmp_path / "out")
    assert not list(tmp_path.glob("out/cache/*.json"))


def test_an_interrupted_run_stops_reading_and_the_next_resumes(tmp_path, monkeypatch, opened_files):
    reduce_size_limits(monkeypatch)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text("a b\n" * 100)
    write_corpus_file(tmp_path / "in" / "b.txt.gz", [["b", "c"]] * 50_000, random.Random(0))
    chunk_indices = []

    def send_interrupt(index):
        chunk_indices.append(index)
        if index == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)

    with monkeypatch.context() as patch:
        add_chunk_hook(patch, send_interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_prepare(tmp_path, run={"threads": 1})
    assert max(chunk_indices) < 300  # of 750
    assert not list(tmp_path.glob("out/prepared/*"))
    write_corpus_file(tmp_path / "in" / "b.txt.gz", [["b", "c"]] * 5, random.Random(0))
    opened_files.clear()
    status = run_prepare(tmp_path)
    assert opened_files == {"b.txt.gz"}
    assert_equals_uncached_run(tmp_path, status)


@pytest.mark.parametrize("failing_suffix", [".documents", ".counts", "000000.parquet"])
def test_a_full_disk_is_a_clear_failure(tmp_path, monkeypatch, failing_suffix):
    failed_paths, original = [], StoragePath.write_atomically

    def write_atomically(path, **options):
        if failed_paths or path.name.endswith(failing_suffix):
            failed_paths.append(path)
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(path, **options)

    monkeypatch.setattr(StoragePath, "write_atomically", write_atomically)
    with pytest.raises(lexmill.LexmillError, match="disk full"):
        lexmill.prepare(["a b"] * 5, tmp_path)
    assert not list(tmp_path.glob("prepared/*"))
