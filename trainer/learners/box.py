"""Boxes from text: each word has one box, which is trained to overlap those of its neighbours.

With v the log volume of an intersection, and m a fixed reference cube, a pair of words scores

    s(a, b) = scale * (v(a, b) - v(a, m) - v(b, m)) + offset,

a pointwise mutual information of boxes, under the loss of negative sampling. The cube is slightly
smaller than the initial boxes, so a larger box scores higher with every word. The box of a word
with many contexts therefore grows.

The score is symmetric, so each pair is trained once, and there is one table. In round r, the pairs
between partitions i and r - i are one task. The tasks of a round share no row, and each partition's
tasks run in order of round at any thread count.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexmill.jit import kernel
from lexmill.models.serialization import BlockMatrix
from lexmill.numerics.types import Float32Array, Float64Array, Int64Array
from lexmill.trainer.data.pair_buckets import PairBucketizer, PairBuckets, gather_pairs
from lexmill.trainer.data.partitioning import Partitioning, get_word_rows
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.box_volume import (
    BoxVolumeEmitter,
    compute_box_stride,
    encode_centered_cube,
    export_box_matrices,
    initialize_boxes,
)
from lexmill.trainer.kernels.losses import (
    MINIBATCH_SIZE,
    LossEmitter,
    ScoreBlock,
    compute_untrained_loss,
)
from lexmill.trainer.kernels.negative_sampling import ScratchAllocator, ThreadScratch, train_pairs
from lexmill.trainer.kernels.rng import U64, random_below, random_bits
from lexmill.trainer.kernels.sgd_step import IndexedRows, KernelSpec
from lexmill.trainer.kernels.simd import CodeBuilder, Pointer, Value, reduce_lanes
from lexmill.trainer.learners.base import LOSS_LIMIT_FACTOR, LearnerContext, WindowLearner
from lexmill.trainer.parameters import ParameterTable
from lexmill.trainer.runtime.thread_pool import (
    AtomicCounters,
    claim_next_task,
    increment_counter,
    wait_for_counter,
)

_INITIAL_SPREAD = 0.1
# Rare words need large steps, which would make frequent words noisy. Above _RARE_TOKEN_SHARE of the
# kept tokens, a word's learning rate decays with this power of its share.
_RARE_TOKEN_SHARE, _RATE_DECAY_POWER = 2e-5, 0.3


@dataclass(frozen=True)
class BoxKernelSpec(KernelSpec):
    """The compile-time constants of the box step."""

    dim: int = 0
    initial_width: float = 8
    reference_width: float = 7.2
    """The side length of the reference cube m."""
    scale: float = 5.5
    """About the reciprocal of the slope of ln side, at the reference width."""
    width_rate: float = 0.15
    """The learning rate of widths relative to centres. At 1, widths would be mostly noise."""

    @property
    def offset(self) -> float:
        """The constant that makes two initial boxes score -ln(negatives), like unrelated words."""

        def compute_log_side(width: float, other_width: float) -> float:
            corner = encode_centered_cube(width) + encode_centered_cube(other_width)
            return math.log(math.log1p(corner**-2))

        initial, reference = self.initial_width, self.reference_width
        side_score = compute_log_side(initial, initial) - 2 * compute_log_side(initial, reference)
        return -math.log(self.negative_count) - self.scale * self.dim * side_score

    @property
    def slot_count(self) -> int:
        """The number of volumes for each pair; `_emit_box_step` lists them."""
        return 2 * self.negative_count + 3

    @property
    def scratch_sizes(self) -> tuple[int, ...]:
        return (BoxVolumeEmitter.compute_scratch_size(self.dim, self.slot_count),)

    @property
    def step_emitter(self) -> Callable[..., None]:
        return _emit_box_step


class BoxLearner(WindowLearner):
    """One table of Gumbel boxes, which serves as both inputs and outputs."""

    def __init__(self, context: LearnerContext) -> None:
        partitioning, vocabulary, settings, _, thread_pool = context
        options, counts = settings.train, vocabulary["count"].to_numpy()
        self._word_rows, self._thread_pool = get_word_rows(partitioning), thread_pool
        kept_counts = counts * (partitioning.word_table[:, 0] + 1.0)
        rarities = _RARE_TOKEN_SHARE * kept_counts.sum() / kept_counts
        step_scales = np.empty(len(counts), np.float32)
        step_scales[self._word_rows] = np.minimum(1, rarities**_RATE_DECAY_POWER)
        # `train_pairs` passes the step one value per row, in this field.
        self._partitioning = partitioning._replace(log_noise_ratios=step_scales)
        stride = compute_box_stride(options.dim)
        self._spec = spec = BoxKernelSpec(stride, options.negatives, dim=options.dim)
        self._table = initialize_boxes(
            self._word_rows, options.dim, spec.initial_width, _INITIAL_SPREAD, options.seed
        )
        self._parameters = {"boxes": ParameterTable(self._table, "input")}
        partition_count = len(partitioning.noise_weights)
        self._bucketizer = PairBucketizer(partition_count, options.window, thread_pool)
        self._scratch_allocator = ScratchAllocator(spec, thread_pool.thread_count)
        self._tasks = np.array([
            (round_index, first, second)
            for round_index in range(partition_count)
            for first in range(partition_count)
            if first <= (second := (round_index - first) % partition_count)
        ])  # fmt: skip
        widening = settings.box.frequency_weight * np.log(counts / counts.min())
        self._widening = widening.astype(np.float32)
        untrained_loss = compute_untrained_loss("negative", options.negatives, len(counts))
        self.loss_limit = LOSS_LIMIT_FACTOR * untrained_loss

    def train_chunk(
        self, data: SampledChunk, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        buckets = self._bucketizer.bucketize_pairs(data)
        pair_counts, losses = buckets.count_pairs(), np.zeros(len(self._tasks))
        scratch = self._scratch_allocator.allocate_scratch(int(pair_counts.max()))
        # With this factor, a learning rate changes the scores about as much as in skip-gram.
        step_size = np.float32(2 * learning_rate * self._spec.scale)
        self._thread_pool.run_kernel(
            _train_buckets,
            *(self._spec, self._table, self._partitioning),
            *(self._tasks, buckets, scratch, key, step_size, losses),
            counter_count=len(pair_counts),
        )
        return float(losses.sum()), int(pair_counts.sum()) // 2

    def export_matrices(self) -> dict[str, BlockMatrix]:
        return export_box_matrices(self._table, self._word_rows, self._spec.dim, self._widening)


@kernel
def _train_buckets(
    thread: int,
    counters: AtomicCounters,
    spec: BoxKernelSpec,
    table: Float32Array,
    partitioning: Partitioning,
    tasks: Int64Array,
    buckets: PairBuckets,
    scratch: ThreadScratch,
    key: np.uint64,
    learning_rate: np.float32,
    losses: Float64Array,
) -> None:
    """Claim and train `tasks`, each a row of (round, input partition, output partition).

    Negatives are sampled from the task's own targets. They then have the targets' distribution,
    under which the optimal score is symmetric; under count^0.75 it is not.
    """
    input_rows, target_rows = scratch.input_rows[thread], scratch.target_rows[thread]
    negative_rows = scratch.negative_rows[thread]
    for _ in range(len(tasks)):
        task = claim_next_task(counters)
        if task >= len(tasks):
            return
        round_index, first, second = tasks[task, 0], tasks[task, 1], tasks[task, 2]
        pair_count = gather_pairs(buckets, first, second, input_rows, target_rows)
        if first == second:  # the second half repeats the first, with each pair reversed
            pair_count //= 2
        minibatch_count, task_key = -(-pair_count // MINIBATCH_SIZE), random_bits(key, task)
        for index in range(pair_count, minibatch_count * MINIBATCH_SIZE):
            input_rows[index], target_rows[index] = input_rows[0], target_rows[0]
        for index in range(minibatch_count * scratch.negatives_per_minibatch):
            pair = U64(random_below(random_bits(task_key, index), pair_count))
            negative_rows[U64(index)] = target_rows[pair]
        wait_for_counter(counters, first, round_index)
        wait_for_counter(counters, second, round_index)
        model = spec, table, table, partitioning
        losses[task] = train_pairs(
            *model, second, scratch, thread, pair_count, learning_rate, task_key
        )
        increment_counter(counters, first)
        if first != second:
            increment_counter(counters, second)


def _emit_box_step(
    code: CodeBuilder,
    spec: BoxKernelSpec,
    inputs: Pointer,
    outputs: Pointer,
    input_rows: Pointer,
    target_rows: Pointer,
    negative_rows: Pointer,
    pair_mask: Pointer,
    learning_rate: Value,
    _noise_weight: Value,
    step_scales: Pointer,
    _skips_target: Value,
    loss_sum: Pointer,
    scratch: Pointer,
) -> None:
    """Emit `train_minibatch` for boxes. `learning_rate` includes the gradient's factor `scale`.

    With K negatives, slot k < K holds v(input, negative k), and slot K holds v(input, target). The
    next K + 1 slots hold v(negative k, m) and v(target, m), and the last one holds v(input, m).
    """
    volumes = BoxVolumeEmitter(code, spec.dim, spec.slot_count, scratch, spec.width_rate)
    words = IndexedRows(inputs, input_rows, spec.stride)
    targets = IndexedRows(outputs, target_rows, spec.stride)
    negatives = IndexedRows(outputs, negative_rows, spec.stride)
    target_slot = negative_count = spec.negative_count
    input_slot, cube = spec.slot_count - 1, encode_centered_cube(spec.reference_width)
    losses = LossEmitter(pair_mask.load(MINIBATCH_SIZE), learning_rate, loss_sum)
    input_volumes = volumes.compute_log_volumes(input_slot, lambda lane: [words[lane]], cube)
    input_terms = input_volumes - spec.offset / spec.scale

    def emit_scores(
        slot: Value | int, get_box: Callable[[Value], Pointer], distinct_count: int
    ) -> None:
        """Store the score of each input with `get_box(lane)` in `slot`."""
        joint = volumes.compute_log_volumes(slot, lambda lane: [words[lane], get_box(lane)])
        marginal = volumes.compute_log_volumes(
            slot + negative_count + 1, lambda lane: [get_box(lane)], cube, distinct_count
        )
        volumes[slot].store((joint - marginal - input_terms) * spec.scale)

    emit_scores(target_slot, targets.__getitem__, MINIBATCH_SIZE)
    with code.loop(negative_count) as k:
        emit_scores(k, lambda _: negatives[k], 1)
    # The losses have a loop of their own, so that the sigmoids' dependency chains overlap.
    scores = ScoreBlock(volumes[target_slot], negative_rows, 0, target_rows, True)
    losses.apply_negative_sampling(scores, learning_rate.full_like(1), None)
    gradient_sum = [volumes[target_slot].load(MINIBATCH_SIZE)]
    volumes[input_slot - 1].store(gradient_sum[0] * -1)
    with code.loop(negative_count, gradient_sum) as k:
        scores = ScoreBlock(volumes[k], negative_rows, 1, target_rows, False)
        losses.apply_negative_sampling(scores, learning_rate.full_like(1), None)
        gradient_sum[0] += (gradients := volumes[k].load(MINIBATCH_SIZE))
        volumes[k + negative_count + 1].store(reduce_lanes(gradients, 1) * -1)
    volumes[input_slot].store(gradient_sum[0] * -1)

    def emit_update(boxes: IndexedRows, index: Value, lookahead: int, *terms: Any) -> None:
        """Update `boxes[index]` from the gradients of the volumes in `terms`."""
        volumes.prefetch_box(boxes[index + lookahead])
        step_scale = (step_scales + (boxes.indices + index).load_index()).load_scalar()
        volumes.update_box(boxes[index], *terms, step_scale=step_scale)

    with code.loop(MINIBATCH_SIZE) as lane:
        input_volume = [(input_slot, lane)]
        emit_update(words, lane, MINIBATCH_SIZE, input_volume, target_slot + 1, lambda k: (k, lane))
        emit_update(targets, lane, MINIBATCH_SIZE, [(target_slot, lane), (input_slot - 1, lane)])
    with code.loop(negative_count) as k:
        joint_volumes = ((k, index) for index in range(MINIBATCH_SIZE))
        emit_update(negatives, k, negative_count, [(k + negative_count + 1, 0), *joint_volumes])
