"""`diff`: the words that were added or removed between two models, and those that drifted."""

import math
from dataclasses import dataclass

import numpy as np

from lexmill.comparison.drift import compute_drift
from lexmill.errors import InputError
from lexmill.formats.loading import ensure_loaded
from lexmill.io.path import PathLike
from lexmill.models.arguments import check_integer
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.procrustes import MIN_ANCHOR_COUNT, find_shared_rows, get_min_pair_count
from lexmill.numerics.top_k import normalize_rows, select_top_k

_NEIGHBOR_COUNT = 5


@dataclass(frozen=True)
class WordDrift:
    word: str
    score: float
    """The z-score of the word's drift among words of similar frequency."""
    cosine: float
    """The cosine between its two vectors, after the rotation."""
    before: list[str]
    """Its nearest neighbors in the first model."""
    after: list[str]
    toward: list[str]
    """The frequent words whose cosine with it increased most, which reveal an added sense."""


@dataclass(frozen=True)
class Diff:
    shared: int
    cosine: float | None
    """The mean cosine between the two vectors of the most frequent shared words, after the
    rotation. None if too few words are shared to fit one."""
    stored_cosine: float | None
    """The same without the rotation: near 1 if vectors saved from the first model remain valid."""
    noise: float
    """sqrt(2 ln shared): a score that chance rarely exceeds among that many words."""
    moved: list[WordDrift]
    added: list[str]
    removed: list[str]


def diff(before: Model | PathLike, after: Model | PathLike, topn: int = 10) -> Diff:
    """Compare two models and list the `topn` words that drifted most. Dimensions may differ."""
    if check_integer(topn, "topn") < 1:
        raise InputError(f"topn = {topn}; it must be 1 or more")
    old, new = ensure_loaded(before), ensure_loaded(after)
    added = [word for word in new if word not in old.key_to_index]
    removed = [word for word in old if word not in new.key_to_index]
    old_rows, new_rows = find_shared_rows(old.index_to_key, new.index_to_key)
    shared_count, noise = len(old_rows), math.sqrt(2 * math.log(max(len(old_rows), 1)))
    if shared_count < get_min_pair_count(min(old.vector_size, new.vector_size), len(old), len(new)):
        return Diff(shared_count, None, None, noise, [], added, removed)

    # A word's noise depends on the model in which it is rarer.
    order = np.argsort(np.maximum(old_rows, new_rows), kind="stable")
    old_rows, new_rows = old_rows[order], new_rows[order]
    scores, cosines = compute_drift(old.vectors, old_rows, new.vectors, new_rows)
    top = select_top_k(scores, min(topn, int(np.count_nonzero(scores > 0))))
    words = [old.index_to_key[row] for row in old_rows[top]]
    neighbors = (_list_neighbors(model, words) for model in (old, new))
    old_anchors = normalize_rows(old.vectors[old_rows[:MIN_ANCHOR_COUNT]])
    new_anchors = normalize_rows(new.vectors[new_rows[:MIN_ANCHOR_COUNT]])
    toward = []
    for word in words:
        gains = new_anchors @ normalize_rows(new[word]) - old_anchors @ normalize_rows(old[word])
        rows = old_rows[select_top_k(gains, _NEIGHBOR_COUNT)]
        toward.append([old.index_to_key[row] for row in rows])
    columns = (words, scores[top].tolist(), cosines[top].tolist(), *neighbors, toward)
    moved = list(map(WordDrift, *columns, strict=True))
    cosine, stored_cosine = float(cosines[:MIN_ANCHOR_COUNT].mean()), None
    if old.vector_size == new.vector_size:
        stored_cosine = float(np.einsum("wd,wd->w", old_anchors, new_anchors).clip(-1, 1).mean())
    return Diff(shared_count, cosine, stored_cosine, noise, moved, added, removed)


def _list_neighbors(model: Model, words: list[str]) -> list[list[str]]:
    """Return the nearest neighbors of each of `words`, without their scores."""
    return [[word for word, _ in ranking] for ranking in model.neighbours(words, _NEIGHBOR_COUNT)]
