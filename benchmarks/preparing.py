"""The times of `prepare`, against scikit-learn's TF-IDF and gensim's phrases."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import peers
from benchmarks.bench import (
    GERMAN_CORPUS,
    KOREAN_CORPUS,
    REFERENCE_CORPUS,
    SMALL_CORPUS,
    Bench,
    Timing,
    measure_command,
)

_FILE_COUNT = 10_000


def time_prepare(bench: Bench) -> Iterator[Timing]:
    """Time `lexmill prepare` on the reference corpus, against `TfidfVectorizer`."""
    bench.compile_kernels({})
    seconds = _time_prepare_command(bench, bench.get_corpus_path(REFERENCE_CORPUS))
    yield Timing(
        "Raw JSON Lines to TF-IDF",
        seconds,
        "scikit-learn",
        peers.fit_sklearn_tfidf(bench, REFERENCE_CORPUS)[0],
    )


def time_corpus_formats(bench: Bench) -> Iterator[Timing]:
    """Time `lexmill prepare` on the same text in each input format."""
    directory, table = (
        bench.clear_path("formats"),
        pa.Table.from_pylist(bench.read_records(GERMAN_CORPUS)),
    )
    texts = table["text"].to_pylist()
    (directory / "many").mkdir(parents=True)
    for index in range(_FILE_COUNT):
        (directory / "many" / f"{index}.txt").write_text(
            "\n".join(texts[index::_FILE_COUNT]), "utf-8"
        )
    (directory / "lines.txt").write_text("\n".join(texts), "utf-8")
    (directory / "line.txt").write_text(" ".join(texts).replace("\n", " "), "utf-8")
    (directory / "wide.txt").write_text("\n".join(texts), "utf-16")
    pyarrow.csv.write_csv(table, directory / "table.csv")
    pq.write_table(table, directory / "table.parquet")
    bench.compile_kernels({})
    for job, corpus in {
        "JSON Lines, Zstandard": bench.get_corpus_path(GERMAN_CORPUS),
        "Parquet": directory / "table.parquet",
        "CSV": directory / "table.csv",
        "Text": directory / "lines.txt",
        "Text, UTF-16": directory / "wide.txt",
        "Text, one line": directory / "line.txt",
        f"Text, {_FILE_COUNT:,} files": directory / "many",
    }.items():
        yield Timing(
            job,
            _time_prepare_command(bench, corpus),
            "scikit-learn",
            peers.fit_sklearn_tfidf(bench, GERMAN_CORPUS)[0],
        )
    bench.clear_path("formats")


def time_phrases(bench: Bench) -> Iterator[Timing]:
    """Time `prepare` with phrases from raw text, against gensim on tokens in memory."""
    _time_prepare_command(
        bench, bench.get_corpus_path(SMALL_CORPUS), option := "--set=phrases.passes=1"
    )  # to compile
    seconds = _time_prepare_command(bench, bench.get_corpus_path(KOREAN_CORPUS), option)
    gensim_seconds = peers.call_peer("time_phrases", peers.write_token_file(bench, KOREAN_CORPUS))
    yield Timing("One pass, learned and applied", seconds, "gensim", gensim_seconds)


def _time_prepare_command(bench: Bench, corpus: Path, *options: str) -> float:
    """Return the wall seconds of `lexmill prepare` into an empty directory."""
    return measure_command("prepare", corpus, "--out", bench.clear_path("prepared"), *options)[0]
