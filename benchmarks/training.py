"""Training times, against gensim's and fastText's."""

import re
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
from numba.core.codegen import get_host_cpu_features

import lexmill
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
from benchmarks.timing import time_call

_GENSIM_OPTION_NAMES = {"dim": "vector_size", "negatives": "negative"}
_SHORT_RUN = {"epochs": 3}  # on the small corpus
_MILLION_WORD_CORPUS = "million-words"


def time_skipgram(bench: Bench) -> Iterator[Timing]:
    """Time skip-gram against gensim: at the defaults, without AVX-512, and at dimension 300."""
    peer = peers.train_gensim_word2vec(bench)
    yield _time_against_peer(bench, "Skip-gram", peer, {}, repeat_count=3)
    if "+avx512f" in get_host_cpu_features():
        yield _build_scored_timing(
            bench, "Skip-gram, our AVX-512 off", peer, *_train_without_avx512(bench)
        )
    # Five of gensim's epochs would take minutes, and it has no fixed costs to amortize.
    bench.compile_kernels(wide := {"train.dim": 300})
    seconds = (bench.run_training(REFERENCE_CORPUS, wide).seconds["train"] or 0) / 5
    peer_seconds = peers.train_gensim_word2vec(bench, vector_size=300, epochs=1).seconds
    yield Timing("Skip-gram, dimension 300, for each epoch", seconds, "gensim", peer_seconds)


def time_fast_preset(bench: Bench) -> Iterator[Timing]:
    """Time `--config fast` against gensim's skip-gram."""
    yield _time_against_peer(
        bench,
        "`fast`, against skip-gram",
        peers.train_gensim_word2vec(bench),
        {},
        "fast",
        repeat_count=3,
    )


def time_cbow(bench: Bench) -> Iterator[Timing]:
    """Time CBOW against gensim's."""
    peer = peers.train_gensim_word2vec(bench, sg=0, alpha=0.05)
    yield _time_against_peer(bench, "CBOW", peer, {"train.model": "cbow"}, repeat_count=3)


def time_subwords(bench: Bench) -> Iterator[Timing]:
    """Time skip-gram with subwords against gensim's FastText."""
    yield _time_against_peer(
        bench, "Subwords", peers.train_gensim_fasttext(bench), {"train.subwords": True}
    )


def time_best_preset(bench: Bench) -> Iterator[Timing]:
    """Time `--config best` from the raw text, since fastText's time includes counting words."""
    peer = peers.train_native_fasttext(bench, REFERENCE_CORPUS)
    bench.compile_kernels({}, "best")
    bench.clear_path(REFERENCE_CORPUS)
    seconds, model = time_call(lambda: bench.train_model(REFERENCE_CORPUS, {}, "best"))
    yield _build_scored_timing(bench, "`best`, the whole run", peer, seconds, model)


def time_other_workloads(bench: Bench) -> Iterator[Timing]:
    """Time skip-gram on workloads that it was not tuned on. Short runs favour gensim a little."""
    _write_million_word_corpus(bench)
    for job, corpus, options in (
        ("Dimension 50", SMALL_CORPUS, _SHORT_RUN | {"dim": 50}),
        ("15 negatives", SMALL_CORPUS, _SHORT_RUN | {"negatives": 15}),
        ("Window 10", SMALL_CORPUS, _SHORT_RUN | {"window": 10}),
        ("Korean", KOREAN_CORPUS, {"epochs": 1}),
        ("German", GERMAN_CORPUS, {"epochs": 1}),
        ("A million words", _MILLION_WORD_CORPUS, {"epochs": 1}),
    ):
        peer_options = {_GENSIM_OPTION_NAMES.get(key, key): value for key, value in options.items()}
        settings = {f"train.{key}": value for key, value in options.items()}
        yield _time_against_peer(
            bench,
            job,
            peers.train_gensim_word2vec(bench, corpus, **peer_options),
            settings,
            corpus=corpus,
        )


def time_region_models(bench: Bench) -> Iterator[Timing]:
    """Time Gaussians, mixtures and boxes against gensim's skip-gram with as many parameters."""
    diagonal = {"train.dim": 50, "gaussian.covariance": "diagonal"}
    for job, model, settings, dim in (
        ("Gaussians", "gaussian", {}, 100),
        ("Diagonal Gaussians, dimension 50", "gaussian", diagonal, 100),
        # The run has 1/20 of the reference run's tokens, so the split threshold is scaled too.
        ("Mixtures", "mixture", {"mixture.split_after": 20}, 200),
        ("Boxes", "box", {}, 48),
    ):
        peer = peers.train_gensim_word2vec(bench, SMALL_CORPUS, vector_size=dim, **_SHORT_RUN)
        run_settings = settings | {"train.model": model, "train.epochs": _SHORT_RUN["epochs"]}
        peer = peer._replace(name=f"gensim, dimension {dim}")
        yield _time_against_peer(bench, job, peer, run_settings, corpus=SMALL_CORPUS)


def _time_against_peer(
    bench: Bench,
    job: str,
    peer: peers.PeerRun,
    settings: dict[str, Any],
    config: str | None = None,
    corpus: str = REFERENCE_CORPUS,
    repeat_count: int = 1,
) -> Timing:
    """Time the training stage, once compiled. Only runs on the reference corpus are scored."""
    bench.compile_kernels(settings, config)
    seconds = median(
        bench.run_training(corpus, settings, config).seconds["train"] or 0
        for _ in range(repeat_count)
    )
    if corpus != REFERENCE_CORPUS:
        return Timing(job, seconds, peer.name, peer.seconds)
    return _build_scored_timing(
        bench, job, peer, seconds, lexmill.load(bench.work_directory / corpus)
    )


def _build_scored_timing(
    bench: Bench, job: str, peer: peers.PeerRun, seconds: float, model: lexmill.Model
) -> Timing:
    """Return a `Timing` that includes the evaluation scores of `model` and of the peer's model."""
    scores = (", ".join(bench.format_scores(trained)) for trained in (peer.model, model))
    return Timing(job, seconds, peer.name, peer.seconds, *scores)


def _train_without_avx512(bench: Bench) -> tuple[float, lexmill.Model]:
    """Return the training seconds and the model. A subprocess lets Numba target AVX2."""
    features = re.sub(r"\+(?=avx512|avx10|amx|evex)", "-", get_host_cpu_features())
    for corpus in (SMALL_CORPUS, REFERENCE_CORPUS):  # the first compiles
        run_directory = bench.clear_path("avx2")
        measure_command(
            "run",
            bench.get_corpus_path(corpus),
            "--out",
            run_directory,
            NUMBA_CPU_FEATURES=features,
        )
    return lexmill.status(run_directory).seconds["train"] or 0, lexmill.load(run_directory)


def _write_million_word_corpus(bench: Bench, word_count: int = 10**6) -> None:
    """Write a corpus with each word five times, and as many tokens again by Zipf's law."""
    rng = np.random.default_rng(0)
    ids = np.append(
        np.arange(5 * word_count) // 5, (word_count ** rng.random(5 * word_count)).astype(int)
    )
    lines = rng.permutation(ids).reshape(-1, 50).tolist()
    text = "".join(" ".join(map("w{}".format, line)) + "\n" for line in lines)
    (bench.work_directory / "corpora" / f"{_MILLION_WORD_CORPUS}.txt").write_text(text)
