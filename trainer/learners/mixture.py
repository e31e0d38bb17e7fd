"""Words as mixtures of Gaussians, one for each sense, trained by stochastic EM.

The energy of a word with the contexts c around it is ln sum_k p_k exp(b sum_c score(k, c)).
Each token samples a sense in proportion to the terms of that sum, and its pairs then train that
sense's Gaussian. A word is one Gaussian until it has been used `mixture.split_after` times.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexmill.config import MAX_WORDS, TrainSettings
from lexmill.config.sections.gaussians import MixtureSettings
from lexmill.errors import InputError
from lexmill.jit import inline_function, kernel
from lexmill.models.mixture import (
    CONTEXT_MEANS,
    CONTEXT_VARIANCES,
    KEEP_PROBABILITIES,
    SENSE_MEANS,
    SENSE_VARIANCES,
    SENSE_WEIGHTS,
)
from lexmill.numerics.types import BoolArray, Float32Array, Int64Array, UInt32Array
from lexmill.trainer.data.partitioning import PARTITION_BITS, PARTITION_MASK, Partitioning
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.gaussian_energy import GaussianKernelSpec, compute_gaussian_scores
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.rng import U32, U64, derive_key, random_bits
from lexmill.trainer.kernels.sgd_step import IndexedRows
from lexmill.trainer.kernels.simd import CodeBuilder, Pointer, Value, simd_intrinsic
from lexmill.trainer.learners.gaussian import GaussianLearner, MatrixExporters
from lexmill.trainer.parameters import ParameterTable
from lexmill.trainer.runtime.allocation import PAGE_ELEMENTS, GrowableBuffer, allocate_zeros
from lexmill.trainer.runtime.thread_pool import AtomicCounters, KernelThreadPool, claim_next_task

_HISTORY_SHARE = 0.25  # sense weights average over about this share of a word's uses, the latest
_MIN_SENSE_WEIGHT = 0.01  # approximate; it lets an unused sense recover
_SPLIT_NOISE_NORM = 0.3  # the distance of a new sense from the word's mean
_PREFETCH_TOKENS = 3


class MixtureLearner(GaussianLearner):
    """Each word has `mixture.components` input Gaussians, and a weight for each."""

    def __init__(
        self,
        partitioning: Partitioning,
        options: TrainSettings,
        mixture: MixtureSettings,
        thread_pool: KernelThreadPool,
    ) -> None:
        word_count, sense_count = len(partitioning.word_table), mixture.components
        if word_count * sense_count > MAX_WORDS:
            raise InputError(
                f"mixture.components = {sense_count} takes at most {MAX_WORDS // sense_count:,}"
                f" words, and there are {word_count:,}; lower it, or vocab.max_size"
            )
        super().__init__(partitioning, options, mixture, thread_pool, sense_count)
        self._mixture, self._thread_pool = mixture, thread_pool
        self.weights = np.zeros((word_count, sense_count), np.float32)
        self.weights[:, 0] = 1
        self.use_counts = np.zeros(word_count, np.int64)
        self._parameters["sense_weights"] = ParameterTable(self.weights, "statistics")
        self._parameters["use_counts"] = ParameterTable(self.use_counts, "statistics")
        self._keep_probabilities = np.empty((word_count, 1), np.float32)
        self._keep_probabilities[self.word_rows, 0] = partitioning.word_table[:, 0] / (2**32 - 1)
        self._sense_buffer = GrowableBuffer((), np.uint32)
        self._row_scratch = allocate_zeros((thread_pool.thread_count, PAGE_ELEMENTS), np.uint32)
        self._scratch = allocate_zeros((thread_pool.thread_count, 2, PAGE_ELEMENTS), np.float32)

    def train_chunk(
        self, data: SampledChunk, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        """Sample each token's sense, train those senses, and update the sense weights."""
        packed_senses = self.sample_senses(data, derive_key(int(key)))
        totals = super().train_chunk(data._replace(packed_rows=packed_senses), key, learning_rate)
        sampled = np.concatenate([packed_senses[start:stop] for start, stop in data.section_bounds])
        self._split_words(self._update_sense_weights(sampled >> PARTITION_BITS), key)
        return totals

    def sample_senses(self, chunk: SampledChunk, key: np.uint64) -> UInt32Array:
        """Return `chunk.packed_rows` with each row replaced by row * sense_count + sense."""
        packed_senses = self._sense_buffer.reserve(len(chunk.packed_rows))
        self._thread_pool.run_kernel(
            _sample_senses,
            *(self.spec, self.inputs, self.outputs, self.weights, chunk),
            *(self._mixture.reach, np.float32(self._mixture.sharpness), key),
            *(self._row_scratch, self._scratch, packed_senses),
        )
        return packed_senses

    def _update_sense_weights(self, sense_rows: NDArray[Any]) -> Int64Array:
        """Move the weights toward the sampled shares; return the rows that are now due to split."""
        counts = np.bincount(sense_rows, minlength=self.weights.size).reshape(self.weights.shape)
        new_uses, was_split = counts.sum(1), self._is_split()
        rows = np.flatnonzero(was_split & (new_uses > 0))
        prior_counts = self.weights[rows] * (self.use_counts[rows, None] * _HISTORY_SHARE)
        totals = prior_counts + counts[rows] + new_uses[rows, None] * _MIN_SENSE_WEIGHT
        self.weights[rows] = totals / totals.sum(1, keepdims=True)
        self.use_counts += new_uses
        return np.flatnonzero(self._is_split() & ~was_split)

    def _split_words(self, rows: Int64Array, key: np.uint64) -> None:
        """Copy each word's first Gaussian to all its senses, with equal weights and noisy means."""
        sense_count, dim = self.weights.shape[1], self.spec.dim
        self.senses[rows], self.weights[rows] = self.senses[rows, :1], 1 / sense_count
        shape, scale = (len(rows), sense_count, dim), (dim * self.spec.temperature) ** 0.5
        noise = np.random.default_rng(key).standard_normal(shape, np.float32)
        self.senses[rows, :, :dim] += noise * (_SPLIT_NOISE_NORM / scale)

    def _is_split(self, rows: UInt32Array | slice = slice(None)) -> BoolArray:
        return self.use_counts[rows] >= self._mixture.split_after

    def _get_exporters(self, origin: Float32Array) -> MatrixExporters:
        dim, variances = self.spec.dim, self.spec.variance_columns

        def sort_senses(rows: UInt32Array) -> Float32Array:
            """Return the senses by descending weight. An unsplit word repeats its one Gaussian."""
            order = np.argsort(-self.weights[rows], kind="stable") * self._is_split(rows)[:, None]
            return self.senses[rows[:, None], order]

        return super()._get_exporters(origin) | {
            SENSE_MEANS: lambda rows: (sort_senses(rows)[..., :dim] - origin).reshape(
                len(rows), -1
            ),
            SENSE_VARIANCES: lambda rows: sort_senses(rows)[..., variances].reshape(len(rows), -1),
            SENSE_WEIGHTS: lambda rows: -np.sort(-self.weights[rows]),
            CONTEXT_MEANS: lambda rows: self.outputs[rows, :dim] - origin,
            CONTEXT_VARIANCES: lambda rows: self.outputs[rows, variances],
            KEEP_PROBABILITIES: lambda rows: self._keep_probabilities[rows],
        }

    def _merge_senses(self, rows: UInt32Array) -> Float32Array:
        """Return the weighted mean of each word's senses."""
        merged: Float32Array = np.einsum("wk,wkd->wd", self.weights[rows], self.senses[rows])
        return merged


@kernel
def _sample_senses(
    thread: int,
    counters: AtomicCounters,
    spec: GaussianKernelSpec,
    inputs: Float32Array,
    outputs: Float32Array,
    weights: Float32Array,
    chunk: SampledChunk,
    radius: int,
    sharpness: np.float32,
    key: np.uint64,
    row_scratch: UInt32Array,
    scratch: Float32Array,
    packed_senses: UInt32Array,
) -> None:
    """Sample each token's sense from its posterior, given the words within `radius` on its line."""
    tokens, radii, sense_count = chunk.packed_rows, chunk.window_radii, weights.shape[1]
    context_rows = row_scratch[thread]
    scores, logits = scratch[thread, 0], scratch[thread, 1, :sense_count]
    for _ in range(len(chunk.section_bounds)):
        section = claim_next_task(counters)
        if section >= len(chunk.section_bounds):
            return
        line_first = line_last = 0
        section_stop = chunk.section_bounds[section, 1]
        for position in range(chunk.section_bounds[section, 0], section_stop):
            upcoming = position + _PREFETCH_TOKENS
            if upcoming + radius < section_stop:
                _prefetch_row(
                    (spec, outputs, np.int64(tokens[upcoming + radius] >> PARTITION_BITS))
                )
                upcoming_row = np.int64(tokens[upcoming] >> PARTITION_BITS)
                for k in range(sense_count):
                    _prefetch_row((spec, inputs, upcoming_row * sense_count + k))
            if radii[position, 0] == 0:
                line_first = line_last = position
                while radii[line_last, 1]:
                    line_last += 1
            row, sense = np.int64(tokens[position] >> PARTITION_BITS), 0
            if weights[row, 0] < 1:
                context_count = 0
                first, last = max(line_first, position - radius), min(line_last, position + radius)
                for neighbor in range(first, last + 1):
                    context_rows[U64(context_count)] = tokens[U64(neighbor)] >> PARTITION_BITS
                    context_count += neighbor != position
                for k in range(sense_count):
                    logits[k], sense_row = 0, row * sense_count + k
                    for start in range(0, context_count, MINIBATCH_SIZE):
                        rows = context_rows[start:]
                        _score_contexts((spec, inputs, sense_row, outputs, rows, scores))
                        for lane in range(min(MINIBATCH_SIZE, context_count - start)):
                            logits[k] += sharpness * scores[lane]
                sense = _draw_sense(logits, weights[row], random_bits(key, position))
            partition = tokens[position] & PARTITION_MASK
            packed_senses[position] = U32(row * sense_count + sense) << PARTITION_BITS | partition


@inline_function
def _draw_sense(logits: Float32Array, weights: Float32Array, bits: np.uint64) -> int:
    """Return k with probability proportional to weights[k] e^logits[k]. Overwrites `logits`."""
    max_logit, total = logits[0], np.float32(0)
    for k in range(1, len(logits)):
        max_logit = max(max_logit, logits[k])
    for k in range(len(logits)):
        logits[k] = total = total + weights[k] * np.exp(logits[k] - max_logit)
    sense, threshold = 0, U32(bits) * 2.0**-32 * total
    for k in range(len(logits) - 1):
        sense += logits[k] <= threshold
    return sense


@simd_intrinsic
def _score_contexts(
    code: CodeBuilder,
    spec: GaussianKernelSpec,
    inputs: Pointer,
    row: Value,
    outputs: Pointer,
    context_rows: Pointer,
    scores: Pointer,
) -> None:
    """Write the scores of input `row` with the first `MINIBATCH_SIZE` contexts to `scores`."""
    indexed, word = IndexedRows(outputs, context_rows, spec.stride), inputs + row * spec.stride
    contexts = [indexed[lane] for lane in range(MINIBATCH_SIZE)]
    scores.store(compute_gaussian_scores(code, spec, [word], contexts))


@simd_intrinsic
def _prefetch_row(code: CodeBuilder, spec: GaussianKernelSpec, table: Pointer, row: Value) -> None:
    code.prefetch_floats(table + row * spec.stride, spec.stride, write=False)
