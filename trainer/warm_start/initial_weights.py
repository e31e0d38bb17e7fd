"""Mapping a previous model onto a new vocabulary, whose words then start from its vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexmill.config import MAX_WORDS
from lexmill.errors import InputError
from lexmill.models.keyed_vectors import Model
from lexmill.models.subwords import Subwords
from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import Float32Array, IndexArray, Int64Array, UInt64Array
from lexmill.storage.prepared_corpus import PreparedCorpus, read_tokenizer
from lexmill.text.tokenizer import Tokenizer

BLOCK_ROWS = 1 << 15
_SELF_SCORE, _NOISE_SCORE = 8, -2.5


class WarmStart(NamedTuple):
    """Word `word_ids[i]` starts from row `source_rows[i]` of `model`. `word_ids` is ascending."""

    model: Model
    word_ids: Int64Array
    source_rows: Int64Array

    def iterate_blocks(self) -> Iterator[tuple[Int64Array, Int64Array]]:
        """Yield (word_ids, source_rows) in blocks, to bound the memory of gathered rows."""
        for block in split_range(len(self.word_ids), BLOCK_ROWS):
            yield self.word_ids[block], self.source_rows[block]


def merge_vocabulary(
    vocabulary: pa.Table, previous: Model, tokenizer: Tokenizer
) -> tuple[pa.Table, WarmStart]:
    """Append the previous words that the corpus lacks, with placeholders for count and idf.

    A word takes the vector of its exact spelling, or else of the most frequent spelling that
    `tokenizer` normalises to it.
    """
    row_by_word: dict[str, int] = {}
    for row, spelling in enumerate(previous.index_to_key):
        if (word := tokenizer.normalize_word(spelling)) and (
            word == spelling or word not in row_by_word
        ):
            row_by_word[word] = row
    words = vocabulary["word"].to_pylist()
    corpus_words = set(words)
    appended = [word for word in row_by_word if word not in corpus_words]
    if (word_count := len(words) + len(appended)) > MAX_WORDS:
        raise InputError(
            f"train.init_from and the corpus have {word_count:,} words together, and"
            f" the limit is {MAX_WORDS:,}; start from a smaller model, or lower vocab.max_size"
        )
    rows = np.array([row_by_word.get(word, -1) for word in words + appended], np.int64)
    counts, idf = np.zeros(len(appended), np.int64), np.zeros(len(appended))
    extension = pa.table({"word": appended, "count": counts, "idf": idf}, vocabulary.schema)
    warm_start = WarmStart(previous, np.flatnonzero(rows >= 0), rows[rows >= 0])
    return pa.concat_tables([vocabulary, extension]), warm_start


def match_ngram_rows(
    previous: Subwords, ngram_index: UInt64Array
) -> tuple[UInt64Array, IndexArray]:
    """Return the distinct rows in `ngram_index`, and the row of `previous` for each, or -1.

    `ngram_index` is (2, n-grams): each n-gram's key, whose high half is its bucket, and its row.
    """
    keys, rows = ngram_index
    rows, first_keys = np.unique(rows, return_index=True)
    return rows, previous.get_bucket_rows((keys[first_keys] >> np.uint64(32)).astype(np.uint32))


def estimate_outputs(vectors: Float32Array, rows: Int64Array) -> Float32Array:
    """Estimate the output vectors of `rows` for a model that stores none, such as a vector file.

    From zero outputs, a small corpus would barely train the new words. With these, a word scores
    about `_SELF_SCORE` more with itself than with an unrelated word, which scores `_NOISE_SCORE`.
    """
    sample = vectors[:: len(vectors) // BLOCK_ROWS + 1]
    mean = sample.mean(0)
    squared_norm = max(np.square(sample).sum(1).mean(), 1e-12)
    variance = max(np.square(sample - mean).sum(1).mean(), 0.1 * squared_norm)
    bias = mean / max(np.square(mean).sum(), 0.1 * squared_norm)  # 0 for centred vectors
    offsets = vectors[rows] - mean
    offsets -= (offsets * bias).sum(1, keepdims=True) * mean
    return np.asarray(_SELF_SCORE / variance * offsets + _NOISE_SCORE * bias, np.float32)


def require_initial_phrases(corpus: PreparedCorpus, previous: Model, tokenizer: Tokenizer) -> None:
    """Raise `InputError` if the shards were prepared without the phrases of `previous`."""
    expected = _list_phrases(previous.tokenizer, tokenizer)
    joined = _list_phrases(read_tokenizer(corpus.directory, corpus.manifest), tokenizer)
    if missing := expected - joined:
        raise InputError(
            f"the shards were prepared without {len(missing):,} phrases of train.init_from;"
            " use `lexmill run`, or prepare them again with train.init_from set"
        )


def _list_phrases(source: Tokenizer | None, normalizer: Tokenizer) -> set[tuple[str, ...]]:
    """Return the (left, right) pairs that `source` joins, normalised by `normalizer`."""
    if not (source and source.phrases):
        return set()
    columns = (source.phrases.table[name].to_pylist() for name in ("left", "right"))
    return set(zip(*(map(normalizer.normalize_word, column) for column in columns), strict=True))
