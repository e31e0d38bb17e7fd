"""The quality of the presets, of subwords and of the Korean settings."""

import lexmill
from benchmarks import peers
from benchmarks.bench import (
    GERMAN_CORPUS,
    KOREAN_CORPUS,
    REFERENCE_CORPUS,
    Bench,
    print_header,
    print_row,
    score_analogies,
    score_similarity,
)


def compare_presets(bench: Bench) -> None:
    """Print the scores of the presets `fast` and `best`, for three seeds."""
    print_header("Seeds 1, 2 and 3", "Google analogies", "WordSim-353", "Rare Words")
    for preset in ("fast", "best"):
        runs = [
            bench.format_scores(bench.train_model(REFERENCE_CORPUS, {"train.seed": n}, preset))
            for n in (1, 2, 3)
        ]
        print_row(f"`{preset}`", *map(", ".join, zip(*runs, strict=True)))


def measure_rare_words(bench: Bench) -> None:
    """Print word similarity scores with and without subwords, in three languages."""
    print_header("Spearman over all pairs", "Skip-gram", "Subwords")
    for corpus, name in (
        (REFERENCE_CORPUS, "rare"),
        (GERMAN_CORPUS, "gur350"),
        (KOREAN_CORPUS, "ko-wordsim"),
    ):
        cells = []
        for settings in ({}, {"train.subwords": True}):
            score = score_similarity(
                bench.train_model(corpus, settings), bench.get_dataset_path(name)
            )
            cells.append(f"{score['spearman_all']:.3f} ({score['coverage']:.0%} covered)")
        print_row(f"{bench.get_dataset_path(name).name} on {corpus}", *cells)


def compare_korean_presets(bench: Bench) -> None:
    """Score the Korean presets and fastText on alternate lines of each set; the rest tuned them."""
    questions, pairs = (
        bench.work_directory / "ko-questions.txt",
        bench.work_directory / "ko-pairs.csv",
    )
    lines = bench.get_dataset_path("ko-analogy").read_text("utf-8").splitlines(keepends=True)
    questions.write_text("".join(q for n, q in enumerate(lines) if n % 2 or q[0] == ":"), "utf-8")
    lines = bench.get_dataset_path("ko-wordsim").read_text("utf-8").splitlines(keepends=True)
    pairs.write_text("".join(lines[::2]), "utf-8")

    def print_scores(title: str, model: lexmill.Model) -> None:
        scores = [score_analogies(model, questions, limit) for limit in (30_000, len(model))]
        cells = [f"{s['correct']} of {s['answered']:,} ({s['accuracy']:.1%})" for s in scores]
        print_row(title, *cells, f"{score_similarity(model, pairs)['spearman_all']:.3f}")

    print_header("Model", "Analogies, 30,000 words", "Analogies, all words", "WordSim-353")
    print_scores("fastText's defaults", peers.train_native_fasttext(bench, KOREAN_CORPUS).model)
    for preset in ("korean-jamo", "korean"):
        print_scores(f"`{preset}`", bench.train_model(KOREAN_CORPUS, {}, preset))
