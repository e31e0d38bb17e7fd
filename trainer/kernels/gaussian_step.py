"""The SGD step for Gaussian embeddings, for a minibatch of pairs that share their negatives.

A pair's score replaces skip-gram's dot product in the negative-sampling loss. With s a variance,
s0 its initial value, and G the loss's gradient with respect to the updated quantity, divided by
`temperature`:

    mean -= learning_rate (s / s0) G,    ln s -= learning_rate variance_rate G

A spherical model's single variance takes the mean of its dimensions' steps.
"""

from collections.abc import Callable

from lexmill.trainer.kernels.gaussian_energy import (
    GaussianKernelSpec,
    MinibatchRows,
    compute_energy_terms,
    compute_gaussian_scores,
    gather_column,
)
from lexmill.trainer.kernels.losses import MINIBATCH_SIZE, LossEmitter, ScoreBlock
from lexmill.trainer.kernels.sgd_step import IndexedRows
from lexmill.trainer.kernels.simd import (
    LANES,
    CodeBuilder,
    Pointer,
    Value,
    maximum,
    minimum,
    reduce_lanes,
)

MIN_VARIANCE, MAX_VARIANCE = 0.02, 20.0
_WEIGHT_INCREMENT = 0.5  # 1 gives a plain mean; 0.5 weights the n-th occurrence by n

_ContextBody = Callable[[MinibatchRows, Value | int], None]
"""Emits code for the pairs' context rows, given the offset of their gradients in the scratch."""
_ContextLoop = Callable[[_ContextBody, list[Value]], None]
"""Runs a body for each negative and then for the targets, with a list of loop-carried values."""


class GaussianStepSpec(GaussianKernelSpec):
    """Makes `train_minibatch` run the Gaussian step."""

    @property
    def scratch_sizes(self) -> tuple[int, ...]:
        """The float counts of a step's gradients and mean squared distances."""
        return (MINIBATCH_SIZE * (self.negative_count + 1),) * 2

    @property
    def step_emitter(self) -> Callable[..., None]:
        """The body of `train_minibatch`."""
        return _emit_gaussian_step


def _emit_gaussian_step(
    code: CodeBuilder,
    spec: GaussianKernelSpec,
    inputs: Pointer,
    outputs: Pointer,
    input_rows: Pointer,
    target_rows: Pointer,
    negative_rows: Pointer,
    pair_mask: Pointer,
    learning_rate: Value,
    noise_weight: Value,
    log_noise_ratios: Pointer,
    skip_target: Value,
    loss_sum: Pointer,
    scratch: Pointer,
) -> None:
    """Emit the update of one minibatch's means and variances. The arguments are `sgd_step`'s."""
    negative_count, size = spec.negative_count, MINIBATCH_SIZE
    gradients, squared_distances = scratch, scratch + spec.scratch_sizes[0]
    negatives, words, targets = (
        IndexedRows(table, rows, spec.stride)
        for table, rows in ((outputs, negative_rows), (inputs, input_rows), (outputs, target_rows))
    )
    pair_words, pair_targets = ([rows[n] for n in range(size)] for rows in (words, targets))

    def for_each_context(emit_body: _ContextBody, carried: list[Value] | None = None) -> None:
        with code.loop(negative_count, carried) as k:
            emit_body([negatives[k]], k * size)
        emit_body(pair_targets, negative_count * size)

    def store_scores(contexts: MinibatchRows, offset: Value | int) -> None:
        (gradients + offset).store(
            compute_gaussian_scores(code, spec, pair_words, contexts, squared_distances + offset)
        )

    for_each_context(store_scores)
    losses = LossEmitter(pair_mask.load(size), learning_rate, loss_sum)
    with code.loop(negative_count) as k:
        scores = ScoreBlock(gradients + k * size, negative_rows + k, 1, target_rows, False)
        losses.apply_negative_sampling(scores, noise_weight, skip_target)
        code.prefetch_floats(negatives[k + negative_count], spec.stride)
    scores = ScoreBlock(gradients + negative_count * size, negative_rows, 0, target_rows, True)
    losses.apply_negative_sampling(scores, noise_weight, None)

    with code.loop(size) as n:
        _update_context_variance(code, spec, words[n], targets[n], (pair_mask + n).load(1))
        for rows in (words, targets):
            code.prefetch_floats(rows[n + size], spec.stride)
    if not spec.is_diagonal:
        _update_spherical_variances(
            code, spec, pair_words, for_each_context, gradients, squared_distances
        )
    _update_columns(code, spec, pair_words, for_each_context, gradients)


def _update_spherical_variances(
    code: CodeBuilder,
    spec: GaussianKernelSpec,
    words: MinibatchRows,
    for_each_context: _ContextLoop,
    gradients: Pointer,
    squared_distances: Pointer,
) -> None:
    """Update each row's single variance, and scale `gradients` by the precision for the means."""
    word_variances = gather_column(words, spec.padded_dim)
    word_gradients = [code.zeros(MINIBATCH_SIZE)]

    def update_variances(rows: MinibatchRows, pair_gradients: Value) -> None:
        is_shared = len(rows) == 1
        for n, row in enumerate(rows):
            gradient = reduce_lanes(pair_gradients, 1) if is_shared else pair_gradients.shuffle([n])
            _step_log_variances(row + spec.padded_dim, gradient * (spec.variance_rate / 2))

    def update_contexts(contexts: MinibatchRows, offset: Value | int) -> None:
        g = (gradients + offset).load(MINIBATCH_SIZE)
        squared_distance = (squared_distances + offset).load(MINIBATCH_SIZE)
        context_variances = gather_column(contexts, spec.padded_dim)
        terms = compute_energy_terms(spec, squared_distance, word_variances, context_variances)
        (gradients + offset).store(g * terms.precision)
        update_variances(contexts, g * terms.context_gradient)
        word_gradients[0] += g * terms.word_gradient

    for_each_context(update_contexts, word_gradients)
    update_variances(words, word_gradients[0])


def _update_columns(
    code: CodeBuilder,
    spec: GaussianKernelSpec,
    words: MinibatchRows,
    for_each_context: _ContextLoop,
    gradients: Pointer,
) -> None:
    """Update the means, and a diagonal model's variances, one vector of columns at a time."""
    past_dim = [code.arange(LANES) - spec.dim]  # negative in the lanes that are not padding
    with code.loop_vectors(spec.padded_dim, LANES, past_dim) as column:
        is_real = past_dim[0].compare("<", 0)
        variance_rates = is_real.select(past_dim[0].full_like(spec.variance_rate / 2), 0)
        word_deltas = [code.zeros()] * (2 * MINIBATCH_SIZE)  # for the means, then the variances

        def apply_deltas(row: Pointer, mean_delta: Value, variance_delta: Value) -> None:
            means, variances = row + column, row + spec.padded_dim
            variance = (variances + column).load() if spec.is_diagonal else variances.load_scalar()
            # Reload: the same row may occur twice in a minibatch.
            means.store(means.load() + mean_delta * (variance * (1 / spec.initial_variance)))
            if spec.is_diagonal:
                _step_log_variances(variances + column, variance_delta * variance_rates)

        def update_contexts(contexts: MinibatchRows, offset: Value | int) -> None:
            for index, context in enumerate(contexts):
                u, mean_delta, variance_delta = context + column, code.zeros(), code.zeros()
                for n in range(index, MINIBATCH_SIZE, len(contexts)):  # the pairs of this context
                    x = words[n] + column
                    g = (gradients + offset + n).load_scalar().broadcast(LANES)
                    difference = u.load() - x.load()
                    if spec.is_diagonal:
                        variances = (x + spec.padded_dim).load(), (u + spec.padded_dim).load()
                        terms = compute_energy_terms(spec, difference * difference, *variances)
                        word_deltas[MINIBATCH_SIZE + n] += g * terms.word_gradient
                        variance_delta += g * terms.context_gradient
                        g *= terms.precision
                    word_deltas[n] += g * difference
                    mean_delta -= g * difference
                apply_deltas(context, mean_delta, variance_delta)

        for_each_context(update_contexts, word_deltas)
        for n, word in enumerate(words):
            apply_deltas(word, word_deltas[n], word_deltas[MINIBATCH_SIZE + n])
        past_dim[0] += LANES


def _update_context_variance(
    code: CodeBuilder, spec: GaussianKernelSpec, word: Pointer, context: Pointer, mask: Value
) -> None:
    """Add the mean variance of `context` to the running mean in `word`'s row, unless `mask` is 0.

    The model exports this running mean, and uses it in entailment scores.
    """
    variance = (context + spec.padded_dim).load(1)
    if spec.is_diagonal:
        sums = [code.zeros()]
        with code.loop_vectors(spec.padded_dim, LANES, sums) as column:
            sums[0] += (context + spec.padded_dim + column).load()
        padding = (spec.padded_dim - spec.dim) * spec.initial_variance
        variance = (reduce_lanes(sums[0], 1) - padding) * (1 / spec.dim)
    mean, weight = word + spec.context_variance_column, word + spec.context_variance_column + 1
    mean.store(mean.load(1) + (variance - mean.load(1)) * mask / (weight.load(1) + 1))
    weight.store(weight.load(1) + mask * _WEIGHT_INCREMENT)


def _step_log_variances(variances: Pointer, step: Value) -> None:
    """Add `step` to ln(variances), to first order, and clamp them to the allowed range."""
    previous = variances.load(step.llvm_value.type.count)
    variances.store(maximum(minimum(previous + previous * step, MAX_VARIANCE), MIN_VARIANCE))
