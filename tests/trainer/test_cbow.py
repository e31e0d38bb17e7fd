"""CBOW's rounds against a NumPy reference."""

import numpy as np
import pytest

from lexmill.config import TrainSettings
from lexmill.trainer.data.partitioning import PARTITION_BITS, partition_vocabulary
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels.rng import derive_key
from lexmill.trainer.learners.cbow import CbowLearner
from lexmill.trainer.runtime.thread_pool import KernelThreadPool


@pytest.mark.parametrize("threads", [1, 2])
def test_a_round_under_the_softmax_equals_numpy(threads):
    rng, learning_rate = np.random.default_rng(0), 0.1
    partitioning = partition_vocabulary(np.ones(12, int), np.zeros(12), 1)
    tokens = np.uint32([3, 1, 4, 1, 5, 9, 2])
    window_radii = np.uint16([[0, 2], [1, 1], [2, 1], [2, 0], [0, 0], [0, 1], [1, 0]])
    with KernelThreadPool(threads) as thread_pool:
        learner = CbowLearner(
            partitioning, TrainSettings(dim=20, window=2, loss="softmax"), thread_pool
        )
        learner.inputs[:, :20], learner.outputs[:, :20] = rng.normal(size=(2, 12, 20)) / 2
        inputs, outputs = learner.inputs.copy(), learner.outputs.copy()
        chunk = SampledChunk(tokens << PARTITION_BITS, window_radii, np.array([[0, 7]]))
        loss, example_count = learner.train_chunk(chunk, derive_key(0), learning_rate)

    expected_inputs, expected_outputs, expected_loss = inputs.copy(), outputs.copy(), 0
    for position, (left, right) in enumerate(window_radii.tolist()):
        if context := [
            *tokens[position - left : position],
            *tokens[position + 1 : position + 1 + right],
        ]:
            hidden = inputs[context].mean(0)
            exp_scores = np.exp(outputs @ hidden)
            error = np.eye(12)[tokens[position]] - exp_scores / exp_scores.sum()
            np.add.at(expected_inputs, context, learning_rate * error @ outputs)
            expected_outputs += learning_rate * np.outer(error, hidden)
            expected_loss -= np.log(exp_scores[tokens[position]] / exp_scores.sum())
    assert (loss, example_count) == (pytest.approx(expected_loss, rel=1e-4), 6)
    np.testing.assert_allclose(learner.outputs, expected_outputs, atol=1e-4)
    # The kernel reads a target's row after the other words have updated it: a second-order term.
    np.testing.assert_allclose(learner.inputs, expected_inputs, atol=0.012)
    assert np.abs(expected_inputs - inputs).max() > 0.15
