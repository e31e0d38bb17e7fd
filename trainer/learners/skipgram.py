"""Skip-gram by stratified SGD (DSGD; Gemulla et al. 2011), over buckets of word pairs.

Bucket (i, o) holds the pairs whose input is in partition i and whose target is in partition o,
and draws its negatives from partition o. A thread claims a whole output partition, which then
stays in its cache, and follows the preceding thread through the input partitions:

    time ->
    output partition 0:  (0, 0)  (1, 0)  (2, 0)
    output partition 1:          (0, 1)  (1, 1)  (2, 1)
    output partition 2:                  (0, 2)  (1, 2)  (2, 2)

Concurrent buckets share no row, and each row's buckets run in one order at any thread count.
"""

import numpy as np

from lexmill.config import TrainSettings
from lexmill.jit import kernel
from lexmill.numerics.types import Float32Array, Float64Array
from lexmill.trainer.data.pair_buckets import (
    PairBucketizer,
    PairBuckets,
    gather_pairs,
    gather_pairs_in_direction,
)
from lexmill.trainer.data.partitioning import Partitioning
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.negative_sampling import (
    ScratchAllocator,
    ThreadScratch,
    draw_negatives,
    train_pairs,
)
from lexmill.trainer.kernels.rng import U32, U64, random_bits
from lexmill.trainer.kernels.sgd_step import KernelSpec
from lexmill.trainer.learners.base import WordLearner
from lexmill.trainer.runtime.thread_pool import (
    AtomicCounters,
    KernelThreadPool,
    claim_next_task,
    increment_counter,
    wait_for_counter,
)


class SkipGramLearner(WordLearner):
    """Predicts each word of a window from the centre word."""

    def __init__(
        self, partitioning: Partitioning, options: TrainSettings, thread_pool: KernelThreadPool
    ) -> None:
        super().__init__(partitioning, options, thread_pool)
        self._scheduler = BucketScheduler(self.spec, partitioning, options.window, thread_pool)

    def train_chunk(
        self, data: SampledChunk, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        return self._scheduler.train_buckets(self.inputs, self.outputs, data, key, learning_rate)


class BucketScheduler:
    """Applies the SGD step of `spec` to all word pairs of a chunk, in the stratified order."""

    def __init__(
        self,
        spec: KernelSpec,
        partitioning: Partitioning,
        window: int,
        thread_pool: KernelThreadPool,
    ) -> None:
        self._spec, self._partitioning, self._thread_pool = spec, partitioning, thread_pool
        self._bucketizer = PairBucketizer(len(partitioning.noise_weights), window, thread_pool)
        self._scratch_allocator = ScratchAllocator(spec, thread_pool.thread_count)

    def train_buckets(
        self,
        inputs: Float32Array,
        outputs: Float32Array,
        chunk: SampledChunk,
        key: np.uint64,
        learning_rate: float,
    ) -> tuple[float, int]:
        """Bucketize and train the pairs of `chunk`; return the summed loss and the pair count.

        If `inputs` has several rows per word, `chunk` holds row * sense_count + sense for a token.
        If `outputs` has two rows per word, it is two stacked tables: right targets, then left ones.
        """
        buckets = self._bucketizer.bucketize_pairs(chunk)
        pair_counts = buckets.count_pairs()
        scratch = self._scratch_allocator.allocate_scratch(int(pair_counts.max()))
        losses = np.zeros(pair_counts.shape)
        self._thread_pool.run_kernel(
            _train_buckets,
            *(self._spec, inputs, outputs, self._partitioning),
            *(buckets, scratch, key, np.float32(learning_rate), losses),
            counter_count=len(pair_counts),
        )
        return float(losses.sum()), int(pair_counts.sum())


@kernel
def _train_buckets(
    thread: int,
    counters: AtomicCounters,
    spec: KernelSpec,
    inputs: Float32Array,
    outputs: Float32Array,
    partitioning: Partitioning,
    buckets: PairBuckets,
    scratch: ThreadScratch,
    key: np.uint64,
    learning_rate: np.float32,
    losses: Float64Array,
) -> None:
    """Claim output partitions and train their buckets, adding each one's loss to `losses[i, o]`.

    Counter i is the number of output partitions that have finished with input partition i.
    """
    partition_count, sense_count = len(losses), U32(len(inputs) // len(outputs))
    direction_count = max(len(outputs) // len(inputs), 1)
    input_rows, target_rows = scratch.input_rows[thread], scratch.target_rows[thread]
    for _ in range(partition_count):
        output_partition = claim_next_task(counters)
        if output_partition >= partition_count:
            return
        for input_partition in range(partition_count):
            bucket = input_partition, output_partition
            bucket_index = input_partition * partition_count + output_partition
            for direction in range(direction_count):
                if direction_count == 1:
                    pair_count = gather_pairs(buckets, *bucket, input_rows, target_rows)
                else:
                    pair_count = gather_pairs_in_direction(
                        buckets, *bucket, direction, input_rows, target_rows
                    )
                for pair in range(pair_count if sense_count > 1 else 0):
                    target_rows[U64(pair)] //= sense_count
                bucket_key = random_bits(key, bucket_index * direction_count + direction)
                draw_negatives(
                    scratch, thread, pair_count, partitioning, output_partition, bucket_key
                )
                wait_for_counter(counters, input_partition, output_partition)
                model = spec, inputs, outputs[direction * len(inputs) :], partitioning
                losses[bucket] += train_pairs(
                    *model, output_partition, scratch, thread, pair_count, learning_rate, bucket_key
                )
            increment_counter(counters, input_partition)
