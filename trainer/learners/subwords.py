"""Subwords for skip-gram and CBOW: a word is an embedding bag of its n-grams and its own row.

Each chunk is one round: compose the vectors of its distinct words, train them as plain word
vectors, and scatter their updates to the n-gram rows.
"""

import numpy as np

from lexmill.jit import inline_function, kernel
from lexmill.models.serialization import BlockMatrix
from lexmill.models.subwords import NGRAM_INDEX, NGRAMS
from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import Float32Array, Int64Array, UInt32Array
from lexmill.text.ngrams import NgramSpec
from lexmill.trainer.data.ngram_bags import build_ngram_bags
from lexmill.trainer.data.partitioning import PARTITION_BITS
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.embedding_bag import (
    PREFETCH_DISTANCE,
    EmbeddingBags,
    InvertedIndex,
    compose_bags,
    compute_bag_deltas,
    compute_contraction,
    scatter_updates,
)
from lexmill.trainer.kernels.rng import U64
from lexmill.trainer.kernels.sgd_step import KernelSpec
from lexmill.trainer.learners.base import WindowLearner, WordLearner
from lexmill.trainer.parameters import (
    ParameterTable,
    create_random_table,
    export_rows,
    initialize_rows_from_hashes,
)
from lexmill.trainer.runtime.allocation import GrowableBuffer
from lexmill.trainer.runtime.thread_pool import (
    AtomicCounters,
    claim_next_task,
    increment_counter,
    wait_for_counter,
)
from lexmill.trainer.warm_start.initial_weights import WarmStart, match_ngram_rows

_TASK_COUNT = 128  # in each parallel phase
_EXPORT_BLOCK_ROWS = 1 << 15


class SubwordLearner(WindowLearner):
    """Trains an n-gram table through `word_learner`, whose inputs cache the composed vectors."""

    # Longer rounds compose frequent words less often; shorter ones propagate updates sooner.
    max_chunk_pairs = 2 << 20
    weight_limit = WordLearner.weight_limit
    bags: EmbeddingBags

    def __init__(self, word_learner: WordLearner, words: list[str], ngram_spec: NgramSpec) -> None:
        self._word_learner, self._ngram_spec = word_learner, ngram_spec
        self._options = options = word_learner.options
        self.loss_limit, stride = word_learner.loss_limit, word_learner.spec.stride
        words_by_row = [words[word_id] for word_id in np.argsort(word_learner.word_rows)]
        self.bags, self._ngram_index, self._own_rows = build_ngram_bags(words_by_row, ngram_spec)
        rows = np.arange(self.bags.rows.max() + 1, dtype=np.uint32)
        self._table = create_random_table(rows, options.dim, stride, options.seed)
        self._parameters = {
            "ngrams": ParameterTable(self._table, "input"),
            "outputs": word_learner.get_parameters()["outputs"],
        }
        self._row_cursors = np.zeros(len(rows), np.uint32)
        self._token_counts = np.zeros(len(words), np.uint32)
        dtypes = "u4", "f4", "u4", "i8", "u4", "f4"  # of the arrays that `_compose_words` reserves
        self._entry_buffers = [GrowableBuffer((), dtype) for dtype in dtypes]
        self._snapshot_buffer = GrowableBuffer((stride,), np.float32)

    def initialize_from_hashes(self, word_hashes: UInt32Array) -> None:
        """Initialise each row from the lowest hash of the n-grams and the word that share it."""
        keys, ngram_rows = self._ngram_index
        row_hashes = np.full(len(self._table), 2**32 - 1, np.uint32)
        hashes = np.append(word_hashes, keys.astype(np.uint32))
        np.minimum.at(row_hashes, np.append(self._own_rows, ngram_rows), hashes)
        initialize_rows_from_hashes(self._table, row_hashes, self._options.dim, self._options.seed)

    def load_initial_weights(self, warm_start: WarmStart) -> UInt32Array:
        """Copy the previous n-grams, and set each word's own row to reproduce its previous vector.

        Return the n-gram rows that `train.freeze` masks: all those of the previous words.
        """
        word_learner, bags, dim = self._word_learner, self.bags, self._options.dim
        if (previous := warm_start.model.subwords) and previous.ngram_spec == self._ngram_spec:
            ngram_rows, previous_rows = match_ngram_rows(previous, self._ngram_index)
            is_trained = previous_rows >= 0
            self._table[ngram_rows[is_trained], :dim] = previous.table[previous_rows[is_trained]]
        entry_words = np.repeat(np.arange(len(self._own_rows)), np.diff(bags.offsets))
        own_weights = bags.weights[bags.rows == self._own_rows[entry_words]]
        word_learner.load_initial_weights(warm_start)
        for word_ids, source_rows in warm_start.iterate_blocks():
            rows = word_learner.word_rows[word_ids]
            self._table[self._own_rows[rows]] = 0
            self._compose_words(rows, np.zeros(len(rows), np.float32))
            residuals = warm_start.model.vectors[source_rows] - word_learner.inputs[rows, :dim]
            self._table[self._own_rows[rows], :dim] = residuals / own_weights[rows, None]
        is_inherited = np.isin(entry_words, word_learner.word_rows[warm_start.word_ids])
        return np.unique(bags.rows[is_inherited])

    def train_chunk(
        self, data: SampledChunk, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        word_learner = self._word_learner
        active_rows, word_contractions = self._find_active_words(data, learning_rate)
        index, row_contractions, snapshots = self._compose_words(active_rows, word_contractions)
        totals = word_learner.train_chunk(data, key, learning_rate)
        # Cap the step. Otherwise rare n-grams absorb the update that common n-grams should carry.
        max_step = np.float32(self._options.ngram_step)
        word_learner.thread_pool.run_kernel(
            _scatter_word_updates,
            *(word_learner.spec, self._table, word_learner.inputs),
            *(active_rows, snapshots, index, row_contractions, max_step),
            counter_count=1,
        )
        return totals

    def export_matrices(self) -> dict[str, BlockMatrix]:
        """Return the composed word vectors, the outputs, the n-gram rows and their index."""
        word_rows = np.arange(len(self._own_rows), dtype=np.uint32)
        for block in split_range(len(word_rows), _EXPORT_BLOCK_ROWS):
            rows = word_rows[block]
            self._compose_words(rows, np.zeros(len(rows), np.float32))
        keys, table_rows = self._ngram_index
        used_rows, exported_rows = np.unique(table_rows, return_inverse=True)
        return self._word_learner.export_matrices() | {
            NGRAMS: export_rows(self._table, used_rows.astype(np.uint32), self._options.dim),
            NGRAM_INDEX: BlockMatrix(2, [np.stack([keys, exported_rows.astype(np.uint64)])]),
        }

    def _find_active_words(
        self, chunk: SampledChunk, learning_rate: float
    ) -> tuple[UInt32Array, Float32Array]:
        """Return the rows of the chunk's distinct words, and the contraction of each."""
        _count_occurrences(chunk.packed_rows, chunk.section_bounds, self._token_counts)
        active_rows = np.flatnonzero(self._token_counts).astype(np.uint32)
        example_counts = self._token_counts[active_rows] * (self._options.window + 1.0)
        self._token_counts[active_rows] = 0
        outputs = self._word_learner.outputs
        return active_rows, compute_contraction(example_counts, learning_rate, outputs, chunk)

    def _compose_words(
        self, active_rows: UInt32Array, word_contractions: Float32Array
    ) -> tuple[InvertedIndex, Float32Array, Float32Array]:
        """Write the composed vectors of `active_rows` to the word learner's inputs.

        Return the inverted index of their bags, the summed contraction of each n-gram row in it,
        and a snapshot of the composed vectors.
        """
        word_learner, all_offsets = self._word_learner, self.bags.offsets
        offsets = np.append(0, np.cumsum(all_offsets[active_rows + 1] - all_offsets[active_rows]))
        rows, weights, *index_arrays, row_contractions = (
            buffer.reserve(offsets[-1] + PREFETCH_DISTANCE) for buffer in self._entry_buffers
        )
        active_bags, index = EmbeddingBags(offsets, rows, weights), InvertedIndex(*index_arrays)
        snapshots = self._snapshot_buffer.reserve(len(active_rows))
        row_count = np.zeros(1, np.int64)
        word_learner.thread_pool.run_kernel(
            _compose_bags,
            *(word_learner.spec, self._table, word_learner.inputs, self.bags),
            *(active_rows, active_bags, snapshots),
            *(self._row_cursors, index, word_contractions, row_contractions, row_count),
            counter_count=1,
        )
        return index, row_contractions[: row_count[0]], snapshots


@inline_function
def _get_task_range(task: int, item_count: int) -> tuple[int, int]:
    """Return the (start, stop) of the items that `task` processes in its phase."""
    index = task % _TASK_COUNT
    return item_count * index // _TASK_COUNT, item_count * (index + 1) // _TASK_COUNT


@inline_function
def _build_inverted_index(
    bags: EmbeddingBags,
    row_cursors: UInt32Array,
    index: InvertedIndex,
    bag_contractions: Float32Array,
    row_contractions: Float32Array,
) -> int:
    """Counting-sort the bags' entries by row, sum each row's contraction, and return the row count.

    `row_cursors` is all zeros before and after.
    """
    row_count = offset = 0
    for entry in range(bags.offsets[-1]):
        row = bags.rows[entry]
        index.rows[U64(row_count)] = row
        row_count += row_cursors[row] == 0
        row_cursors[row] += 1
    for i in range(row_count):
        row = index.rows[U64(i)]
        row_cursors[row], offset = offset, offset + row_cursors[row]
        index.offsets[U64(i + 1)] = offset
    for bag in range(len(bag_contractions)):
        for entry in range(bags.offsets[bag], bags.offsets[bag + 1]):
            row = bags.rows[U64(entry)]
            index.bags[row_cursors[row]] = bag
            row_cursors[row] += 1
    for i in range(row_count):
        row_cursors[index.rows[U64(i)]], contraction = 0, np.float32(0)
        for entry in range(index.offsets[i], index.offsets[i + 1]):
            contraction += bag_contractions[index.bags[U64(entry)]]
        row_contractions[U64(i)] = contraction
    return row_count


@kernel
def _count_occurrences(
    packed_rows: UInt32Array, section_bounds: Int64Array, token_counts: UInt32Array
) -> None:
    """Add the number of each row's tokens to `token_counts`."""
    for section in range(len(section_bounds)):
        for position in range(section_bounds[section, 0], section_bounds[section, 1]):
            token_counts[U64(packed_rows[U64(position)] >> PARTITION_BITS)] += 1


@kernel
def _compose_bags(
    thread: int,
    counters: AtomicCounters,
    spec: KernelSpec,
    table: Float32Array,
    inputs: Float32Array,
    all_bags: EmbeddingBags,
    active_rows: UInt32Array,
    bags: EmbeddingBags,
    snapshots: Float32Array,
    row_cursors: UInt32Array,
    index: InvertedIndex,
    bag_contractions: Float32Array,
    row_contractions: Float32Array,
    row_count: Int64Array,
) -> None:
    """Gather the active words' bags into `bags`; then one task indexes and the others compose."""
    for _ in range(2 * _TASK_COUNT + 1):
        task = claim_next_task(counters)
        if task > 2 * _TASK_COUNT:
            return
        start, stop = _get_task_range(task, len(active_rows))
        if task < _TASK_COUNT:
            for bag in range(start, stop):
                shift = all_bags.offsets[active_rows[bag]] - bags.offsets[bag]
                for entry in range(bags.offsets[bag], bags.offsets[bag + 1]):
                    bags.rows[U64(entry)] = all_bags.rows[U64(entry + shift)]
                    bags.weights[U64(entry)] = all_bags.weights[U64(entry + shift)]
            increment_counter(counters, 0)
            continue
        wait_for_counter(counters, 0, _TASK_COUNT)
        if task == _TASK_COUNT:
            row_count[0] = _build_inverted_index(
                bags, row_cursors, index, bag_contractions, row_contractions
            )
        else:
            task_bags = EmbeddingBags(bags.offsets[start:], bags.rows, bags.weights)
            compose_bags(spec, table, task_bags, active_rows[start:stop], inputs, snapshots[start:])


@kernel
def _scatter_word_updates(
    thread: int,
    counters: AtomicCounters,
    spec: KernelSpec,
    table: Float32Array,
    inputs: Float32Array,
    active_rows: UInt32Array,
    snapshots: Float32Array,
    index: InvertedIndex,
    row_contractions: Float32Array,
    max_step: np.float32,
) -> None:
    """Replace each snapshot by its word's update; then add the updates to the n-gram rows."""
    for _ in range(2 * _TASK_COUNT):
        task = claim_next_task(counters)
        if task >= 2 * _TASK_COUNT:
            return
        if task < _TASK_COUNT:
            start, stop = _get_task_range(task, len(active_rows))
            compute_bag_deltas(spec, active_rows[start:stop], inputs, snapshots[start:])
            increment_counter(counters, 0)
        else:
            wait_for_counter(counters, 0, _TASK_COUNT)
            start, stop = _get_task_range(task, len(row_contractions))
            scatter_updates(spec, table, index, start, stop, snapshots, row_contractions, max_step)
