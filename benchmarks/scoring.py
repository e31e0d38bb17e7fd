"""Analogy evaluation over a million words, and the results of the bias audit."""

import tracemalloc

import numpy as np
from sklearn.cluster import KMeans

import lexmill
from benchmarks.bench import Bench, print_header, print_row, score_analogies
from benchmarks.timing import time_call

MILLION = 1_000_000


def measure_large_scoring(bench: Bench) -> None:
    """Print the time and peak memory of Google's analogies over a million words."""
    model, google = (
        _pad_to_million_words(lexmill.load(bench.reference_model_directory)),
        bench.get_dataset_path("google"),
    )
    seconds, _ = time_call(lambda: score_analogies(model, google, MILLION))
    tracemalloc.start()
    score_analogies(model, google, MILLION)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print_header("Words", "Seconds", "Peak MB, excluding the model")
    print_row(f"{len(model):,}", f"{seconds:.1f}", f"{peak:.0f}")


def _pad_to_million_words(model: lexmill.Model) -> lexmill.Model:
    """Append noisy copies of rare words, so that the added vectors are as dense as real ones."""
    rng, added_count = np.random.default_rng(0), MILLION - len(model)
    copies = model.vectors[rng.integers(len(model) // 2, len(model), added_count)]
    copies += rng.standard_normal(copies.shape, np.float32) * copies.std() / 2
    words = model.index_to_key + [f"copy_{number}" for number in range(added_count)]
    return lexmill.Model(words, np.vstack([model.vectors, copies]), tokenizer=model.tokenizer)


def measure_bias(bench: Bench) -> None:
    """Print occupations' gender bias against census shares, and the effect of `debias`."""
    model, directory = (
        lexmill.load(bench.reference_model_directory),
        bench.data_directory / "eval/en/bias",
    )
    garg_path = directory / "garg2018"
    result = lexmill.bias(model, garg_path, top=500)["tests"][garg_path.name]
    print(f"\nCorrelation with women's share: {result['shares']}")
    print_header("Occupation", "Lean", "Women")
    for occupation in (occupation for occupation in result["words"] if "share" in occupation):
        print_row(occupation["word"], f"{occupation['lean']:+.3f}", f"{occupation['share']:.0%}")
    words = [entry["word"] for side in result["furthest"].values() for entry in side]
    print_header("Model", "Google", "Largest lean", "Census r", "WEAT 6, 7, 8", "k-means accuracy")
    for title, scored_model in (
        ("As trained", model),
        ("Debiased", lexmill.debias(model, garg_path)),
    ):
        tests = lexmill.bias(scored_model, [garg_path, directory / "weat"])["tests"]
        unit_vectors = np.array([scored_model.get_vector(word, norm=True) for word in words])
        agreement = np.mean(
            KMeans(2, n_init=5, random_state=0).fit_predict(unit_vectors) == np.arange(1000) // 500
        )
        print_row(
            title,
            f"{score_analogies(scored_model, bench.get_dataset_path('google'))['accuracy']:.1%}",
            f"{max(abs(word['lean']) for word in tests[garg_path.name]['words']):.3f}",
            f"{tests[garg_path.name]['shares']['pearson']:.2f}",
            ", ".join(f"{tests[f'weat{n}']['weat']['effect_size']:.2f}" for n in (6, 7, 8)),
            f"{max(agreement, 1 - agreement):.0%}",
        )
