"""The fixed-size record that stands for a document in filtering and deduplication."""

from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from lexmill.config.sections.clean import CleanSettings
from lexmill.jit import allocating_kernel
from lexmill.numerics.types import UInt32Array, UInt64Array
from lexmill.pipelines.clean.hashing import PERMUTATION_COUNT, get_buffers, hash_documents, mix_bits

SKETCH_WORDS = PERMUTATION_COUNT // 32
_MIN_CANDIDATE_PROBABILITY = 0.9

Features = NDArray[np.void]


class Verdict(IntEnum):
    """The first rule that drops a document. The lower-case name is the key of its count."""

    KEPT_DOCUMENTS = 0
    EMPTY = 1
    TOO_SHORT = 2
    TOO_LONG = 3
    REPETITIVE = 4
    EXACT_DUPLICATES = 5
    NEAR_DUPLICATES = 6


def get_band_count(settings: CleanSettings) -> int:
    """Return the fewest LSH bands that make a pair at `settings.similarity` a likely candidate.

    With b bands of r rows, a pair with similarity s shares one with probability 1 - (1 - s^r)^b.
    """
    return next(
        count
        for count in range(1, PERMUTATION_COUNT)
        if 1 - (1 - settings.similarity ** (PERMUTATION_COUNT // count)) ** count
        >= _MIN_CANDIDATE_PROBABILITY
    )


def get_feature_type(settings: CleanSettings) -> np.dtype[Any]:
    return np.dtype(
        [
            ("verdict", np.uint64),  # of the filters
            ("removed_lines", np.uint64),  # the sum of their hashes
            ("content_key", np.uint64),  # equal for equal texts, and lower for longer texts
            ("sketch", np.uint64, SKETCH_WORDS),  # two bits of each MinHash value
            ("bands", np.uint64, get_band_count(settings)),
        ]
    )


def compute_features(texts: pa.Array, settings: CleanSettings) -> Features:
    """Hash and filter `texts`. The caller sets `removed_lines`."""
    features = np.zeros(len(texts), get_feature_type(settings))
    word_counts, repetition, signatures = hash_documents(texts)
    data, offsets = get_buffers(texts)
    max_repetition = 1 if settings.max_repetition is None else settings.max_repetition
    conditions = {
        Verdict.EMPTY: np.diff(offsets) == 0,
        Verdict.TOO_SHORT: word_counts < settings.min_words,
        Verdict.TOO_LONG: word_counts > (settings.max_words or np.inf),
        Verdict.REPETITIVE: repetition > max_repetition,
    }
    features["verdict"] = np.select(list(conditions.values()), list(conditions))
    view, bounds = memoryview(data), offsets.tolist()
    spans = (view[start:stop] for start, stop in pairwise(bounds))
    digests = np.fromiter(map(xxhash.xxh3_64_intdigest, spans), np.uint64, len(texts))
    # The upper bits of a float32 are a 16-bit logarithm that is the same on every processor.
    log_sizes = (np.diff(offsets) + 1).astype(np.float32).view(np.uint32) >> 12 & 0xFFFF
    log_sizes = (log_sizes + (1 << 11)) & 0xFFFF  # the exponent's bias is 127
    features["content_key"] = ~log_sizes.astype(np.uint64) << 48 | digests >> 16
    features["sketch"], features["bands"] = _compress_signatures(
        signatures, get_band_count(settings)
    )
    # Texts without a word have no shingle to compare, so they match only if they are identical.
    is_exact_only = (word_counts == 0) | (settings.similarity == 1)
    features["bands"][is_exact_only] = digests[is_exact_only, None]
    return features


@allocating_kernel
def _compress_signatures(
    signatures: UInt32Array, band_count: int
) -> tuple[UInt64Array, UInt64Array]:
    """Return each signature's sketch (b-bit MinHash, Li and König 2010) and its band hashes."""
    sketches = np.zeros((len(signatures), SKETCH_WORDS), np.uint64)
    bands = np.empty((len(signatures), band_count), np.uint64)
    row_count = PERMUTATION_COUNT // band_count
    for document, signature in enumerate(signatures):
        for index, value in enumerate(signature):
            bits = mix_bits(np.uint64(value)) & np.uint64(3)
            sketches[document, index // 32] |= bits << np.uint64(index % 32 * 2)
        for band in range(band_count):
            state = mix_bits(np.uint64(band + 1))
            for value in signature[band * row_count : (band + 1) * row_count]:
                state = mix_bits(state + np.uint64(value))
            bands[document, band] = state
    return sketches, bands
