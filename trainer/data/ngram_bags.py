"""The embedding bag of each word in a subword model: its own row and its n-grams' rows.

Hash buckets that occur in exactly the same words always receive the same updates, so they are
merged into one row, weighted by the bucket count. A word's own vector counts as one more bucket.
Most long n-grams occur in one word or its inflections, so far fewer rows are stored and updated.
"""

import numpy as np

from lexmill.models.subwords import compute_ngram_keys
from lexmill.numerics.types import UInt32Array, UInt64Array
from lexmill.text.ngrams import NgramSpec
from lexmill.trainer.kernels.embedding_bag import EmbeddingBags


def build_ngram_bags(
    words: list[str], spec: NgramSpec
) -> tuple[EmbeddingBags, UInt64Array, UInt32Array]:
    """Return one bag for each word, the n-gram index, and the row of each word's own vector.

    The index has shape (2, distinct n-grams): the sorted n-gram keys, and the row of each.
    """
    offsets, hashes = spec.hash_words(words)
    keys = compute_ngram_keys(_sort_unique(hashes), spec)
    keys.sort()
    word_buckets = spec.buckets + np.arange(len(words), dtype=np.uint32)
    buckets = np.insert(hashes % np.uint32(spec.buckets), offsets[:-1], word_buckets)
    offsets += np.arange(len(offsets))
    bucket_counts = np.diff(offsets)

    # A signature is the sum of a random number for each word that contains the bucket. Buckets
    # with different words collide with probability 2^-64.
    signatures = np.zeros(spec.buckets + len(words), np.uint64)
    word_hashes = np.random.default_rng(0).integers(2**64, size=len(words), dtype=np.uint64)
    np.add.at(signatures, buckets, np.repeat(word_hashes, bucket_counts))
    used_buckets = np.flatnonzero(signatures)
    _, first_indices, merged_rows, merge_counts = np.unique(
        signatures[used_buckets], return_index=True, return_inverse=True, return_counts=True
    )
    bucket_rows = np.zeros(len(signatures), np.uint32)
    is_representative = np.zeros(len(signatures), np.bool_)
    bucket_rows[used_buckets], is_representative[used_buckets[first_indices]] = merged_rows, True

    is_kept = is_representative[buckets]
    bag_sizes = np.add.reduceat(is_kept, offsets[:-1], dtype=np.int64)
    rows = bucket_rows[buckets[is_kept]]
    weights = merge_counts.astype(np.float32)[rows]
    weights /= np.repeat(bucket_counts.astype(np.float32), bag_sizes)
    bags = EmbeddingBags(np.append(0, np.cumsum(bag_sizes)), rows, weights)
    return bags, np.stack([keys, bucket_rows[keys >> np.uint64(32)]]), bucket_rows[word_buckets]


def _sort_unique(values: UInt32Array) -> UInt32Array:
    """Return the distinct `values` in ascending order."""
    sorted_values = np.sort(values)
    return sorted_values.compress(np.diff(sorted_values, prepend=~sorted_values[:1]) != 0)
