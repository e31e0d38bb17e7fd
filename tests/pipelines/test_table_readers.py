"""CSV, TSV and Parquet corpora: separators, quoting, titles and headers."""

import pyarrow as pa
import pytest

import lexmill
from tests.support.corpus_files import (
    COUNTS,
    TEXT,
    encode_parquet,
    prepare_file,
    read_counts,
    read_document_ids,
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", 'id,text\n1,"학교, 에\n간다"\n2,"물 ""and"" water"\n3,물 학교'),
        ("A.CSV", "\ufeffsep=;\r\nMy export\r\n;\r\nID ; Text;\r\n1;학교, 에 간다;\r\n;;\r\n\r\n"
         "2;물 and water\r\n3;물 학교;;"),
        ("a.csv", 'text|id\n학교 에 간다|1\ntext|id\n물 and water| 2\n물 학교| "3"'),
        ("a.tsv", 'id\ttext\n1\t"학교 에\n간다"\n2\t물 and water\n3\t물 학교'.encode("utf-16")),
        ("a.tsv", 'id\ttext\n1\t"학교" 에 간다\n2\t"물 and water\n3\t물 학교"'),
        ("a.tsv", 'text\tid\n"학교 에 간다\t1\n물 "and water\t2\n"물 학교\t3\n'),
        ("a.parquet", encode_parquet(Text=[*TEXT.splitlines(), None], id=[1, 2, 3, 4])),
        ("a.pq", encode_parquet(id=[*"123"], text=pa.array(TEXT.splitlines()).dictionary_encode())),
    ],
)  # fmt: skip
def test_tables_as_people_save_them(tmp_path, name, data):
    status = prepare_file(tmp_path, name, data)
    assert (read_counts(status), read_document_ids(status)) == (COUNTS, ["1", "2", "3"])


@pytest.mark.parametrize(("name", "last"), [("a.csv", "물\t학교"), ("a.tsv", '"물" 학교')])
def test_a_table_of_one_column_keeps_its_separators_as_text(tmp_path, name, last):
    status = prepare_file(tmp_path, name, 'text\n학교, 에; 간다\n"물, and\nwater"\n' + last)
    assert (read_counts(status), status.documents) == (COUNTS, 3)


def test_a_large_cell_with_line_breaks_is_read_whole(tmp_path):
    status = prepare_file(tmp_path, "a.csv", 'id,text\n1,"' + "some, text\n" * 20_000 + '"\n,b')
    assert read_counts(status) == {"some": 20_000, "text": 20_000, "b": 1}
    assert read_document_ids(status) == ["1", f"{tmp_path}/a.csv:20003"]


def test_an_open_quote_invalidates_only_its_own_row(tmp_path):
    status = prepare_file(tmp_path, "a.csv", 'id,text\n1,"a\n2,b\n3,"c"\n4,d', max_bad_records=1)
    assert (read_document_ids(status), [bad["line"] for bad in status.bad_records]) == (
        ["2", "3", "4"],
        [2],
    )


@pytest.mark.parametrize(
    "preamble",
    [
        "Text\nid,text",
        "Text,,\nid,text,",
        "Text, with its ids\nid,text",
        "Reviews, 2027, first quarter\n\nExported by,admin\nID,Text",
        "id,text\nID, Text",
    ],
)
def test_titles_and_repeated_headers_are_not_data(tmp_path, preamble):
    rows = [f"{index},{text}" for index, text in enumerate(TEXT.splitlines(), 1)]
    status = prepare_file(tmp_path, "a.csv", "\n".join([preamble, *rows]))
    assert (read_counts(status), read_document_ids(status)) == (COUNTS, ["1", "2", "3"])


@pytest.mark.parametrize("data", ["text\nhi, text\nyes, no\n", "Text,kind\nhi,text\nyes,no\n"])
def test_a_value_that_says_text_is_not_the_header(tmp_path, data):
    status = prepare_file(tmp_path, "a.csv", data)
    assert (status.documents, read_counts(status)["hi"]) == (2, 1)


@pytest.mark.parametrize("text_field", ["3", "text"])
def test_a_row_of_data_is_not_the_header(tmp_path, text_field):
    data = "3,text,the first of two documents\n4,image,the second of two documents\n"
    with pytest.raises(lexmill.InputError, match=r"corpus\.header=false") as raised:
        prepare_file(tmp_path, "a.csv", data, text_field=text_field)
    assert "documents" not in str(raised.value)


@pytest.mark.parametrize("header", ["ID\tBody", "id|body", "Export\nid,body"])
def test_a_table_under_a_text_name_is_rejected_without_the_text_field(tmp_path, header):
    separator = next(character for character in "\t|," if character in header)
    with pytest.raises(lexmill.InputError, match="looks like a table"):
        prepare_file(tmp_path, "a.txt", f"{header}\n1{separator}a b\n2{separator}c d\n")


def test_prose_that_begins_with_text_is_not_a_table(tmp_path):
    assert (
        prepare_file(tmp_path, "a.txt", "text, images and video\nare media, he said\n").documents
        == 2
    )
