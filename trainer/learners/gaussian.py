"""Words as Gaussians, trained on skip-gram's pairs."""

from collections.abc import Callable
from typing import Self

import numpy as np

from lexmill.config import TrainSettings
from lexmill.config.sections.gaussians import GaussianSettings
from lexmill.models.gaussian import MEAN_CONTEXT_VARIANCES, VARIANCES
from lexmill.models.keyed_vectors import VECTORS
from lexmill.models.serialization import BlockMatrix
from lexmill.numerics.types import Float32Array, UInt32Array
from lexmill.trainer.data.partitioning import Partitioning, get_word_rows
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.gaussian_step import GaussianStepSpec
from lexmill.trainer.learners.base import LearnerContext, WindowLearner
from lexmill.trainer.learners.skipgram import BucketScheduler
from lexmill.trainer.parameters import ParameterTable, create_random_table
from lexmill.trainer.runtime.allocation import allocate_zeros
from lexmill.trainer.runtime.thread_pool import KernelThreadPool

_EXPORT_BLOCK_ROWS = 1 << 14

type MatrixExporters = dict[str, Callable[[UInt32Array], Float32Array]]
"""For each file of a model, a function that returns its block for the given table rows."""


class GaussianLearner(WindowLearner):
    """Each word has an input Gaussian for each of its senses, and an output one as a context."""

    def __init__(
        self,
        partitioning: Partitioning,
        options: TrainSettings,
        gaussian: GaussianSettings,
        thread_pool: KernelThreadPool,
        sense_count: int = 1,
    ) -> None:
        self.spec = spec = GaussianStepSpec.from_settings(options, gaussian)
        self.word_rows = rows = get_word_rows(partitioning)
        self.outputs = allocate_zeros((len(rows), spec.stride), np.float32)
        self.inputs = allocate_zeros((len(rows) * sense_count, spec.stride), np.float32)
        self.senses = self.inputs.reshape(len(rows), sense_count, -1)
        self.senses[:, 0] = create_random_table(rows, spec.dim, spec.stride, options.seed)
        self.inputs /= spec.temperature**0.5
        for table in (self.inputs, self.outputs):
            table[:, spec.padded_dim : spec.context_variance_column + 1] = spec.initial_variance
        self._parameters = {
            "inputs": ParameterTable(self.inputs, "input"),
            "outputs": ParameterTable(self.outputs, "output"),
        }
        self._scheduler = BucketScheduler(spec, partitioning, options.window, thread_pool)
        self.loss_limit = 2 * (options.negatives + 1) * spec.score_bias

    @classmethod
    def from_context(cls, context: LearnerContext) -> Self:
        """Create the learner from `train` and the section that `train.model` names."""
        options = context.settings.train
        model_section = getattr(context.settings, options.model)
        return cls(context.partitioning, options, model_section, context.thread_pool)

    def train_chunk(
        self, data: SampledChunk, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        return self._scheduler.train_buckets(self.inputs, self.outputs, data, key, learning_rate)

    def export_matrices(self) -> dict[str, BlockMatrix]:
        """Return the matrices, with the means centred on their frequency-weighted mean.

        Energies are invariant to a common shift, but cosines need an origin among the words.
        """
        word_count = len(self.word_rows)
        blocks = np.array_split(self.word_rows, word_count // _EXPORT_BLOCK_ROWS + 1)
        # Word ids are ranks, so Zipf's law approximates the frequencies; 100 damps the highest.
        weights = np.empty(word_count)
        weights[self.word_rows] = 1 / (np.arange(word_count) + 100)
        sums = [np.einsum("w,wd->d", weights[rows], self._merge_senses(rows)) for rows in blocks]
        origin = (np.sum(sums, 0)[: self.spec.dim] / weights.sum()).astype(np.float32)
        return {
            name: BlockMatrix(word_count, map(export_block, blocks))
            for name, export_block in self._get_exporters(origin).items()
        }

    def _get_exporters(self, origin: Float32Array) -> MatrixExporters:
        """Return the exporter of each file. Means are exported relative to `origin`."""
        spec, merge = self.spec, self._merge_senses
        return {
            VECTORS: lambda rows: merge(rows)[:, : spec.dim] - origin,
            VARIANCES: lambda rows: merge(rows)[:, spec.variance_columns],
            MEAN_CONTEXT_VARIANCES: lambda rows: merge(rows)[:, spec.context_variance_column, None],
        }

    def _merge_senses(self, rows: UInt32Array) -> Float32Array:
        """Return one input row for each word in `rows`: here, its only sense."""
        return self.inputs[rows]
