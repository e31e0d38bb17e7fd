"""A synthetic corpus of disjoint topics, which any correct model separates."""

import numpy as np

TOPIC_COUNT = 8


def generate_topic_lines(seed, line_count=3000, words_per_topic=15):
    """Return lines of 12 words such as `t3w7`, each line sampled from a single topic."""
    rng = np.random.default_rng(seed)
    return [
        " ".join(f"t{topic}w{word}" for word in rng.integers(words_per_topic, size=12))
        for topic in rng.integers(TOPIC_COUNT, size=line_count)
    ]


def compute_topic_purity(model):
    """Return the fraction of words whose five nearest neighbours all share their topic."""
    neighbour_lists = model.neighbours(model.index_to_key, 5)
    is_pure = [
        all(neighbour[:2] == word[:2] for neighbour, _ in neighbours)
        for word, neighbours in zip(model.index_to_key, neighbour_lists, strict=True)
    ]
    return np.mean(is_pure)


SMALL_SETTINGS = {"train.dim": 20, "train.epochs": 5, "vocab.min_count": 1, "vocab.subsample": 0}
