"""The distributed stages of `prepare`. Each public function runs one Beam pipeline."""

from functools import partial

import msgspec
import pyarrow as pa

from lexmill.pipelines.execution.arrow_ipc import read_batches, write_batches
from lexmill.pipelines.execution.map_reduce import run_map, run_map_reduce
from lexmill.pipelines.execution.task_context import run_if_uncommitted
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.prepare.phrase_joining import join_phrases
from lexmill.pipelines.prepare.phrase_scoring import count_pairs, score_partition
from lexmill.pipelines.prepare.shards import ShardPlan, write_shard
from lexmill.pipelines.prepare.word_counts import count_partition
from lexmill.pipelines.tokenization.block_cache import Bundle
from lexmill.pipelines.tokenization.blocks import Block
from lexmill.pipelines.tokenization.transform import BundleTokenizer

_BUNDLES_FILE = "bundles"


def count_words(bundles: list[Bundle], partition_count: int, context: PrepareContext) -> None:
    """Map: tokenize each bundle unless it is cached. Reduce: sum word counts by partition."""
    # Beam serializes each element about a dozen times, so long file lists go through a file.
    batches = [pa.record_batch({"bundle": [msgspec.msgpack.encode(bundle)]}) for bundle in bundles]
    write_batches(context.pass_directory / _BUNDLES_FILE, batches)
    reducer = partial(_run_count_task, partition_count=partition_count)
    items = [_BUNDLES_FILE] * len(bundles)
    run_map_reduce(_run_tokenize_task, reducer, items, partition_count, context)


def find_phrases(
    block_groups: list[list[Block]], token_count: int, partition_count: int, context: PrepareContext
) -> None:
    """Map: count the word pairs of each block group. Reduce: sum and score them by partition."""
    mapper = partial(_run_pair_task, partition_count=partition_count)
    reducer = partial(_run_score_task, token_count=token_count)
    run_map_reduce(mapper, reducer, block_groups, partition_count, context)


def count_joined_words(
    block_groups: list[list[Block]], partition_count: int, context: PrepareContext
) -> None:
    """Map: join the phrases in each block group. Reduce: sum word counts by partition."""
    reducer = partial(_run_count_task, partition_count=partition_count)
    run_map_reduce(_run_join_task, reducer, block_groups, partition_count, context)


def write_shards(plans: list[ShardPlan], context: PrepareContext) -> None:
    """Map: write the token shard and the TF-IDF shard of each plan."""
    run_map(_run_shard_task, plans, context)


def _run_tokenize_task(index: int, file_name: str, context: PrepareContext) -> list[Block]:
    """Read bundle `index` from the file that `count_words` wrote, and return its blocks."""
    (batch,) = read_batches(context.pass_directory / file_name, range(index, index + 1))
    bundle = msgspec.msgpack.decode(batch[0][0].as_py(), type=Bundle)
    tokenizer = BundleTokenizer(context.settings, context.cache, context.raise_if_cancelled)
    return tokenizer.tokenize_bundle(bundle)


def _run_count_task(
    partition: int, block_groups: list[list[Block]], context: PrepareContext, partition_count: int
) -> None:
    blocks = [block for group in block_groups for block in group]
    task = partial(count_partition, partition, partition_count, blocks, context)
    run_if_uncommitted(context.get_result_path("count", partition), task)


def _run_pair_task(
    index: int, blocks: list[Block], context: PrepareContext, partition_count: int
) -> int:
    task = partial(count_pairs, index, blocks, partition_count, context)
    run_if_uncommitted(context.get_result_path("pair", index), task)
    return index


def _run_score_task(
    partition: int, group_indices: list[int], context: PrepareContext, token_count: int
) -> None:
    task = partial(score_partition, partition, group_indices, token_count, context)
    run_if_uncommitted(context.get_result_path("score", partition), task)


def _run_join_task(index: int, blocks: list[Block], context: PrepareContext) -> list[Block]:
    task = partial(join_phrases, blocks, context)
    run_if_uncommitted(context.get_result_path("join", index), task)
    return blocks


def _run_shard_task(index: int, plan: ShardPlan, context: PrepareContext) -> None:
    run_if_uncommitted(context.get_result_path("shard", index), partial(write_shard, plan, context))
