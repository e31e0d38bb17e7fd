"""Ten nightly runs of `train.init_from`: what the model retains, and what new words learn.

The documents are split at random into a base corpus and ten increments, each 1% of its size. In
every increment, some words of the base model that occur 5 to 30 times are replaced by aliases. An
alias is a new word whose correct vector is known, so the rank of the original among its nearest
neighbours measures the vectors of new words.
"""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import lexmill
from benchmarks.bench import (
    REFERENCE_CORPUS,
    THREAD_COUNT,
    Bench,
    print_header,
    print_row,
    score_analogies,
    score_similarity,
)

NIGHT_COUNT = 10
_ALIASES_PER_NIGHT = 30
_WORD_PATTERN = re.compile(r"\w+")
_COMMON_SETTINGS = {"run.threads": THREAD_COUNT, "report.max_words": 0}


def measure_warm_start(bench: Bench) -> None:
    """Print one row of `measure_nights` for each model kind and update strategy."""
    print_header(
        "Model, and each night's corpus",
        "Google analogies, before and after",
        "MEN, before and after",
        "New words: median rank of the original",
        "In the top 10",
    )
    measure_nights(bench, "Skip-gram, new text", {})
    measure_nights(bench, "Skip-gram, all text", {}, is_cumulative=True)
    measure_nights(bench, "Skip-gram from a word2vec file, new text", {}, is_foreign=True)
    measure_nights(bench, "CBOW, new text", {"train.model": "cbow"})
    measure_nights(bench, "Subwords, new text", {"train.subwords": True})


def measure_nights(
    bench: Bench,
    title: str,
    settings: dict[str, Any],
    *,
    is_cumulative: bool = False,
    is_foreign: bool = False,
    corpus: str = REFERENCE_CORPUS,
) -> None:
    """Train a base model, warm-start it on each increment, and print one row of scores.

    `is_cumulative` trains on all text so far. `is_foreign` starts from a word2vec export.
    """
    directory, settings = bench.clear_path("warm-start"), _COMMON_SETTINGS | settings
    directory.mkdir(parents=True)
    texts = np.array([record["text"].lower() for record in bench.read_records(corpus)], object)
    document_nights = np.random.default_rng(0).integers(100 + NIGHT_COUNT, size=len(texts))
    files = [_write_corpus(directory / "base.jsonl", texts[document_nights >= NIGHT_COUNT])]
    init_from, output_directory = directory / "base", directory / "nightly"
    lexmill.run(files, init_from, settings=settings)
    before = lexmill.load(init_from)
    if is_foreign:
        lexmill.export(before, init_from := directory / "base.vec", "word2vec")
    aliases: dict[str, str] = {}
    for night in range(NIGHT_COUNT):
        renamed = _insert_aliases(texts[document_nights == night].tolist(), before, aliases)
        files.append(_write_corpus(directory / f"night-{night}.jsonl", renamed))
        night_settings = settings | {"train.init_from": init_from}
        lexmill.run(files if is_cumulative else files[-1:], output_directory, None, night_settings)
        init_from = output_directory
    after = lexmill.load(output_directory)
    google = (
        score_analogies(model, bench.get_dataset_path("google"))["accuracy"]
        for model in (before, after)
    )
    men = (
        score_similarity(model, bench.get_dataset_path("men"))["spearman"]
        for model in (before, after)
    )
    ranks = _rank_originals(after, before.index_to_key, aliases)
    print_row(
        title,
        " → ".join(f"{accuracy:.1%}" for accuracy in google),
        " → ".join(f"{spearman:.3f}" for spearman in men),
        f"{np.median(ranks):,.0f} of {len(before):,}",
        f"{np.mean(ranks <= 10):.0%} of {len(ranks)}",
    )
    shutil.rmtree(directory)


def _write_corpus(path: Path, texts: Iterable[str]) -> Path:
    """Write `texts` as JSON Lines, and return `path`."""
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def _insert_aliases(texts: list[str], model: lexmill.Model, aliases: dict[str, str]) -> list[str]:
    """Replace some more words by random letters, and add them to `aliases`."""
    counts, rng = (
        Counter(_WORD_PATTERN.findall(" ".join(texts))),
        np.random.default_rng(len(aliases)),
    )
    candidates = [
        word
        for word, count in counts.items()
        if 5 <= count <= 30 and word.isalpha() and word not in aliases and model.has_index_for(word)
    ]
    chosen = {
        str(word): "".join(map(chr, rng.integers(ord("a"), ord("z") + 1, 10)))
        for word in rng.permutation(candidates)[:_ALIASES_PER_NIGHT]
    }
    aliases.update(chosen)
    return [_WORD_PATTERN.sub(lambda match: chosen.get(match[0], match[0]), text) for text in texts]


def _rank_originals(model: lexmill.Model, words: list[str], aliases: dict[str, str]) -> Any:
    """Return the rank of each alias's original among `words`, by cosine, from 1."""
    vectors = model.get_normed_vectors()[[model.get_index(word) for word in words]]
    scores = model[list(aliases.values())] @ vectors.T
    original_scores = scores[np.arange(len(aliases)), [words.index(word) for word in aliases]]
    return (scores > original_scores[:, None]).sum(1) + 1
