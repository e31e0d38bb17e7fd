"""Learning one phrase pass: exact counts of adjacent word pairs, by hash partition, and scores.

Only candidate words are paired. With `left` and `right` as indices into the candidates, a pair
is the integer (partition * MAX_WORDS + left) * MAX_WORDS + right, which sorts by partition.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.config import MAX_WORDS, PhrasesSettings
from lexmill.numerics.types import Float64Array, Int32Array, Int64Array
from lexmill.pipelines.execution.arrow_ipc import (
    RecordBatches,
    read_batches,
    read_table,
    write_batches,
    write_table,
)
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.prepare.phrase_connectors import (
    count_connected_pairs,
    find_connected_pairs,
    get_connector_words,
    parse_keys,
)
from lexmill.pipelines.prepare.word_counts import merge_counts
from lexmill.pipelines.tokenization.blocks import Block, partition_by_bucket
from lexmill.storage.prepared_corpus import PHRASES_SCHEMA
from lexmill.text.phrases import CONNECTORS_COLUMN

TASK_TOKENS = 8 << 20
PARTITION_TOKENS = 8 << 20
MAX_PARTITIONS = 2**63 // MAX_WORDS**2
_CANDIDATES_FILE = "candidates"


def write_candidates(word_counts: pa.Table, context: PrepareContext) -> None:
    """Store the rows of `word_counts` whose word may start or end a phrase.

    Such a word has a letter or digit, and is neither a stop word nor a connector word.
    """
    stop_words = pc.utf8_lower(pa.array(context.settings.phrases.effective_stop_words, pa.string()))
    words = word_counts["word"]
    is_stop_word = pc.is_in(pc.utf8_lower(words), stop_words)
    is_excluded = pc.or_(is_stop_word, pc.is_in(words, get_connector_words(context.settings)))
    is_candidate = pc.and_not(pc.match_substring_regex(words, r"[\pL\pN]"), is_excluded)
    write_table(context.pass_directory / _CANDIDATES_FILE, word_counts.filter(is_candidate))


def group_blocks(blocks: list[Block], parallelism: int) -> list[list[Block]]:
    """Split `blocks` into consecutive groups whose pairs one task can sort in memory."""
    token_ends = np.cumsum([block.token_count for block in blocks])
    group_tokens = min(TASK_TOKENS, token_ends[-1] // parallelism + 1)
    boundaries = np.flatnonzero(np.diff(token_ends // group_tokens)) + 1
    return [blocks[start:stop] for start, stop in pairwise([0, *boundaries.tolist(), len(blocks)])]


def count_pairs(
    group_index: int, blocks: list[Block], partition_count: int, context: PrepareContext
) -> None:
    """Count the candidate pairs in `blocks`, and store one batch per partition."""
    candidates = read_table(context.pass_directory / _CANDIDATES_FILE)["word"].combine_chunks()
    connectors = get_connector_words(context.settings)
    word_list = partition_by_bucket(pa.concat_arrays([candidates, connectors]))
    adjacent_pairs, connected_pairs = [], []
    for documents, word_indices in context.block_store.look_up_words(blocks, word_list):
        context.raise_if_cancelled()
        _, line_offsets, ids = documents.to_arrays()
        tokens = np.where(word_indices < len(candidates), word_indices, -1).take(ids)
        is_pair = (tokens[:-1] | tokens[1:]) >= 0
        is_pair[line_offsets[1:-1] - 1] = False
        left, right = tokens[:-1][is_pair], tokens[1:][is_pair]
        adjacent_pairs.append(_encode_pairs(left, right, partition_count))
        if len(connectors):
            connector_ids = (word_indices - len(candidates)).take(ids)
            left, right, between = find_connected_pairs(
                tokens, connector_ids, line_offsets, connectors
            )
            pairs = _encode_pairs(left, right, partition_count)
            connected_pairs.append(pa.record_batch({"pair": pairs, "connectors": between}))
    pairs, counts = np.unique(np.concatenate(adjacent_pairs), return_counts=True)
    batch = pa.record_batch({"pair": pairs, "count": counts.astype(np.int32)})
    path = context.pass_directory / f"{group_index:06d}.pairs"
    write_batches(path, _split_by_partition(batch, pairs, partition_count))
    if connected_pairs:
        batches = _split_by_partition(*count_connected_pairs(connected_pairs), partition_count)
        write_batches(context.pass_directory / f"{group_index:06d}.connected", batches)


def _encode_pairs(left: Int32Array, right: Int32Array, partition_count: int) -> Int64Array:
    partition = ((left + right) % partition_count).astype(np.int64)
    return np.asarray((partition * MAX_WORDS + left) * MAX_WORDS + right, np.int64)


def _split_by_partition(
    batch: pa.RecordBatch, pairs: Int64Array, partition_count: int
) -> RecordBatches:
    """Split `batch`, whose rows belong to the sorted `pairs`."""
    offsets = [*np.searchsorted(pairs, np.arange(partition_count) * MAX_WORDS**2), len(pairs)]
    return [batch[start:stop] for start, stop in pairwise(offsets)]


def score_partition(
    partition: int, group_indices: list[int], token_count: int, context: PrepareContext
) -> None:
    """Sum one partition's pairs over all groups, and store those above `phrases.threshold`."""
    directory, settings = context.pass_directory, context.settings.phrases

    def read_counts(group_index: int, suffix: str) -> RecordBatches:
        context.raise_if_cancelled()
        return read_batches(
            directory / f"{group_index:06d}.{suffix}", range(partition, partition + 1)
        )

    def sum_frequent_pairs(suffix: str) -> pa.RecordBatch:
        (batch,) = merge_counts(read_counts(index, suffix) for index in group_indices)
        return batch.filter(pc.greater_equal(batch["count"], settings.min_count))

    adjacent = sum_frequent_pairs("pairs")
    pairs, pair_counts = adjacent["pair"].to_numpy(), adjacent["count"].to_numpy()
    if settings.connector_words:
        connected = sum_frequent_pairs("connected")
        connected_pairs, between = parse_keys(connected["key"])
        pairs = np.append(pairs, connected_pairs)
        pair_counts = np.append(pair_counts, connected["count"])
        between = pa.concat_arrays([pa.nulls(len(adjacent), pa.string()), between])
    candidates = read_table(directory / _CANDIDATES_FILE)
    left, right = np.divmod(pairs % MAX_WORDS**2, MAX_WORDS)
    word_counts = candidates["count"].to_numpy()
    scores = score_pairs(pair_counts, word_counts[left], word_counts[right], token_count, settings)
    is_phrase = scores > settings.effective_threshold
    columns = [
        np.full(np.count_nonzero(is_phrase), context.pass_number + 1, np.int32),
        *(candidates["word"].take(ids[is_phrase]) for ids in (left, right)),
        *(pair_counts[is_phrase], scores[is_phrase]),
    ]
    phrases = pa.table(columns, schema=PHRASES_SCHEMA)
    if settings.connector_words:
        phrases = phrases.append_column(CONNECTORS_COLUMN, between.filter(is_phrase))
    write_table(directory / f"{partition:06d}.phrases", phrases)


def score_pairs(
    pair_counts: Int64Array,
    left_counts: Int64Array,
    right_counts: Int64Array,
    token_count: int,
    settings: PhrasesSettings,
) -> Float64Array:
    """Return `phrases.score` for each pair ab, with N = `token_count` and p = n / N.

    mikolov: N (n(ab) - min_count) / (n(a) n(b)). npmi: ln(p(ab) / (p(a) p(b))) / -ln p(ab).
    """
    expected_counts = left_counts.astype(np.float64) * right_counts / token_count
    if settings.score == "mikolov":
        return (pair_counts - settings.min_count) / expected_counts
    return np.minimum(np.log(pair_counts / expected_counts) / np.log(token_count / pair_counts), 1)


def read_phrases(partition_count: int, context: PrepareContext) -> pa.Table:
    """Return the phrases that `score_partition` stored in this pass, by descending count."""
    paths = (context.pass_directory / f"{index:06d}.phrases" for index in range(partition_count))
    phrases = read_table(*paths)
    names = [name for name in ("left", "right", CONNECTORS_COLUMN) if name in phrases.column_names]
    return phrases.sort_by([("count", "descending"), *((name, "ascending") for name in names)])
