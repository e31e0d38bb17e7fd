"""Exact word counts and document frequencies, one hash partition at a time."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lexmill.config import MAX_WORDS
from lexmill.pipelines.execution.arrow_ipc import RecordBatches, read_table, write_table
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.prepare.inheritance import get_inherited_mask
from lexmill.pipelines.tokenization.blocks import BUCKET_COUNT, Block, group_fragments

_MAX_BUFFERED_ROWS = 2_000_000
_BY_COUNT_THEN_WORD = [("count", "descending"), ("word", "ascending")]


def count_partition(
    partition: int, partition_count: int, blocks: list[Block], context: PrepareContext
) -> int:
    """Sum one partition over `blocks`, store its frequent words, and return its token count."""
    buckets = range(
        BUCKET_COUNT * partition // partition_count,
        BUCKET_COUNT * (partition + 1) // partition_count,
    )

    def read_block_counts(block: Block) -> RecordBatches:
        context.raise_if_cancelled()
        return context.block_store.read_word_counts(block, buckets)

    def read_group_counts(group: list[Block]) -> RecordBatches:
        if len(group) == 1:
            return read_block_counts(group[0])
        return [  # the fragments are one document
            batch.set_column(2, "document_frequency", pa.repeat(1, len(batch)))
            for batch in merge_counts(map(read_block_counts, group))
        ]

    table = pa.Table.from_batches(merge_counts(map(read_group_counts, group_fragments(blocks))))
    counts, (min_count, max_words) = table["count"].to_numpy(), _get_count_limits(context)
    # If no word reaches `min_count`, keep the most frequent one for the error message.
    is_inherited = get_inherited_mask(table["word"], context)
    table = table.filter((counts >= min(min_count, counts.max(initial=0))) | is_inherited)
    max_words = max_words if counts.max(initial=0) >= min_count or is_inherited.any() else 1
    if len(table) > max_words:
        table = table.sort_by(_BY_COUNT_THEN_WORD).slice(0, max_words)
    write_table(context.pass_directory / f"{partition:06d}.counts", table)
    return int(counts.sum())


def read_counts(partition_count: int, context: PrepareContext) -> tuple[pa.Table, int]:
    """Return the frequent words by descending count, and the token count of all words."""
    indices, (_, max_words) = range(partition_count), _get_count_limits(context)
    table = read_table(*(context.pass_directory / f"{index:06d}.counts" for index in indices))
    token_count = sum(context.get_result_path("count", index).read_json(int) for index in indices)
    return table.sort_by(_BY_COUNT_THEN_WORD).slice(0, max_words), token_count


def _get_count_limits(context: PrepareContext) -> tuple[int, int]:
    """Return (min_count, max_words) for the next stage: a phrase pass or the vocabulary."""
    settings = context.settings
    if context.pass_number < settings.phrases.passes:
        return settings.phrases.min_count, MAX_WORDS
    if settings.vocab.file:  # no count is enough, so only the fixed words are kept
        return np.iinfo(np.int64).max, MAX_WORDS
    return settings.vocab.min_count, settings.vocab.max_size


def merge_counts(partial_counts: Iterable[RecordBatches]) -> RecordBatches:
    """Group by the first column and sum the others, in memory proportional to the distinct keys.

    Each item has one batch per bucket. Buckets are summed separately, to fit the CPU cache.
    """
    buffered: list[RecordBatches] = []
    row_count, row_limit = 0, _MAX_BUFFERED_ROWS
    for batches in partial_counts:
        buffered.append(batches)
        row_count += sum(map(len, batches))
        if row_count > row_limit:
            buffered = [list(map(_sum_by_key, *buffered, strict=False))]
            row_count = sum(map(len, buffered[0]))
            row_limit = max(row_limit, 2 * row_count)
    return list(map(_sum_by_key, *buffered, strict=False))


def _sum_by_key(*batches: pa.RecordBatch) -> pa.RecordBatch:
    """Group the rows of `batches` by their first column, and sum the others as int64."""
    key_name, *value_names = batches[0].column_names
    keys, inverse = _find_unique(pa.concat_arrays([batch[key_name] for batch in batches]))
    columns = {key_name: keys}
    for name in value_names:
        values = np.concatenate([batch[name].to_numpy() for batch in batches], dtype=np.int64)
        columns[name] = np.zeros(len(keys), np.int64)
        np.add.at(columns[name], inverse, values)
    return pa.record_batch(columns)


def _find_unique(keys: pa.Array) -> tuple[pa.Array, NDArray[np.integer]]:
    """Return the distinct keys, and the index of each of `keys` among them."""
    if pa.types.is_string(keys.type):
        encoded = keys.dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()
    # Pairs arrive in sorted runs. `return_index` selects NumPy's stable sort, which merges them.
    values, _, inverse = np.unique(keys.to_numpy(), return_index=True, return_inverse=True)
    return pa.array(values), inverse
