"""Looking up the words of a dataset in a model's vocabulary."""

import functools
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from lexmill.models.keyed_vectors import Model
from lexmill.numerics.top_k import normalize_rows
from lexmill.numerics.types import BoolArray, Float32Array, IndexArray


class VocabularyLookup:
    """Normalizes words with the model's tokenizer.

    An imported model has no tokenizer. There, as in gensim, lookup is case-insensitive and returns
    a word's most frequent case variant, its canonical form.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def resolve_case(self, word: str) -> str:
        """Return the canonical form of `word`, or `word` itself if there is none."""
        index = None if self.model.tokenizer else self._index_by_folded_word.get(_fold_case(word))
        return word if index is None else self.model.index_to_key[index]

    def find_index(self, word: str) -> int | None:
        """Return the index of `word`, preferring its exact case: `Bill` is not `bill`."""
        index = self.model.find_index(word)
        return self.model.find_index(self.resolve_case(word)) if index is None else index

    def get_indices(self, words: Sequence[str]) -> IndexArray:
        """Return the index of each word's canonical form, or -1 if it is out of vocabulary."""
        indices = {word: self.model.get_index(self.resolve_case(word), -1) for word in set(words)}
        return np.array([indices[word] for word in words], np.intp)

    def get_unit_vectors(self, words: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        """Return unit vectors, from n-grams if necessary, and a mask of the words that have one."""
        vectors, missing = self.model.gather_vectors([*map(self.resolve_case, words)])
        return normalize_rows(vectors), ~np.isin(np.arange(len(words)), missing)

    def compute_cosines(self, a: Sequence[str], b: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        """Return the cosine of each pair (a[i], b[i]), and a mask of the pairs with two vectors."""
        words, codes = factorize([*a, *b])
        (vectors, has_vector), (left, right) = self.get_unit_vectors(words), codes.reshape(2, -1)
        cosines = np.einsum("pd,pd->p", vectors[left], vectors[right])
        return cosines, has_vector[left] & has_vector[right]

    def get_canonical_indices(self, word_count: int) -> IndexArray:
        """Return the index of the canonical form of each of the first `word_count` words."""
        if self.model.tokenizer:
            return np.arange(word_count)
        words = self.model.index_to_key[:word_count]
        return np.array([self._index_by_folded_word[_fold_case(word)] for word in words])

    @functools.cached_property
    def _index_by_folded_word(self) -> dict[str, int]:
        """Built in reverse order, so that the lowest index wins."""
        words = self.model.index_to_key
        return dict(zip(map(_fold_case, reversed(words)), reversed(range(len(words))), strict=True))


def factorize[T: Hashable](items: Iterable[T]) -> tuple[list[T], IndexArray]:
    """Return the distinct items in order of first occurrence, and each item's index among them."""
    indices: dict[T, int] = {}
    codes = np.array([indices.setdefault(item, len(indices)) for item in items], np.intp)
    return list(indices), codes


def _fold_case(word: str) -> str:
    return unicodedata.normalize("NFC", word).upper()
