"""Documents with ids, token lists and tables, passed from Python."""

import numpy as np
import pyarrow as pa
import pytest

import lexmill
from tests.support.corpus_files import read_counts, read_document_ids

TEXTS = {"x": "The mill", "y": "the river"}
TABLE = pa.table({"stars": [1, 2], "id": list(TEXTS), "text": list(TEXTS.values())})


def prepare_corpus(corpus, directory, **settings):
    return lexmill.prepare(corpus, directory, settings={"vocab.min_count": 1, "corpus": settings})


@pytest.mark.parametrize(
    ("corpus", "settings", "expected_ids"),
    [
        (TEXTS, {}, ["x", "y"]),
        (TEXTS.items(), {}, ["x", "y"]),
        (enumerate(TEXTS.values(), 5), {}, ["5", "6"]),
        (TABLE.to_pylist(), {}, ["x", "y"]),
        ([{"a": {"b": text}} for text in TEXTS.values()], {"text_field": "a.b"}, ["0", "1"]),
        (TABLE, {"text_field": 3}, ["x", "y"]),
        (TABLE.drop_columns("id").to_reader(1), {}, ["0", "1"]),
        (TABLE["text"], {}, ["0", "1"]),
    ],
)
def test_documents_keep_their_ids(tmp_path, corpus, settings, expected_ids):
    status = prepare_corpus(corpus, tmp_path, **settings)
    assert read_counts(status) == {"the": 2, "mill": 1, "river": 1}
    assert read_document_ids(status) == expected_ids


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [
        ([["New York", "C++"], ["New York"]], {"New York": 2, "C++": 1}),
        ([("a", "B"), ("c", "B")], {"a": 1, "B": 2, "c": 1}),
        (np.array([[1, 2], [2, 2]]), {"1": 1, "2": 3}),
        ([("x", ["New York"])], {"New York": 1}),
        (pa.table({"text": [["New York"]]}), {"New York": 1}),
    ],
)
def test_tokens_are_kept_as_they_are(tmp_path, corpus, expected):
    assert read_counts(prepare_corpus(corpus, tmp_path)) == expected


@pytest.mark.parametrize("corpus", [TABLE, TABLE.to_pylist()])
def test_a_missing_field_is_an_error_that_lists_the_others(tmp_path, corpus):
    with pytest.raises(lexmill.InputError, match=r"no field 'body'; .*'text'"):
        prepare_corpus(corpus, tmp_path, text_field="body")
