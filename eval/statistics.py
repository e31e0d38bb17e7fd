"""95% confidence intervals, and paired tests between two models. Resampling is seeded."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lexmill.numerics.types import BoolArray, FloatArray, IndexArray

Interval = list[float] | None
Statistic = Callable[[FloatArray], float | None]
"""A score as a function of item weights: 0 or 1 for a subset, or the counts in a resample."""

Z_95 = 1.959964
_MIN_BOOTSTRAP_ITEMS = 10
_MIN_RESAMPLES, _MAX_RESAMPLES = 100, 500
_SAMPLE_BUDGET = 1_000_000  # items drawn over all resamples


def compute_mean(values: FloatArray | BoolArray) -> float | None:
    """Return the mean, or None if `values` is empty."""
    return float(values.mean()) if len(values) else None


def compute_proportion_interval(
    successes: FloatArray | BoolArray, pair_ids: IndexArray | None = None
) -> Interval:
    """Return Wilson's score interval, with the sample size divided by the design effect."""
    if (proportion := compute_mean(successes)) is None:
        return None
    n = len(successes) / _compute_design_effect(successes - proportion, pair_ids)
    center, scale = proportion + Z_95**2 / (2 * n), 1 + Z_95**2 / n
    margin = Z_95 * math.sqrt(proportion * (1 - proportion) / n + (Z_95 / (2 * n)) ** 2)
    low, high = (center - margin) / scale, (center + margin) / scale
    return [low if proportion > 0 else 0.0, high if proportion < 1 else 1.0]


def compare_proportions(
    first: FloatArray | BoolArray,
    second: FloatArray | BoolArray,
    shared: BoolArray,
    pair_ids: IndexArray | None = None,
) -> dict[str, Any]:
    """Run McNemar's exact test on the `shared` items, with counts divided by the design effect."""
    changes = second[shared].astype(float) - first[shared]
    margin = p_value = None
    if len(changes):
        design_effect = _compute_design_effect(
            changes - changes.mean(), pair_ids[shared] if pair_ids is not None else None
        )
        margin = Z_95 * math.sqrt(design_effect * changes.var() / len(changes))
        wins, losses = (round(mask.sum() / design_effect) for mask in (changes > 0, changes < 0))
        p_value = _compute_sign_test(wins, losses)
    return _build_comparison(
        compute_mean(first[shared]), compute_mean(second[shared]), margin, p_value, shared
    )


def compute_bootstrap_interval(statistic: Statistic, mask: BoolArray) -> Interval:
    """Return the normal bootstrap interval over the items in `mask`, clipped to [0, 1]."""
    value, error = statistic(mask.astype(float)), _compute_standard_error(statistic, mask)
    if value is None or error is None:
        return None
    return [max(value - Z_95 * error, 0.0), min(value + Z_95 * error, 1.0)]


def compare_statistics(first: Statistic, second: Statistic, shared: BoolArray) -> dict[str, Any]:
    """Run a paired bootstrap test: both statistics use the same resamples of the `shared` items."""

    def compute_difference(weights: FloatArray) -> float | None:
        return _subtract_optional(second(weights), first(weights))

    weights = shared.astype(float)
    difference = compute_difference(weights)
    error = _compute_standard_error(compute_difference, shared)
    margin = p_value = None
    if difference is not None and error is not None:
        margin, p_value = Z_95 * error, math.erfc(abs(difference) / max(error, 1e-9) / math.sqrt(2))
    return _build_comparison(first(weights), second(weights), margin, p_value, shared)


def _build_comparison(
    first: float | None,
    second: float | None,
    margin: float | None,
    p_value: float | None,
    shared: BoolArray,
) -> dict[str, Any]:
    """Return a paired test's result as JSON values. `margin` is half the interval's width."""
    change = _subtract_optional(second, first)
    interval = None if change is None or margin is None else [change - margin, change + margin]
    return {
        "first": first,
        "second": second,
        "difference": change,
        "interval": interval,
        "p_value": p_value,
        "shared": int(shared.sum()),
        "total": len(shared),
    }


def _subtract_optional(x: float | None, y: float | None) -> float | None:
    return None if x is None or y is None else x - y


def _compute_design_effect(residuals: FloatArray, pair_ids: IndexArray | None) -> float:
    """Return the ratio of the cluster-robust variance to that of independent items; at least 1.

    `pair_ids` is (items, 2): the two word pairs of each analogy question. Questions that share a
    pair are correlated, so the variance sums r_i r_j over all such i and j, not only over i = j.
    """
    if pair_ids is None:
        return 1.0
    if not residuals.any():  # no variance to estimate from, so count each word pair once
        return max(len(residuals) / len(np.unique(pair_ids)), 1.0)
    keys = pair_ids.min(1) * (pair_ids.max() + 1) + pair_ids.max(1)
    by_pair = np.bincount(pair_ids.ravel(), residuals.repeat(2))
    by_both_pairs = np.bincount(np.unique(keys, return_inverse=True)[1], residuals)
    variance = (by_pair**2).sum() - (by_both_pairs**2).sum()
    return max(float(variance / (residuals**2).sum()), 1.0)


def _compute_sign_test(wins: int, losses: int) -> float:
    """Return the two-sided p-value of the exact binomial test with probability 1/2."""
    trials, k = wins + losses, np.arange(1, min(wins, losses) + 1)
    log_binomials = np.append(0, np.log((trials + 1 - k) / k).cumsum())
    return min(2 * float(np.exp(log_binomials - trials * math.log(2)).sum()), 1.0)


def _compute_standard_error(statistic: Statistic, mask: BoolArray) -> float | None:
    """Return the bootstrap standard error over the items in `mask`; None if they are too few."""
    indices, rng = np.flatnonzero(mask), np.random.default_rng(0)
    if len(indices) < _MIN_BOOTSTRAP_ITEMS:
        return None
    values = []
    for _ in range(min(max(_SAMPLE_BUDGET // len(indices), _MIN_RESAMPLES), _MAX_RESAMPLES)):
        counts = np.bincount(rng.choice(indices, len(indices)), minlength=len(mask))
        if (value := statistic(counts.astype(float))) is not None:
            values.append(value)
    return float(np.std(values, ddof=1)) if len(values) > 1 else None
