"""MediaWiki dumps, WikiExtractor's output, WARC and HTML, and their recognition by content."""

import bz2
import gzip
import json
import random
from contextlib import suppress

import pytest

from lexmill.errors import InputError
from lexmill.pipelines.readers import records, splits
from lexmill.pipelines.readers.html_text import extract_html_text
from tests.support.corpus_files import prepare_file, read_counts, read_document_ids
from tests.support.markup_files import (
    encode_dump,
    encode_page,
    encode_record,
    encode_response,
    mutate_bytes,
    read_documents,
)

DUMP = encode_dump(
    encode_page(1, "old", "sea [[otter]]<ref>x</ref> [[catégorie:Y]]"),
    encode_page(2, "talk", namespace=1),
    encode_page(3, "#WEITERLEITUNG [[T1]]", extra='<redirect title="T1"/>'),
    encode_page(4, "#redirect [[T1]]"),
    "<page><title>Talk:T1</title><id>5</id><revision><text>talk</text></revision></page>",
    encode_page(6, "café"),
)
EXTRACTED = (
    '<doc id="1" url="u" title="A "B" & C">\nsea\n\n&lt;a href="x"&gt;otter&lt;/a&gt;\n</doc>\n'
    '<doc id="6" url="u" title="D">\ncaf&amp;eacute;\n</doc>\n'
)
EXTRACTED_JSON = "".join(
    json.dumps({"id": page_id, "revid": "9", "url": "u", "text": text}) + "\n"
    for page_id, text in [("1", "sea&lt;br&gt;otter"), ("6", "café")]
)
CRAWL = b"".join(
    [
        encode_record(0, "warcinfo", b"software: x\r\n" * 40),
        encode_record(1, "conversion", b"sea\0otter"),
        encode_response(2, b"<p>missing", status="404 Not Found"),
        encode_response(3, b"\x89PNG", "Content-Type: image/png"),
        encode_response(
            6,
            gzip.compress("<script>x</script><p>café".encode("cp1252"), mtime=0),
            "Content-Type: text/html; charset=windows-1252\r\nContent-Encoding: gzip",
        ),
    ]
)
PAGE = "<!doctype html><title>x</title><style>y</style><p>sea <b>ot</b>ter<p>caf&eacute;<!--z-->"
FILES = {
    "mediawiki": DUMP.encode(),
    "doc": EXTRACTED.encode(),
    "json": EXTRACTED_JSON.encode(),
    "warc": CRAWL,
    "html": PAGE.encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_markup_under_a_text_name_is_prepared_once_without_markup(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 50)
    monkeypatch.setattr(records, "CHUNK_BYTES", 100)
    status = prepare_file(tmp_path, "a.txt", FILES[kind])
    assert read_counts(status) == {"sea": 1, "otter": 1, "café": 1}
    expected_ids = {"warc": ["urn:1", "urn:6"], "html": [str(tmp_path / "a.txt")]}
    assert read_document_ids(status) == expected_ids.get(kind, ["1", "6"])


@pytest.mark.parametrize("text", [DUMP, EXTRACTED, EXTRACTED_JSON, PAGE])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_line_ends_do_not_change_the_documents(tmp_path, text, encoding):
    data = bz2.compress(text.replace("\n", "\r\n").encode(encoding))
    expected = read_documents(tmp_path, "a.bz2", bz2.compress(text.encode()))
    assert read_documents(tmp_path, "a.bz2", data) == expected


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_a_compressed_crawl_is_read_whole_or_refused(tmp_path, suffix, compress):
    name, data = f"a.warc.wet.{suffix}", compress(CRAWL) * 2
    assert [text for _, text in read_documents(tmp_path, name, data)] == ["sea otter", "café"] * 2
    with pytest.raises(InputError, match=rf"{name}, record \d+ cannot be read"):
        read_documents(tmp_path, name, data[:-3])


def test_wikiextractor_json_is_recognised_in_any_key_order(tmp_path):
    record = {"text": "R&amp;D " * 9, "url": "https://example.org/wiki?curid=1", "id": "1"}
    assert read_documents(tmp_path, "wiki_00", json.dumps(record)) == [("1", " ".join(["R&D"] * 9))]


def test_id_field_selects_a_title_or_url(tmp_path):
    assert read_documents(tmp_path, "a", DUMP, id_field="title")[0][0] == "T1"
    assert read_documents(tmp_path, "a", EXTRACTED, id_field="title")[0][0] == 'A "B" & C'
    assert read_documents(tmp_path, "a", CRAWL, id_field="url")[0][0] == "https://example.org/1"


def test_a_page_is_decoded_as_it_declares(tmp_path):
    data = '<meta charset="euc-kr"><p>학교에 간다'.encode("cp949")
    assert read_documents(tmp_path, "a.html", data) == [("a.html", "학교에 간다")]


@pytest.mark.parametrize(
    "text", ['<?xml version="1.0"?><a/>', "<DOC>\n<TEXT>a</TEXT>", "a <b>b</b> <i>c</i> <u>d</u>"]
)
def test_unknown_markup_is_refused_with_the_settings_that_read_it(tmp_path, text):
    with pytest.raises(InputError, match=r"corpus\.format to html .* or to text"):
        read_documents(tmp_path, "a.txt", text)
    assert "<" not in read_documents(tmp_path, "a.txt", text, format="html")[0][1]
    assert read_documents(tmp_path, "a.txt", text, format="text")[0][1] == text.split("\n")[0]


@pytest.mark.parametrize(
    "line",
    ["<s> a <unk> </s>", "<unk> b", "a film<br /><br />I liked", f"<poem>{'a ' * 50}</poem>"],
)
def test_special_tokens_and_stray_tags_stay_text(tmp_path, line):
    assert [text for _, text in read_documents(tmp_path, "a", f"{line}\n" * 9)] == [line] * 9


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DUMP[:-40], "line 6: .*truncated"),
        (DUMP.replace("talk", "a & b"), "line 3: the XML is malformed"),
        (f'<!DOCTYPE mediawiki [<!ENTITY a "aaaa">]>{DUMP}', "line 1: it declares an XML entity"),
        ("<mediawiki>" + "<a>" * 100, "nested over the limit"),
        (EXTRACTED[:-7], "line 6: the text is not between"),
        (EXTRACTED.replace("</doc>\n", "", 1), "line 1: the text is not between"),
        (CRAWL[:-10], "record 5 cannot be read: it is truncated"),
        (CRAWL.replace(b"Length: 9", b"Length: 3"), "record 3 cannot be read"),
        (CRAWL.replace(b"\r\n", b"\n"), "record 1 .* CRLF"),
        (CRAWL.replace(b"\x1f\x8b", b"xx"), "line 5: its HTTP headers or encoded body"),
    ],
    ids=lambda value: value[:20],
)
def test_corrupt_input_is_reported_with_its_position(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"a\.txt, .*{message}"):
        read_documents(tmp_path, "a.txt", data)


@pytest.mark.parametrize(
    "data",
    [
        encode_dump(encode_page(1, "a " * 2_000_000)),
        EXTRACTED.replace("sea", "a\n" * 9000),
        PAGE * 200,
        CRAWL
        + encode_response(
            1, gzip.compress(bytes(1 << 20)), "Content-Type: text/html\r\nContent-Encoding: gzip"
        ),
    ],
    ids=["mediawiki", "doc", "html", "warc"],
)
def test_an_oversized_document_is_refused(tmp_path, monkeypatch, data):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 10_000)
    with pytest.raises(InputError, match="over the limit"):
        read_documents(tmp_path, "a", data)


@pytest.mark.parametrize("template", ["<ul id={}><li>a", "<b id={}><p>a", "<div id={}>a"])
def test_deeply_nested_html_keeps_its_words_in_linear_space(template):
    text = extract_html_text("".join(map(template.format, range(20_000))))
    assert (text.split(), len(text) < 1_000_000) == (["a"] * 20_000, True)


@pytest.mark.parametrize("kind", FILES)
def test_mutated_files_give_valid_text_or_an_input_error(tmp_path, kind):
    rng, read_count = random.Random(kind), 0
    for _ in range(200):
        with suppress(InputError):
            read_documents(tmp_path, "a", mutate_bytes(FILES[kind], rng))
            read_count += 1
    assert read_count
