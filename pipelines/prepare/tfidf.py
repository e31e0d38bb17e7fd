"""Sparse TF-IDF rows: count x max(0, idf), L2-normalized, sorted by word id, without zeros."""

import numpy as np
import pyarrow as pa
from numba.cpython.unsafe.numbers import trailing_zeros

from lexmill.jit import allocating_kernel, inline_function
from lexmill.numerics.types import Float32Array, Float64Array, Int32Array, UInt32Array, UInt64Array
from lexmill.storage.prepared_corpus import TFIDF_SCHEMA


def compute_tfidf_rows(
    document_ids: pa.Array, offsets: Int32Array, ids: Int32Array, weights: Float64Array
) -> pa.RecordBatch:
    """Return a row per document `ids[offsets[d]:offsets[d + 1]]`; a token w adds `weights[w]`."""
    level_count = -(-len(weights).bit_length() // 6)
    row_offsets, word_ids, values = _compute_weights(offsets, ids, weights, level_count)
    lists = [
        pa.ListArray.from_arrays(row_offsets, column, type=TFIDF_SCHEMA.field(name).type)
        for name, column in (("word_ids", word_ids), ("weights", values))
    ]
    return pa.record_batch([document_ids, *lists], schema=TFIDF_SCHEMA)


@allocating_kernel
def _compute_weights(
    offsets: Int32Array, ids: Int32Array, weights: Float64Array, level_count: int
) -> tuple[Int32Array, Int32Array, Float32Array]:
    """Return the TF-IDF matrix in CSR form: row offsets, word ids and values."""
    term_counts = np.zeros(len(weights), np.int32)
    bit_tree = np.zeros((level_count, len(weights) // 64 + 1), np.uint64)
    terms = np.zeros((level_count + 1, min(len(ids), len(weights)) + 1), np.uint32)
    word_ids, values = np.empty(len(ids), np.int32), np.empty(len(ids), np.float32)
    row_offsets, value_count = np.zeros(len(offsets), np.int32), 0
    for document in range(len(offsets) - 1):
        distinct_count, squared_norm = 0, 0.0
        for position in range(offsets[document], offsets[document + 1]):
            word = terms[0, np.uint32(distinct_count)] = np.uint32(ids[np.uint32(position)])
            distinct_count += term_counts[word] == 0
            term_counts[word] += 1
        _sort_distinct(terms, distinct_count, bit_tree)
        for index in range(distinct_count):
            word = terms[0, index]
            weight, term_counts[word] = max(term_counts[word] * weights[word], 0.0), 0
            word_ids[np.uint32(value_count)], values[np.uint32(value_count)] = word, weight
            value_count += weight > 0
            squared_norm += weight * weight
        scale = 1 / np.sqrt(squared_norm)
        for index in range(row_offsets[document], value_count):
            values[np.uint32(index)] *= scale
        row_offsets[document + 1] = value_count
    return row_offsets, word_ids[:value_count], values[:value_count]


@inline_function
def _sort_distinct(values: UInt32Array, count: int, bit_tree: UInt64Array) -> None:
    """Sort the distinct integers `values[0, :count]` in linear time, with a 64-ary bitset tree.

    Integer n sets bit n >> 6k of level k. From the root down, `values[k]` then receives the set
    bits of level k in order. `bit_tree` is all zero before and after.
    """
    one = np.uint64(1)
    for level in range(len(bit_tree)):
        for index in range(count):
            bit = np.uint64(values[0, index] >> 6 * level)
            bit_tree[level, bit >> np.uint64(6)] |= one << (bit & np.uint64(63))
    node_count = 1
    for level in range(len(bit_tree) - 1, -1, -1):
        child_count = 0
        for index in range(node_count):
            node = values[level + 1, index]
            bits, bit_tree[level, node] = bit_tree[level, node], 0
            while bits:
                values[level, np.uint32(child_count)] = 64 * node + trailing_zeros(bits)
                bits &= bits - one
                child_count += 1
        node_count = child_count
