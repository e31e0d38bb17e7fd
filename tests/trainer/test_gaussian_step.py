"""The Gaussian kernels against energies written from the densities, in NumPy and SciPy."""

import numba
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from lexmill.config import TrainSettings
from lexmill.config.sections.gaussians import GaussianSettings, MixtureSettings
from lexmill.trainer.data.partitioning import PARTITION_BITS, partition_vocabulary
from lexmill.trainer.data.sampler import SampledChunk
from lexmill.trainer.kernels import sgd_step
from lexmill.trainer.kernels.gaussian_step import MAX_VARIANCE, MIN_VARIANCE, GaussianStepSpec
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.learners.mixture import MixtureLearner
from lexmill.trainer.runtime.thread_pool import KernelThreadPool

WORD_COUNT, NOISE_WEIGHT = 4, 0.9
PAIRS = [(0, 1), (1, 2), (0, 3), (2, 0), (3, 1), (0, 1), (1, 3)]  # rows repeat; one pair is padding
NEGATIVE_ROWS = [0, 2, 2]


def compute_energy(energy_name, word, context):
    """Each Gaussian is (means, variances)."""
    if energy_name == "likelihood":
        return norm.logpdf(word[0], context[0], np.sqrt(word[1] + context[1])).sum()
    # A log density is quadratic, so two points one deviation from the mean give its expectation.
    points = context[0] + np.array([[-1], [1]]) * np.sqrt(context[1])
    log_p, log_q = (norm.logpdf(points, mean, np.sqrt(v)) for mean, v in (context, word))
    return -(log_p - log_q).mean(0).sum()


def compute_reference_loss(spec, means, log_variances):
    """`means` and `log_variances` have the input table first, and then the output table."""
    untrained = [(np.zeros(spec.dim), spec.initial_variance)] * 2
    rows = [list(zip(m, np.exp(v), strict=True)) for m, v in zip(means, log_variances, strict=True)]
    energies = np.array([[compute_energy(spec.energy, w, c) for c in rows[1]] for w in rows[0]])
    scores = spec.score_bias + 10 / spec.dim * (energies - compute_energy(spec.energy, *untrained))
    return sum(
        np.logaddexp(0, -scores[word, target])
        + NOISE_WEIGHT
        * np.logaddexp(0, scores[word, [k for k in NEGATIVE_ROWS if k != target]]).sum()
        for word, target in PAIRS
    )


@numba.njit
def train_minibatch(*arguments):
    sgd_step.train_minibatch((*arguments,))


def run_kernel_step(spec, means, log_variances, learning_rate):
    tables = np.zeros((2, WORD_COUNT, spec.stride), "f4")
    tables[..., spec.padded_dim : spec.context_variance_column] = spec.initial_variance
    tables[..., : spec.dim], tables[..., spec.variance_columns] = means, np.exp(log_variances)
    row_arrays = [
        np.resize(rows, 2 * MINIBATCH_SIZE).astype("u4")
        for rows in (*np.transpose(PAIRS), NEGATIVE_ROWS)
    ]
    pair_mask, loss = (
        np.float32(np.arange(MINIBATCH_SIZE) < len(PAIRS)),
        np.zeros(MINIBATCH_SIZE, "f4"),
    )
    weights = np.float32(learning_rate), np.float32(NOISE_WEIGHT), np.zeros(WORD_COUNT, "f4")
    before, scratch = tables.copy(), np.zeros(sum(spec.scratch_sizes), "f4")
    train_minibatch(spec, *tables, *row_arrays, pair_mask, *weights, True, loss, scratch)
    return before, tables, loss.sum()


def make_random_case(covariance, energy_name, dim):
    settings = GaussianSettings(covariance=covariance, energy=energy_name, variance_rate=1)
    spec = GaussianStepSpec.from_settings(
        TrainSettings(dim=dim, negatives=len(NEGATIVE_ROWS)), settings
    )
    rng = np.random.default_rng(dim)
    means = rng.normal(size=(2, WORD_COUNT, dim)) * 0.7
    noise = rng.normal(size=(2, WORD_COUNT, dim if spec.is_diagonal else 1))
    return spec, means, np.log(spec.initial_variance) + noise / 4


CASES = [
    ("spherical", "likelihood", 21),
    ("spherical", "kl", 16),
    ("diagonal", "likelihood", 131),
    ("diagonal", "kl", 5),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_step_follows_the_finite_differences_of_the_loss(case):
    (spec, means, log_variances), learning_rate = make_random_case(*case), 5e-4
    before, after, loss = run_kernel_step(spec, means, log_variances, learning_rate)
    assert loss == pytest.approx(compute_reference_loss(spec, means, log_variances), rel=1e-3)
    relative_variances = np.exp(log_variances) / spec.initial_variance
    mean_steps = (after - before)[..., : spec.dim] / relative_variances
    log_steps = np.log(
        after[..., spec.variance_columns] / before[..., spec.variance_columns].astype(float)
    )
    log_steps *= (
        spec.dim / log_variances.shape[-1]
    )  # a spherical variance takes the mean of dim steps
    rng = np.random.default_rng(0)
    for values, steps in ((means, mean_steps), (log_variances, log_steps)):
        indices = [(*row, rng.integers(values.shape[-1])) for row in np.ndindex(2, WORD_COUNT)]
        gradients = []
        for index in [*indices, (0, 0, 0), (1, 2, -1)]:
            values[index] += 1e-6
            perturbed_loss = compute_reference_loss(spec, means, log_variances)
            values[index] -= 1e-6
            gradients.append(
                (
                    steps[index] * spec.temperature / learning_rate,
                    (compute_reference_loss(spec, means, log_variances) - perturbed_loss) / 1e-6,
                )
            )
        actual, expected = np.transpose(gradients)
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(actual, expected, atol=0.01 * np.abs(expected).max())
    for padding in (
        slice(spec.dim, spec.padded_dim),
        slice(spec.variance_columns.stop, spec.context_variance_column),
    ):
        assert (after == before)[..., padding].all()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_running_mean_of_context_variances_weights_later_occurrences_more(case):
    spec, means, log_variances = make_random_case(*case)
    running_means = run_kernel_step(spec, means, log_variances, 0)[1][
        0, :, spec.context_variance_column
    ]
    for word in range(WORD_COUNT):
        variances = [
            np.exp(log_variances[1, target]).mean() for row, target in PAIRS if row == word
        ]
        assert running_means[word] == pytest.approx(
            np.average(variances, weights=range(1, len(variances) + 1))
        )


@pytest.mark.parametrize("case", CASES, ids=str)
def test_variances_stay_within_their_bounds(case):
    spec, means, log_variances = make_random_case(*case)
    variances = run_kernel_step(spec, means, log_variances, 1e3)[1][..., spec.variance_columns]
    bounds = np.float32([MIN_VARIANCE, MAX_VARIANCE])
    assert np.isin(variances, bounds).any()
    assert (variances == variances.clip(*bounds)).all()


def test_senses_are_sampled_by_their_share_of_the_energy_within_the_line():
    rng, line_count = np.random.default_rng(0), 4000
    line = np.array([1, 0, 3, 2, 4, 5, 3, 1, 2, 5, 4, 0])
    settings = MixtureSettings(components=3, reach=5, sharpness=0.5)
    partitioning = partition_vocabulary(np.full(6, 9), np.zeros(6), 1)
    with KernelThreadPool(2) as thread_pool:
        mixture = MixtureLearner(partitioning, TrainSettings(dim=20), settings, thread_pool)
        variance_columns = mixture.spec.variance_columns
        for table in (mixture.inputs, mixture.outputs):
            table[:, :20] = rng.normal(size=(len(table), 20)) * 0.25
            table[:, variance_columns] = rng.uniform(0.45, 0.55, (len(table), 1))
        mixture.weights[1:] = rng.dirichlet([5] * 3, 5)  # word 0 is not split
        positions = np.arange(len(line))
        line_radii = np.minimum(1, [positions, positions[::-1]]).T
        window_radii = np.tile(line_radii, (line_count, 1)).astype("u2", order="C")
        section_bounds = np.array([[0, 1], [1, 2]]) * len(window_radii) // 2
        packed_rows = np.tile(line, line_count).astype("u4") << PARTITION_BITS
        sample = SampledChunk(packed_rows, window_radii, section_bounds)
        packed_senses = mixture.sample_senses(sample, np.uint64(1))
    sense_rows = packed_senses.reshape(line_count, -1) >> PARTITION_BITS
    assert (sense_rows // 3 == line).all()

    def compute_row_energy(*rows):
        return compute_energy("likelihood", *((row[:20], row[variance_columns]) for row in rows))

    for position, word in enumerate(line):
        is_context = (np.abs(positions - position) <= 5) & (positions != position)
        contexts = mixture.outputs[line[is_context]]
        energies = [sum(compute_row_energy(s, c) for c in contexts) for s in mixture.senses[word]]
        posterior = mixture.weights[word] * softmax(0.5 * 10 / 20 * np.array(energies))
        shares = np.bincount(sense_rows[:, position] % 3, minlength=3) / line_count
        assert shares == pytest.approx(posterior / posterior.sum(), abs=0.03)
