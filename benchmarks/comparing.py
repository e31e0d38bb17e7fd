"""`diff` on real text with injected changes of meaning, and `align` from English to German."""

import re
from pathlib import Path

import numpy as np

import lexmill
from benchmarks.bench import (
    COMMON_SETTINGS,
    GERMAN_CORPUS,
    REFERENCE_CORPUS,
    Bench,
    print_header,
    print_row,
)
from benchmarks.timing import time_call
from lexmill.numerics.procrustes import fit_rotation
from lexmill.numerics.top_k import normalize_rows

DICTIONARY_PATH = Path(__file__).parent / "data" / "en-de.tsv"
# In the added documents, each key is replaced by its value.
REPLACEMENTS = {
    "century": "carrot",
    "university": "pillow",
    "music": "lemon",
    "law": "volcano",
    "government": "banana",
    "water": "hammer",
    "city": "violin",
    "system": "tiger",
    "language": "whale",
    "number": "castle",
    "world": "guitar",
    "war": "apple",
}


def measure_drift_detection(bench: Bench) -> None:
    """Add 1% more documents with `REPLACEMENTS`, and print how `diff` ranks the changed words."""
    documents = bench.read_texts(REFERENCE_CORPUS)
    pattern = re.compile(rf"\b({'|'.join(REPLACEMENTS)})\b", re.IGNORECASE | re.ASCII)
    added = [
        pattern.sub(lambda match: REPLACEMENTS[match[0].lower()], d) for d in documents[50::100]
    ]
    del documents[50::100]

    def train_model(name: str, texts: list[str], seed: int) -> lexmill.Model:
        lexmill.run(
            texts, bench.work_directory / name, settings=COMMON_SETTINGS | {"train.seed": seed}
        )
        return lexmill.load(bench.work_directory / name)

    baseline, reseeded = (
        train_model("drift-before", documents, 1),
        train_model("drift-before", documents, 2),
    )
    updated = train_model("drift-after", documents + added, 1)
    words = list(REPLACEMENTS.values())
    ranks = [
        _format_ranks(words, _rank_by_diff(before, updated)) for before in (baseline, reseeded)
    ]
    print_header("Word", "Count", "Added", "Rank", "Rank, other seed", "Rank by cosine")
    ranks.append(_format_ranks(words, _rank_by_cosine(baseline, updated)))
    for word, *word_ranks in zip(words, *ranks, strict=True):
        old_count, new_count = (model.get_vecattr(word, "count") for model in (baseline, updated))
        print_row(word, old_count, new_count - old_count, *word_ranks)
    print_header("Second model", "Cosine", "Noise", "Words above it", "Highest scores", "Seconds")
    for title, other in (("1% more documents", updated), ("Another seed", reseeded)):
        seconds, result = time_call(lambda: lexmill.diff(baseline, other, 100))  # noqa: B023
        above_noise_count = sum(move.score > result.noise for move in result.moved)
        highest = ", ".join(f"{move.word} {move.score:.1f}" for move in result.moved[:10])
        print_row(
            title,
            f"{result.cosine:.3f}",
            f"{result.noise:.1f}",
            above_noise_count,
            highest,
            f"{seconds:.1f}",
        )


def measure_translation(bench: Bench) -> None:
    """Align an English and a German model, and print the precision on held-out dictionary pairs."""
    english = lexmill.load(bench.reference_model_directory)
    german = bench.train_model(GERMAN_CORPUS, {})
    seconds, result = time_call(lambda: lexmill.align(english, german, DICTIONARY_PATH))
    print_header("Pairs", "Held-out words", "Precision at 1", "At 10", "Seconds")
    precisions = (f"{value:.1%}" for value in (result.precision_at_1, result.precision_at_10))
    print_row(result.pairs, result.tested, *precisions, f"{seconds:.1f}")


def _rank_by_diff(before: lexmill.Model, after: lexmill.Model) -> list[str]:
    """Return the 1,000 most changed words according to `lexmill.diff`."""
    return [move.word for move in lexmill.diff(before, after, 1000).moved]


def _rank_by_cosine(before: lexmill.Model, after: lexmill.Model) -> list[str]:
    """Return the shared words by ascending cosine after Procrustes alignment, as a baseline."""
    rotation = fit_rotation(before.index_to_key, before.vectors, after.index_to_key, after.vectors)
    assert rotation is not None
    words = [word for word in before if word in after.key_to_index]
    cosines = (normalize_rows(before[words] @ rotation) * normalize_rows(after[words])).sum(1)
    return [words[index] for index in np.argsort(cosines)]


def _format_ranks(injected: list[str], ranking: list[str]) -> list[str]:
    """Return each injected word's rank in `ranking`, not counting the other injected words."""
    other_counts = np.cumsum([word not in injected for word in ranking])
    return [f"{other_counts[ranking.index(w)] + 1:,}" if w in ranking else "-" for w in injected]
