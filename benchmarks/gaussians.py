"""The quality of Gaussians and mixtures, against skip-gram and baselines."""

from functools import partial
from typing import Any

import numpy as np

import lexmill
from benchmarks.bench import REFERENCE_CORPUS, Bench, print_header, print_row
from lexmill.models.gaussian import compute_energy
from lexmill.numerics.top_k import normalize_rows

_DIAGONAL = {"train.model": "gaussian", "train.dim": 50, "gaussian.covariance": "diagonal"}
_MODELS: dict[str, tuple[dict[str, Any], str | None]] = {
    "Skip-gram": ({}, None),
    "Skip-gram, 10 epochs": ({"train.epochs": 10}, None),
    "Gaussian": ({"train.model": "gaussian"}, None),
    "Gaussian, diagonal, KL, 50 dimensions": (_DIAGONAL | {"gaussian.energy": "kl"}, None),
    "`--config gaussian`": ({}, "gaussian"),
    "Mixture": ({"train.model": "mixture"}, None),
    "`--config mixture`": ({}, "mixture"),
}
_COLUMNS = {
    "Baroni F1": ("baroni2012", "best_f1"),
    "Baroni AP": ("baroni2012", "average_precision"),
    "BLESS direction": ("bless", "direction"),
    "SCWS": ("ratings", "spearman"),
    "SCWS in context": ("ratings", "spearman_in_context"),
    "WordSim-353": ("wordsim353", "spearman"),
    "Google analogies": ("questions-words", "accuracy"),
}


def _score_by_frequency(model: Any, a: Any, b: Any) -> Any:
    """Score entailment from rows `a` to `b` as a Gaussian model does, with log count as breadth."""
    log_counts = np.log(model.counts)
    differences = (log_counts[b] - log_counts[a]) / np.cov(
        log_counts, aweights=model.counts**0.5
    ) ** 0.5
    cosines = (normalize_rows(model.vectors[a]) * normalize_rows(model.vectors[b])).sum(1)
    return cosines + 0.3 * np.tanh(differences)


def _score_by_divergence(model: Any, a: Any, b: Any) -> Any:
    """Score entailment from rows `a` to `b` by -KL(a || b)."""
    return compute_energy(
        "kl", model.vectors[b], model.variances[b], model.vectors[a], model.variances[a]
    )


_ALTERNATIVE_SCORERS = {
    "Skip-gram": ("Skip-gram, by cosine and frequency", _score_by_frequency),
    "Gaussian": ("Gaussian, by −KL", _score_by_divergence),
}


def measure_gaussian_quality(bench: Bench) -> None:
    """Print entailment, similarity and analogy scores for each of `_MODELS`, and for baselines."""
    datasets = {
        "eval.entailment": [bench.get_dataset_path(name) for name in ("baroni", "bless")],
        "eval.similarity": [bench.get_dataset_path(name) for name in ("scws", "wordsim")],
        "eval.analogies": bench.get_dataset_path("google"),
    }
    print_header("Model", *_COLUMNS)
    for title, (settings, config) in _MODELS.items():
        model = bench.train_model(
            REFERENCE_CORPUS, settings | {"vocab.subsample_rule": "paper"}, config
        )
        results = lexmill.evaluate(model, settings=datasets)
        _print_scores(title, results["entailment"] | results["similarity"] | results["analogies"])
        if title in _ALTERNATIVE_SCORERS:
            name, scorer = _ALTERNATIVE_SCORERS[title]
            vars(model)["entailments"] = partial(scorer, model)
            _print_scores(name, lexmill.evaluate(model, settings=datasets)["entailment"])
    for name in ("frequency", "always_yes"):
        scores = {key: value["baselines"][name] for key, value in results["entailment"].items()}
        _print_scores(name.replace("_", " ").capitalize(), scores)


def _print_scores(title: str, scores: dict[str, Any]) -> None:
    """Print one row with the `_COLUMNS` of `scores`, leaving missing ones blank."""
    values = (scores.get(name, {}).get(key) for name, key in _COLUMNS.values())
    print_row(title, *("" if value is None else f"{value:.3f}" for value in values))
