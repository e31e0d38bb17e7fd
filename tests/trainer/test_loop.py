"""The training loop, with a learner that records its calls, and the table of model kinds."""

from typing import get_args

import numpy as np
import pytest

from lexmill.config import Settings, TrainSettings
from lexmill.config.fields import ModelSection
from lexmill.models import MODEL_CLASSES
from lexmill.storage.checkpoint import TrainingPosition
from lexmill.trainer.learners import LEARNERS
from lexmill.trainer.loop import Batch, BatchSource, Learner, run_training_loop
from lexmill.trainer.parameters import ParameterTable


class RecordingLearner(Learner):
    """Adds 1 to every row. A batch's data is the (summed loss, example count) to return."""

    def __init__(self):
        self.table, self.learning_rates = ParameterTable(np.zeros((3, 2)), "input"), []

    def train_chunk(self, data, key, learning_rate):
        self.table.values += 1
        self.learning_rates.append(learning_rate)
        return data

    def get_parameters(self):
        return {"inputs": self.table}


def iter_batches(cursor):
    """Two epochs of two batches, of sizes 4 and 6. The second epoch has no examples."""
    batches = [((6.0, 1), 0, 4), ((2.0, 3), 4, 6), ((0.0, 0), 10, 4), ((0.0, 0), 14, 6)]
    for index, (data, start, size) in list(enumerate(batches))[cursor[2] :]:
        yield Batch(data, np.uint64(index), start, size, (0, 0, index + 1))


SOURCE = BatchSource(iter_batches, 2, 10, "rows")


def test_the_learning_rate_decays_linearly_and_losses_are_means_over_examples():
    learner, states = RecordingLearner(), []
    assert run_training_loop(SOURCE, learner, 2, TrainingPosition(), [states.append]) == [2, None]
    assert learner.learning_rates == pytest.approx([1.8, 1.3, 0.8, 0.3])
    assert [
        (progress.epoch, progress.tokens, progress.loss, is_epoch_end)
        for _, progress, is_epoch_end in states
    ] == [(1, 4, 6, False), (1, 10, 2, True), (2, 14, None, False), (2, 20, None, True)]


@pytest.mark.parametrize("batch_count", [1, 2, 3])
def test_the_loop_resumes_from_any_position_that_a_callback_received(batch_count):
    first, resumed, states = RecordingLearner(), RecordingLearner(), []
    expected = run_training_loop(SOURCE, first, 2, TrainingPosition(), [states.append])
    assert run_training_loop(SOURCE, resumed, 2, states[batch_count - 1].position, []) == expected
    assert resumed.learning_rates == first.learning_rates[batch_count:]


def test_frozen_rows_are_restored_before_the_callbacks_run():
    learner, snapshots = RecordingLearner(), []
    learner.table.values[1] = 7
    learner.table.freeze_rows(np.uint32([1]))
    callbacks = [lambda _: snapshots.append(learner.table.values[:, 0].tolist())]
    run_training_loop(SOURCE, learner, 1, TrainingPosition(), callbacks)
    assert snapshots == [[count, 7, count] for count in (1, 2, 3, 4)]


def test_settings_learners_and_model_classes_have_the_same_kinds():
    """`train.model` selects every kind but the taxonomy, which has its own command and section."""
    kinds = set(get_args(TrainSettings.model_fields["model"].annotation))
    sections = {name: field.annotation for name, field in Settings.model_fields.items()}
    assert set(LEARNERS) == set(MODEL_CLASSES) == kinds | {"taxonomy"}
    assert {name for name, section in sections.items() if issubclass(section, ModelSection)} == (
        kinds & set(sections)
    )
