"""Small corpora in every format, and what their prepared directories should contain."""

import csv
import io
import json
import math
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexmill.pipelines.prepare import phrase_scoring, shards, word_counts
from lexmill.pipelines.readers import records, splits
from tests.support.files import read_directory_files

SUFFIXES = ["txt", "txt.gz", "jsonl", "csv", "tsv.zst", "parquet"]
PLANTED_PHRASES = ["new york", "new york times", "snake_case name", "it is", "new_york", "la la la"]


def generate_zipf_documents(seed, count=60):
    rng = random.Random(seed)
    words = [f"w{n}" for n in range(150)] + ["é", "학교"]
    weights = [1 / (rank + 1) for rank in range(len(words))]
    return [rng.choices(words, weights, k=rng.choice([1, 5, 30, 400])) for _ in range(count)]


def generate_phrase_documents(seed, count=300):
    """Return token lists that mix `PLANTED_PHRASES` with independent words."""
    rng = random.Random(seed)
    items = PLANTED_PHRASES + [f"w{n}" for n in range(60)]
    return [" ".join(rng.choices(items, k=rng.randint(1, 14))).split() for _ in range(count)]


def read_phrase_table(status):
    return pq.read_table(Path(status.vocab).with_name("phrases.parquet")).to_pylist()


def read_prepared_corpus(status):
    """Return the vocabulary, the token rows and the TF-IDF rows, with words in place of ids."""
    vocab = pq.read_table(status.vocab).to_pylist()
    words = [row["word"] for row in vocab]
    lines = [
        (row["document_number"], [words[n] for n in row["word_ids"]])
        for row in pq.read_table(status.shards).to_pylist()
    ]
    tfidf = [
        (
            row["document"],
            dict(zip([words[n] for n in row["word_ids"]], row["weights"], strict=True)),
        )
        for row in pq.read_table(status.tfidf).to_pylist()
    ]
    return vocab, lines, tfidf


def assert_statistics(status, documents, min_count, subsample=1e-4):
    """Compare the vocabulary and the shards with values computed from `documents`."""
    vocab, lines, tfidf = read_prepared_corpus(status)
    counts = Counter(word for document in documents for word in document)
    words = sorted((w for w in counts if counts[w] >= min_count), key=lambda w: (-counts[w], w))
    total, df = sum(counts[w] for w in words), Counter(w for d in documents for w in set(d))
    idf = {w: math.log(len(documents) / (1 + df[w])) for w in words}
    assert (status.documents, status.tokens - status.joined_tokens) == (
        len(documents),
        counts.total(),
    )
    assert vocab == [
        {
            "word": w,
            "count": counts[w],
            "frequency": pytest.approx(counts[w] / total),
            "discard_probability": pytest.approx(
                max(0, 1 - math.sqrt(subsample * total / counts[w]))
            ),
            "document_frequency": df[w],
            "idf": pytest.approx(idf[w]),
        }
        for w in words
    ]
    decoded = [[] for _ in documents]
    for number, line in lines:
        decoded[number] += line
    assert decoded == [[w for w in document if w in idf] for document in documents]
    for document, (_, row) in zip(documents, tfidf, strict=True):
        weights = {w: n * idf[w] for w, n in Counter(document).items() if idf.get(w, 0) > 0}
        norm = math.hypot(*weights.values())
        assert row == pytest.approx({w: value / norm for w, value in weights.items()}, abs=1e-6)
        assert list(row) == sorted(row, key=words.index)


def write_corpus_file(path, documents, rng):
    """Write `documents` in the format of `path`, with random blank rows. Return their ids."""
    texts = []
    for document in documents:
        texts += [""] * rng.randrange(2) + [" ".join(document)]
    suffix, line_end = path.name.split(".")[1], rng.choice(["\n", "\r\n", "\r"])
    if suffix == "parquet":
        pq.write_table(pa.table({"text": texts}), path, row_group_size=3)
    else:
        sink = io.StringIO()
        if suffix in ("csv", "tsv"):
            writer = csv.writer(
                sink, delimiter="," if suffix == "csv" else "\t", lineterminator=line_end
            )
            writer.writerows([("n", "text"), *enumerate(texts)])
        else:
            sink.write(
                line_end.join(json.dumps({"text": t}) if suffix == "jsonl" else t for t in texts)
            )
        with pa.output_stream(str(path)) as file:
            file.write(sink.getvalue().encode())
    first_line = 2 if suffix in ("csv", "tsv") else 1
    return [f"{path}:{line}" for line, text in enumerate(texts, first_line) if text]


def write_corpus_files(directory, documents, file_count, rng):
    """Split `documents` among files of random formats. Return their ids."""
    directory.mkdir()
    boundaries = [0, *sorted(rng.sample(range(1, len(documents)), file_count - 1)), len(documents)]
    paths = [directory / f"{index:03d}.{rng.choice(SUFFIXES)}" for index in range(file_count)]
    return [
        name
        for path, start, stop in zip(paths, boundaries, boundaries[1:], strict=False)
        for name in write_corpus_file(path, documents[start:stop], rng)
    ]


def read_prepared_files(status):
    """Return the bytes of every file in the prepared directory, including the manifest."""
    return read_directory_files(Path(status.vocab).parent)


def reduce_size_limits(monkeypatch, chunk_bytes=300):
    """Lower the size limits so that kilobytes exercise the code paths that gigabytes do."""
    monkeypatch.setattr(records, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(splits, "SPLIT_BYTES", 2000)
    monkeypatch.setattr(splits, "BUNDLE_BYTES", 2 * chunk_bytes)
    monkeypatch.setattr(shards, "ROW_GROUP_TOKENS", 40)
    monkeypatch.setattr(shards, "_SHARD_TOKEN_RANGE", (500, 500))
    monkeypatch.setattr(word_counts, "_MAX_BUFFERED_ROWS", 50)
    monkeypatch.setattr(phrase_scoring, "TASK_TOKENS", 1000)
    monkeypatch.setattr(phrase_scoring, "PARTITION_TOKENS", 1500)
