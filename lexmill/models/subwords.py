"""Vectors for out-of-vocabulary words, composed from character n-grams as in fastText."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import (
    BoolArray,
    Float32Array,
    IndexArray,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
)
from lexmill.text.ngrams import NgramSpec

NGRAMS = "ngrams.npy"
NGRAM_INDEX = "ngram_index.npy"

_HASH_BITS = np.uint64(32)
_BATCH_SIZE = 1 << 14
_BLOCK_ELEMENTS = 1 << 17  # floats gathered at once; small enough for the CPU cache


def get_ngram_spec(train: Mapping[str, Any]) -> NgramSpec | None:
    """Return the n-gram settings of the `train` section, or None if `subwords` is off."""
    if not train.get("subwords"):
        return None
    jamo = (train["jamo_min_n"], train["jamo_max_n"]) if train["jamo"] else None
    return NgramSpec(train["min_n"], train["max_n"], train["buckets"], jamo)


def compute_ngram_keys(hashes: UInt32Array, ngram_spec: NgramSpec) -> UInt64Array:
    """Return `bucket << 32 | hash` for each n-gram.

    A fifth of the buckets may be trained, so an unseen n-gram often collides with a trained
    bucket. The full hash distinguishes it from the n-grams that occurred in training.
    """
    wide_hashes = hashes.astype(np.uint64)
    return wide_hashes % np.uint64(ngram_spec.buckets) << _HASH_BITS | wide_hashes


@dataclass(frozen=True)
class Subwords:
    """An n-gram embedding table. A word has a vector if at least one of its n-grams was trained."""

    ngram_spec: NgramSpec
    table: Float32Array
    index: UInt64Array | None
    """(2, n-grams): sorted keys, and their rows. None if `table` has a row for each bucket."""
    vocabulary: Sequence[str]

    def compute_trained_fraction(self, word: str) -> float:
        """Return the fraction of the n-grams of `word` that occur in the vocabulary."""
        is_trained = self._are_trained(self.ngram_spec.hash_word(word))
        return np.count_nonzero(is_trained) / max(len(is_trained), 1)

    def compute_vector(self, word: str) -> Float32Array | None:
        """Return the read-only mean of the n-gram vectors of `word`, or None if none is trained."""
        hashes = self.ngram_spec.hash_word(word)
        if not np.count_nonzero(self._are_trained(hashes)):
            return None
        rows = self.get_bucket_rows(hashes % self.ngram_spec.buckets)
        vector: Float32Array = np.add.reduce(self.table[rows[rows >= 0]]) / len(rows)
        vector.setflags(write=False)
        return vector

    def compute_vectors(self, words: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        """Return `compute_vector` of each word, with zeros for None, and a mask of those found."""
        offsets, hashes = self.ngram_spec.hash_words(words)
        sizes, is_trained = np.diff(offsets), np.zeros(len(hashes), bool)
        # Most words have a trained first n-gram, so their other n-grams need no lookup.
        starts = offsets[:-1][sizes > 0]
        is_trained[starts] = self._are_trained(hashes[starts])
        needs_lookup = np.repeat(~is_trained[starts], sizes[sizes > 0])
        is_trained[needs_lookup] = self._are_trained(hashes[needs_lookup])
        has_vector = np.diff(_filter_offsets(offsets, is_trained)) > 0
        sums, counts = self._sum_hashed_ngrams(offsets, hashes)
        sums[~has_vector] = 0
        return sums / counts.clip(1), has_vector

    def sum_ngram_vectors(self, words: Sequence[str]) -> tuple[Float32Array, Float32Array]:
        """Return each word's summed n-gram vectors (words, dim) and n-gram count (words, 1)."""
        sums = np.empty((len(words), self.table.shape[1]), np.float32)
        counts = np.empty((len(words), 1), np.float32)

        def sum_batch(batch: slice) -> None:
            offsets, hashes = self.ngram_spec.hash_words(words[batch])
            sums[batch], counts[batch] = self._sum_hashed_ngrams(offsets, hashes)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(sum_batch, split_range(len(words), _BATCH_SIZE)))
        return sums, counts

    def get_bucket_rows(self, buckets: UInt32Array) -> IndexArray:
        """Return each bucket's row in `table`, or -1 for an untrained bucket, which is zero."""
        rows = buckets if self.index is None else self._bucket_to_row.take(buckets)
        return rows.astype(np.intp)

    def _sum_hashed_ngrams(
        self, offsets: Int64Array, hashes: UInt32Array
    ) -> tuple[Float32Array, Float32Array]:
        """`sum_ngram_vectors` for the output of `hash_words`. Equal-sized bags are batched."""
        rows, dim = self.get_bucket_rows(hashes % self.ngram_spec.buckets), self.table.shape[1]
        starts, rows = _filter_offsets(offsets, rows >= 0), rows[rows >= 0]
        sizes = np.diff(starts)
        sums = np.zeros((len(sizes), dim), np.float32)
        for size in np.unique(sizes[sizes > 0]).tolist():
            words_of_size = np.flatnonzero(sizes == size)
            for block in split_range(len(words_of_size), _BLOCK_ELEMENTS // (size * dim) + 1):
                batch = words_of_size[block]
                sums[batch] = self.table[rows[starts[batch] + np.arange(size)[:, None]]].sum(0)
        return sums, np.diff(offsets).astype(np.float32)[:, None]

    def _are_trained(self, hashes: UInt32Array) -> BoolArray:
        """Return a mask of the `hashes` that belong to an n-gram of the training vocabulary."""
        if not len(trained := self._trained_hashes):
            return np.zeros(len(hashes), bool)
        mask: BoolArray = trained.take(trained.searchsorted(hashes), mode="clip") == hashes
        return mask

    @functools.cached_property
    def _trained_hashes(self) -> UInt32Array:
        """The sorted, distinct hashes of the vocabulary's n-grams."""
        index = self.index
        hashes = self.ngram_spec.hash_words(self.vocabulary)[1] if index is None else index[0]
        ordered = np.sort(hashes.astype(np.uint32, copy=False))
        return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])

    @functools.cached_property
    def _bucket_to_row(self) -> Int32Array:
        assert self.index is not None
        rows = np.full(self.ngram_spec.buckets, -1, np.int32)
        rows[self.index[0] >> _HASH_BITS] = self.index[1]
        return rows


def _filter_offsets(offsets: Int64Array, mask: BoolArray) -> Int64Array:
    """Return the CSR `offsets` that remain valid for `values[mask]`."""
    return np.append(0, mask.cumsum())[offsets]
