"""gensim's side of the benchmarks, which `peers.call_peer` runs in gensim's environment.

The timers run in that subprocess, so they exclude its start-up and the transfer of arguments.
"""

from collections.abc import Sequence
from typing import Any

import gensim
from gensim.corpora import WikiCorpus
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.models.fasttext import save_facebook_model
from gensim.models.phrases import Phrases
from gensim.test.utils import datapath
from numpy.typing import NDArray

from benchmarks.timing import measure_median_seconds, time_call, time_method_calls

type Embeddings = tuple[list[str], NDArray[Any]]


def get_version() -> str:
    """Return gensim's version."""
    return str(gensim.__version__)


def train_word2vec(corpus_path: str, **options: float) -> tuple[float, Embeddings]:
    """Return the training seconds, and the words and vectors."""
    model = Word2Vec(**options)
    return _time_training(model, corpus_path), (model.wv.index_to_key, model.wv.vectors)


def train_fasttext(corpus_path: str, model_path: str, **options: float) -> float:
    """Return the training seconds. `model_path` gets a .bin file, which keeps the n-grams."""
    model = FastText(**options)
    seconds = _time_training(model, corpus_path)
    save_facebook_model(model, model_path)
    return seconds


def time_phrases(corpus_path: str) -> float:
    """Return the seconds to learn and apply one pass of phrases, on tokens already in memory."""
    with open(corpus_path, encoding="utf-8") as file:
        sentences = [line.split() for line in file]
    learn_seconds, table = time_call(
        lambda: Phrases(sentences, scoring="npmi", threshold=0.5).freeze()
    )
    apply_seconds, _ = time_call(lambda: sum(len(table[sentence]) for sentence in sentences))
    return learn_seconds + apply_seconds


def get_test_data_path(name: str) -> str:
    """Return the path of a file that gensim ships for its own tests."""
    return str(datapath(name))


def time_wiki_corpus(dump_path: str, process_count: int) -> tuple[float, int]:
    """Return the seconds to read a dump's tokens, without counting words, and the token count."""
    corpus = WikiCorpus(dump_path, processes=process_count, dictionary={})
    return time_call(lambda: sum(map(len, corpus.get_texts())))


def time_queries(embeddings: Embeddings, method_name: str, argument_lists: Sequence[Any]) -> float:
    """Return the median seconds of calling a `KeyedVectors` method with each argument list."""
    return time_method_calls(_build_keyed_vectors(embeddings), method_name, argument_lists)


def time_write(embeddings: Embeddings, path: str, binary: bool, has_header: bool) -> float:
    """Return the median seconds of `save_word2vec_format`."""
    model = _build_keyed_vectors(embeddings)
    return measure_median_seconds(
        lambda: model.save_word2vec_format(path, binary=binary, write_header=has_header)
    )


def time_read(path: str, binary: bool, has_header: bool) -> float:
    """Return the median seconds of `load_word2vec_format`."""
    return measure_median_seconds(
        lambda: KeyedVectors.load_word2vec_format(path, binary=binary, no_header=not has_header)
    )


def time_analogies(embeddings: Embeddings, questions_path: str) -> tuple[float, int]:
    """Return the seconds, and the number of correct answers over the whole vocabulary."""
    model = _build_keyed_vectors(embeddings)
    seconds, (_, sections) = time_call(
        lambda: model.evaluate_word_analogies(questions_path, len(model))
    )
    return seconds, len(sections[-1]["correct"])


def save_keyed_vectors(embeddings: Embeddings, path: str) -> None:
    """Save in gensim's own format, with each array in a file that it can memory-map."""
    _build_keyed_vectors(embeddings).save(path, sep_limit=0)


def _build_keyed_vectors(embeddings: Embeddings) -> Any:
    """Return a gensim `KeyedVectors` with these words and vectors."""
    words, vectors = embeddings
    model = KeyedVectors(vectors.shape[1])
    model.add_vectors(words, vectors)
    model.allocate_vecattrs(["count"], [int])  # Without counts, writing a file logs a warning.
    return model


def _time_training(model: Any, corpus_path: str) -> float:
    """Time training alone, from `corpus_file=`, which is gensim's fastest input."""
    model.build_vocab(corpus_file=corpus_path)
    options = {"total_words": model.corpus_total_words, "epochs": model.epochs}
    return time_call(lambda: model.train(corpus_file=corpus_path, **options))[0]
