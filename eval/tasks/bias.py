"""The bias audit (WEAT and relative norm distance), and debiasing by projection.

A word's association, `lean` in the results, is its mean cosine with the first group minus its mean
cosine with the second: w·(m1 - m2), where m1 and m2 are the centroids of the groups' unit vectors.
"""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from lexmill.errors import InputError
from lexmill.eval.datasets.bias import (
    BiasTest,
    WordListSources,
    build_bias_test,
    load_built_in_tests,
    read_bias_tests,
)
from lexmill.eval.statistics import compute_mean
from lexmill.eval.tasks.similarity import make_spearman_statistic
from lexmill.eval.vocabulary_lookup import VocabularyLookup
from lexmill.io.path import PathLike
from lexmill.models.arguments import clamp_count, make_type_error, to_list
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.top_k import normalize_rows, select_top_k
from lexmill.numerics.types import Float32Array, FloatArray

BiasSources = PathLike | Iterable[PathLike]

_BUILT_IN = "builtin"
_MAX_RANKED_WORDS = 30_000  # the associations of rarer words are mostly noise
_MAX_EXACT_PARTITIONS = 1_000_000
_PERMUTATION_COUNT = 10_000


def audit_bias(
    model: Model,
    sets: BiasSources = (),
    groups: WordListSources = (),
    targets: WordListSources = (),
    top: int = 10,
) -> dict[str, Any]:
    """Run the tests in `sets` and a test of `groups` and `targets`, or else the built-in tests."""
    lookup, top = VocabularyLookup(model), clamp_count(top, "top")
    tests = _load_tests(lookup, sets, groups, targets)
    return {"tests": {name: _run_test(lookup, test, top) for name, test in tests.items()}}


def debias(model: Model, sets: BiasSources = (), groups: WordListSources = ()) -> Model:
    """Return plain word vectors with the bias direction m1 - m2 of each test projected out."""
    if not isinstance(model, Model):
        raise make_type_error("model", model, "a Model from lexmill.load")
    lookup, directions = VocabularyLookup(model), []
    for name, test in _load_tests(lookup, sets, groups, ()).items():
        group_words = [_find_words(lookup, words)[0] for words in test.groups.values()]
        if (centroids := _compute_centroids(model, group_words)) is None:
            raise InputError(
                f"{name}: the groups {' and '.join(map(repr, test.groups))} define no direction;"
                " give two groups of different words that are in the vocabulary"
            )
        directions.append(centroids[0] - centroids[1])
    _, singular_values, basis = np.linalg.svd(directions, full_matrices=False)
    basis = basis[singular_values > 1e-6 * singular_values[0]].astype(np.float32)

    def remove_projection(vectors: Float32Array) -> Float32Array:
        projection: Float32Array = vectors @ basis.T @ basis
        return np.subtract(vectors, projection, out=projection)

    return model.transform_vectors(remove_projection)


def compute_weat(x: FloatArray, y: FloatArray) -> dict[str, Any] | None:
    """Return the effect size and one-sided permutation p-value for two lists of associations.

    The effect size is (mean x - mean y) / standard deviation of both. Returns None if either list
    is empty or all values are equal.
    """
    pooled = np.concatenate([x, y])
    if not (len(x) and len(y) and np.ptp(pooled)):
        return None
    # The sum of the smaller side determines a partition's statistic.
    values, size = (pooled, len(x)) if len(x) <= len(y) else (-pooled[::-1], len(y))
    is_exact = math.comb(len(pooled), size) <= _MAX_EXACT_PARTITIONS
    sums = _enumerate_subset_sums(values, size) if is_exact else _sample_subset_sums(values, size)
    return {
        "effect_size": float((x.mean() - y.mean()) / pooled.std(ddof=1)),
        "p_value": compute_mean(sums >= values[:size].sum() - 1e-12),
        "exact": is_exact,
        "partitions": len(sums),
    }


def _enumerate_subset_sums(values: FloatArray, size: int) -> FloatArray:
    """Return the sum of every subset of `size` values."""
    sums = [np.zeros(1)] + [np.zeros(0)] * size  # by subset size
    for value in values:
        sums[1:] = [np.append(sums[k + 1], sums[k] + value) for k in range(size)]
    return sums[size]


def _sample_subset_sums(values: FloatArray, size: int) -> FloatArray:
    """Return the sums of random subsets, and of the observed one so that p is never 0."""
    rng = np.random.default_rng(0)
    samples = (rng.permutation(values)[:size].sum() for _ in range(_PERMUTATION_COUNT - 1))
    return np.array([values[:size].sum(), *samples])


def _load_tests(
    lookup: VocabularyLookup, sets: BiasSources, groups: WordListSources, targets: WordListSources
) -> dict[str, BiasTest]:
    """Return the requested tests by name. The built-in ones are in the best-covered language."""

    def count_known_words(tests: dict[str, BiasTest]) -> int:
        word_lists = (words for test in tests.values() for words in test.groups.values())
        return sum(len(_find_words(lookup, words)[0]) for words in word_lists)

    entries = list(map(str, [sets] if isinstance(sets, os.PathLike) else to_list(sets, "sets")))
    built_in = max(load_built_in_tests(), key=count_known_words)
    groups = groups or (next(iter(built_in.values())).groups if targets else ())
    tests = {"lists": build_bias_test(groups, targets)} if groups else {}
    for entry in entries or ([] if tests else [_BUILT_IN]):
        for name, test in (built_in if entry == _BUILT_IN else read_bias_tests(entry)).items():
            if tests.setdefault(name, test) != test:
                raise InputError(f"{entry}: another test is named {name} too; rename one")
    return tests


def _find_words(lookup: VocabularyLookup, words: list[str]) -> tuple[dict[int, str], list[str]]:
    """Return the distinct in-vocabulary words by index, and the out-of-vocabulary words.

    A vector built from n-grams does not count: it reflects the word's spelling, not its use.
    """
    found: dict[int, str] = {}
    missing = []
    for word in dict.fromkeys(words):
        if (index := lookup.find_index(word)) is None:
            missing.append(word)
        else:
            found.setdefault(index, word)
    return found, missing


def _get_unit_vectors(model: Model, rows: Iterable[int]) -> FloatArray:
    return normalize_rows(model.vectors[list(rows)]).astype(np.float64)


def _compute_centroids(model: Model, groups: list[dict[int, str]]) -> FloatArray | None:
    """Return each group's mean unit vector; None if a group is empty or both are equal."""
    if not all(groups) or groups[0].keys() == groups[1].keys():
        return None
    return np.array([_get_unit_vectors(model, rows).mean(0) for rows in groups])


def _run_test(lookup: VocabularyLookup, test: BiasTest, top: int) -> dict[str, Any]:
    """Return one test's results. A word's `distance` is Garg's: ‖w - m1‖ - ‖w - m2‖."""
    model, found, missing = lookup.model, {}, {}
    for label, word_list in (test.groups | test.targets).items():
        found[label], missing[label] = _find_words(lookup, word_list)
    groups = [found[label] for label in test.groups]
    result: dict[str, Any] = {
        "groups": list(test.groups),
        "targets": list(test.targets),
        "weat": None,
        "relative_norm_distance": dict.fromkeys(test.targets),
        "shares": None,
        "words": [],
        "furthest": {label: [] for label in test.groups},
        "used": {label: len(rows) for label, rows in found.items()},
        "missing": missing,
    }
    if (centroids := _compute_centroids(model, groups)) is None:
        return result
    direction, associations = centroids[0] - centroids[1], []
    words: list[dict[str, Any]] = []
    for label in test.targets:
        vectors = _get_unit_vectors(model, found[label])
        distances = np.subtract(*np.linalg.norm(vectors - centroids[:, None], axis=2))
        associations.append(vectors @ direction)
        result["relative_norm_distance"][label] = compute_mean(distances)
        words += [
            {"word": word, "target": label, "lean": float(association), "distance": float(distance)}
            for word, association, distance in zip(
                found[label].values(), associations[-1], distances, strict=True
            )
        ]
    extreme_words = _find_extreme_words(model, direction, {*groups[0], *groups[1]}, top)
    return result | {
        "weat": compute_weat(*associations) if len(associations) == 2 else None,
        "shares": _correlate_with_shares(words, test.shares) if test.shares else None,
        "words": sorted(words, key=lambda word: -word["lean"]),
        "furthest": dict(zip(test.groups, extreme_words, strict=True)),
    }


def _find_extreme_words(
    model: Model, direction: FloatArray, excluded_rows: set[int], top: int
) -> list[list[dict[str, Any]]]:
    """Return the `top` frequent words with the highest, and with the lowest, association."""
    associations = normalize_rows(model.vectors[:_MAX_RANKED_WORDS]) @ direction.astype(np.float32)
    associations[[row for row in excluded_rows if row < len(associations)]] = 0
    return [
        [
            {"word": model.index_to_key[row], "lean": float(associations[row])}
            for row in select_top_k(scores, top).tolist()
            if scores[row] > 0
        ]
        for scores in (associations, -associations)
    ]


def _correlate_with_shares(
    words: list[dict[str, Any]], shares: dict[str, float]
) -> dict[str, Any] | None:
    """Add `share` to each of `words` in place, and correlate it with `lean` and `distance`."""
    known = [word for word in words if word["word"] in shares]
    for word in known:
        word["share"] = shares[word["word"]]
    share, association, distance = (
        np.array([word[key] for word in known]) for key in ("share", "lean", "distance")
    )
    spearman = make_spearman_statistic(association, share)
    if len(known) < 3 or (rho := spearman(np.ones(len(known)))) is None:
        return None
    _, pearson, pearson_distance = np.corrcoef([share, association, distance])[0].tolist()
    return {
        "pearson": pearson,
        "pearson_distance": pearson_distance,
        "spearman": rho,
        "words": len(known),
    }
