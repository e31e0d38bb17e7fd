"""Detecting divergence: from the loss during training, and from the weights on export."""

from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from lexmill.config import TrainSettings
from lexmill.errors import GateError
from lexmill.models.keyed_vectors import OUTPUTS, VECTORS, Model
from lexmill.models.serialization import BlockMatrix
from lexmill.trainer.loop import LoopState

MAX_WEIGHT = 1e6
"""The limit for matrices whose scale is not known."""
_MIN_EXAMPLE_COUNT = 10_000  # the mean of fewer losses is too noisy to check in mid-epoch
_HIGH_NEGATIVE_COUNT = 50  # above this, train.negatives is a likely cause of divergence


def check_loss(state: LoopState, loss_limit: float, options: TrainSettings) -> None:
    """Raise `GateError` if the epoch's mean loss so far is NaN or reaches `loss_limit`."""
    loss = state.progress.loss
    is_reliable = state.is_epoch_end or state.position.examples > _MIN_EXAMPLE_COUNT
    if loss and is_reliable and not loss < loss_limit:
        raise _create_divergence_error(options, f"the loss rose to {loss:.3g}")


def check_weights(
    matrices: dict[str, BlockMatrix],
    vector_limit: float,
    initial_model: Model | None,
    options: TrainSettings,
) -> dict[str, BlockMatrix]:
    """Return the matrices with blocks that raise `GateError` if a weight is too large or NaN.

    The limit for vectors and outputs is `vector_limit` plus `initial_model`'s largest weight.
    """
    limits = dict.fromkeys(matrices, MAX_WEIGHT)
    initial_weight = _get_max_magnitude(initial_model.vectors) if initial_model else 0
    limits[VECTORS] = limits[OUTPUTS] = vector_limit + initial_weight
    return {
        name: BlockMatrix(row_count, _check_blocks(blocks, limits[name], options))
        for name, (row_count, blocks) in matrices.items()
    }


def _create_divergence_error(options: TrainSettings, symptom: str) -> GateError:
    remedy = f"lower train.learning_rate from {options.initial_learning_rate:g}"
    if options.negatives > _HIGH_NEGATIVE_COUNT:
        remedy = f"lower train.negatives from {options.negatives}, or {remedy}"
    return GateError(f"training diverged ({symptom}) and nothing was published; {remedy}")


def _check_blocks(
    blocks: Iterable[NDArray[Any]], limit: float, options: TrainSettings
) -> Iterator[NDArray[Any]]:
    for block in blocks:
        if block.dtype.kind == "f" and not (weight := _get_max_magnitude(block)) < limit:
            raise _create_divergence_error(options, f"a weight reached {weight:.3g}")
        yield block


def _get_max_magnitude(array: NDArray[Any]) -> float:
    return float(max(array.max(initial=0), -array.min(initial=0)))
