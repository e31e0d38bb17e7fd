"""The losses, as SIMD code that overwrites a minibatch's scores with their gradients.

Lane n of a vector belongs to pair n. Here and in the step kernels, a stored gradient is
-learning_rate * d loss / d score, so an update adds it.
"""

import math
from dataclasses import dataclass

from lexmill.trainer.kernels.simd import CodeBuilder, Pointer, Value, clamp, exp, log, maximum

MINIBATCH_SIZE = 8
"""Pairs that share their negatives. At 16, analogy accuracy falls by over a point."""
_MAX_SCORE = 16
_FACTORS_PER_LOG = 5  # this many factors of 1 + e^_MAX_SCORE multiply without overflow


def compute_untrained_loss(loss: str, negative_count: int, word_count: int) -> float:
    """Return the mean loss of a pair when every score is zero. For NCE, it is an upper bound."""
    sampled = (1 + negative_count) * math.log(2)
    nce = 1 + math.log(1 + negative_count * word_count)
    return {"negative": sampled, "nce": nce, "softmax": math.log(max(word_count, 2))}[loss]


@dataclass(frozen=True)
class ScoreBlock:
    """Consecutive score vectors: one for each negative, then one for the targets if present."""

    start: Pointer
    negative_rows: Pointer
    negative_count: int
    target_rows: Pointer
    has_targets: bool

    def __getitem__(self, k: int) -> Pointer:
        """Return the address of negative k's scores, or the targets' for k = `negative_count`."""
        return self.start + k * MINIBATCH_SIZE


@dataclass(frozen=True)
class LossEmitter:
    """Each `apply_` method replaces scores with gradients, and adds the losses to `loss_sum`.

    In the formulas, s is the target's score and s_k is the score of negative k.
    """

    pair_mask: Value
    """1 for each real pair, 0 for padding."""
    learning_rate: Value
    loss_sum: Pointer

    def apply_negative_sampling(
        self, scores: ScoreBlock, noise_weight: Value, skip_target: Value | None
    ) -> None:
        """Apply loss = ln(1 + e^-s) + noise_weight sum_k ln(1 + e^s_k).

        If `skip_target` is true at run time, a pair ignores negatives that equal its target.
        """
        count, mask, rate = scores.negative_count, self.pair_mask, self.learning_rate
        if scores.has_targets:
            scores[count].store(scores[count].load(MINIBATCH_SIZE) * -1)
        # One wide vector, so that the dependency chains of all the sigmoids overlap.
        all_scores = scores.start.load((count + scores.has_targets) * MINIBATCH_SIZE)
        odds = exp(clamp(all_scores, _MAX_SCORE))
        sigmoids, exp_losses = odds / (odds + 1), odds + 1
        loss, product = mask.full_like(0), mask.full_like(1)
        for k in range(count):
            sigmoid, exp_loss = (_slice_minibatch(wide, k) for wide in (sigmoids, exp_losses))
            if skip_target:
                skipped_row = skip_target.select((scores.negative_rows + k).load_scalar(), -1)
                is_noise = scores.target_rows.load(MINIBATCH_SIZE).compare("!=", skipped_row)
                sigmoid, exp_loss = is_noise.select(sigmoid, 0), is_noise.select(exp_loss, 1)
            scores[k].store(sigmoid * (mask * (rate * noise_weight * -1)))
            product *= exp_loss
            if (k + 1) % _FACTORS_PER_LOG == 0 or k + 1 == count:
                loss, product = loss + log(product) * noise_weight, mask.full_like(1)
        if scores.has_targets:
            scores[count].store(_slice_minibatch(sigmoids, count) * (mask * rate))
            loss += log(_slice_minibatch(exp_losses, count))
        self._accumulate_loss(loss)

    def apply_nce(
        self, scores: ScoreBlock, noise_weight: Value, negatives: int, log_noise_ratios: Pointer
    ) -> None:
        """Apply noise-contrastive estimation: the negative-sampling loss on s - ln(K w q n).

        K is `negatives`, over all blocks, and w is `noise_weight`. The word has noise probability
        q among the n words of its partition. So e^s / n estimates its probability within the
        partition, and a score of zero is the uniform distribution.
        """
        shift = log((noise_weight * negatives).broadcast(MINIBATCH_SIZE))
        for k in range(scores.negative_count):
            log_ratio = (log_noise_ratios + (scores.negative_rows + k).load_index()).load_scalar()
            scores[k].store(scores[k].load(MINIBATCH_SIZE) - shift - log_ratio)
        for n in range(MINIBATCH_SIZE * scores.has_targets):
            score = scores[scores.negative_count] + n
            log_ratio = (log_noise_ratios + (scores.target_rows + n).load_index()).load_scalar()
            score.store(score.load(1) - shift.shuffle([0]) - log_ratio)
        self.apply_negative_sampling(scores, noise_weight, None)

    def apply_softmax(self, code: CodeBuilder, scores: Pointer, word_count: int) -> None:
        """Apply loss = ln sum_k e^s_k - s. `scores` has a vector per word, then the targets'."""
        size = MINIBATCH_SIZE
        target_scores = scores + word_count * size
        max_score, normalizer = [target_scores.load(size)], [self.pair_mask.full_like(0)]
        with code.loop(word_count, max_score) as k:
            max_score[0] = maximum((scores + k * size).load(size), max_score[0])
        with code.loop(word_count, normalizer) as k:
            exp_score = exp(clamp((scores + k * size).load(size) - max_score[0], 2 * _MAX_SCORE))
            (scores + k * size).store(exp_score)
            normalizer[0] += exp_score
        step = self.pair_mask * self.learning_rate
        with code.loop(word_count) as k:
            (scores + k * size).store((scores + k * size).load(size) * (step / normalizer[0] * -1))
        self._accumulate_loss(log(normalizer[0]) + max_score[0] - target_scores.load(size))
        target_scores.store(step)

    def _accumulate_loss(self, loss: Value) -> None:
        """Add the real pairs' lanes of `loss` to `loss_sum`."""
        self.loss_sum.store(self.loss_sum.load(MINIBATCH_SIZE) + loss * self.pair_mask)


def _slice_minibatch(vector: Value, k: int) -> Value:
    """Return the k-th run of `MINIBATCH_SIZE` lanes of `vector`."""
    return vector.shuffle(range(k * MINIBATCH_SIZE, (k + 1) * MINIBATCH_SIZE))
