"""The row layout of Gaussian embeddings, and SIMD code that scores a minibatch of pairs.

A pair's score is `temperature` times its energy, plus a constant. The energy is the log of the
expected likelihood of the word's Gaussian and the context's, or else -KL(context || word).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from lexmill.config import TrainSettings
from lexmill.config.sections.gaussians import GaussianSettings
from lexmill.models.gaussian import compute_temperature
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE
from lexmill.trainer.kernels.sgd_step import KernelSpec
from lexmill.trainer.kernels.simd import (
    LANES,
    CodeBuilder,
    Pointer,
    Value,
    log,
    reduce_lanes,
    sum_horizontally,
)

_FACTORS_PER_LOG = 8  # this many variances, or ratios of them, multiply without overflow

MinibatchRows = list[Pointer]
"""One row for each pair of a minibatch, or a single row that all pairs share."""


@dataclass(frozen=True, kw_only=True)
class GaussianKernelSpec(KernelSpec):
    """The compile-time parameters of a Gaussian model, and the layout of its rows.

    A row has `padded_dim` means, then `padded_dim` variances (one if spherical), then two floats
    at `context_variance_column`.
    """

    dim: int
    padded_dim: int
    is_diagonal: bool
    energy: str
    variance_rate: float
    temperature: float

    @classmethod
    def from_settings(cls, train: TrainSettings, settings: GaussianSettings) -> Self:
        """Build the spec from the `train` section and the `gaussian` or `mixture` section."""
        padded_dim = KernelSpec.for_dimension(train.dim, 1).stride
        is_diagonal = settings.covariance == "diagonal"
        return cls(
            stride=padded_dim * (1 + is_diagonal) + LANES,
            negative_count=train.negatives,
            dim=train.dim,
            padded_dim=padded_dim,
            is_diagonal=is_diagonal,
            energy=settings.energy,
            variance_rate=settings.variance_rate,
            temperature=compute_temperature(train.dim),
        )

    @property
    def variance_columns(self) -> slice:
        """The columns of a row's variances, without padding."""
        return slice(self.padded_dim, self.padded_dim + (self.dim if self.is_diagonal else 1))

    @property
    def initial_variance(self) -> float:
        """The variance at which the energy weights the squared distance between means by 1/2."""
        return 1.0 if self.energy == "kl" else 0.5

    @property
    def score_bias(self) -> float:
        """The score of two untrained Gaussians with equal means.

        It is deliberately high, so that variances start too small and grow with diverse contexts.
        With a bias of 0, rare words would end with the largest variances. Under KL, variances that
        grow together lower no score, so a higher bias would only push the means apart.
        """
        return 3.0 if self.energy == "kl" else 6.5

    @property
    def context_variance_column(self) -> int:
        """The column of the running mean of a word's context variances. The next has its weight."""
        return self.padded_dim + (self.padded_dim if self.is_diagonal else 1)

    @property
    def initial_cost(self) -> float:
        """One dimension's cost (see `EnergyTerms`) for two untrained Gaussians with equal means."""
        return 1.0 if self.energy == "kl" else 0.0


class EnergyTerms(NamedTuple):
    """One dimension's energy is -cost / 2 + constant, with cost = quadratic + ln determinant."""

    quadratic: Value
    determinant: Value
    precision: Value
    """d energy / d word mean = precision * (context mean - word mean)."""
    word_gradient: Value
    """2 d energy / d ln(word variance)."""
    context_gradient: Value
    """2 d energy / d ln(context variance)."""


def compute_energy_terms(
    spec: GaussianKernelSpec, squared_distance: Value, word_variance: Value, context_variance: Value
) -> EnergyTerms:
    """Return the energy terms of two one-dimensional Gaussians, lane by lane."""
    one = word_variance.full_like(1)
    if spec.energy == "kl":  # -KL(context || word)
        precision = one / word_variance
        quadratic = (squared_distance + context_variance) * precision
        ratio, determinant = context_variance * precision, word_variance / context_variance
        return EnergyTerms(quadratic, determinant, precision, quadratic - 1, one - ratio)
    precision = one / (variance_sum := word_variance + context_variance)
    quadratic = squared_distance * precision
    gradient = (quadratic - 1) * precision
    return EnergyTerms(
        quadratic, variance_sum, precision, gradient * word_variance, gradient * context_variance
    )


def compute_gaussian_scores(
    code: CodeBuilder,
    spec: GaussianKernelSpec,
    words: MinibatchRows,
    contexts: MinibatchRows,
    squared_distances: Pointer | None = None,
) -> Value:
    """Return the score of each pair of a minibatch, one per lane.

    A spherical model also stores each pair's mean squared distance at `squared_distances`.
    """
    pairs = [(words[n % len(words)], contexts[n % len(contexts)]) for n in range(MINIBATCH_SIZE)]
    if spec.is_diagonal:
        costs = [reduce_lanes(_sum_diagonal_costs(code, spec, *p), MINIBATCH_SIZE) for p in pairs]
        cost = sum_horizontally(costs) - spec.initial_cost * spec.padded_dim
        return cost * (-0.5 * spec.temperature) + spec.score_bias
    sums = [code.zeros()] * MINIBATCH_SIZE
    with code.loop_vectors(spec.padded_dim, LANES, sums) as column:
        for n, (word, context) in enumerate(pairs):
            difference = (context + column).load() - (word + column).load()
            sums[n] += difference * difference
    sums = [reduce_lanes(vector, MINIBATCH_SIZE) for vector in sums]
    squared_distance = sum_horizontally(sums) * (1 / spec.dim)
    if squared_distances:
        squared_distances.store(squared_distance)
    variances = (gather_column(rows, spec.padded_dim) for rows in (words, contexts))
    terms = compute_energy_terms(spec, squared_distance, *variances)
    cost = terms.quadratic + log(terms.determinant) - spec.initial_cost
    return cost * (-0.5 * spec.dim * spec.temperature) + spec.score_bias


def _sum_diagonal_costs(
    code: CodeBuilder, spec: GaussianKernelSpec, word: Pointer, context: Pointer
) -> Value:
    """Return a vector whose lanes sum to one pair's cost over all dimensions."""
    total, block_size = code.zeros(), _FACTORS_PER_LOG * LANES
    for start in range(0, spec.padded_dim, block_size):
        carried = [total, total.full_like(1)]  # the sum of quadratics, the product of determinants
        with code.loop_vectors(min(block_size, spec.padded_dim - start), LANES, carried) as column:
            x, u = (row + column + start for row in (word, context))
            difference = u.load() - x.load()
            variances = ((means + spec.padded_dim).load() for means in (x, u))
            terms = compute_energy_terms(spec, difference * difference, *variances)
            carried[:] = carried[0] + terms.quadratic, carried[1] * terms.determinant
        total = carried[0] + log(carried[1])
    return total


def gather_column(rows: MinibatchRows, column: int) -> Value:
    """Return the vector whose lane n is element `column` of pair n's row."""
    size = MINIBATCH_SIZE
    vectors = [(row + column).load_scalar().broadcast(size) for row in rows]
    result = vectors[0]
    for n in range(1, len(rows)):
        result = result.shuffle([lane + size * (lane == n) for lane in range(size)], vectors[n])
    return result
