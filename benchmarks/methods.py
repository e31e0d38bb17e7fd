"""Training time and quality for each loss, subsampling threshold and n-gram range."""

from typing import Any

import lexmill
from benchmarks.bench import (
    CORPORA,
    SMALL_CORPUS,
    Bench,
    print_header,
    print_row,
    score_analogies,
    score_similarity,
)

_COLUMNS = ("Seconds", "Semantic", "Syntactic", "WordSim-353")


def compare_losses(bench: Bench) -> None:
    """Print time and scores for each `train.loss`, on a vocabulary small enough for the softmax."""
    print_header("Loss, on 2,000 words and one thread", *_COLUMNS)
    for loss in ("negative", "nce", "softmax"):
        settings = {"train.loss": loss, "vocab.max_size": 2000, "run.threads": 1}
        _train_and_print_scores(bench, loss, settings | {"train.parts": 1, "train.epochs": 2})


def compare_subsampling(bench: Bench) -> None:
    """Print time and scores for several subsampling thresholds and both rules."""
    print_header("Subsampling", *_COLUMNS)
    for threshold, rule in ((0, "paper"), (1e-3, "paper"), (1e-4, "word2vec"), (1e-4, "paper")):
        title = f"t = {threshold:g}, `{rule}`" if threshold else "none"
        _train_and_print_scores(
            bench, title, {"vocab.subsample": threshold, "vocab.subsample_rule": rule}
        )


def compare_ngram_lengths(bench: Bench) -> None:
    """Print time and scores for several ranges of n-gram lengths."""
    print_header("N-grams", *_COLUMNS)
    _train_and_print_scores(bench, "none", {})
    for min_n, max_n in ((2, 3), (3, 4), (3, 6), (5, 6)):
        settings = {"train.subwords": True, "train.min_n": min_n, "train.max_n": max_n}
        _train_and_print_scores(bench, f"{min_n} to {max_n}", settings)


def measure_stability(bench: Bench) -> None:
    """Print whether the loss decreases on every corpus. A run that diverges stops the benchmark."""
    print_header("Corpus", "Model", "Last epoch's loss, seeds 1 to 3", "Decreased in every epoch")
    for corpus in CORPORA:
        for model, subwords in (("cbow", False), ("skipgram", True), ("cbow", True)):
            settings = {"train.model": model, "train.subwords": subwords}
            settings["vocab.subsample_rule"] = "paper"
            runs = [
                bench.run_training(corpus, settings | {"train.seed": n}).losses for n in (1, 2, 3)
            ]
            is_decreasing = all(run == sorted(filter(None, run), reverse=True) for run in runs)
            final_losses = ", ".join(f"{run[-1]:.3f}" for run in runs)
            print_row(
                corpus,
                model + " with subwords" * subwords,
                final_losses,
                "yes" if is_decreasing else "no",
            )


def _train_and_print_scores(bench: Bench, title: str, settings: dict[str, Any]) -> None:
    """Train on the small corpus, and print one row with the `_COLUMNS`."""
    bench.compile_kernels(settings | {"train.window": 1, "vocab.subsample": 1e-5})
    status = bench.run_training(SMALL_CORPUS, settings)
    model = lexmill.load(status.model or "")
    sections = score_analogies(model, bench.get_dataset_path("google"))["sections"]
    cells = []
    for is_syntactic in (False, True):
        selected = [
            score for name, score in sections.items() if name.startswith("gram") == is_syntactic
        ]
        correct, answered = (
            sum(score[key] for score in selected) for key in ("correct", "answered")
        )
        cells.append(f"{correct / answered:.1%} of {answered:,}")
    spearman = score_similarity(model, bench.get_dataset_path("wordsim"))["spearman_known"]
    print_row(title, f"{status.seconds['train']:.1f}", *cells, f"{spearman:.3f}")
