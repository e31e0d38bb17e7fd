"""The CUDA backend: skip-gram and CBOW in synchronous steps that repeat exactly."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numba_cuda_mlir import cuda
from numba_cuda_mlir.numba_cuda.cudadrv import driver
from numba_cuda_mlir.numba_cuda.cudadrv.error import CudaDriverError

from lexmill.config import TrainSettings
from lexmill.errors import LexmillError
from lexmill.numerics.types import Float64Array, Int64Array
from lexmill.trainer.cuda.accumulator import Accumulator
from lexmill.trainer.cuda.device import get_cuda_device
from lexmill.trainer.cuda.sampler import DeviceSample
from lexmill.trainer.cuda.step_kernel import (
    GRADIENT_SCALE,
    LOSS_SCALE,
    MAX_STEP_PAIRS,
    TILE_TOKENS,
    StepSpec,
    compile_step,
)
from lexmill.trainer.cuda.subwords import SubwordRounds
from lexmill.trainer.cuda.warp import WARP_SIZE
from lexmill.trainer.data.partitioning import Partitioning
from lexmill.trainer.kernels.embedding_bag import EmbeddingBags
from lexmill.trainer.loop import Learner
from lexmill.trainer.parameters import Parameters, get_table
from lexmill.trainer.runtime.resource_checks import require_memory

log = logging.getLogger(__name__)

MIN_STEPS = 2000
"""A run too short for this many full steps gets smaller ones."""
MAX_WARPS = 1 << 16
"""The launch size of a step. It does not change the result: a warp may take several tiles."""
_RESERVED_BYTES = 512 << 20  # for a shuffle buffer, a sample, the compiled code and its stack
_BYTES_PER_ROW = 32  # besides the weights and sums: rates, curvatures and noise


@contextmanager
def _translate_driver_errors() -> Iterator[None]:
    try:
        yield
    except CudaDriverError as error:
        raise LexmillError(
            f"the GPU failed ({error}); check in nvidia-smi whether another job took its memory,"
            " and run again to resume from the last checkpoint"
        ) from error


class CudaBackend(Learner[DeviceSample]):
    """Trains copies of a skip-gram or CBOW learner's parameter tables on the GPU."""

    @_translate_driver_errors()
    def __init__(
        self,
        parameters: Parameters,
        bags: EmbeddingBags | None,
        partitioning: Partitioning,
        settings: TrainSettings,
        run_counts: Int64Array,
    ) -> None:
        """`run_counts` is each word's count times the epochs. With `bags`, inputs are n-grams."""
        self._parameters, self._settings, self._is_uploaded = parameters, settings, False
        inputs, outputs = get_table(parameters, "input"), get_table(parameters, "output")
        self._word_count, stride = len(run_counts), outputs.values.shape[1]
        word_rates = np.ones(self._word_count + len(outputs.values), np.float32)
        input_rates = np.ones(len(inputs.values), np.float32) if bags else word_rates
        if inputs.frozen_mask is not None:
            input_rates[np.flatnonzero(inputs.frozen_mask)] = 0

        device, row_count = get_cuda_device(), len(word_rates) + (len(input_rates) if bags else 0)
        required_bytes = _RESERVED_BYTES + row_count * (8 * stride + _BYTES_PER_ROW)
        required_bytes += sum(array.nbytes for array in bags or ())
        require_memory(required_bytes, device.free_bytes, f"memory on the {device.name}", "GPU")

        self._words = Accumulator(word_rates, stride, float(GRADIENT_SCALE))
        self._rounds = bags and SubwordRounds(self._words, bags, input_rates, stride)
        table, input_size = self._words.table, self._word_count * stride
        device_inputs = self._rounds.ngrams.table if self._rounds else table[:input_size]
        self._table_pairs = [
            (inputs.values.reshape(-1), device_inputs),
            (outputs.values.reshape(-1), table[input_size:]),
        ]
        noise = partitioning.alias_tables, partitioning.log_noise_ratios
        self._noise = [cuda.to_device(array) for array in noise]
        self._totals = cuda.device_array(2, np.int64)
        self._accumulate_step = compile_step(StepSpec.from_settings(settings, stride))
        keep_probabilities = (partitioning.word_table[:, 0] + 1.0) / 2**32
        self._step_positions = _compute_step_positions(run_counts, keep_probabilities, settings)
        log.info("training on the %s", device.name)

    @_translate_driver_errors()
    def train_chunk(
        self, data: DeviceSample, key: np.uint64, learning_rate: float
    ) -> tuple[float, int]:
        if not self._is_uploaded:  # only now, since a checkpoint may have been restored
            for host_table, device_table in self._table_pairs:
                device_table.copy_to_device(host_table)
            self._is_uploaded = True
        words, step_count = self._words, math.ceil(data.size / self._step_positions)
        warp_count = min(-(-data.size // (TILE_TOKENS * step_count)), MAX_WARPS)
        accumulate_step = self._accumulate_step[warp_count, WARP_SIZE]
        arguments = (
            *(data.words, data.radii, words.table, words.sums, words.curvatures),
            *(*self._noise, self._totals, key, self._word_count, data.size),
        )
        driver.device_memset(self._totals, 0, self._totals.nbytes)
        if self._rounds:
            self._rounds.compose_inputs(data)
        for step in range(step_count):
            accumulate_step(*arguments, step, step_count)
            words.apply_sums(learning_rate)
        if self._rounds:
            self._rounds.scatter_changes(self._settings.ngram_step)
        loss, example_count = self._totals.copy_to_host().tolist()
        return loss / float(LOSS_SCALE), example_count

    @_translate_driver_errors()
    def get_parameters(self) -> Parameters:
        """Copy the GPU's weights into the host's tables, and return those."""
        if self._is_uploaded:
            for host_table, device_table in self._table_pairs:
                device_table.copy_to_host(host_table)
        return self._parameters

    def restore_frozen_rows(self) -> None:
        """Do nothing: a frozen row's rate on the GPU is 0."""


def _compute_step_positions(
    run_counts: Int64Array, keep_probabilities: Float64Array, settings: TrainSettings
) -> float:
    """Return the size of a step in tokens before subsampling, which is how a sample is laid out."""
    kept_count = float((run_counts * keep_probabilities).sum())
    pairs_per_token = (settings.window + 1) * (settings.negatives + 1)
    step_tokens = max(min(MAX_STEP_PAIRS / pairs_per_token, kept_count / MIN_STEPS), TILE_TOKENS)
    return step_tokens * float(run_counts.sum()) / kept_count
