"""Random word vectors, and a comparison of query results."""

import numpy as np

WORDS = [f"w{index}" for index in range(3000)] + ["학교", "café"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 12)).astype(np.float32)


def assert_close(actual, expected):
    """Compare nested lists and tuples: strings exactly, and numbers to float32 precision."""
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, str):
        assert actual == expected
    else:
        np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-5)
