"""The SGD step for a minibatch of pairs that share their negatives, as in pWord2Vec.

For an input row x, its target row t and negative rows u_k, `losses` turns the scores t.x and
u_k.x into the gradients g and g_k. Then

    x += g t + sum_k g_k u_k,  t += g x,  u_k += g_k x

Sharing the negatives turns the work into small matrix products, which stay in registers.
"""

from collections.abc import Callable
from dataclasses import dataclass

from lexmill.trainer.kernels.losses import MINIBATCH_SIZE, LossEmitter, ScoreBlock
from lexmill.trainer.kernels.simd import (
    LANES,
    REGISTER_COUNT,
    CodeBuilder,
    CompileTimeConstant,
    Pointer,
    Value,
    add_lane_pairs,
    reduce_lanes,
    simd_intrinsic,
    sum_horizontally,
)

_TILE_NEGATIVES = (REGISTER_COUNT - 6) // 2  # two registers for each, and six for temporaries
_MAX_SHORT_STRIDE = 128  # with longer rows, three minibatches do not fit in the L1 cache


@dataclass(frozen=True)
class KernelSpec(CompileTimeConstant):
    """The compile-time parameters of `train_minibatch`. A subclass can replace the step itself."""

    stride: int
    """Floats from one row to the next: the dimension, padded with zeros to whole vectors."""
    negative_count: int
    """For the softmax, the vocabulary size."""
    loss: str = "negative"
    updates_inputs: bool = True
    """If false, an input row is used once and overwritten with its delta, as CBOW needs."""

    @classmethod
    def for_dimension(cls, dim: int, negative_count: int, loss: str = "negative") -> "KernelSpec":
        """Return the spec whose stride is `dim`, rounded up to whole vectors."""
        return cls(-(-dim // LANES) * LANES, negative_count, loss)

    @property
    def scratch_sizes(self) -> tuple[int, ...]:
        """The float counts of a step's partial sums, gradients and pending input deltas."""
        per_pair = 4 * (_TILE_NEGATIVES + 1), self.negative_count + 1, self.stride
        return tuple(MINIBATCH_SIZE * size for size in per_pair)

    @property
    def step_emitter(self) -> Callable[..., None]:
        """The body of `train_minibatch`. A model with another score function overrides this."""
        return _emit_dot_product_step


@dataclass(frozen=True)
class IndexedRows:
    """A lazy `table[indices]`: item n is the address of row `indices[n]`."""

    table: Pointer
    indices: Pointer
    stride: int

    def __getitem__(self, n: Value | int) -> Pointer:
        return self.table + (self.indices + n).load_index() * self.stride


@dataclass(frozen=True)
class _Tile:
    """As many negatives as fit in registers. The last tile has the targets as one more output."""

    inputs: IndexedRows
    negatives: IndexedRows
    negative_count: int
    targets: IndexedRows
    is_last: bool
    gradients: Pointer
    """Output k's score, and later its gradient, for pair n is at `k * MINIBATCH_SIZE + n`."""

    @property
    def output_count(self) -> int:
        return self.negative_count + self.is_last


@simd_intrinsic
def train_minibatch(code: CodeBuilder, spec: KernelSpec, *arguments: Pointer | Value) -> None:
    """Run the SGD step of `spec`. `_emit_dot_product_step` documents the arguments."""
    spec.step_emitter(code, spec, *arguments)


def _emit_dot_product_step(
    code: CodeBuilder,
    spec: KernelSpec,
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
    """Emit word2vec's update of the tables `inputs` and `outputs`, for `MINIBATCH_SIZE` pairs.

    Pair n is row `input_rows[n]` of `inputs` and row `target_rows[n]` of `outputs`. The three row
    arrays extend one minibatch further, and `input_rows` two, for prefetching. `LossEmitter`
    describes the arguments from `pair_mask` to `loss_sum`. `scratch` starts as zeros.
    """
    partial_sums, gradients = scratch, scratch + spec.scratch_sizes[0]
    leading_tile_count, remainder = divmod(spec.negative_count - 1, _TILE_NEGATIVES)
    # Inputs are updated once, with the last tile, so that every tile reads the same values.
    pending_deltas = gradients + spec.scratch_sizes[1] if leading_tile_count else None
    x = IndexedRows(inputs, input_rows, spec.stride)
    t = IndexedRows(outputs, target_rows, spec.stride)

    def for_each_tile(emit_body: Callable[[_Tile], None]) -> None:
        def make_tile(start: Value | int, negative_count: int, is_last: bool) -> _Tile:
            u = IndexedRows(outputs, negative_rows + start, spec.stride)
            return _Tile(x, u, negative_count, t, is_last, gradients + start * MINIBATCH_SIZE)

        if leading_tile_count:
            with code.loop(leading_tile_count) as tile_index:
                emit_body(make_tile(tile_index * _TILE_NEGATIVES, _TILE_NEGATIVES, False))
        emit_body(make_tile(leading_tile_count * _TILE_NEGATIVES, remainder + 1, True))

    losses = LossEmitter(pair_mask.load(MINIBATCH_SIZE), learning_rate, loss_sum)

    def compute_gradients(tile: _Tile) -> None:
        _compute_dot_products(code, tile, partial_sums)
        scores = ScoreBlock(
            tile.gradients, tile.negatives.indices, tile.negative_count, target_rows, tile.is_last
        )
        if spec.loss == "nce":
            losses.apply_nce(scores, noise_weight, spec.negative_count, log_noise_ratios)
        elif spec.loss == "negative":
            losses.apply_negative_sampling(scores, noise_weight, skip_target)

    for_each_tile(compute_gradients)
    if spec.loss == "softmax":  # it needs the scores of all tiles
        losses.apply_softmax(code, gradients, spec.negative_count)
    for_each_tile(lambda tile: _update_rows(code, spec, tile, pending_deltas))


def _compute_dot_products(code: CodeBuilder, tile: _Tile, partial_sums: Pointer) -> None:
    """Store the dot product of each input with each of the tile's outputs in `tile.gradients`."""
    negatives = [tile.negatives[k] for k in range(tile.negative_count)]
    # As many pairs at once as the registers hold, so that each negative is loaded once for them.
    block_size = 4 if 4 * (tile.output_count + 1) + 2 <= REGISTER_COUNT else 2
    # Later inputs are prefetched here and later outputs in `_update_rows`, to keep the memory busy.
    # Inputs have the higher latency, since the output partition stays in the cache.
    prefetch_distance = MINIBATCH_SIZE * (2 if tile.inputs.stride <= _MAX_SHORT_STRIDE else 1)
    with code.loop(MINIBATCH_SIZE // block_size) as block:
        pairs = [block * block_size + n for n in range(block_size)]
        inputs, targets = ([rows[n] for n in pairs] for rows in (tile.inputs, tile.targets))
        prefetched_rows = [tile.inputs[n + prefetch_distance] for n in pairs if tile.is_last]
        sums = [code.zeros()] * (block_size * tile.output_count)
        with code.loop_vectors(tile.inputs.stride, LANES, sums) as column:
            x = [(row + column).load() for row in inputs]
            for row in prefetched_rows:
                (row + column).prefetch(write=True)
            for k in range(tile.output_count):
                u = (negatives[k] + column).load() if k < tile.negative_count else None
                for n in range(block_size):
                    sums[block_size * k + n] += x[n] * (u or (targets[n] + column).load())
        for index in range(0, len(sums), 2):
            k, n = divmod(index, block_size)
            a, b = (reduce_lanes(vector, MINIBATCH_SIZE) for vector in sums[index : index + 2])
            destination = partial_sums + 4 * k * MINIBATCH_SIZE + pairs[n] * (MINIBATCH_SIZE // 2)
            destination.store(add_lane_pairs(a, b, 0))
    for k in range(tile.output_count):
        addresses = (partial_sums + (4 * k + n) * MINIBATCH_SIZE for n in range(4))
        vectors = [address.load(MINIBATCH_SIZE) for address in addresses]
        (tile.gradients + k * MINIBATCH_SIZE).store(sum_horizontally(vectors))


def _update_rows(
    code: CodeBuilder, spec: KernelSpec, tile: _Tile, pending_deltas: Pointer | None
) -> None:
    """Apply the tile's gradients to its rows, one vector of columns at a time.

    The negatives and their deltas stay in registers. Input deltas accumulate in `pending_deltas`
    until the last tile.
    """
    negative_count, pairs = tile.negative_count, range(MINIBATCH_SIZE)
    negatives = [tile.negatives[k] for k in range(negative_count)]
    inputs, targets = ([rows[n] for n in pairs] for rows in (tile.inputs, tile.targets))
    prefetched_rows = [tile.negatives[spec.negative_count + k] for k in range(negative_count)]
    if tile.is_last:
        prefetched_rows += [tile.targets[MINIBATCH_SIZE + n] for n in pairs]

    def load_gradient(k: int, n: int) -> Value:
        return (tile.gradients + (k * MINIBATCH_SIZE + n)).load_scalar().broadcast(LANES)

    with code.loop_vectors(spec.stride, LANES) as column:
        u = [(row + column).load() for row in negatives]
        negative_deltas = [code.zeros()] * negative_count
        for n in pairs:
            x = (inputs[n] + column).load()
            pending = pending_deltas and pending_deltas + n * spec.stride + column
            # Two accumulators, since one dependency chain is too long for out-of-order execution.
            sums = [x if tile.is_last and spec.updates_inputs else code.zeros()]
            sums.append(pending.load() if pending else code.zeros())
            if tile.is_last:
                g, t = load_gradient(negative_count, n), (targets[n] + column).load()
                sums[1] += g * t
                (targets[n] + column).store(t + g * x)
            for k in range(negative_count):
                g = load_gradient(k, n)
                sums[k % 2] += g * u[k]
                negative_deltas[k] += g * x
            if tile.is_last:
                (inputs[n] + column).store(sums[0] + sums[1])
            if pending:
                pending.store(code.zeros() if tile.is_last else sums[0] + sums[1])
            for row in prefetched_rows[n::MINIBATCH_SIZE]:
                (row + column).prefetch(write=True)
        # Reload: a negative may have been drawn twice, or have just been updated as a target.
        for row, delta in zip(negatives, negative_deltas, strict=True):
            (row + column).store((row + column).load() + delta)
