"""Estimates of a run's peak memory and new disk space, from file sizes and settings alone.

The constants were fitted to real runs; docs/monitoring.md shows how far they are off.
"""

import functools
import math
from typing import Any, NamedTuple

from lexmill.config import Settings
from lexmill.io.codecs import get_codec
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.prepared_corpus import PreparedCorpus

_MB = 1e6
_COMPRESSION_RATIO = 3.7
_TEXT_BYTES_PER_TOKEN = 6.5
_SHARD_BYTES_PER_TOKEN, _CACHE_BYTES_PER_TOKEN = 3.8, 5.5
# Heaps' law: the vocabulary at `vocab.min_count = 5` grows with a power of the token count.
_REFERENCE_TOKENS, _REFERENCE_WORDS, _HEAPS_EXPONENT = 20e6, 100_000, 0.65
_MAX_BUFFERED_TOKENS = 24 << 20
_NGRAM_ROWS_PER_WORD = 3
REPORT_BYTES = 5 * _MB


class CorpusEstimate(NamedTuple):
    tokens: float
    words: float


class ResourceEstimate(NamedTuple):
    memory_bytes: float
    """The peak resident memory of a process that runs the stage."""
    disk_bytes: float
    """What the stage writes, before it deletes older versions."""


def estimate_corpus(
    sources: list[SourceFile],
    settings: Settings,
    previous: PreparedCorpus | None,
    previous_inputs: list[dict[str, Any]],
) -> CorpusEstimate:
    """Scale the counts of the `previous` shards to `sources`; without any, assume typical text."""
    text_bytes = sum(_estimate_text_bytes(source.name, source.size) for source in sources)
    previous_bytes = sum(_estimate_text_bytes(f["name"], f["size"]) for f in previous_inputs)
    reference, min_count = CorpusEstimate(_REFERENCE_TOKENS, _REFERENCE_WORDS), 5
    tokens = text_bytes / _TEXT_BYTES_PER_TOKEN
    if previous and previous_bytes and previous.manifest.totals.tokens:
        reference = CorpusEstimate(previous.manifest.totals.tokens, previous.manifest.totals.words)
        min_count = previous.manifest.settings["vocab"]["min_count"]
        tokens = reference.tokens * text_bytes / previous_bytes
    growth = tokens / reference.tokens * min_count / settings.vocab.min_count
    words = reference.words * growth**_HEAPS_EXPONENT
    return CorpusEstimate(tokens, min(words, tokens, settings.vocab.max_size))


def estimate_prepare(corpus: CorpusEstimate, uncached_share: float) -> ResourceEstimate:
    """`uncached_share` is the fraction of the corpus that is not in the token cache."""
    memory_bytes = 470 * _MB + 210 * _MB * (corpus.tokens / _REFERENCE_TOKENS) ** 0.33
    bytes_per_token = _SHARD_BYTES_PER_TOKEN + _CACHE_BYTES_PER_TOKEN * uncached_share
    return ResourceEstimate(memory_bytes, bytes_per_token * corpus.tokens)


def estimate_training(
    corpus: CorpusEstimate, settings: Settings, *, follows_prepare: bool
) -> ResourceEstimate:
    """The disk space is that of the model and one checkpoint."""
    model_bytes = estimate_model_bytes(corpus, settings)
    copy_count = 2 if settings.train.init_from else 1  # blending holds a second copy
    library_bytes = 380 * _MB
    if follows_prepare:  # the process keeps most of that stage's memory
        library_bytes = estimate_prepare(corpus, 0).memory_bytes + 100 * _MB
    buffer_bytes = 4 * min(corpus.tokens, _MAX_BUFFERED_TOKENS)
    return ResourceEstimate(
        library_bytes + buffer_bytes + copy_count * model_bytes,
        2 * model_bytes,
    )


def estimate_scoring(corpus: CorpusEstimate, settings: Settings) -> ResourceEstimate:
    """Estimate evaluation or the report on their own, which map the model into memory."""
    return ResourceEstimate(200 * _MB + estimate_model_bytes(corpus, settings), 0)


def estimate_model_bytes(corpus: CorpusEstimate, settings: Settings) -> float:
    """Return the size of the float32 weights."""
    options = settings.train
    rows_per_word = 2 + options.directional  # the input and the output; a box's two corners
    if options.model == "mixture":
        rows_per_word += settings.mixture.components - 1
    if getattr(getattr(settings, options.model, None), "covariance", None) == "diagonal":
        rows_per_word *= 2
    row_count = corpus.words * rows_per_word
    if options.subwords:
        row_count += min(corpus.words * _NGRAM_ROWS_PER_WORD, options.buckets + corpus.words)
    return 4 * math.ceil(row_count) * options.dim


def _estimate_text_bytes(name: str, size: int) -> float:
    return size * _get_expansion_ratio(name.rpartition(".")[2])


@functools.lru_cache(maxsize=64)
def _get_expansion_ratio(suffix: str) -> float:
    is_compressed = get_codec(f".{suffix}") or suffix.lower() in ("parquet", "zip")
    return _COMPRESSION_RATIO if is_compressed else 1
