"""Tar and zip archives: their members' formats, corruption, and limits on expansion."""

import gzip
import random
import tarfile
from contextlib import suppress

import pytest

from lexmill.errors import InputError
from lexmill.pipelines.readers import archives
from tests.support.corpus_files import encode_parquet, prepare_file, read_document_ids
from tests.support.markup_files import encode_tar, encode_zip, mutate_bytes, read_documents

MEMBERS = {
    "__MACOSX/._a.txt": b"\0\5",
    "a.txt": b"one\ntwo\n",
    "b/c.jsonl.gz": gzip.compress(b'{"text": "three"}', mtime=0),
    "d.parquet": encode_parquet(text=["four"]),
    "e.tar": encode_tar({"../f.csv": b"text\nfive\n"}),
}
POSITIONS = ["a.txt:1", "a.txt:2", "b/c.jsonl.gz:1", "d.parquet:1", "e.tar/../f.csv:2"]
ARCHIVES = {
    "x.zip": encode_zip(MEMBERS),
    "x.tar": encode_tar(MEMBERS),
    "x.TGZ": gzip.compress(encode_tar(MEMBERS), mtime=0),
    "x.tar.bz2": encode_tar(MEMBERS, "w:bz2"),
    "x.tar.xz": encode_tar(MEMBERS, "w:xz"),
    "x.tar.zst": encode_tar(MEMBERS, "w:zst"),
}
TAR = encode_tar({"a.txt": b"one\n", "b.txt": b"two\n"})


@pytest.mark.parametrize("name", ARCHIVES)
@pytest.mark.parametrize("in_memory_bytes", [0, 1 << 20])
def test_each_member_is_read_in_its_format(tmp_path, monkeypatch, name, in_memory_bytes):
    monkeypatch.setattr(archives, "_MAX_IN_MEMORY_BYTES", in_memory_bytes)
    ids = [f"{name}/{position}" for position in POSITIONS]
    expected = list(zip(ids, ["one", "two", "three", "four", "five"], strict=True))
    assert read_documents(tmp_path, name, ARCHIVES[name]) == expected


def test_prepare_names_documents_after_members(tmp_path):
    status = prepare_file(tmp_path, "x.zip", ARCHIVES["x.zip"])
    assert read_document_ids(status) == [f"{tmp_path}/x.zip/{name}" for name in POSITIONS]


def test_the_format_setting_applies_to_members(tmp_path):
    data = encode_zip({"a": b"<p>one"})
    assert read_documents(tmp_path, "x.zip", data, format="html") == [("x.zip/a", "one")]


def test_concatenated_tar_archives_are_read_to_the_end(tmp_path):
    assert len(read_documents(tmp_path, "x.tar", TAR + TAR)) == 4


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("x.tar", TAR[:1024], r"x\.tar cannot be read after member 'a\.txt': .* byte 1,024"),
        ("x.tar", TAR.replace(b"b.txt", b"c.txt"), r"after member 'a\.txt': bad checksum"),
        ("x.tar", TAR[:1538], r"in member 'b\.txt'"),
        ("x.tgz", gzip.compress(TAR)[:-4], r"x\.tgz cannot be read"),
        ("x.zip", ARCHIVES["x.zip"][:-30], r"x\.zip cannot be read at its start"),
        ("x.zip", encode_zip({"a.jsonl": b"\n{"}), r"x\.zip/a\.jsonl, line 2"),
    ],
    ids=range(6),
)
def test_corruption_is_reported_with_its_position(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message):
        read_documents(tmp_path, name, data)


def test_expansion_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MIN_EXPANSION_BYTES", 1 << 20)
    text = b"a\n" * (1 << 20)
    for name, data in {
        "x.zip": encode_zip({"a": text}),
        "x.tgz": encode_tar({"a": text}, "w:gz"),
        "y.zip": encode_zip({"a.gz": gzip.compress(text)}),
        "z.zip": encode_zip({"a.zip": encode_zip({"a": text})}),
    }.items():
        with pytest.raises(InputError, match=f"{name} expands past its limit of 1 MiB"):
            read_documents(tmp_path, name, data)
    data = encode_zip({"a": b"one"})
    for _ in range(archives.MAX_NESTING_DEPTH):
        data = encode_zip({"a.zip": data})
    with pytest.raises(InputError, match="nested past the limit"):
        read_documents(tmp_path, "x.zip", data)


def test_an_oversized_tar_header_is_refused(tmp_path):
    header = tarfile.TarInfo("a")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    with pytest.raises(InputError, match="a header is over 16 MiB"):
        read_documents(tmp_path, "x.tgz", gzip.compress(header.tobuf() + b"a" * (20 << 20), 1))


@pytest.mark.parametrize("name", ["x.zip", "x.TGZ", "x.tar.bz2", "x.tar.xz"])
def test_a_mutated_archive_gives_its_original_text_or_an_input_error(tmp_path, name):
    rng, expected = random.Random(name), {"one", "two", "three", "four", "five"}
    for _ in range(100):
        with suppress(InputError):
            documents = read_documents(tmp_path, name, mutate_bytes(ARCHIVES[name], rng))
            assert {text for _, text in documents} == expected
