"""The vocabulary: the frequent words, with their subsampling probabilities and IDF weights."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.config import TfidfSettings, VocabSettings
from lexmill.errors import InputError
from lexmill.numerics.types import Float64Array, Int64Array
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.prepare.inheritance import get_inherited_mask, read_inherited_words
from lexmill.storage.prepared_corpus import VOCAB_FILE, VOCAB_SCHEMA, create_parquet

log = logging.getLogger(__name__)

_MAX_LOGGED_WORDS = 10


def write_vocabulary(
    word_counts: pa.Table, document_count: int, context: PrepareContext
) -> pa.Table:
    """Write and return the vocabulary: the words of `vocab.file`, or else the frequent words."""
    settings = context.settings.vocab
    if settings.file:
        table = _select_fixed_words(word_counts, read_inherited_words(context))
    else:
        is_frequent = word_counts["count"].to_numpy() >= settings.min_count
        table = word_counts.filter(is_frequent | get_inherited_mask(word_counts["word"], context))
    if not len(table):
        raise InputError(
            f"no word reaches vocab.min_count = {settings.min_count}: the most frequent,"
            f" {word_counts['word'][0].as_py()!r:.60}, has a count of"
            f" {word_counts['count'][0].as_py()}; lower vocab.min_count or add text"
        )
    counts, document_frequency = table["count"].to_numpy(), table["document_frequency"].to_numpy()
    frequency = counts / counts.sum()
    discard_probability = compute_discard_probability(frequency, settings)
    idf = compute_idf(document_frequency, document_count, context.settings.tfidf)
    if idf.max() <= 0:
        log.warning(
            "every TF-IDF row is empty: with %d document(s), ln(N/(1+df)) is positive for no"
            " word; add documents or set tfidf.idf=sklearn",
            document_count,
        )
    words = table["word"].combine_chunks()
    columns = [words, counts, frequency, discard_probability, document_frequency, idf]
    vocabulary = pa.table(columns, schema=VOCAB_SCHEMA)
    with create_parquet(context.output_directory / VOCAB_FILE, VOCAB_SCHEMA) as writer:
        writer.write_table(vocabulary)
    return vocabulary


def _select_fixed_words(word_counts: pa.Table, words: pa.Array) -> pa.Table:
    """Return the counts of `words` in their order, and log the words whose count is 0."""
    rows = pc.index_in(words, word_counts["word"].combine_chunks())
    if rows.null_count == len(words):
        raise InputError(
            f"no word of vocab.file occurs in the corpus: the first is {words[0].as_py()!r:.60},"
            f" and the corpus has words such as {word_counts['word'][0].as_py()!r:.60}"
        )
    if rows.null_count:
        examples = words.filter(rows.is_null())[:_MAX_LOGGED_WORDS].to_pylist()
        log.warning(
            "%s of the %s words of vocab.file do not occur in the corpus, such as %s; they keep"
            " their ids, with count 0, and are not trained",
            f"{rows.null_count:,}",
            f"{len(words):,}",
            ", ".join(f"{word!r:.60}" for word in examples),
        )
    names = ("count", "document_frequency")
    return pa.table(
        {"word": words} | {name: word_counts[name].take(rows).fill_null(0) for name in names}
    )


def compute_discard_probability(frequency: Float64Array, settings: VocabSettings) -> Float64Array:
    """Return max(0, 1 - sqrt(t/f)) for t = `vocab.subsample`; the word2vec rule subtracts t/f."""
    if not settings.subsample:
        return np.zeros_like(frequency)
    with np.errstate(divide="ignore"):  # a word of `vocab.file` may have frequency 0
        ratio = settings.subsample / frequency
    keep_probability = np.sqrt(ratio) + (ratio if settings.subsample_rule == "word2vec" else 0)
    return np.maximum(0, 1 - keep_probability)


def compute_idf(
    document_frequency: Int64Array, document_count: int, settings: TfidfSettings
) -> Float64Array:
    """Return ln(N / (1 + df)), or ln((1 + N) / (1 + df)) + 1 if `tfidf.idf` is sklearn."""
    if settings.idf == "sklearn":
        return np.log((1 + document_count) / (1 + document_frequency)) + 1
    return np.log(document_count / (1 + document_frequency))
