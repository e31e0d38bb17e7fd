"""The SIMD step kernel against a plain NumPy gradient step."""

import numba
import numpy as np
import pytest

from lexmill.trainer.kernels import sgd_step, simd
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.sgd_step import KernelSpec

LEARNING_RATE, NOISE_WEIGHT = 0.1, 0.9


def compute_reference_loss(inputs, outputs, pairs, negatives):
    total = 0
    for input_row, target in pairs:
        noise = outputs[[row for row in negatives if row != target]] @ inputs[input_row]
        total += np.logaddexp(0, -outputs[target] @ inputs[input_row])
        total += NOISE_WEIGHT * np.logaddexp(0, noise).sum()
    return total


def run_numpy_step(inputs, outputs, pairs, negatives):
    updated_inputs, updated_outputs = inputs.copy(), outputs.copy()
    for input_row, target in pairs:
        terms = [(target, 1, 1)] + [(row, 0, NOISE_WEIGHT) for row in negatives if row != target]
        for row, label, weight in terms:
            g = (
                LEARNING_RATE
                * weight
                * (label - 1 / (1 + np.exp(-outputs[row] @ inputs[input_row])))
            )
            updated_inputs[input_row] += g * outputs[row]
            updated_outputs[row] += g * inputs[input_row]
    return updated_inputs, updated_outputs


def run_kernel_step(inputs, outputs, pairs, negatives, learning_rate=LEARNING_RATE):
    dim = inputs.shape[1]
    spec = KernelSpec.for_dimension(dim, len(negatives))
    tables = [np.pad(t, ((0, 0), (0, spec.stride - dim))).astype("f4") for t in (inputs, outputs)]
    row_arrays = [np.resize(rows, 3 * MINIBATCH_SIZE).astype("u4") for rows in np.transpose(pairs)]
    pair_mask, loss = (
        np.float32(np.arange(MINIBATCH_SIZE) < len(pairs)),
        np.zeros(MINIBATCH_SIZE, "f4"),
    )
    scratch = np.zeros(sum(spec.scratch_sizes), "f4")
    weights = np.float32(learning_rate), np.float32(NOISE_WEIGHT), np.zeros(len(outputs), "f4")
    train_minibatch = numba.njit(lambda *arguments: sgd_step.train_minibatch((*arguments,)))
    train_minibatch(
        spec,
        *tables,
        *row_arrays,
        np.uint32([*negatives] * 2),
        pair_mask,
        *weights,
        True,
        loss,
        scratch,
    )
    assert not any(table[:, dim:].any() for table in tables)
    return tables[0][:, :dim], tables[1][:, :dim], loss.sum()


@pytest.fixture(params=[(8, 16), (16, 32)], ids=["avx2", "avx512"])
def register_file(request, monkeypatch):
    """LLVM lowers either width for any processor, so both layouts are tested everywhere."""
    lane_count, register_count = request.param
    monkeypatch.setattr(sgd_step, "LANES", lane_count)
    monkeypatch.setattr(sgd_step, "_TILE_NEGATIVES", (register_count - 6) // 2)
    monkeypatch.setattr(simd.Pointer.load, "__defaults__", (lane_count,))
    monkeypatch.setattr(simd.CodeBuilder.zeros, "__defaults__", (lane_count,))


@pytest.mark.usefixtures("register_file")
@pytest.mark.parametrize(
    ("dim", "negative_count", "pair_count"),
    [(100, 5, 8), (1, 1, 8), (17, 6, 3), (300, 15, 8), (50, 30, 1)],
)
def test_one_step_equals_numpy(dim, negative_count, pair_count):
    rng = np.random.default_rng(dim)
    inputs, outputs = rng.normal(size=(2, 60, dim)) * 1.5 / dim**0.25
    pairs = list(
        zip(rng.permutation(60)[:pair_count], rng.permutation(30)[:pair_count], strict=True)
    )
    noise = rng.permutation(30)[:negative_count] + 30
    noise[:2] = noise[0]  # drawn twice
    *updated, loss = run_kernel_step(inputs, outputs, pairs, noise)
    for actual, expected in zip(
        updated, run_numpy_step(inputs, outputs, pairs, noise), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-5)
    assert loss == pytest.approx(compute_reference_loss(inputs, outputs, pairs, noise), rel=1e-4)


def test_repeated_rows_descend_the_loss_and_a_target_is_not_its_own_negative():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(2, 3, 4))
    pairs, noise = rng.integers(3, size=(MINIBATCH_SIZE, 2)).tolist(), [0, 1, 1]
    *updated, loss = run_kernel_step(*tables, pairs, noise, learning_rate=1e-3)
    gradient = np.zeros_like(tables)
    for index in np.ndindex(tables.shape):
        perturbed = tables.copy()
        perturbed[index] += 1e-6
        gradient[index] = (
            compute_reference_loss(*perturbed, pairs, noise)
            - compute_reference_loss(*tables, pairs, noise)
        ) / 1e-6
    np.testing.assert_allclose((updated - tables) / 1e-3, -gradient, atol=0.03)
    assert loss == pytest.approx(compute_reference_loss(*tables, pairs, noise), rel=1e-4)


def test_huge_scores_stay_finite():
    inputs, outputs = np.full((1, 4), 1e4), np.full((9, 4), 1e4)
    *updated, loss = run_kernel_step(inputs, outputs, [(0, 0)], range(1, 9))
    assert np.isfinite(loss)
    assert all(np.isfinite(table).all() for table in updated)
