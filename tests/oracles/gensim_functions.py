"""The functions that `call_oracle` runs in gensim's Python 3.13 environment."""

from gensim.models import FastText, KeyedVectors, phrases
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model
from gensim.models.fasttext_inner import compute_ngrams_bytes, ft_hash_bytes
from gensim.test.utils import datapath


def build_keyed_vectors(words, vectors):
    keyed_vectors = KeyedVectors(vectors.shape[1])
    keyed_vectors.add_vectors(words, vectors)
    keyed_vectors.fill_norms()
    return keyed_vectors


def call_method(words, vectors, method, *args, **options):
    return getattr(build_keyed_vectors(words, vectors), method)(*args, **options)


def map_method(words, vectors, method, argument_lists, **options):
    query = getattr(build_keyed_vectors(words, vectors), method)
    return [query(*args, **options) for args in argument_lists]


def evaluate_word_pairs(words, vectors, path):
    """Return Spearman's correlation."""
    return build_keyed_vectors(words, vectors).evaluate_word_pairs(path)[1].statistic


def copy_word2vec_file(source_path, target_path, binary, no_header):
    """Read `source_path`, write it to `target_path`, and return its words and vectors."""
    loaded = KeyedVectors.load_word2vec_format(source_path, binary=binary, no_header=no_header)
    loaded.save_word2vec_format(target_path, binary=binary, write_header=not no_header)
    return loaded.index_to_key, loaded.vectors


def train_fasttext(words, path, **options):
    """Train on the one sentence `words`, and save the model to `path` as a .bin file."""
    save_facebook_model(FastText([words], min_count=1, workers=1, **options), path)


def read_fasttext_file(path):
    loaded = load_facebook_vectors(path)
    return loaded.index_to_key, loaded.vectors


def get_fasttext_vectors(path, words):
    return load_facebook_vectors(path)[words]


def map_fasttext_method(path, method, argument_lists):
    query = getattr(load_facebook_vectors(path), method)
    return [query(*args) for args in argument_lists]


def get_test_data_path(file_name):
    return datapath(file_name)


def hash_ngrams(word, min_n, max_n):
    return [ft_hash_bytes(ngram) for ngram in compute_ngrams_bytes(word, min_n, max_n)]


def score_phrase(scorer_name, *counts):
    return getattr(phrases, scorer_name)(*counts)


def learn_and_join_phrases(documents, **options):
    """Return the score of each phrase that gensim finds, and `documents` with them joined."""
    model = phrases.Phrases(documents, delimiter=" ", **options)
    joined = [[token.replace(" ", "_") for token in model[document]] for document in documents]
    return model.export_phrases(), joined


def join_phrases(documents, phrase_scores, threshold):
    joiner = phrases.Phrases(delimiter=" ").freeze()
    joiner.phrasegrams, joiner.threshold = phrase_scores, threshold
    return [[token.replace(" ", "_") for token in joiner[document]] for document in documents]
