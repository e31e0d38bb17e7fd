"""Partitioning of the vocabulary for stratified SGD: threads train disjoint sets of rows."""

from typing import NamedTuple

import numpy as np

from lexmill.config import MAX_PARTS
from lexmill.jit import allocating_kernel
from lexmill.numerics.types import Float32Array, Float64Array, Int64Array, UInt8Array, UInt32Array
from lexmill.trainer.kernels.rng import AliasTable, build_alias_table

PARTITION_BITS = (MAX_PARTS - 1).bit_length()
"""A packed row is `row << PARTITION_BITS | partition`, so one lookup gives both for a word."""
PARTITION_MASK = MAX_PARTS - 1
NOISE_POWER = 0.75
_ALWAYS_SKIP_SHARE = 0.8  # above this, the rare unskipped negative would cause a gradient spike
_MAX_NOISE_WEIGHT = 1.5  # reached only when one word dominates a partition; more is unstable


class Partitioning(NamedTuple):
    """Each word's table row and partition, and each partition's noise distribution."""

    row_bounds: Int64Array
    """Partition p owns rows `row_bounds[p]:row_bounds[p + 1]`, most frequent word first."""
    word_table: UInt32Array
    """(words, 2): the subsampling keep probability, scaled to 32 bits, and the packed row."""
    alias_tables: AliasTable
    """The partitions' alias tables of count^0.75, concatenated in row order."""
    noise_weights: Float32Array
    """Each partition's share of the noise distribution, divided by its share of the targets.

    A negative is drawn from its target's partition. This importance weight restores count^0.75
    over the whole vocabulary.
    """
    skip_probabilities: Float64Array
    """The probability of skipping a negative that equals its target: the partition's target share.

    word2vec always skips it. Within a partition it is drawn 1/share times as often, so always
    skipping would leave the most frequent word with too few negative updates.
    """
    log_noise_ratios: Float32Array
    """For each row, ln(noise probability within its partition * partition size). NCE uses it."""


def partition_vocabulary(
    counts: Int64Array,
    discard_probabilities: Float64Array,
    partition_count: int | None,
) -> Partitioning:
    """Split the words into partitions with about equal token counts after subsampling.

    Both arrays are indexed by word id. A `partition_count` of None is chosen from the counts.
    """
    loads, noise = counts * (1 - discard_probabilities), counts**NOISE_POWER
    loads, noise = loads / loads.sum(), noise / noise.sum()
    word_count = len(counts)
    partition_count = partition_count or _choose_partition_count(word_count, loads.max())
    partition_count = min(partition_count, word_count)
    word_partitions = _assign_partitions(loads, partition_count)
    row_words = np.argsort(word_partitions, kind="stable")
    row_bounds = np.searchsorted(word_partitions[row_words], np.arange(partition_count + 1))
    word_table = np.empty((word_count, 2), np.uint32)
    word_table[:, 0] = (1 - discard_probabilities) * (2**32 - 1)
    word_table[row_words, 1] = np.arange(word_count) << PARTITION_BITS | word_partitions[row_words]
    tables = [build_alias_table(noise[words]) for words in np.split(row_words, row_bounds[1:-1])]
    noise_shares, target_shares = (
        np.bincount(word_partitions, weights).astype(np.float64) for weights in (noise, loads)
    )
    noise_ratios = noise * (np.diff(row_bounds) / noise_shares)[word_partitions]
    return Partitioning(
        row_bounds,
        word_table,
        alias_tables=np.concatenate(tables),
        noise_weights=np.minimum(noise_shares / target_shares, _MAX_NOISE_WEIGHT).astype("f4"),
        skip_probabilities=np.where(target_shares > _ALWAYS_SKIP_SHARE, 1.0, target_shares),
        log_noise_ratios=np.log(noise_ratios)[row_words].astype("f4"),
    )


def append_untrained_words(partitioning: Partitioning, word_count: int) -> Partitioning:
    """Add `word_count` words that are not in the corpus, in rows after the last partition."""
    rows = len(partitioning.word_table) + np.arange(word_count, dtype=np.uint32)
    entries = np.stack([np.zeros_like(rows), rows << np.uint32(PARTITION_BITS)], 1)
    return partitioning._replace(word_table=np.concatenate([partitioning.word_table, entries]))


def get_word_rows(partitioning: Partitioning) -> UInt32Array:
    """Return the table row of each word id."""
    return partitioning.word_table[:, 1] >> np.uint32(PARTITION_BITS)


def _choose_partition_count(word_count: int, max_load: float) -> int:
    """Return a power of two up to 32, given the most frequent word's share of the tokens.

    Each partition needs many words to draw negatives from, and no word may dominate one.
    """
    limit = min(np.sqrt(word_count) / 16, 0.75 / max_load, 32)
    return 1 << max(0, int(np.log2(limit)))


@allocating_kernel
def _assign_partitions(loads: Float64Array, partition_count: int) -> UInt8Array:
    """Greedily assign each word, in id order, to the partition with the lowest total load."""
    word_partitions, totals = np.empty(len(loads), np.uint8), np.zeros(partition_count)
    for word in range(len(loads)):
        least_loaded = 0
        for partition in range(partition_count):
            least_loaded = partition if totals[partition] < totals[least_loaded] else least_loaded
        word_partitions[word] = least_loaded
        totals[least_loaded] += loads[word]
    return word_partitions
