"""The reader table, encodings, archives, and input that must be rejected."""

import bz2
import gzip
import json
import lzma
import typing
import unicodedata

import pyarrow as pa
import pytest

import lexmill
from lexmill.config import CorpusSettings
from lexmill.pipelines.readers import READERS, records, splits
from lexmill.pipelines.readers.base import InputChunk, Reader
from tests.support.corpus_files import (
    COUNTS,
    TEXT,
    encode_parquet,
    prepare_file,
    read_counts,
    read_document_ids,
)

CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def test_the_readers_match_the_format_setting():
    formats = typing.get_args(CorpusSettings.model_fields["format"].annotation)
    assert sorted(formats) == sorted(["auto", *READERS])


def test_no_suffix_selects_two_readers():
    suffixes = [suffix for reader in READERS.values() for suffix in reader.suffixes]
    assert len(set(suffixes)) == len(suffixes) >= len(READERS)


def test_a_new_reader_needs_only_a_table_entry(tmp_path, monkeypatch):
    def read_chunks(split, corpus):
        builder = records.RecordBuilder(split.source.name)
        for index, text in enumerate(json.loads(split.source.path.read_bytes()), 1):
            builder.add_record(index, text.encode(), f"item{index}")
        yield InputChunk(builder.build_records, split.source.size)

    monkeypatch.setitem(READERS, "array", Reader(("array",), lambda *_: False, read_chunks))
    monkeypatch.setattr(splits, "SPLIT_BYTES", 10)
    status = prepare_file(tmp_path, "a.array", json.dumps(TEXT.splitlines()))
    assert (read_counts(status), read_document_ids(status)) == (COUNTS, ["item1", "item2", "item3"])


def test_an_oversized_record_in_a_later_split_has_its_absolute_line_number(tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 500)
    monkeypatch.setattr(records, "CHUNK_BYTES", 100)
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(lexmill.InputError, match=r"line 401: .* over the limit"):
        prepare_file(tmp_path, "a.txt", "a b\n" * 400 + "x" * 2000)


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TEXT.encode("utf-8-sig"), None),
        (TEXT.replace("\n", "\r\n\r\n").encode(), None),
        (unicodedata.normalize("NFD", TEXT).encode(), None),
        (TEXT.replace(" ", "\u00a0\u3000").upper().encode(), None),
        (TEXT.replace("\n", "\r\n").encode("utf-16"), None),
        (TEXT.encode("utf-16"), "utf-16"),
        (TEXT.encode("cp949"), "cp949"),
    ],
)
def test_encoding_and_whitespace_do_not_change_counts(tmp_path, data, encoding):
    status = prepare_file(tmp_path, "a.txt", data, encoding=encoding)
    assert (read_counts(status), status.documents) == (COUNTS, 3)


@pytest.mark.parametrize("codec", CODECS)
def test_archives_are_read_through_every_member(tmp_path, codec):
    data = CODECS[codec](TEXT.encode()) * 2
    assert read_counts(prepare_file(tmp_path, f"A.TXT.{codec.upper()}", data))["물"] == 4


@pytest.mark.parametrize("codec", CODECS)
def test_a_truncated_or_misnamed_archive_is_rejected(tmp_path, codec):
    data = CODECS[codec](" ".join(map(str, range(50_000))).encode())
    with pytest.raises(lexmill.InputError, match=rf"cut\.txt\.{codec} cannot be read"):
        prepare_file(tmp_path, f"cut.txt.{codec}", data[:-5])
    with pytest.raises(lexmill.InputError, match=rf"plain\.txt is .* end its name in \.{codec}"):
        prepare_file(tmp_path, "plain.txt", data, encoding="latin-1")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", encode_parquet(), r"a\.txt is a Parquet file"),
        ("a.txt", b"some text \0\1\2", r"a\.txt contains NUL"),
        ("a.txt", b"fine\n" * 200 + b"a\0b", r"a\.txt, line 201: it contains a NUL"),
        ("a.txt", b"fine\n" + TEXT.encode("cp949"), r"a\.txt, line 2: .*corpus\.encoding"),
        ("a.txt", '{"body": "a"}', r"looks like JSON Lines.*corpus\.format"),
        ("a.txt", "id\tbody\n1\ta", r"looks like a table.*corpus\.format"),
        ("a.csv", "Export\nid;body\n1;a", r"a\.csv has no field 'text'.*'id', 'body'"),
        ("a.csv", "kind,body\nimage,a\ntext,b\ntext,c", r"no field 'text'.*'kind', 'body'"),
        ("a.csv", "Text,TEXT\na,b", r"2 columns named 'text'"),
        ("a.csv", "id,text\n1,a\n2,b, c", r"line 3: it has 3 cell\(s\) and the header has 2"),
        ("a.csv", 'id,text\n1,"a\nb"\n2,"cut sh', r"line 4: its quotes are unbalanced"),
        ("a.csv", "id,text\n1,학교".encode("cp949"), r"line 2: .*corpus\.encoding"),
        ("a.csv", "번호,본문\n1,a".encode("cp949"), r"a\.csv: .*corpus\.encoding"),
        ("a.csv", encode_parquet(), r"a\.csv is a Parquet file"),
        ("a.parquet", encode_parquet(body=["a"], n=[1]), r"no field 'text'.*: 'body'$"),
        ("a.parquet", encode_parquet(text=[[0.5]]), r"'text' contains double, not strings"),
        ("a.parquet", encode_parquet(text=[b"a", b"\xff"]), r"line 2: .*not valid UTF-8"),
        ("a.parquet", encode_parquet()[:-9], r"a\.parquet cannot be read"),
        ("a.txt", "", r"no word in .*a\.txt"),
        ("a.txt", "... --- ...\n\n", r"no word in .*a\.txt"),
        ("a.jsonl", '{"body": "a", "n": 1}', r"has no field 'text'.*: 'body'$"),
        (
            "a.jsonl",
            '{"text": "a"}\n\n{"text": 5}',
            r"line 3: field 'text' is a number, not a string",
        ),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', r"line 2: it is not a JSON object"),
        ("a.json", '["a", "b"]', r"line 1: .*one on each line"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, name, data, message):
    with pytest.raises(lexmill.InputError, match=message):
        prepare_file(tmp_path, name, data)
    assert not list((tmp_path / "out").glob("prepared/*"))


def test_an_empty_vocabulary_reports_the_highest_count(tmp_path):
    (tmp_path / "a.txt").write_text("a b b b c")
    with pytest.raises(lexmill.InputError, match=r"min_count = 5.*'b', has a count of 3"):
        lexmill.prepare(tmp_path / "a.txt", tmp_path / "out")


def test_json_ids_nulls_and_allowed_bad_records(tmp_path):
    rows = ['{"n": 7, "t": "a"}', '{"t": null}', "oops", '{"t": "b"}', '{"n": "x", "t": "c"}']
    corpus = {"text_field": "t", "id_field": "n", "max_bad_records": 1}
    status = prepare_file(tmp_path, "a.jsonl", "\ufeff" + "\r\n".join(rows), **corpus)
    assert read_document_ids(status) == ["7", f"{tmp_path}/a.jsonl:4", "x"]
    assert (status.empty_records, [bad["line"] for bad in status.bad_records]) == (1, [3])


@pytest.mark.parametrize("max_bad_records", [0, 1])
def test_a_bad_line_deep_in_a_split_file_has_its_absolute_line_number(
    tmp_path, monkeypatch, max_bad_records
):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 500)
    rows = ['{"text": "a b"}'] * 200
    rows[150] = "oops"
    rows[20] = "oops" if max_bad_records else rows[20]
    with pytest.raises(lexmill.InputError, match="line 151"):
        prepare_file(tmp_path, "a.jsonl", "\n".join(rows), max_bad_records=max_bad_records)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "' + "a " * 1000 + '"}'),
        ("a.txt", "a\n" + "a," * 1000),
        ("a.csv", "text\n" + "a " * 1000),
        ("a.csv", 'text\n"' + "a\n" * 1000 + '"'),
        ("a.parquet", encode_parquet(text=["a", "a " * 1000])),
    ],
)
def test_a_record_over_the_limit_is_rejected(tmp_path, monkeypatch, name, data):
    monkeypatch.setattr(records, "CHUNK_BYTES", 100)
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(lexmill.InputError, match=rf"{name}, line 2: .* over the limit"):
        prepare_file(tmp_path, name, data)


def test_a_token_over_the_limit_makes_a_bad_record(tmp_path):
    longest = "x" * records.MAX_TOKEN_BYTES
    data = f"a {longest}\n\nb {longest}x\nc"
    with pytest.raises(lexmill.InputError, match=r"line 3: a token is over the limit of 1 MiB"):
        prepare_file(tmp_path, "a.txt", data)
    status = prepare_file(tmp_path, "a.txt", data, max_bad_records=1)
    assert (read_counts(status), status.records) == ({"a": 1, longest: 1, "c": 1}, 4)


@pytest.mark.parametrize(
    ("encoding", "bad"), [("utf-8", b"\xff"), ("cp949", b"\x80"), ("utf-16-le", b"\0\xd8")]
)
def test_undecodable_bytes_invalidate_only_their_record(tmp_path, encoding, bad):
    data = "학교\nx".encode(encoding) + bad + "\n\n물".encode(encoding)
    status = prepare_file(tmp_path, "a.txt", data, encoding=encoding, max_bad_records=1)
    assert read_document_ids(status) == [f"{tmp_path}/a.txt:{line}" for line in (1, 4)]
    assert (status.records, status.empty_records, status.bad_records[0]["line"]) == (4, 1, 2)


def test_everything_in_a_mixed_directory_is_counted(tmp_path):
    files = {
        "a.txt": b"a b\n\n...\n",
        "b.jsonl": b'{"text": "a rare"}\n\n{"text": null}\n{"text": 1}',
        "c.csv": b"id,text\n1,b a\n2,\n3",
        "d.parquet": encode_parquet(text=["b odd", None]),
        "e.txt": b"",
        "f.csv": b"text\n",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    settings = {"vocab.min_count": 2, "corpus.max_bad_records": 2}
    status = lexmill.prepare(tmp_path, tmp_path / "out", settings=settings)
    assert (status.files, status.empty_files) == (6, 2)
    assert (status.records, status.documents, status.empty_records, status.skipped_records) == (
        11,
        4,
        5,
        2,
    )
    assert (status.tokens, status.vocabulary_tokens, status.skipped_tokens) == (8, 6, 2)
    with pytest.raises(lexmill.InputError, match=r"c\.csv, line 4"):  # from the cache, too
        lexmill.prepare(tmp_path, tmp_path / "out", settings={"corpus.max_bad_records": 1})


@pytest.mark.parametrize("pattern", ["", "**", "**/*.txt"])
def test_directories_skip_hidden_files_and_our_own_output(tmp_path, pattern):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "a [1].txt").write_text("a b")
    (tmp_path / ".DS_Store").write_bytes(b"\0\0")
    corpus = [tmp_path / pattern, tmp_path / "deep" / "a [1].txt"]
    for _ in range(2):
        status = lexmill.prepare(corpus, tmp_path, settings={"vocab.min_count": 1})
        assert (status.files, status.tokens) == (1, 2)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(lexmill.InputError, match=r"nothing\*\.txt: no file"):
        lexmill.prepare(tmp_path / "nothing*.txt", tmp_path / "out")


def test_json_as_python_writes_it(tmp_path):
    rows = [{"text": "a b", "score": float("nan")}, {"text": "a\ud83d"}, {"text": float("nan")}]
    status = prepare_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))
    assert (read_counts(status), status.empty_records) == ({"a": 2, "b": 1}, 1)


def test_skipped_records_are_stored_without_their_text(tmp_path):
    rows = ['{"text": "a"}', "secret", '{"text": {"secret": 1}}', '{"secret"}', '["secret"]']
    status = prepare_file(tmp_path, "a.jsonl", "\n".join(rows), max_bad_records=4)
    assert [record["line"] for record in status.bad_records] == [2, 3, 4, 5]
    stored_files = [*tmp_path.glob("out/prepared/*/*.json"), *tmp_path.glob("out/records/*")]
    assert stored_files
    assert not any("secret" in path.read_text() for path in stored_files)


def test_xz_streams_are_read_across_padding(tmp_path):
    stream = lzma.compress(TEXT.encode())
    assert read_counts(prepare_file(tmp_path, "a.txt.xz", (stream + bytes(8)) * 3))["물"] == 6
    with pytest.raises(lexmill.InputError, match="cannot be read"):
        prepare_file(tmp_path, "b.txt.xz", stream + b"x" + stream[1:])
