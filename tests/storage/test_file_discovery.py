"""Expansion of paths and globs, exclusion rules, and telling paths from documents."""

import glob
import logging
import os
import random
import shutil
import time
from types import MappingProxyType
from typing import get_args

import pyarrow as pa
import pytest

import lexmill
from lexmill.formats import Format
from lexmill.storage.file_discovery import find_sources
from lexmill.workflow.corpus_input import IterableCorpus, resolve_corpus
from tests.support import object_servers

service, bucket = object_servers.service, object_servers.bucket

EXCLUDED_NAMES = [
    *("b.txt.part", "b.txt.TMP", "b.txt.gz.crdownload", "b.txt._COPYING_", "b.txt_.gstmp"),
    *("a.txt~", "#a.txt#", "a.txt.bak", "a.txt.bak.gz", "a.txt.orig", "a.txt.6aBcD3F1"),
    *("a.txt.sha256", "a.txt.md5", "a.txt.asc", "SHA256SUMS", "wiki-md5sums.txt"),
    *("_temporary/0/part-0", "_committed_123", "_delta_log/0.json", "in/.hidden"),
]
CORPUS_NAMES = [
    *("a.txt", "part-00000", "wiki.part1", "wiki.part.2", "train.orig", "novel.asc", "_notes.txt"),
    *("a.txt.20270108", "backup.txt", "tmp/c.txt", "vectors.tsv"),
]


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("lexmill"), "propagate", True)


def write_files(*paths, text="a b\n"):
    for path in paths:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "w") as file:
            file.write(text)


def find_names(*patterns):
    return [source.name for source in find_sources(patterns)]


@pytest.mark.parametrize("pattern", ["c", "c/*", "c/**", "c/**/", "*/"])
def test_non_corpus_files_are_skipped_and_logged(pattern, caplog):
    caplog.set_level(logging.INFO, "lexmill")
    write_files(*(f"c/{name}" for name in EXCLUDED_NAMES + CORPUS_NAMES))
    assert find_names(pattern) == sorted(f"c/{name}" for name in CORPUS_NAMES)
    assert all(f"c/{name.partition('/')[0]}" in caplog.text for name in EXCLUDED_NAMES)


def test_a_non_corpus_file_that_is_named_is_read(caplog):
    write_files("c/a.txt", "c/b.bak", "c/_temporary/d", "only/e.part")
    assert find_names("c", "c/b.bak", "c/_temporary") == ["c/_temporary/d", "c/a.txt", "c/b.bak"]
    assert "b.bak" not in caplog.text
    assert find_names("c/*.bak") == ["c/b.bak"]
    with pytest.raises(lexmill.InputError, match=r"only/e\.part \(unfinished upload"):
        find_names("only")


def test_exports_inside_the_corpus_are_skipped(topic_run_directory):
    write_files("c/a.txt", "c/vectors.txt", text="3 2\nprices 1.5 2.25\n7 8 9\n")
    model = lexmill.load(topic_run_directory)
    for index, export_format in enumerate(get_args(Format)):
        name = "vectors.parquet" if export_format == "parquet" else f"{index}.txt"
        lexmill.export(model, f"c/{name}", export_format)
    lexmill.export(model, "c/vectors.txt.gz", "word2vec")
    shutil.copytree(topic_run_directory, "c/run")
    shutil.copytree(lexmill.status(topic_run_directory).model, "c/copy")
    shutil.copy(lexmill.status(topic_run_directory).report, "c/page.html")
    assert find_names("c") == ["c/a.txt", "c/vectors.txt"]
    assert find_names("c/vectors.txt.gz") == ["c/vectors.txt.gz"]


def test_linked_directories_are_read_once_under_their_own_names():
    expected = [f"c/d{index:02d}/a.txt" for index in range(14)]
    write_files(*expected, "outside.txt", "shared/b.txt")
    for source in range(14):
        for target in range(14):
            os.symlink(f"../d{target:02d}", f"c/d{source:02d}/{target}")
    os.symlink("..", "c/parent")
    os.symlink("../shared", "c/shared")
    for pattern in ("c", "c/**/*.txt"):
        assert find_names(pattern) == [*expected, "c/shared/b.txt"]
    assert find_names("c/shared", "shared") == find_names("shared", "c/shared") == ["shared/b.txt"]


def test_a_broken_link_in_a_directory_is_an_error():
    write_files("c/a.txt")
    os.symlink("absent.txt", "c/b.txt")
    with pytest.raises(lexmill.InputError, match=r"c/b\.txt is .* a broken link"):
        find_names("c")


def test_globs_match_as_the_standard_library_does():
    rng = random.Random(0)
    for _ in range(40):
        directories = rng.choices(["a", "ab", "b"], k=rng.randrange(4))
        write_files(os.path.join(*directories, rng.choice(["a.txt", "b.csv"])))
    match_count = 0
    for _ in range(200):
        components = rng.choices(["*", "**", "a", "a*", "?", "[ab]"], k=rng.randrange(4))
        pattern = "/".join([*components, rng.choice(["*.txt", "b.csv", "?.*"])])
        if expected := sorted(set(glob.glob(pattern, recursive=True))):
            assert find_names(pattern) == expected, pattern
            match_count += 1
    assert match_count > 100


@pytest.mark.object_storage
def test_objects_are_found_below_markers_and_double_slashes(service, bucket):
    service.put_object("c", b"")
    for key in ("c/a.txt", "c/x//b.txt", "c/a.txt.bak", "c/_temporary/0"):
        service.put_object(key, b"a b")
    assert find_names(f"{bucket}/c") == [f"{bucket}/c/a.txt", f"{bucket}/c/x//b.txt"]


@pytest.mark.object_storage
def test_a_key_that_is_also_a_prefix_loses_no_object(service, bucket):
    if bucket.location.startswith("gs"):
        pytest.skip("the GCS emulator stores objects as files")
    for key in ("c/x", "c/x/a.txt"):
        service.put_object(key, b"a b")
    assert find_names(f"{bucket}/c") == [f"{bucket}/c/x", f"{bucket}/c/x/a.txt"]


def test_a_changed_file_with_a_future_date_is_read_again():
    future = time.time() + 86_400
    for text, word_count in (("a a a\n", 1), ("a b c\n", 3)):
        write_files("a.txt", text=text)
        os.utime("a.txt", (future, future))
        status = lexmill.prepare("a.txt", "out", settings={"vocab.min_count": 1})
        assert status.words == word_count


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ({"text": ["some text"]}, r"corpus\.items\(\)"),
        (MappingProxyType({"train": "a.txt"}), r"corpus\.values\(\)"),
        ([{"text": "some text"}, "more"], "document 1 is of type"),
        (pa.table({"the text": ["some text"]}), "one of: 'the text'"),
        (None, "has type NoneType"),
        (b"a.txt", "has type bytes"),
        (["a.txt", "my notes"], "my notes: no file"),
        (["my notes", "a.txt"], "my notes: no file"),
        (["/absent/My Documents"], "no file"),
        (["My Corpus/2027 news"], "no file"),
        (["chapter one.md", "chapter two.md"], "no file"),
        (["old texts/", "new texts/"], "no file"),
    ],
)
def test_keys_and_missing_paths_are_not_documents(corpus, message):
    write_files("a.txt")
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.prepare(corpus, "out", settings={"vocab.min_count": 1})


@pytest.mark.parametrize(
    "documents",
    [
        ["hello world"],
        ["notes", "and/or else", "see a.txt", ".", "one more"],
        ["the/DT cat/NN"] * 3,
        ["read http://example.com/a", "read http://example.com/b"],
    ],
)
def test_documents_that_resemble_paths_stay_documents(documents):
    write_files("a.txt")
    corpus = resolve_corpus(iter(documents))
    assert isinstance(corpus, IterableCorpus)
    assert list(corpus.spooler.items) == documents
