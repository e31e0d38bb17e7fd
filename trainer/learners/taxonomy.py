"""Boxes from a taxonomy: a node's box is trained to lie inside its ancestors' boxes, and no others.

For a node a, an ancestor p and negatives n that are not its ancestors,

    loss = -ln P(p | a) - sum_n ln(1 - P(n | a)),  P(b | a) = Vol(a ∩ b) / Vol(a).

It runs on one thread, because nearly every pair updates the few boxes near the roots.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lexmill.config import Settings
from lexmill.config.sections.boxes import TaxonomySettings
from lexmill.jit import inline_function, kernel
from lexmill.models.keyed_vectors import Model
from lexmill.models.serialization import TrainingResult
from lexmill.numerics.types import Float32Array, Int64Array, UInt32Array
from lexmill.storage.checkpoint import Cursor
from lexmill.trainer.data.taxonomy_closure import TransitiveClosure, compute_transitive_closure
from lexmill.trainer.kernels.box_volume import (
    BoxVolumeEmitter,
    compute_box_stride,
    export_box_matrices,
    initialize_boxes,
)
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.rng import U32, U64, derive_key, random_below, random_bits
from lexmill.trainer.kernels.sgd_step import IndexedRows
from lexmill.trainer.kernels.simd import (
    CodeBuilder,
    CompileTimeConstant,
    Pointer,
    Value,
    exp,
    log,
    maximum,
    minimum,
    simd_intrinsic,
)
from lexmill.trainer.loop import Batch, BatchSource, Learner, TrainingSetup
from lexmill.trainer.parameters import ParameterTable
from lexmill.trainer.runtime.allocation import allocate_zeros
from lexmill.trainer.runtime.thread_pool import KernelThreadPool

_MIN_EPOCH_PAIRS = 20_000  # an epoch samples the pairs of a small taxonomy several times
_INITIAL_WIDTH, _INITIAL_SPREAD = 20, 0.5
_MAX_NEGATIVE_LOG_PROBABILITY = -0.01  # this clamp bounds the gradient of a negative pair


@dataclass(frozen=True)
class TaxonomyKernelSpec(CompileTimeConstant):
    dim: int
    negative_count: int


class TaxonomyTraining:
    """The model kind that trains on an edge list: node names, and each node's parents."""

    def set_up_training(
        self,
        dataset: tuple[list[str], list[list[int]]],
        settings: Settings,
        initial_model: Model | None,
        thread_pool: KernelThreadPool,
    ) -> TrainingSetup[int]:
        """Create the learner and one batch per epoch, whose data is a count of minibatches."""
        (names, parents), options = dataset, settings.taxonomy
        closure = compute_transitive_closure(names, parents)
        minibatch_count = max(len(closure.children), _MIN_EPOCH_PAIRS) // MINIBATCH_SIZE
        pair_count = minibatch_count * MINIBATCH_SIZE

        def iter_batches(cursor: Cursor) -> Generator[Batch[int]]:
            for epoch in range(cursor[0], options.epochs):
                key = derive_key(options.seed, epoch)
                yield Batch(minibatch_count, key, epoch * pair_count, pair_count, (epoch + 1, 0, 0))

        source = BatchSource(iter_batches, options.epochs, pair_count, "pairs")
        learner = TaxonomyLearner(names, closure, options)
        return TrainingSetup(source, learner, options.learning_rate, learner.export_model)


class TaxonomyLearner(Learner[int]):
    """One table of Gumbel boxes, trained on (node, ancestor) pairs that its kernel samples."""

    def __init__(
        self, names: list[str], closure: TransitiveClosure, options: TaxonomySettings
    ) -> None:
        self._names, self._closure = names, closure
        self._spec = TaxonomyKernelSpec(options.dim, options.negatives)
        rows, slot_count = np.arange(len(names), dtype=np.uint32), options.negatives + 2
        self._table = initialize_boxes(
            rows, options.dim, _INITIAL_WIDTH, _INITIAL_SPREAD, options.seed
        )
        self._parameters = {"boxes": ParameterTable(self._table, "input")}
        self._near_threshold = U32(options.near_share * (2**32 - 1))
        self._minibatches = allocate_zeros((2, slot_count, MINIBATCH_SIZE), np.uint32)
        scratch_size = BoxVolumeEmitter.compute_scratch_size(options.dim, slot_count)
        self._scratch = allocate_zeros((scratch_size,), np.float32)

    def train_chunk(self, data: int, key: np.uint64, learning_rate: float) -> tuple[float, int]:
        """Sample and train `data` minibatches."""
        loss_sum = _train_minibatches(
            *(self._spec, self._table, self._closure, data, self._near_threshold),
            *(key, np.float32(learning_rate)),
            *(self._minibatches, np.zeros(MINIBATCH_SIZE, np.float32), self._scratch),
        )
        return loss_sum, data * MINIBATCH_SIZE

    def export_model(self, losses: list[float | None]) -> TrainingResult:
        """Return the boxes, sorted by descendant count, which the vocabulary stores as `count`."""
        counts = np.diff(self._closure.descendant_offsets)
        rows = np.argsort(-counts, kind="stable").astype(np.uint32)
        vocabulary = pa.table({"word": [self._names[row] for row in rows], "count": counts[rows]})
        widening = np.zeros(len(rows), np.float32)
        matrices = export_box_matrices(self._table, rows, self._spec.dim, widening)
        return TrainingResult(vocabulary, matrices, {}, losses)


@kernel
def _train_minibatches(
    spec: TaxonomyKernelSpec,
    table: Float32Array,
    closure: TransitiveClosure,
    minibatch_count: int,
    near_threshold: np.uint32,
    key: np.uint64,
    learning_rate: np.float32,
    minibatches: UInt32Array,
    losses: Float32Array,
    scratch: Float32Array,
) -> float:
    """Sample and train `minibatch_count` minibatches, and return the summed loss.

    `minibatches` is a double buffer: each is sampled one step ahead, so its rows can be prefetched.
    """
    loss_sum = 0.0
    for index in range(minibatch_count + 1):
        upcoming = minibatches[index % 2]
        for lane in range(MINIBATCH_SIZE):
            pair_key = random_bits(key, index * MINIBATCH_SIZE + lane)
            pair = U64(random_below(pair_key, len(closure.children)))
            node, ancestor = closure.children[pair], closure.ancestors[pair]
            upcoming[0, lane], upcoming[1, lane] = node, ancestor
            for slot in range(2, len(upcoming)):
                bits = random_bits(pair_key, slot)
                upcoming[slot, lane] = _sample_negative(
                    closure, node, ancestor, near_threshold, bits
                )
        if index:
            current = minibatches[1 - index % 2]
            apply_taxonomy_step((spec, table, current, upcoming, learning_rate, losses, scratch))
            for lane in range(MINIBATCH_SIZE):
                loss_sum += losses[lane]
    return loss_sum


@inline_function
def _sample_negative(
    closure: TransitiveClosure,
    node: np.uint32,
    ancestor: np.uint32,
    near_threshold: np.uint32,
    bits: np.uint64,
) -> np.uint32:
    """Sample a node that is not an ancestor of `node`. Return `node` if the sample is rejected.

    The candidate is a descendant of `ancestor` with probability `taxonomy.near_share`, and else any
    node. Most nodes are leaves, so half of the candidates are replaced by one of their ancestors.
    """
    offsets = closure.ancestor_offsets
    if U32(bits) < near_threshold:
        candidate = _sample_from_list(
            closure.descendants, closure.descendant_offsets, ancestor, bits
        )
    else:
        candidate = U32(random_below(bits, len(offsets) - 1))
    if bits & U64(1):
        candidate = _sample_from_list(closure.ancestors, offsets, candidate, random_bits(bits, 0))
    is_ancestor = False
    for index in range(offsets[node], offsets[node + U64(1)]):
        is_ancestor |= closure.ancestors[U64(index)] == candidate
    return node if is_ancestor else candidate


@inline_function
def _sample_from_list(
    items: UInt32Array, offsets: Int64Array, node: np.uint32, bits: np.uint64
) -> np.uint32:
    """Return a uniform sample of `items[offsets[node] : offsets[node + 1]]`."""
    item_count = offsets[node + U64(1)] - offsets[node]
    return U32(items[U64(offsets[node] + random_below(bits, item_count))])


@simd_intrinsic
def apply_taxonomy_step(
    code: CodeBuilder,
    spec: TaxonomyKernelSpec,
    table: Pointer,
    minibatch: Pointer,
    next_minibatch: Pointer,
    learning_rate: Value,
    losses: Pointer,
    scratch: Pointer,
) -> None:
    """Apply one SGD step to `table`, and write each pair's loss to `losses`.

    `minibatch` is (negative_count + 2, MINIBATCH_SIZE): the nodes, an ancestor of each, and their
    negatives. Its row k uses volume slot k. A node that is paired with itself adds no loss.
    """
    slot_count, stride = spec.negative_count + 2, compute_box_stride(spec.dim)
    volumes = BoxVolumeEmitter(code, spec.dim, slot_count, scratch)
    boxes = IndexedRows(table, minibatch, stride)
    next_boxes = IndexedRows(table, next_minibatch, stride)
    node_volumes = volumes.compute_log_volumes(0, lambda lane: [boxes[lane]])

    def emit_log_probability(slot: Value | int) -> tuple[Value, Value]:
        """Return ln P(row `slot` | node), and a mask that is 0 where both are the same node."""
        offset = slot * MINIBATCH_SIZE
        joint = volumes.compute_log_volumes(slot, lambda lane: [boxes[lane], boxes[lane + offset]])
        others, nodes = (minibatch + offset).load(MINIBATCH_SIZE), minibatch.load(MINIBATCH_SIZE)
        is_distinct = others.compare("!=", nodes)
        return joint - node_volumes, is_distinct.select(node_volumes.full_like(1), 0)

    log_probability, mask = emit_log_probability(1)
    volumes[1].store(mask * learning_rate)
    sums = [mask * learning_rate, mask * log_probability]  # of gradients, and of log-likelihoods
    with code.loop(spec.negative_count, sums) as k:
        log_probability, mask = emit_log_probability(k + 2)
        probability = exp(maximum(minimum(log_probability, _MAX_NEGATIVE_LOG_PROBABILITY), -30))
        complement = probability.full_like(1) - probability
        volumes[k + 2].store(gradient := mask * (learning_rate * -1) * probability / complement)
        sums[:] = sums[0] + gradient, sums[1] + mask * log(complement)
    volumes[0].store(sums[0] * -1)
    losses.store(sums[1] * -1)

    with code.loop(MINIBATCH_SIZE) as lane:
        volumes.prefetch_box(next_boxes[lane])
        volumes.update_box(boxes[lane], [(0, lane)], slot_count - 1, lambda k: (k + 1, lane))
        with code.loop(slot_count - 1) as k:
            volumes.prefetch_box(next_boxes[lane + (k + 1) * MINIBATCH_SIZE])
            volumes.update_box(boxes[lane + (k + 1) * MINIBATCH_SIZE], [(k + 1, lane)])
