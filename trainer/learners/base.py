"""The base classes of the learners that train on the context windows of a corpus."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexmill.config import Settings, TrainSettings
from lexmill.models.keyed_vectors import OUTPUTS, VECTORS
from lexmill.models.serialization import BlockMatrix
from lexmill.numerics.types import Float32Array, UInt32Array
from lexmill.trainer.data.partitioning import Partitioning, get_word_rows
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.divergence import MAX_WEIGHT
from lexmill.trainer.kernels.embedding_bag import EmbeddingBags
from lexmill.trainer.kernels.losses import compute_untrained_loss
from lexmill.trainer.kernels.sgd_step import KernelSpec
from lexmill.trainer.loop import Learner
from lexmill.trainer.parameters import (
    ParameterTable,
    create_random_table,
    export_rows,
    initialize_rows_from_hashes,
)
from lexmill.trainer.runtime.allocation import allocate_zeros
from lexmill.trainer.runtime.thread_pool import KernelThreadPool
from lexmill.trainer.warm_start.initial_weights import WarmStart, estimate_outputs

LOSS_LIMIT_FACTOR = 1.5
"""Training has diverged when the loss reaches this multiple of an untrained model's."""


class LearnerContext(NamedTuple):
    """What a window learner is created from."""

    partitioning: Partitioning
    vocabulary: pa.Table
    settings: Settings
    warm_start: WarmStart | None
    thread_pool: KernelThreadPool


class WindowLearner(Learner[SampledChunk]):
    """A learner whose examples are the context windows of subsampled text."""

    max_chunk_pairs = 6 << 20
    """The maximum number of word pairs in a chunk, before subsampling. It bounds memory."""
    loss_limit = math.inf
    """Training has diverged if the mean loss reaches this."""
    weight_limit = MAX_WEIGHT
    """Training has diverged if an element of an exported word vector reaches this."""
    bags: EmbeddingBags | None = None
    """Each word's rows in the input table, if a word has several."""

    @abstractmethod
    def export_matrices(self) -> dict[str, BlockMatrix]:
        """Return the model's matrices by file name, with the words in vocabulary order."""


class WordLearner(WindowLearner):
    """An input table and an output table, which score a pair of words by a dot product.

    With `train.directional`, the outputs are two stacked tables: right targets, then left targets.
    """

    weight_limit = 50.0  # scores are clamped at 16, so stable training stays far below this

    def __init__(
        self, partitioning: Partitioning, options: TrainSettings, thread_pool: KernelThreadPool
    ) -> None:
        self.partitioning, self.options, self.thread_pool = partitioning, options, thread_pool
        self.word_rows = get_word_rows(partitioning)
        trained_count = int(partitioning.row_bounds[-1])
        negative_count = trained_count if options.loss == "softmax" else options.negatives
        self.spec = KernelSpec.for_dimension(options.dim, negative_count, options.loss)
        stride, output_count = self.spec.stride, len(self.word_rows) * (1 + options.directional)
        self.inputs = create_random_table(self.word_rows, options.dim, stride, options.seed)
        self.outputs = allocate_zeros((output_count, stride), np.float32)
        self._parameters = {
            "inputs": ParameterTable(self.inputs, "input"),
            "outputs": ParameterTable(self.outputs, "output"),
        }
        untrained_loss = compute_untrained_loss(options.loss, options.negatives, trained_count)
        self.loss_limit = LOSS_LIMIT_FACTOR * untrained_loss

    def initialize_from_hashes(self, word_hashes: UInt32Array) -> None:
        """Initialise input row i from `word_hashes[i]`, for `train.steady_start`."""
        initialize_rows_from_hashes(self.inputs, word_hashes, self.options.dim, self.options.seed)

    def load_initial_weights(self, warm_start: WarmStart) -> UInt32Array:
        """Copy the previous model's weights; return the input rows that `train.freeze` masks."""
        dim, model = self.options.dim, warm_start.model
        for word_ids, source_rows in warm_start.iterate_blocks():
            self.inputs[self.word_rows[word_ids], :dim] = model.vectors[source_rows]
            if model.outputs is None:
                outputs = estimate_outputs(model.vectors, source_rows)
            else:
                outputs = model.outputs[source_rows]
            for table in self._split_outputs():
                table[self.word_rows[word_ids], :dim] = outputs
        rows: UInt32Array = self.word_rows[warm_start.word_ids]
        return rows.compress(rows < self.partitioning.row_bounds[-1])  # no others are updated

    def export_matrices(self) -> dict[str, BlockMatrix]:
        """Return the vectors and the outputs. Directional outputs are averaged."""
        vectors, outputs, *left_outputs = (
            export_rows(table, self.word_rows, self.options.dim)
            for table in (self.inputs, *self._split_outputs())
        )
        if left_outputs:
            blocks = zip(outputs.blocks, left_outputs[0].blocks, strict=True)
            outputs = BlockMatrix(outputs.row_count, ((right + left) / 2 for right, left in blocks))
        return {VECTORS: vectors, OUTPUTS: outputs}

    def _split_outputs(self) -> list[Float32Array]:
        """Return a view of the output table for each direction."""
        return np.split(self.outputs, len(self.outputs) // len(self.inputs))
