"""Preparing one corpus file from its bytes, and reading back its words and document ids."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

import lexmill

TEXT = "학교 에 간다\n물 and water\n물 학교\n"
COUNTS = {"물": 2, "학교": 2, "and": 1, "water": 1, "간다": 1, "에": 1}


def prepare_file(tmp_path, name, data, **corpus):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    settings = {"vocab.min_count": 1, "corpus": corpus}
    return lexmill.prepare(tmp_path / name, tmp_path / "out", settings=settings)


def read_counts(status):
    return {row["word"]: row["count"] for row in pq.read_table(status.vocab).to_pylist()}


def encode_parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns or {"text": ["a b"]}), sink)
    return sink.getvalue()


def read_document_ids(status):
    return pq.read_table(status.tfidf)["document"].to_pylist()
