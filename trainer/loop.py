"""The training loop of every model kind: a batch source, a learner and callbacks.

The loop owns the learning rate, the loss totals and the position. Progress reports, divergence
checks and checkpoints are callbacks.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lexmill.models.serialization import TrainingResult
from lexmill.progress import Progress
from lexmill.storage.checkpoint import Cursor, TrainingPosition
from lexmill.trainer.parameters import Parameters


class Batch[Data](NamedTuple):
    """One iteration of the loop: a chunk of an epoch, which the learner splits into minibatches."""

    data: Data
    random_key: np.uint64
    start: int
    """The total size of the preceding batches, over all epochs."""
    size: int
    next_cursor: Cursor
    """The cursor at which the source resumes after this batch."""


@dataclass(frozen=True)
class BatchSource[Data]:
    """A deterministic sequence of batches. No batch spans two epochs."""

    iter_batches: Callable[[Cursor], Generator[Batch[Data]]]
    """Yields the batches from a cursor to the end of the last epoch."""
    epoch_count: int
    epoch_size: int
    unit: str
    """What the sizes count, such as "tokens"."""


class Learner[Data](ABC):
    """A model in training. Between two chunks, its parameter tables are its entire state."""

    _parameters: Parameters

    @abstractmethod
    def train_chunk(self, data: Data, key: np.uint64, learning_rate: float) -> tuple[float, int]:
        """Run SGD over one batch's data; return the summed loss and the example count."""

    def get_parameters(self) -> Parameters:
        """Return the live parameter tables, in the order in which checkpoints store them."""
        return self._parameters

    def restore_frozen_rows(self) -> None:
        """Undo the last chunk's updates to frozen rows. The CPU kernels do not read the masks."""
        for table in self.get_parameters().values():
            table.restore_frozen_rows()


class LoopState(NamedTuple):
    """What a callback receives after each batch."""

    position: TrainingPosition
    progress: Progress
    is_epoch_end: bool


type Callback = Callable[[LoopState], None]


@dataclass(frozen=True)
class TrainingSetup[Data]:
    """What one model kind contributes to a training run."""

    source: BatchSource[Data]
    learner: Learner[Data]
    initial_learning_rate: float
    export_model: Callable[[list[float | None]], TrainingResult]
    """Builds the result after the last batch, given each epoch's mean loss."""
    callbacks: Sequence[Callback] = ()


def run_training_loop[Data](
    source: BatchSource[Data],
    learner: Learner[Data],
    initial_learning_rate: float,
    position: TrainingPosition,
    callbacks: Sequence[Callback],
) -> list[float | None]:
    """Train from `position` to the end of `source`, and return each epoch's mean loss.

    The learning rate decays linearly to 0. The callbacks run in order after each batch.
    """
    start_time = time.perf_counter() - position.seconds
    total_size = source.epoch_count * source.epoch_size
    with closing(source.iter_batches(position.cursor)) as batches:
        for batch in batches:
            decay = 1 - (batch.start + batch.size / 2) / total_size
            loss_sum, example_count = learner.train_chunk(
                batch.data, batch.random_key, initial_learning_rate * decay
            )
            learner.restore_frozen_rows()

            loss_sum += position.loss
            example_count += position.examples
            mean_loss = loss_sum / example_count if example_count else None
            losses, trained_size = position.losses, batch.start + batch.size
            if is_epoch_end := trained_size % source.epoch_size == 0:
                losses, loss_sum, example_count = (*losses, mean_loss), 0.0, 0
            epoch, seconds = batch.start // source.epoch_size + 1, time.perf_counter() - start_time
            share = trained_size / total_size
            position = TrainingPosition(
                batch.next_cursor, share, seconds, losses, loss_sum, example_count
            )
            progress = Progress(
                epoch, source.epoch_count, trained_size, total_size, seconds, mean_loss, source.unit
            )
            for callback in callbacks:
                callback(LoopState(position, progress, is_epoch_end))
    return list(position.losses)
