"""Finding the lines that occur in many documents, such as menus and copyright notices."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from lexmill.numerics.types import UInt64Array
from lexmill.pipelines.clean.context import CleanContext, read_array, write_arrays
from lexmill.pipelines.clean.duplicates import read_duplicate_verdicts
from lexmill.pipelines.clean.features import Verdict
from lexmill.pipelines.execution.map_reduce import run_map_reduce
from lexmill.pipelines.map_documents import DocumentBlock, read_block

_PARTITION_TEXT_BYTES = 64 << 20
_DOCUMENT_WEIGHT, _NEAR_DUPLICATE_WEIGHT = 10, 1


def find_repeated_lines(groups: list[list[DocumentBlock]], context: CleanContext) -> CleanContext:
    """Return `context` with the lines that exceed `clean.max_line_documents`, and no verdicts.

    The verdicts of `context` weight the documents. An exact duplicate is not counted, or a
    much-copied document would lose all its lines in every copy. A near duplicate counts a little,
    because short pages with one long template are near duplicates until that is removed.
    """
    byte_count = sum(block.byte_count for group in groups for block in group)
    partition_count = max(byte_count // _PARTITION_TEXT_BYTES, context.partition_count)
    stage = replace(context, partition_count=partition_count)
    run_map_reduce(_write_line_counts, _select_repeated_lines, groups, partition_count, stage)
    paths = (stage.get_stage_path("repeated", partition) for partition in range(partition_count))
    hashes = np.sort(np.concatenate(list(map(read_array, paths))))
    write_arrays(path := stage.get_stage_path("hashes"), [hashes])
    return replace(context, verdicts_path=None, repeated_lines_path=path)


def _write_line_counts(group_index: int, group: list[DocumentBlock], context: CleanContext) -> None:
    """Store the hash of each line that is not blank, with the weight of its documents."""
    occurrences = []
    verdicts = read_duplicate_verdicts(group_index, group, context)
    for block, block_verdicts in zip(group, verdicts, strict=True):
        context.raise_if_cancelled()
        lists = read_block(block, context, "line_hashes")[0]
        hashes, documents = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
        order = hashes.argsort(stable=True)
        hashes, documents = hashes[order], documents[order]
        is_counted = hashes != 0
        is_counted[1:] &= (hashes[1:] != hashes[:-1]) | (documents[1:] != documents[:-1])
        weights = np.zeros(len(block_verdicts), np.uint64)
        weights[block_verdicts == Verdict.KEPT_DOCUMENTS] = _DOCUMENT_WEIGHT
        weights[block_verdicts == Verdict.NEAR_DUPLICATES] = _NEAR_DUPLICATE_WEIGHT
        occurrences.append(np.column_stack([hashes, weights[documents]])[is_counted])
    context.write_partitions(group_index, _sum_weights(np.concatenate(occurrences)))


def _select_repeated_lines(partition: int, results: list[None], context: CleanContext) -> None:
    hashes, weights = _sum_weights(context.read_partition(partition, len(results), 2)).T
    is_repeated = weights > _DOCUMENT_WEIGHT * (context.settings.clean.max_line_documents or np.inf)
    write_arrays(context.get_stage_path("repeated", partition), [hashes[is_repeated]])


def _sum_weights(rows: UInt64Array) -> UInt64Array:
    """Merge the (hash, weight) `rows` that have equal hashes."""
    hashes, labels = np.unique(rows[:, 0], return_inverse=True)
    weights = np.bincount(labels, rows[:, 1].astype(np.float64))
    return np.column_stack([hashes, weights.astype(np.uint64)])
