"""`align`: rotate one model into another's vector space, and measure translation precision."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from lexmill.comparison.bilingual_dictionary import read_bilingual_dictionary
from lexmill.errors import InputError
from lexmill.eval.vocabulary_lookup import VocabularyLookup
from lexmill.formats.loading import ensure_loaded
from lexmill.io.path import PathLike, StoragePath
from lexmill.models.arguments import to_list
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.procrustes import (
    find_shared_rows,
    get_anchor_count,
    get_min_pair_count,
    rotate_vectors,
    solve_procrustes,
)
from lexmill.numerics.top_k import find_nearest_neighbors, normalize_rows
from lexmill.numerics.types import Float32Array, IndexArray

type BilingualDictionary = PathLike | Mapping[str, str] | Iterable[tuple[str, str]]

_FOLD_COUNT = 5
_MAX_TEST_WORDS = 2000
_REFINEMENT_VOCABULARY_SIZE = 5000
_REFINEMENT_ROUNDS = 2


@dataclass(frozen=True)
class Alignment:
    model: Model
    """The source model, rotated into the target's space."""
    rotation: Float32Array
    """(dim, dim): `source_vector @ rotation` is in the target's space."""
    pairs: int
    skipped: int
    """The number of pairs with an out-of-vocabulary word."""
    tested: int
    precision_at_1: float
    """The fraction of held-out words whose nearest target word is a listed translation."""
    precision_at_10: float


def align(
    source: Model | PathLike, target: Model | PathLike, pairs: BilingualDictionary | None = None
) -> Alignment:
    """Rotate `source` onto `target`, by (word, translation) `pairs` or else by shared words.

    The rotation is fitted to all pairs, and the precision is cross-validated by source word.
    """
    word_pairs = None if pairs is None else _read_pairs(pairs)
    source, target = ensure_loaded(source), ensure_loaded(target)
    if (dim := source.vector_size) != target.vector_size:
        raise InputError(
            f"the models have {dim} and {target.vector_size} dimensions, and a rotation preserves"
            " the dimension; train both with the same train.dim"
        )
    if word_pairs is None:
        shared = find_shared_rows(source.index_to_key, target.index_to_key, get_anchor_count(dim))
        row_pairs, skipped_count, rounds = np.stack(shared, axis=1), 0, 0
    else:
        row_pairs, skipped_count = _find_row_pairs(word_pairs, source, target)
        rounds = _REFINEMENT_ROUNDS
    if len(row_pairs) < (min_count := get_min_pair_count(dim, len(source), len(target))):
        subject = "words are shared" if pairs is None else "pairs have both words in their models"
        raise InputError(
            f"only {len(row_pairs):,} {subject}, and the rotation needs {min_count:,} or more; give"
            f" a {'' if pairs is None else 'larger '}bilingual dictionary as pairs"
        )

    hits = _cross_validate(source, target, row_pairs, rounds)
    at_1, at_10 = (float(np.array(hits)[:, :k].any(1).mean()) for k in (1, 10))
    rotation = _fit_refined_rotation(source, target, row_pairs, rounds)
    model = source.transform_vectors(lambda table: rotate_vectors(table, rotation))
    return Alignment(model, rotation, len(row_pairs), skipped_count, len(hits), at_1, at_10)


def _read_pairs(pairs: BilingualDictionary) -> list[tuple[str, str]]:
    """Return the (word, translation) pairs of a file, a mapping or an iterable."""
    if isinstance(pairs, str | os.PathLike):
        return read_bilingual_dictionary(StoragePath.parse_path(pairs))
    word_pairs = to_list(pairs.items() if isinstance(pairs, Mapping) else pairs, "pairs")
    for pair in word_pairs:
        words = to_list(pair, "a pair")
        if len(words) != 2 or not all(isinstance(word, str) for word in words):
            raise InputError(f"{pair!r:.60} is not a pair; give (word, translation) pairs")
    return word_pairs


def _find_row_pairs(
    word_pairs: list[tuple[str, str]], source: Model, target: Model
) -> tuple[IndexArray, int]:
    """Return the distinct (source row, target row) pairs, and the number of skipped pairs."""
    source_lookup, target_lookup = VocabularyLookup(source), VocabularyLookup(target)

    def find_known(pairs: Iterable[tuple[str, str]]) -> list[tuple[int | None, int | None]]:
        rows = ((source_lookup.find_index(a), target_lookup.find_index(b)) for a, b in pairs)
        return [pair for pair in rows if None not in pair]

    known, swapped = find_known(word_pairs), find_known((b, a) for a, b in word_pairs)
    if len(swapped) > 2 * len(known):
        raise InputError(
            f"{len(known):,} of the pairs are in the vocabularies, but {len(swapped):,} if read"
            " from right to left; put the source's words first, or swap the models"
        )
    distinct = np.unique(np.array(known, np.intp).reshape(-1, 2), axis=0)
    return distinct, len(word_pairs) - len(known)


def _cross_validate(
    source: Model, target: Model, row_pairs: IndexArray, rounds: int
) -> list[list[bool]]:
    """For each held-out source word, return which of its 10 nearest targets are translations."""
    test_rows = np.random.default_rng(0).permutation(np.unique(row_pairs[:, 0]))[:_MAX_TEST_WORDS]
    expected_pairs = set(map(tuple, row_pairs.tolist()))
    hits = []
    for held_out in np.array_split(test_rows, min(_FOLD_COUNT, len(test_rows))):
        training_pairs = row_pairs[~np.isin(row_pairs[:, 0], held_out)]
        rotation = _fit_refined_rotation(source, target, training_pairs, rounds)
        queries = normalize_rows(source.vectors[held_out]) @ rotation
        predictions = find_nearest_neighbors(target.vectors, target.norms, queries, 10)[0]
        for row, neighbors in zip(held_out.tolist(), predictions.tolist(), strict=True):
            hits.append([(row, neighbor) in expected_pairs for neighbor in neighbors])
    return hits


def _fit_refined_rotation(
    source: Model, target: Model, row_pairs: IndexArray, rounds: int
) -> Float32Array:
    """Solve Procrustes, then refit `rounds` times with frequent mutual nearest neighbors added."""
    x = normalize_rows(source.vectors[row_pairs[:, 0]])
    y = normalize_rows(target.vectors[row_pairs[:, 1]])
    rotation = solve_procrustes(x, y)
    frequent_x = normalize_rows(source.vectors[:_REFINEMENT_VOCABULARY_SIZE])
    frequent_y = normalize_rows(target.vectors[:_REFINEMENT_VOCABULARY_SIZE])
    for _ in range(rounds if len(row_pairs) else 0):
        cosines = frequent_x @ rotation @ frequent_y.T
        nearest, scores = cosines.argmax(1), cosines.max(1)
        # A word without a translation also has a nearest neighbor, but at a lower cosine.
        threshold = np.quantile(np.einsum("wd,wd->w", x @ rotation, y), 0.1)
        is_mutual = scores >= cosines.max(0)[nearest].clip(threshold)
        rotation = solve_procrustes(
            np.vstack([x, frequent_x[is_mutual]]), np.vstack([y, frequent_y[nearest[is_mutual]]])
        )
    return rotation
