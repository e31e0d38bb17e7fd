"""The times of using a model: queries, export and import, evaluation and start-up."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

import fasttext
import numpy as np

import lexmill
from benchmarks import peers
from benchmarks.bench import (
    REFERENCE_CORPUS,
    SMALL_CORPUS,
    Bench,
    Timing,
    compare_times,
    get_size_megabytes,
    measure_command,
    run_python,
    score_analogies,
)
from benchmarks.gensim_process import GENSIM_PYTHON
from benchmarks.timing import measure_median_seconds, time_call, time_method_calls
from lexmill.formats import Format

# The method, the number of calls, and a call's arguments from five random words.
_QUERIES: list[tuple[str, int, Callable[[list[str]], list[Any]]]] = [
    ("__getitem__", 100_000, lambda words: words[:1]),
    ("similarity", 100_000, lambda words: words[:2]),
    ("doesnt_match", 10_000, lambda words: [words]),
    ("most_similar_cosmul", 100, lambda words: [words[:2], words[2:3]]),
    ("most_similar", 1000, lambda words: words[:1]),
]


def time_queries(bench: Bench) -> Iterator[Timing]:
    """Time each of `_QUERIES`, and batched `neighbours`, against gensim's `KeyedVectors`."""
    model, embeddings = _load_model(bench)
    samples = np.random.default_rng(0).choice(model.index_to_key, (100_000, 5)).tolist()
    for method_name, call_count, get_arguments in _QUERIES:
        argument_lists = [get_arguments(words) for words in samples[:call_count]]
        seconds = time_method_calls(model, method_name, argument_lists)
        gensim_seconds = peers.call_peer("time_queries", embeddings, method_name, argument_lists)
        label = method_name.replace("__getitem__", "model[word]")
        yield Timing(f"{call_count:,} calls of `{label}`", seconds, "gensim", gensim_seconds)
    seconds = measure_median_seconds(
        lambda: model.neighbours([words[0] for words in samples[:call_count]])
    )
    job = f"{call_count:,} queries at once, by `neighbours`"
    yield Timing(job, seconds, "gensim", gensim_seconds)


def time_export_and_import(bench: Bench) -> Iterator[Timing]:
    """Time writing each export format, and reading those that gensim also supports."""
    model, embeddings = _load_model(bench)
    for format_name in get_args(Format):
        path = str(bench.work_directory / format_name)
        options = {"binary": format_name.endswith("binary"), "has_header": format_name != "glove"}
        export = partial(lexmill.export, model, path, format_name)
        if format_name.startswith(("word2vec", "glove")):
            seconds = measure_median_seconds(export)
            gensim_seconds = peers.call_peer("time_write", embeddings, path, **options)
            yield Timing(f"Write `{format_name}`", seconds, "gensim", gensim_seconds)
            seconds = measure_median_seconds(partial(lexmill.load, path))
            gensim_seconds = peers.call_peer("time_read", path, **options)
            yield Timing(f"Read `{format_name}`", seconds, "gensim", gensim_seconds)
        elif format_name != "fasttext":  # which has a suite of its own
            yield Timing(f"Write `{format_name}`", measure_median_seconds(export))


def time_fasttext_operations(bench: Bench) -> Iterator[Timing]:
    """Time `.bin` files, unknown words and text vectors. fastText loads our exported model."""
    directory = (
        bench.run_training(REFERENCE_CORPUS, {"train.subwords": True, "train.epochs": 1}).model
        or ""
    )
    model, path = lexmill.load(directory), str(bench.work_directory / "export.bin")
    seconds = measure_median_seconds(lambda: lexmill.export(model, path, "fasttext"))
    native_model = fasttext.load_model(path)
    yield Timing(
        "Write `.bin`",
        seconds,
        "fastText",
        measure_median_seconds(lambda: native_model.save_model(path)),
    )
    read = partial(fasttext.load_model, path)
    yield (
        read_timing := compare_times("Read `.bin`", partial(lexmill.load, path), "fastText", read)
    )
    sizes = (f"{size:.0f} MB" for size in (get_size_megabytes(path), get_size_megabytes(directory)))
    seconds = measure_median_seconds(lambda: lexmill.load(directory)["unknownish"])
    yield Timing(
        "Open a model in its own format", seconds, "fastText", read_timing.peer_seconds, *sizes
    )

    # A model caches the vectors of unknown words, so each call loads it again.
    unknown = [word + "ish" for word in model if word.isascii() and len(word) > 4][:50_000]
    peer_seconds = measure_median_seconds(lambda: list(map(native_model.get_word_vector, unknown)))
    seconds = measure_median_seconds(lambda: list(map(lexmill.load(directory).get_vector, unknown)))
    yield Timing(f"{len(unknown):,} unknown words, one by one", seconds, "fastText", peer_seconds)
    seconds = measure_median_seconds(lambda: lexmill.load(directory)[unknown])
    yield Timing(f"{len(unknown):,} unknown words at once", seconds, "fastText", peer_seconds)
    lines = (
        Path(peers.write_token_file(bench, REFERENCE_CORPUS))
        .read_text("utf-8")
        .splitlines()[:10_000]
    )
    peer_seconds = measure_median_seconds(
        lambda: list(map(native_model.get_sentence_vector, lines))
    )
    seconds = measure_median_seconds(lambda: lexmill.load(directory).text_vectors(lines))
    yield Timing(f"Vectors of {len(lines):,} paragraphs", seconds, "fastText", peer_seconds)


def time_analogy_scoring(bench: Bench) -> Iterator[Timing]:
    """Time Google's analogies against gensim. lexmill also computes 3CosMul and intervals."""
    (model, embeddings), google = _load_model(bench), bench.get_dataset_path("google")
    peer_seconds, correct_count = peers.call_peer("time_analogies", embeddings, str(google))
    seconds, score = time_call(lambda: score_analogies(model, google, len(model)))
    counts = (f"{count:,} correct" for count in (correct_count, score["correct"]))
    yield Timing("Google analogies over every word", seconds, "gensim", peer_seconds, *counts)


def time_startup(bench: Bench) -> Iterator[Timing]:
    """Time whole processes: `--help`, one query, and compilation with an empty cache."""
    yield Timing(
        "`lexmill --help`", measure_median_seconds(partial(run_python, "-m", "lexmill", "--help"))
    )
    gensim_path = str(bench.work_directory / "gensim.kv")
    peers.call_peer("save_keyed_vectors", _load_model(bench)[1], gensim_path)
    script = (
        "import gensim, sys; gensim.models.KeyedVectors.load(sys.argv[1], 'r').most_similar('war')"
    )
    call = partial(run_python, "-m", "lexmill", "similar", bench.reference_model_directory, "war")
    peer_call = partial(run_python, "-c", script, gensim_path, executable=str(GENSIM_PYTHON))
    yield compare_times("`lexmill similar`", call, "gensim", peer_call)
    arguments, cache_directory = (
        ("run", bench.get_corpus_path(SMALL_CORPUS), "--epochs=1"),
        str(bench.clear_path("compiled")),
    )
    cold_seconds, warm_seconds = (
        measure_command(
            *arguments, "--out", bench.clear_path("first"), NUMBA_CACHE_DIR=cache_directory
        )[0]
        for _ in range(2)
    )
    yield Timing("Compiling: a first run minus a second", cold_seconds - warm_seconds)


def _load_model(bench: Bench) -> tuple[lexmill.Model, tuple[list[str], Any]]:
    """Return the reference model, and its words and vectors for gensim's subprocess."""
    model = lexmill.load(bench.reference_model_directory)
    return model, (list(model.index_to_key), np.array(model.vectors))
