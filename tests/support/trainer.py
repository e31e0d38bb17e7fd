"""Helpers that several trainer tests share."""

import numpy as np


def generate_noisy_lines(seed, line_count, topic_count=20):
    """Word `wN` is of topic N // 25. Only 30% of a line's tokens are of its topic."""
    rng, shape = np.random.default_rng(seed), (line_count, 15)
    topical = rng.integers(topic_count, size=(line_count, 1)) * 25 + rng.integers(25, size=shape)
    ids = np.where(rng.random(shape) < 0.3, topical, rng.integers(25 * topic_count, size=shape))
    return [" ".join(f"w{word}" for word in line) for line in ids.tolist()]


def list_ngram_hashes(ngram_spec, words):
    """Return a list of each word's n-gram hashes."""
    offsets, hashes = ngram_spec.hash_words(words)
    return [word_hashes.tolist() for word_hashes in np.split(hashes, offsets[1:-1])]
