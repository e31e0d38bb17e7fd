"""Training on a fixed vocabulary, whose ids are in any order and whose counts may be 0.

Partitioning, whitening and alignment take a word's id to be its frequency rank. So the trainer
reads the corpus through a view with such ids, and the finished model gets the fixed ids back.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from msgspec import structs

from lexmill.models.keyed_vectors import OUTPUTS, VECTORS
from lexmill.models.serialization import BlockMatrix, TrainingResult
from lexmill.models.subwords import NGRAM_INDEX, NGRAMS, Subwords, get_ngram_spec
from lexmill.numerics.types import Float32Array, IndexArray, Int32Array
from lexmill.storage.prepared_corpus import PreparedCorpus

_BY_COUNT_THEN_WORD = [("count", "descending"), ("word", "ascending")]


@dataclass(frozen=True)
class FrequencyOrderedCorpus(PreparedCorpus):
    """A view of a prepared corpus with only the words that occur, in descending count order."""

    stored_ids: IndexArray
    """The stored id of each word of the view."""
    view_ids: Int32Array
    """The inverse of `stored_ids`, with -1 for a word that does not occur."""

    def read_vocabulary(self, *columns: str) -> pa.Table:
        return super().read_vocabulary(*columns).take(self.stored_ids).combine_chunks()

    def map_word_ids(self, ids: Int32Array) -> Int32Array:
        """Return the view's ids for the stored `ids`, with -1 for an invalid one."""
        return self.view_ids.take(ids.view(np.uint32), mode="clip")


def order_by_frequency(corpus: PreparedCorpus) -> PreparedCorpus:
    """Return the frequency-ordered view of `corpus`, or `corpus` unless its vocabulary is fixed."""
    if not _has_fixed_vocabulary(corpus):
        return corpus
    from pyarrow import compute

    vocabulary = corpus.read_vocabulary("word", "count")
    word_count = int(np.count_nonzero(vocabulary["count"].to_numpy()))
    stored_ids = compute.sort_indices(vocabulary, _BY_COUNT_THEN_WORD).to_numpy()[:word_count]
    view_ids = np.full(len(vocabulary) + 1, -1, np.int32)  # the last is for ids out of range
    view_ids[stored_ids] = np.arange(word_count)
    totals = structs.replace(corpus.manifest.totals, words=word_count)
    manifest = structs.replace(corpus.manifest, totals=totals)
    return FrequencyOrderedCorpus(corpus.directory, manifest, stored_ids, view_ids)


def restore_fixed_order(result: TrainingResult, corpus: PreparedCorpus) -> TrainingResult:
    """Return `result` with exactly the words of a fixed vocabulary, in the order of their ids.

    A word that was not trained gets its n-grams' vector or zeros. Zeros are not a valid Gaussian
    or box, so in a model without context vectors it gets the mean of each matrix.
    """
    if not _has_fixed_vocabulary(corpus):
        return result
    vocabulary = corpus.read_vocabulary(*result.vocabulary.column_names)
    words, trained_words = vocabulary["word"].to_pylist(), result.vocabulary["word"].to_pylist()
    row_by_word = {word: row for row, word in enumerate(trained_words)}
    rows = np.array([row_by_word.get(word, -1) for word in words])
    untrained_ids = np.flatnonzero(rows < 0)
    tables: dict[str, Float32Array] = {}
    for name, matrix in result.matrices.items():
        tables[name] = table = np.concatenate([*matrix.blocks])
        if name not in (NGRAMS, NGRAM_INDEX) and len(table) == len(trained_words):
            tables[name] = table[rows]
            is_zero = OUTPUTS in result.matrices
            tables[name][untrained_ids] = 0 if is_zero else table.mean(0, np.float64)
    if len(untrained_ids) and (ngram_spec := get_ngram_spec(result.settings["train"])):
        subwords = Subwords(ngram_spec, tables[NGRAMS], tables[NGRAM_INDEX], words)  # type: ignore[arg-type]
        tables[VECTORS][untrained_ids] = subwords.compute_vectors(
            [words[word_id] for word_id in untrained_ids]
        )[0]
    # A warm start changes the counts and idf, so trained words keep those of `result`.
    combined = pa.concat_tables([result.vocabulary, vocabulary.cast(result.vocabulary.schema)])
    rows[untrained_ids] = len(trained_words) + untrained_ids
    matrices = {name: BlockMatrix(len(table), [table]) for name, table in tables.items()}
    return replace(result, vocabulary=combined.take(rows).combine_chunks(), matrices=matrices)


def _has_fixed_vocabulary(corpus: PreparedCorpus) -> bool:
    return bool(corpus.manifest.settings["vocab"].get("file"))
