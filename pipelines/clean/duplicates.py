"""Deduplication by MinHash (Broder 1997) with locality-sensitive hashing.

Map: each document emits one row for each band of its signature. Reduce: rows with equal band hashes
are candidates, and those whose sketches agree become edges. Of each connected component, the
document with the lowest content key is kept. Corpus order only decides between identical texts
that have the same id or none.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from lexmill.jit import allocating_kernel, inline_function
from lexmill.numerics.types import Int64Array, UInt8Array, UInt64Array
from lexmill.pipelines.clean.context import CleanContext, read_array, split_rows, write_arrays
from lexmill.pipelines.clean.documents import find_removed_lines, load_features, read_repeated_lines
from lexmill.pipelines.clean.features import SKETCH_WORDS, Verdict, get_band_count
from lexmill.pipelines.clean.hashing import PERMUTATION_COUNT
from lexmill.pipelines.execution.map_reduce import run_map_reduce
from lexmill.pipelines.map_documents import DocumentBlock, read_block

PARTITION_ROWS = 1 << 20
# The columns of a shuffled row. A document number is its group's index << 32 | its index there.
_BAND, _CONTENT_KEY, _NAME_HASH, _DOCUMENT, _SKETCH = range(5)
_ROW_WIDTH = _SKETCH + SKETCH_WORDS
# These keep the time linear in a bucket's size. Other bands supply most of the edges they omit.
_MAX_COMPARISONS, _MAX_EDGES = 256, 4


def find_duplicates(
    groups: list[list[DocumentBlock]], context: CleanContext, *, apply_filters: bool
) -> CleanContext:
    """Return `context` with the verdicts. With `apply_filters`, filtered documents take no part."""
    document_count = sum(block.document_count for group in groups for block in group)
    row_count = document_count * get_band_count(context.settings.clean)
    partition_count = max(row_count // PARTITION_ROWS + 1, context.partition_count)
    stage = replace(context, partition_count=partition_count)
    mapper = partial(_write_band_rows, apply_filters=apply_filters)
    run_map_reduce(mapper, _match_partition, groups, partition_count, stage)

    edges, exact_copies = np.empty((0, 4), np.uint64), []
    for partition in range(partition_count):
        path = stage.get_stage_path("matches", partition)
        exact_copies.append(read_array(path, 0))
        edges = _reduce_to_forest(np.vstack([edges, read_array(path, 1).reshape(-1, 4)]))
    numbers = [np.concatenate(exact_copies), edges[:, 1]]
    codes = np.array([Verdict.EXACT_DUPLICATES, Verdict.NEAR_DUPLICATES], np.uint64)
    rows = np.column_stack([np.concatenate(numbers), codes.repeat(list(map(len, numbers)))])
    write_arrays(
        path := stage.get_stage_path("verdicts"), split_rows(rows, rows[:, 0] >> 32, len(groups))
    )
    return replace(context, verdicts_path=path)


def read_duplicate_verdicts(
    group_index: int, group: list[DocumentBlock], context: CleanContext
) -> list[UInt8Array]:
    """Return, for each block of `group`, the `Verdict` of deduplication on each document."""
    ends = np.cumsum([block.document_count for block in group])
    verdicts = np.zeros(ends[-1], np.uint8)
    if context.verdicts_path:
        numbers, codes = read_array(context.verdicts_path, group_index).reshape(-1, 2).T
        verdicts[numbers & 0xFFFFFFFF] = codes
    return np.split(verdicts, ends[:-1])


def _write_band_rows(
    group_index: int, group: list[DocumentBlock], context: CleanContext, apply_filters: bool
) -> None:
    repeated_lines, block_features, name_hashes = read_repeated_lines(context), [], []
    for block in group:
        context.raise_if_cancelled()
        removed = find_removed_lines(block, repeated_lines, context)
        block_features.append(load_features(block, removed, context))
        name_hashes.append(read_block(block, context, "name_hash")[0].to_numpy())
    features = np.concatenate(block_features)
    verdicts = features["verdict"]
    indices = np.flatnonzero(verdicts == 0 if apply_filters else verdicts != Verdict.EMPTY)
    features = features[indices]
    rows = np.empty((*features["bands"].shape, _ROW_WIDTH), np.uint64)
    rows[..., _BAND] = features["bands"] | 1
    rows[:, 0, _BAND] ^= 1  # only the even band reports exact copies, so each is reported once
    rows[..., _CONTENT_KEY] = features["content_key"][:, None]
    rows[..., _NAME_HASH] = np.concatenate(name_hashes)[indices, None]
    rows[..., _DOCUMENT] = group_index << 32 | indices[:, None]
    rows[..., _SKETCH:] = features["sketch"][:, None]
    context.write_partitions(group_index, rows.reshape(-1, _ROW_WIDTH))


def _match_partition(partition: int, results: list[None], context: CleanContext) -> None:
    rows = context.read_partition(partition, len(results), _ROW_WIDTH)
    order = rows[:, _BAND].argsort()
    is_equal = np.diff(rows[order, _BAND]) == 0
    rows = (
        rows[order[np.append(is_equal, False) | np.append(False, is_equal)]] if len(rows) else rows
    )
    rows = rows[np.lexsort(rows[:, _DOCUMENT::-1].T)]
    is_copy = np.zeros(len(rows), np.bool_)
    is_copy[1:] = (rows[1:, :_NAME_HASH] == rows[:-1, :_NAME_HASH]).all(axis=1)
    exact_copies = rows[is_copy & (rows[:, _BAND] & 1 == 0), _DOCUMENT]
    # Two-bit values of different minima are equal by chance with probability 1/4.
    max_mismatches = int(PERMUTATION_COUNT * 0.75 * (1 - context.settings.clean.similarity))
    rows = rows[~is_copy]
    nodes = rows[:, [_CONTENT_KEY, _DOCUMENT]]
    edges = nodes[_find_similar_pairs(rows, max_mismatches)].reshape(-1, 4)
    write_arrays(
        context.get_stage_path("matches", partition), [exact_copies, _reduce_to_forest(edges)]
    )


def _reduce_to_forest(edges: UInt64Array) -> UInt64Array:
    """Return one edge from each node to the lowest node of its component, unless it is that node.

    An edge is two nodes, and a node is a content key and a document number.
    """
    nodes = edges.reshape(-1, 2)
    _, first_indices, labels = np.unique(nodes[:, 0], return_index=True, return_inverse=True)
    nodes, roots = nodes[first_indices], _find_roots(labels, len(first_indices))
    forest: UInt64Array = np.hstack([nodes, nodes[roots]])[roots != np.arange(len(roots))]
    return forest


@inline_function
def _count_mismatches(first: UInt64Array, second: UInt64Array) -> int:
    """Return how many two-bit values differ between the sketches of two rows."""
    count = 0
    for column in range(_SKETCH, _ROW_WIDTH):
        bits = first[column] ^ second[column]
        bits = (bits | bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
        while bits:  # compiles to a population count
            bits &= bits - np.uint64(1)
            count += 1
    return count


@allocating_kernel
def _find_similar_pairs(rows: UInt64Array, max_mismatches: int) -> Int64Array:
    """Return the indices of similar `rows` in each bucket. `rows` are sorted by band hash."""
    pairs, count = np.empty((_MAX_EDGES * len(rows), 2), np.int64), 0
    for index in range(len(rows)):
        limit = count + _MAX_EDGES
        for other in range(index - 1, max(index - _MAX_COMPARISONS, 0) - 1, -1):
            if rows[other, _BAND] != rows[index, _BAND] or count == limit:
                break
            if _count_mismatches(rows[index], rows[other]) <= max_mismatches:
                pairs[count, 0], pairs[count, 1] = index, other
                count += 1
    return pairs[:count]


@inline_function
def _find_root(parents: Int64Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]  # path halving
        node = parents[node]
    return node


@allocating_kernel
def _find_roots(endpoints: Int64Array, node_count: int) -> Int64Array:
    """Return the lowest node of each node's component. Edge e joins `endpoints` 2e and 2e + 1."""
    parents = np.arange(node_count)
    for index in range(0, len(endpoints), 2):
        first, second = (
            _find_root(parents, endpoints[index]),
            _find_root(parents, endpoints[index + 1]),
        )
        parents[max(first, second)] = min(first, second)
    for node in range(node_count):
        parents[node] = parents[parents[node]]
    return parents
