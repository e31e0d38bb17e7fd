"""Training runs of the peer libraries. Those that several suites need are cached."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import fasttext
import numpy as np
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer

import lexmill
from benchmarks.bench import REFERENCE_CORPUS, THREAD_COUNT, Bench
from benchmarks.gensim_process import call_gensim
from benchmarks.timing import time_call

call_peer = functools.partial(call_gensim, Path(__file__).with_name("gensim_functions.py"))

_GENSIM_OPTIONS = {"sg": 1, "window": 5, "negative": 5, "sample": 1e-4, "workers": THREAD_COUNT}


class PeerRun(NamedTuple):
    """A peer library's training time, and its model loaded into lexmill for scoring."""

    name: str
    seconds: float
    model: lexmill.Model


def write_token_file(bench: Bench, corpus: str) -> str:
    """Write lexmill's tokens of `corpus`, rare ones included, as plain text. Return the path."""
    if not (path := bench.work_directory / "corpora" / f"{corpus}.txt").exists():
        run_directory = bench.work_directory / f"{corpus}-tokens"
        status = lexmill.prepare(
            bench.get_corpus_path(corpus), run_directory, settings={"vocab.min_count": 1}
        )
        words = np.array(pq.read_table(status.vocab)["word"].to_pylist(), object)
        lines = pq.read_table(status.shards)["word_ids"].to_numpy()
        path.write_text("".join(" ".join(words[ids]) + "\n" for ids in lines), "utf-8")
    return str(path)


@functools.cache
def train_gensim_word2vec(
    bench: Bench, corpus: str = REFERENCE_CORPUS, **options: float
) -> PeerRun:
    """Train gensim's `Word2Vec`; `options` override the skip-gram settings in `_GENSIM_OPTIONS`."""
    seconds, embeddings = call_peer(
        "train_word2vec", write_token_file(bench, corpus), **_GENSIM_OPTIONS | options
    )
    return PeerRun("gensim", seconds, lexmill.Model(*embeddings))


def train_gensim_fasttext(bench: Bench) -> PeerRun:
    """Train gensim's `FastText` on the reference corpus."""
    path = str(bench.work_directory / "gensim.bin")
    seconds = call_peer(
        "train_fasttext", write_token_file(bench, REFERENCE_CORPUS), path, **_GENSIM_OPTIONS
    )
    return PeerRun("gensim FastText", seconds, lexmill.load(path))


def train_native_fasttext(bench: Bench, corpus: str) -> PeerRun:
    """Train fastText at its defaults. The time includes counting the words."""
    corpus_path, path = write_token_file(bench, corpus), str(bench.work_directory / f"{corpus}.bin")
    seconds, model = time_call(
        lambda: fasttext.train_unsupervised(corpus_path, thread=THREAD_COUNT, verbose=0)
    )
    model.save_model(path)
    return PeerRun("fastText", seconds, lexmill.load(path))


@functools.cache
def fit_sklearn_tfidf(bench: Bench, corpus: str) -> tuple[float, Any, Any]:
    """Fit `TfidfVectorizer` on strings in memory. Return the seconds, it and its matrix."""
    vectorizer, texts = (
        TfidfVectorizer(token_pattern=r"\w+", dtype=np.float32),
        bench.read_texts(corpus),
    )
    seconds, matrix = time_call(lambda: vectorizer.fit_transform(texts))
    return seconds, vectorizer, matrix
