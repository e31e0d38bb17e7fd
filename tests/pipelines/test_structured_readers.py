"""JSON arrays, nested fields, lists, Arrow IPC, numbered columns and Spark's CSV dialect."""

import csv
import io
import json
import random
from collections import Counter

import pyarrow as pa
import pytest

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.pipelines.readers import read_chunks, records
from lexmill.pipelines.readers.base import Split
from lexmill.pipelines.readers.json_arrays import convert_to_lines
from lexmill.storage.file_discovery import find_sources
from tests.support.corpus_files import encode_parquet, prepare_file, read_counts

TEXTS = [f"river number {index} flows past the old mill" for index in range(6)]
ROWS = [{"id": f"d{index}", "text": text} for index, text in enumerate(TEXTS)]
DOCUMENTS = [(row["id"], row["text"]) for row in ROWS]


def encode_rows(suffix, rows):
    """Return `rows` in the format of `suffix`; `feather` and `arrow` are the two IPC formats."""
    if suffix == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    if suffix == "json":
        return json.dumps(rows, indent=2)
    table, sink = pa.Table.from_pylist(rows), io.BytesIO()
    if suffix == "parquet":
        return encode_parquet(**dict(zip(table.column_names, table.columns, strict=True)))
    with (pa.ipc.new_file if suffix == "feather" else pa.ipc.new_stream)(sink, table.schema) as out:
        out.write_table(table, max_chunksize=4)
    return sink.getvalue()


def read_documents(directory, name, data, split_count=1, **settings):
    """Return the (id, text) of each record, and (None, reason) for each bad record."""
    (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)
    (source,), corpus, documents = find_sources([directory / name]), CorpusSettings(**settings), []
    bounds = [source.size * index // split_count for index in range(split_count + 1)]
    splits = [Split(source, *bounds[index : index + 2]) for index in range(split_count)]
    for split in splits if split_count > 1 else [Split(source)]:
        for batch in (chunk.parse_records() for chunk in read_chunks(split, corpus)):
            ends = batch.ends.tolist()
            ids = batch.document_ids.to_pylist() if batch.document_ids else [None] * len(ends)
            for document_id, start, stop in zip(ids, [0, *ends], ends, strict=False):
                documents.append((document_id, batch.text[start : stop - 1].decode()))
            documents += [(None, record.reason) for record in batch.bad_records]
    return documents


def read_texts(*arguments, **settings):
    return [text for _, text in read_documents(*arguments, **settings)]


all_formats = pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet", "arrow", "feather"])


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(ROWS),
        "\ufeff" + json.dumps(ROWS, indent="\t").replace("\n", "\r\n"),
        json.dumps(ROWS, indent=1).encode("utf-16"),
        json.dumps(ROWS[:2]) + "\n[]\n" + json.dumps(ROWS[2:]),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
@pytest.mark.parametrize("split_count", [1, 3])
def test_json_arrays_and_indented_objects(tmp_path, monkeypatch, data, split_count):
    monkeypatch.setattr(records, "CHUNK_BYTES", 50)
    assert read_documents(tmp_path, "a.json", data, split_count) == DOCUMENTS


def test_array_conversion_matches_the_json_module_at_any_buffer_size():
    generator = random.Random(0)

    def generate_value(depth):
        if not depth or generator.random() < 0.4:
            return "".join(generator.choices('[]{},"\\\n é', k=generator.randrange(6)))
        values = [generate_value(depth - 1) for _ in range(generator.randrange(3))]
        return values if generator.random() < 0.5 else {generate_value(0): values}

    for _ in range(300):
        rows = [{"a": generate_value(3)} for _ in range(generator.randrange(4))]
        data = json.dumps(rows, indent=generator.choice([None, 1]), ensure_ascii=False).encode()
        size = generator.randint(1, 20)
        buffers = (data[start : start + size] for start in range(0, len(data), size))
        lines = b"".join(convert_to_lines("a.json", buffers)).splitlines()
        assert list(map(json.loads, lines)) == rows


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (json.dumps(ROWS)[:-1], "record 7: the JSON ends before"),
        (json.dumps(ROWS)[:-20], "record 6: the JSON ends before"),
        ('[{"text": "a"}, {"text" "b"}]', "record 2: it is not a JSON object"),
        ('[{"text": "a"}, "b"]', "record 2: it is not a JSON object"),
        ('[{"text": "a},\n{"text": "b"}]', "record 1: a string contains a line break"),
    ],
)
def test_a_malformed_array_is_an_error_even_if_records_may_be_skipped(tmp_path, data, message):
    with pytest.raises(InputError, match=f"a.json, {message}"):
        read_documents(tmp_path, "a.json", data, max_bad_records=100)


def test_the_size_limit_applies_to_each_element_and_not_to_the_array(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", 64)
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 200)
    assert read_texts(tmp_path, "a.json", json.dumps(ROWS * 50)) == TEXTS * 50
    with pytest.raises(InputError, match="line 7: a JSON record is over the limit"):
        read_texts(tmp_path, "a.json", json.dumps([*ROWS, {"text": "a " * 500}]))


@all_formats
def test_dotted_paths_and_multiple_fields(tmp_path, suffix):
    rows = [{"a.b": "Title", "data": row, "turns": [row, row]} for row in ROWS]
    name, data = f"a.{suffix}", encode_rows(suffix, rows)
    documents = read_documents(
        tmp_path, name, data, text_field=["a.b", "data.text"], id_field="data.id"
    )
    assert documents == [(row["id"], f"Title\n{row['text']}") for row in ROWS]
    expected = [f"{text}\n{text}" for text in TEXTS]
    assert read_texts(tmp_path, name, data, text_field="turns.text") == expected
    with pytest.raises(InputError, match=r"no field 'text'; set .* one of: .*'data\.text'"):
        read_texts(tmp_path, name, data)


def test_a_missing_field_is_empty_unless_no_record_has_it(tmp_path):
    data = encode_rows("jsonl", [{"stars": 1}, {"stars": 2, "review": "good"}, {"stars": 3}])
    assert read_texts(tmp_path, "a.jsonl", data, 3, text_field="review") == ["", "good", ""]
    for text_field in ("body", ["review", "body"]):
        with pytest.raises(InputError, match=r"has no field 'body'; set .* one of: 'review'$"):
            read_texts(tmp_path, "a.jsonl", data, text_field=text_field)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "documents",
    [
        [["New York", "C++", "a\tb", "is"], ["is", "Is", "東京\u3000都", "is"]],
        [[7, -1], [2**40, 7]],
    ],
)
def test_token_lists_are_kept_as_they_are(tmp_path, suffix, documents):
    data = encode_rows(suffix, [{"text": tokens} for tokens in [*documents, [], None]])
    status = prepare_file(tmp_path, f"a.{suffix}", data)
    assert read_counts(status) == Counter(str(token) for tokens in documents for token in tokens)
    assert (status.documents, status.empty_records) == (2, 2)


@all_formats
def test_list_items_are_classified_by_length_or_by_the_setting(tmp_path, suffix):
    name = f"a.{suffix}"
    for items in (TEXTS, ["这是一个没有空格的很长的中文段落它应该被当作段落而不是一个词"]):
        data = encode_rows(suffix, [{"text": items}])
        assert read_texts(tmp_path, name, data) == ["\n".join(items)]
    sentences = encode_rows(suffix, [{"text": [["a", "b"], ["c"]]}])
    assert read_texts(tmp_path, name, sentences) == ["a b\nc"]
    data = encode_rows(suffix, [{"text": ["organic whole milk gallon", "a bag of lemons"]}])
    with pytest.raises(InputError, match=r"average 4\.0 words; set corpus\.list_items"):
        read_texts(tmp_path, name, data)
    assert len(read_texts(tmp_path, name, data, list_items="tokens")[0].split()) == 2
    assert len(read_texts(tmp_path, name, data, list_items="paragraphs")[0].split()) == 8


def encode_csv(rows, **dialect):
    csv.writer(output := io.StringIO(), **dialect).writerows(rows)
    return output.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("title", ["", "News, as exported\n\n"])
def test_columns_by_number(tmp_path, name, delimiter, title):
    title = title.replace(",", "") if delimiter == "," else title
    texts = [f"{text}, twice; over" for text in TEXTS]
    rows = [["3", f"d{index}", text] for index, text in enumerate(texts)]
    data = title + encode_csv(rows, delimiter=delimiter)
    documents = read_documents(tmp_path, name, data, header=False, text_field=3, id_field=2)
    assert documents == [(row[1], row[2]) for row in rows]
    with pytest.raises(InputError, match=r"set corpus\.header=false"):
        read_texts(tmp_path, name, data, text_field=3)
    with pytest.raises(InputError, match=r"has 3 column\(s\), and no column 4"):
        read_texts(tmp_path, name, data, text_field=4, header=False)
    with pytest.raises(InputError, match=r"corpus\.header=false"):
        read_texts(tmp_path, name, data)
    data = title + encode_csv([["label", "key", "body"], *rows], delimiter=delimiter)
    expected = [f"{row[1]}\n{row[2]}" for row in rows]
    assert read_texts(tmp_path, name, data, text_field=[2, "body"]) == expected


def test_a_table_with_a_text_suffix_is_read_if_it_has_the_text_field(tmp_path):
    data = encode_csv([("id", "document"), *DOCUMENTS], delimiter="\t")
    assert read_documents(tmp_path, "a.txt", data, 3, text_field="document") == DOCUMENTS
    assert read_documents(tmp_path, "dump", encode_rows("jsonl", ROWS), 3) == DOCUMENTS
    assert read_documents(tmp_path, "b.txt", "id\tdocument\n", text_field="document") == []
    with pytest.raises(InputError, match="looks like a table"):
        read_texts(tmp_path, "c.txt", f"spam\t{'a long message ' * 200}\r" * 6)
    with pytest.raises(InputError, match=r"looks like a table.*one of 'id', 'document'"):
        read_texts(tmp_path, "a.txt", data)


@pytest.mark.parametrize(
    "line", ["Well, {} was here", "\t{} is indented prose", "1\t2\t3", "1,000 men saw {} there"]
)
def test_prose_and_tab_separated_tokens_are_not_tables(tmp_path, line):
    lines = [line.format(text) for text in TEXTS] + ["no separator here"] * line.startswith("1,")
    assert read_texts(tmp_path, "a.txt", "\n".join(lines) + "\n") == lines


@pytest.mark.parametrize("header", ["label;text", "label; text", "Label;Text;"])
def test_a_title_that_equals_the_text_field_is_not_the_header(tmp_path, header):
    separator, ending = "; " if " " in header else ";", ";" * header.endswith(";")
    data = f"Text\n{header}\n" + "".join(f"1{separator}{text}{ending}\n" for text in TEXTS)
    assert read_texts(tmp_path, "a.csv", data) == TEXTS
    with pytest.raises(InputError, match="below its title, no field 'text'"):
        read_texts(tmp_path, "a.csv", data.replace(header, header.lower().replace("text", "body")))


def test_backslash_escapes_need_the_setting_that_the_error_names(tmp_path):
    data = 'id,text\n1,"a \\"b\\", c"\n2,C:\\new\n3,"ends, \\\\"\n4,"two\n\\"lines\\""\n'
    assert "set corpus.quote_escape=backslash" in " ".join(read_texts(tmp_path, "a.csv", data))
    expected = ['a "b", c', "C:\\new", "ends, \\", 'two\n"lines"']
    assert read_texts(tmp_path, "a.csv", data, quote_escape="backslash") == expected


FUZZ_CASES = [
    ("a.json", json.dumps(ROWS, indent=1), {}),
    ("a.jsonl", encode_rows("jsonl", [{"a": {"b": [["x y", 1], []]}}] * 3), {"text_field": "a.b"}),
    ("a.csv", encode_csv([("id", "text"), *DOCUMENTS]), {"quote_escape": "backslash"}),
    ("a.csv", encode_csv(DOCUMENTS, delimiter=";"), {"header": False, "text_field": 2}),
    ("a.txt", encode_csv([("id", "text"), *DOCUMENTS], delimiter="\t"), {"text_field": [2, 1]}),
    ("a.txt", encode_csv(DOCUMENTS), {}),
    ("a.arrow", encode_rows("arrow", [{"text": ["a", "b"], "id": 1}] * 3), {}),
]


def mutate_bytes(data, generator):
    data = bytearray(data.encode() if isinstance(data, str) else data)
    for _ in range(generator.randint(1, 5)):
        start, length = generator.randrange(len(data) + 1), generator.choice([0, 1, 1, 1, 30])
        inserted = generator.choices(b'[]{}",;:|\\\t\r\n 1\xff\0', k=generator.choice([0, 1, 1, 3]))
        data[start : start + length] = inserted
    return bytes(data)


@pytest.mark.parametrize(("name", "data", "settings"), FUZZ_CASES, ids=range(len(FUZZ_CASES)))
def test_mutated_files_are_read_or_rejected_by_name(tmp_path, name, data, settings):
    generator, messages = random.Random(0), []
    for _ in range(200):
        try:
            read_documents(tmp_path, name, mutate_bytes(data, generator), **settings)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(name in message for message in messages)
