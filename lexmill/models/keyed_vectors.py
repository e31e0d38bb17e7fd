"""Similarity queries on word vectors, with the method names of gensim's `KeyedVectors`."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lexmill.errors import InputError, UnknownWordError
from lexmill.models.arguments import (
    Key,
    Term,
    Terms,
    check_weights,
    clamp_count,
    make_row_slice,
    parse_weighted_terms,
    to_list,
)
from lexmill.models.base import SettingsSections, StoredModel, Tables
from lexmill.models.encoding import encode_texts
from lexmill.models.lookup import VectorLookup
from lexmill.models.subwords import NGRAM_INDEX, NGRAMS, Subwords, get_ngram_spec
from lexmill.models.text_vectors import Text, Weighting, compute_text_vector
from lexmill.numerics.top_k import (
    compute_cosine,
    compute_norms,
    find_nearest_neighbors,
    normalize_rows,
    select_top_k,
    split_range,
)
from lexmill.numerics.types import Float32Array, IndexArray, Ranking
from lexmill.text.tokenizer import Tokenizer

VECTORS = "vectors.npy"
OUTPUTS = "outputs.npy"

COSMUL_EPSILON = 1e-6
_BLOCK_ELEMENTS = 1 << 16
_DISPLAY_NAMES = {"skipgram": "Skip-gram", "cbow": "CBOW"}


class Model(VectorLookup):
    """Word vectors and the queries on them. A term is a word, a row index or a vector."""

    @classmethod
    def from_stored(
        cls, vocabulary: pa.Table, tables: Tables, tokenizer: Tokenizer, settings: SettingsSections
    ) -> Self:
        words, subwords = vocabulary["word"].to_pylist(), None
        if ngram_spec := get_ngram_spec(settings["train"]):
            subwords = Subwords(ngram_spec, tables[NGRAMS], tables[NGRAM_INDEX], words)
        statistics: dict[str, Any] = {
            name: np.from_dlpack(vocabulary[name].combine_chunks()).copy()
            for name in {"count", "idf"} & set(vocabulary.column_names)
        }
        return cls(
            words,
            tables[VECTORS],
            outputs=tables.get(OUTPUTS),
            counts=statistics.get("count"),
            idf=statistics.get("idf"),
            tokenizer=tokenizer,
            subwords=subwords,
            settings=settings,
            tables=tables,
        )

    def __repr__(self) -> str:
        return f"<lexmill.Model: {len(self):,} words, {self.vector_size} dimensions>"

    @property
    def display_name(self) -> str:
        name = _DISPLAY_NAMES.get(self.settings.get("train", {}).get("model", ""), "Word vectors")
        return f"{name} with subwords" if self.subwords else name

    def transform_vectors(self, transform: Callable[[Float32Array], Float32Array]) -> "Model":
        """Return a copy with the linear `transform` applied to word, context and n-gram vectors.

        The result is always a plain `Model`: axis-aligned variances and boxes cannot be rotated.
        """
        subwords = self.subwords
        model = Model(
            self.index_to_key,
            transform(self.vectors),
            outputs=None if self.outputs is None else transform(self.outputs),
            counts=self.counts,
            idf=self.idf,
            tokenizer=self.tokenizer,
            subwords=subwords and dataclasses.replace(subwords, table=transform(subwords.table)),
            settings=self.settings,
        )
        model.source_paths, model.version = self.source_paths, self.version
        return model

    def get_mean_vector(
        self,
        keys: Iterable[Term],
        weights: Iterable[float] | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Float32Array:
        """Return the weighted mean of `keys`. As in gensim, `pre_normalize` skips raw vectors."""
        terms = to_list(keys, "keys")
        weights = [1.0] * len(terms) if weights is None else check_weights(weights)
        if len(weights) != len(terms):
            raise InputError(f"keys has {len(terms)} items, but weights has {len(weights)}")
        raw_positions = [i for i, term in enumerate(terms) if isinstance(term, np.ndarray)]
        vectors, missing = self._require_any_vector(  # row 0 is a placeholder for raw vectors
            [0 if isinstance(t, np.ndarray) else t for t in terms] if raw_positions else terms
        )
        if missing and not ignore_missing:
            raise self._make_unknown_word_error(terms[missing[0]])
        vectors = normalize_rows(vectors) if pre_normalize else vectors
        for position in raw_positions:
            vectors[position] = self._resolve_term(terms[position])
        for position in missing:
            weights[position] = 0
        total: Float32Array = np.array(weights, np.float32).dot(vectors)
        if post_normalize:
            return normalize_rows(total)
        return total / float(sum(map(abs, weights)) or 1)

    def similarity(self, w1: Term, w2: Term) -> float:
        """Return the cosine similarity of two terms."""
        return compute_cosine(self._resolve_term(w1), self._resolve_term(w2))

    def n_similarity(self, ws1: Iterable[Term], ws2: Iterable[Term]) -> float:
        """Return the cosine similarity of the mean vectors of two lists of terms."""
        return compute_cosine(*(self.get_mean_vector(ws, pre_normalize=False) for ws in (ws1, ws2)))

    def distance(self, w1: Term, w2: Term) -> float:
        """Return the cosine distance, 1 - `similarity`."""
        return 1 - self.similarity(w1, w2)

    def distances(self, word_or_vector: Term, other_words: Sequence[Key] = ()) -> Float32Array:
        """Return the cosine distances to `other_words`, or to every word if that is empty."""
        query = normalize_rows(self._resolve_term(word_or_vector))
        if not (other_words := to_list(other_words, "other_words")):
            return 1 - self._compute_cosines(query)
        other_vectors = self[other_words]
        return 1 - other_vectors @ query / compute_norms(other_vectors)

    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
    ) -> Any:
        """Return the `topn` (word, cosine) pairs by 3CosAdd, or all cosines if `topn` is None."""
        terms, weights = parse_weighted_terms(positive, negative)
        query: Any = sum(
            weight * self._resolve_term(term, norm=True)
            for term, weight in zip(terms, weights, strict=True)
        )
        rows = make_row_slice(restrict_vocab, clip_start, clip_end)
        cosines = self._compute_cosines(normalize_rows(query), rows)
        return cosines if topn is None else self._rank_scores(cosines, terms, topn, rows.start)

    def most_similar_cosmul(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Any:
        """Rank by 3CosMul: ∏ (1 + cosine)/2 over `positive`, divided by that over `negative`."""
        terms, weights = parse_weighted_terms(positive, negative)
        queries = np.array([normalize_rows(self._resolve_term(term)) for term in terms])[..., None]
        vectors = self.vectors[make_row_slice(restrict_vocab)]
        # Each block stays in the CPU cache for all the terms.
        blocks = split_range(len(vectors), _BLOCK_ELEMENTS // self.vector_size + 1)
        products = np.hstack([vectors[block] @ queries for block in blocks])[..., 0]
        shifted = (1 + products / self.norms[: len(vectors)]) / 2
        is_positive = np.array(weights) > 0
        scores = shifted[is_positive].prod(0) / (shifted[~is_positive].prod(0) + COSMUL_EPSILON)
        return scores if topn is None else self._rank_scores(scores, terms, topn)

    def similar_by_word(
        self, word: Term, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """Return `most_similar` for one word."""
        return self.most_similar([word], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_key(
        self, key: Term, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """Return `most_similar` for one key."""
        return self.similar_by_word(key, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: Float32Array, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """Return `most_similar` for one vector."""
        return self.similar_by_word(np.asarray(vector), topn, restrict_vocab)

    def neighbours(self, words: Sequence[Key], topn: int = 10) -> list[Ranking]:
        """Return `most_similar` for each of `words`, in one batched pass over the vectors.

        An unknown word gets an empty list and a logged warning.
        """
        words, topn = to_list(words, "words"), clamp_count(topn, "topn")
        vectors, missing = self.gather_vectors(words)
        if missing:
            self._report_unknown_words(words, missing)
        queries = normalize_rows(vectors)
        rows, scores = find_nearest_neighbors(self.vectors, self.norms, queries, topn + 1)
        results = zip(words, rows, scores, strict=True)
        rankings = [self._build_ranking(row, score, [word], topn) for word, row, score in results]
        for position in missing:
            rankings[position] = []
        return rankings

    def most_similar_to_given(self, key1: Key, keys_list: Iterable[Key]) -> Key:
        """Return the key of `keys_list` that is most similar to `key1`."""
        candidates: list[Key] = to_list(keys_list, "keys_list")
        if not candidates:
            raise InputError("keys_list is empty; give at least one word")
        return candidates[int(self.distances(key1, candidates).argmin())]

    def closer_than(self, key1: Key, key2: Key) -> list[str]:
        """Return the words that are closer to `key1` than `key2` is."""
        distances, row1, row2 = self.distances(key1), self.find_index(key1), self.find_index(key2)
        limit = self.distance(key1, key2) if row2 is None else distances[row2]
        closer_rows = np.flatnonzero(distances < limit).tolist()
        return [self.index_to_key[row] for row in closer_rows if row != row1]

    def rank(self, key1: Key, key2: Key) -> int:
        """Return the rank of `key2` among the neighbors of `key1`, counting from 1."""
        return len(self.closer_than(key1, key2)) + 1

    def rank_by_centrality(
        self, words: Iterable[str], use_norm: bool = True
    ) -> list[tuple[float, str]]:
        """Return (score, word) for the known `words`, by descending similarity to their mean."""
        words = to_list(words, "words")
        vectors, missing = self._require_any_vector(words)
        vectors = normalize_rows(vectors) if use_norm else vectors
        scores = vectors.dot(normalize_rows(np.add.reduce(vectors))).tolist()
        scored_words = list(zip(scores, words, strict=True))
        for position in reversed(missing):
            del scored_words[position]
        return sorted(scored_words, reverse=True)

    def doesnt_match(self, words: Iterable[str]) -> str:
        """Return the word that is least similar to the mean of `words`."""
        return self.rank_by_centrality(words)[-1][1]

    def text_vector(self, text: Text, weighting: Weighting = "mean") -> Float32Array:
        """Return the mean of the word vectors of `text`, unweighted or weighted by TF-IDF."""
        if (vector := compute_text_vector(self, text, weighting)) is None:
            raise UnknownWordError(f"no word of {text!r:.60} is in the model")
        return vector

    def text_vectors(self, texts: Iterable[Text], weighting: Weighting = "mean") -> Float32Array:
        """Return (texts, dim) `text_vector`s, with zeros for a null or a wholly unknown text."""
        vectors = (compute_text_vector(self, text, weighting) for text in to_list(texts, "texts"))
        rows = [np.zeros(self.vector_size) if vector is None else vector for vector in vectors]
        return np.array(rows, np.float32).reshape(-1, self.vector_size)

    def encode(
        self,
        texts: Iterable[Text],
        ids: Mapping[str, int] | None = None,
        unknown_id: int | None = None,
    ) -> list[list[int]]:
        """Return each text's word ids: the model's rows, or `ids` from `lexmill.load_ids`.

        A word without an id gets `unknown_id`, or else the id of `<unk>`, or else is omitted.
        """
        return encode_texts(self, texts, ids, unknown_id)

    def _require_any_vector(self, keys: Sequence[Key]) -> tuple[Float32Array, list[int]]:
        """Return `gather_vectors(keys)`, or raise `UnknownWordError` if every key is unknown."""
        vectors, missing = self.gather_vectors(keys)
        if len(missing) == len(keys):
            raise UnknownWordError(f"no word of {keys!r:.200} is in the model")
        return vectors, missing

    def _resolve_term(self, term: Term, norm: bool = False) -> Float32Array:
        """Return the vector of a key, normalized if `norm`, or a validated raw vector as it is."""
        if not isinstance(term, np.ndarray):
            return self.get_vector(term, norm)
        is_numeric = term.dtype.kind in "biuf"
        if term.shape != (self.vector_size,) or not is_numeric or not np.isfinite(term).all():
            raise InputError(f"a query vector must be {self.vector_size} finite numbers")
        return term.astype(np.float32, copy=False)

    def _compute_cosines(self, query: Float32Array, rows: slice = slice(None)) -> Float32Array:
        """Return the cosines of the unit vector `query` with `vectors[rows]`."""
        cosines: Float32Array = self.vectors[rows].dot(query)
        cosines /= self.norms[rows]
        return cosines

    def _rank_scores(
        self, scores: Float32Array, terms: Sequence[Term], topn: int, first_row: int = 0
    ) -> Ranking:
        """Return the `topn` best words other than `terms`. `scores[0]` belongs to `first_row`."""
        indices = select_top_k(scores, clamp_count(topn, "topn") + len(terms))
        return self._build_ranking(indices + first_row, scores[indices], terms, topn)

    def _build_ranking(
        self, rows: IndexArray, scores: Float32Array, terms: Sequence[Term], topn: int
    ) -> Ranking:
        """Return (word, score) for the first `topn` of `rows` that are not among `terms`."""
        excluded = {self.find_index(term) for term in terms if not isinstance(term, np.ndarray)}
        words, pairs = self.index_to_key, zip(rows.tolist(), scores.tolist(), strict=True)
        return [(words[row], score) for row, score in pairs if row not in excluded][: max(topn, 0)]


def require_word_vectors(model: StoredModel) -> Model:
    """Return `model`, or raise `InputError` if its kind has no word vectors."""
    if not isinstance(model, Model):
        raise InputError(f"word vectors are required, but a {model.display_name!r} model has none")
    return model
