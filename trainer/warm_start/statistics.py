"""Word counts and idf over both a previous model's text and the corpus."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexmill.numerics.types import Float64Array, Int64Array
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.trainer.warm_start.initial_weights import WarmStart

_ESTIMATED_MIN_COUNT = 20  # of the last word of a file that stores no counts
_MIN_COVERED_SHARE = 0.95  # below 1, since edits and newly joined phrases lower some counts
_MIN_EQUAL_SHARE = 0.05


class WordStatistics(NamedTuple):
    """Each array has an entry for every word of the merged vocabulary."""

    counts: Int64Array
    idf: Float64Array
    corpus_counts: Int64Array
    previous_counts: Int64Array


def accumulate_statistics(
    corpus: PreparedCorpus, warm_start: WarmStart, word_count: int
) -> WordStatistics:
    """Add the two texts' statistics, or count the previous text once if the corpus contains it."""
    model, word_ids, source_rows = warm_start
    table = corpus.read_vocabulary("count", "document_frequency")
    counts, df = (_pad_column(column, word_count) for column in table.columns)
    previous_counts, previous_df = np.zeros((2, word_count), np.int64)
    # Zipf's law estimates the counts that a vector file lacks.
    previous_counts[word_ids] = _ESTIMATED_MIN_COUNT * len(model) // (source_rows + 1)
    is_superset, previous_document_count = False, 0
    if model.counts is not None and (has_count := model.counts[source_rows] > 0).any():
        counted_ids = word_ids[has_count]
        previous_counts[counted_ids] = model.counts[source_rows[has_count]]
        is_superset = _contains_previous_text(counts[counted_ids], previous_counts[counted_ids])
    if model.idf is not None:
        previous_document_count, model_df = _invert_idf(model.idf, model.settings["tfidf"]["idf"])
        previous_df[word_ids] = model_df[source_rows]
    combine = np.maximum if is_superset else np.add
    document_count = combine(corpus.manifest.totals.documents, previous_document_count)
    total_df = np.maximum(combine(df, previous_df), 1)
    if corpus.manifest.settings["tfidf"]["idf"] == "sklearn":
        idf = np.log((1 + document_count) / (1 + total_df)) + 1
    else:
        idf = np.log(document_count / (1 + total_df))
    return WordStatistics(combine(counts, previous_counts), idf, counts, previous_counts)


def _pad_column(column: pa.ChunkedArray, length: int) -> Int64Array:
    return np.pad(column.to_numpy(), (0, length - len(column)))


def _contains_previous_text(counts: Int64Array, previous_counts: Int64Array) -> bool:
    """Test whether the counts are those of the previous text plus some more.

    No count can then have fallen. That also holds for a much larger independent sample, which is
    distinguished by sampling noise: if the previous text is r times the corpus's size, its count
    has the variance r n (1 + r) around r n in that case, and r n (1 - r) in this one. Bursty words
    inflate both variances, but then many rare words keep their exact count.
    """
    if np.mean(counts >= previous_counts) < _MIN_COVERED_SHARE:
        return False
    expected = np.maximum(counts, 1) * (previous_counts.sum() / counts.sum())
    dispersion = np.mean((previous_counts - expected) ** 2 / expected)
    return bool(dispersion < 1 or np.mean(counts == previous_counts) >= _MIN_EQUAL_SHARE)


def _invert_idf(idf: Float64Array, formula: str) -> tuple[int, Int64Array]:
    """Return the document count N and the document frequencies that gave `idf`.

    A model stores neither. The ratios (1 + df) / N are multiples of 1 / N, so their smallest
    difference gives N, provided that two words' frequencies differ by 1; else N is underestimated.
    """
    is_smoothed = formula == "sklearn"
    ratios = np.exp(is_smoothed - idf)
    gaps = np.diff(np.unique(ratios), prepend=0)
    denominator = round(1 / min(gaps.min(), ratios.min() / 2))
    return denominator - is_smoothed, np.rint(ratios * denominator).astype(np.int64) - 1
