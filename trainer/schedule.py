"""The epoch count and the subsampling that give a small corpus enough training pairs."""

import math
from typing import NamedTuple

import numpy as np

from lexmill.config import TrainSettings
from lexmill.numerics.types import Float64Array, Int64Array
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.trainer.data.stream import SHUFFLE_BUFFER_TOKENS, ChunkStream, StreamCursor
from lexmill.trainer.runtime.thread_pool import KernelThreadPool

_MIN_EPOCHS, _MAX_EPOCHS = 5, 1000
_PAIRS_PER_WORD, _MAX_PAIRS = 3000, 1e8
_MIN_UNTRAINED_SHARE = 0.25  # with fewer pairs, the new words of a warm start are undertrained
_CHUNK_TOKENS = 1 << 20


class EpochSchedule(NamedTuple):
    epoch_count: int
    discard_probabilities: Float64Array


def plan_schedule(
    corpus: PreparedCorpus,
    counts: Int64Array,
    discard_probabilities: Float64Array,
    options: TrainSettings,
    untrained_share: float,
    thread_pool: KernelThreadPool,
) -> EpochSchedule:
    """Choose epochs and subsampling for 3,000 pairs a word (at most 1e8), times `untrained_share`.

    Unless `train.epochs` is set, epochs are added. If pairs are still lacking, subsampling is
    relaxed until at most the median word is always kept. That affects tiny vocabularies only: each
    of 40 equally frequent words is far above the threshold, and would lose 94% of its tokens.
    """
    keep_probabilities, totals = 1 - discard_probabilities, corpus.manifest.totals
    kept_tokens = float((counts * keep_probabilities).sum())
    max_keep_scale = 1 / float(np.median(keep_probabilities))
    # The manifest's mean document length is enough to rule out a large corpus without reading it.
    pair_count = kept_tokens * min(options.window + 1, kept_tokens / totals.documents)
    is_large = _MIN_EPOCHS * pair_count >= min(_PAIRS_PER_WORD * totals.words, _MAX_PAIRS)
    if max_keep_scale == 1 and (options.epochs or is_large):
        return EpochSchedule(options.epochs or _MIN_EPOCHS, discard_probabilities)
    pair_count, word_count = _estimate_pairs(
        corpus, keep_probabilities, options.window, thread_pool
    )
    target_pairs = min(_PAIRS_PER_WORD * word_count, _MAX_PAIRS)
    target_pairs *= max(untrained_share, _MIN_UNTRAINED_SHARE)
    required_epochs = target_pairs / pair_count if pair_count else 0
    epoch_count = options.epochs or min(max(_MIN_EPOCHS, math.ceil(required_epochs)), _MAX_EPOCHS)
    if (keep_scale := min(required_epochs / epoch_count, max_keep_scale)) > 1:
        discard_probabilities = 1 - np.minimum(1, keep_probabilities * keep_scale)
    return EpochSchedule(epoch_count, discard_probabilities)


def _estimate_pairs(
    corpus: PreparedCorpus,
    keep_probabilities: Float64Array,
    window: int,
    thread_pool: KernelThreadPool,
) -> tuple[float, int]:
    """Return the pairs in an epoch and the number of words in pairs, from one shuffle buffer.

    A line of one token contributes to neither.
    """
    stream = ChunkStream(corpus, 0, 1, _CHUNK_TOKENS)
    pair_count, token_count, is_paired = 0.0, 0, np.zeros(len(keep_probabilities), np.bool_)
    for chunk in stream.iter_chunks(thread_pool, StreamCursor()):
        lengths, offsets = np.diff(chunk.line_offsets), chunk.line_offsets[:-1]
        indices = np.repeat(chunk.line_starts - offsets, lengths) + np.arange(chunk.token_count)
        tokens = chunk.tokens[indices]
        kept_lengths = np.add.reduceat(keep_probabilities[tokens], offsets)[lengths > 1]
        pair_count += float((kept_lengths * np.minimum(window + 1, kept_lengths)).sum())
        is_paired[tokens[np.repeat(lengths > 1, lengths)]] = True
        if (token_count := token_count + chunk.token_count) >= SHUFFLE_BUFFER_TOKENS:
            break
    return pair_count * stream.epoch_tokens / token_count, int(is_paired.sum())
