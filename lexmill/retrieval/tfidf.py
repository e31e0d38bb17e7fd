"""TF-IDF queries on a prepared corpus: the matrix, keywords, search, and weights for new text."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from lexmill.errors import DamagedError, InputError, UnknownWordError
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.numerics.top_k import select_sparse_top_k
from lexmill.numerics.types import Float64Array, Int64Array, Ranking
from lexmill.retrieval import index
from lexmill.retrieval.index import DocumentBlock
from lexmill.retrieval.ranking import Hit, search_document_blocks, search_inverted_blocks
from lexmill.storage.prepared_corpus import read_tokenizer
from lexmill.storage.run_directory import RunDirectory

MAX_DF = 0.5
_MAX_CACHED_BYTES = 512 << 20  # of shard files, which take about twice that in memory


class Keywords(NamedTuple):
    document: str
    words: Ranking


@translate_os_errors("read the TF-IDF shards")
def load_tfidf(path: PathLike) -> Tfidf:
    """Open the TF-IDF of a run directory's published model, or of its shards if it has no model."""
    run = RunDirectory.from_path(path)
    return run.models.read_with_retry(lambda: run.prepared.read_with_retry(lambda: Tfidf(run)))


class Tfidf:
    """A (documents, words) matrix of count x max(0, idf), with L2-normalized rows."""

    def __init__(self, run: RunDirectory) -> None:
        self._run, self._prepared = run, run.open_search_index()
        index.verify_index_files(self._prepared)
        vocabulary = self._prepared.read_vocabulary("word", "idf", "document_frequency")
        words, idf, df = (column.combine_chunks() for column in vocabulary)
        self.words: list[str] = words.to_pylist()
        self.idf: Float64Array = index.to_numpy(idf)
        self.document_frequency: Int64Array = index.to_numpy(df)
        self.tokenizer = read_tokenizer(self._prepared.directory, self._prepared.manifest)
        self._query_count, self._stored_bytes = 0, index.get_stored_bytes(self._prepared)
        if self.idf.max() <= 0:
            raise InputError(
                f"{run.root} is too small for the textbook idf: with {len(self):,} document(s),"
                " ln(N/(1+df)) is positive for no word; add documents, or prepare it with"
                " --set tfidf.idf=sklearn"
            )

    def __repr__(self) -> str:
        return f"<lexmill.Tfidf: {len(self):,} documents, {len(self.words):,} words>"

    def __len__(self) -> int:
        return self._prepared.manifest.totals.documents

    @functools.cached_property
    def word_to_index(self) -> dict[str, int]:
        return dict(zip(self.words, itertools.count()))

    @functools.cached_property
    def ids(self) -> list[str]:
        """Each row's document id. Ids need not be unique."""
        tables = self._translate_deleted_shards(index.read_row_groups(self._prepared, "document"))
        return [document for table in tables for document in table["document"].to_pylist()]

    def matrix(self) -> csr_array:
        """Read the whole (documents, words) float32 matrix into memory."""
        return vstack([block.weights for block in self._read_blocks()], format="csr")

    def blocks(self) -> Iterator[tuple[list[str], csr_array]]:
        """Yield (ids, rows) blocks of the matrix, for a corpus too large for memory."""
        return ((block.ids.to_pylist(), block.weights.copy()) for block in self._read_blocks())

    def transform(self, texts: str | Iterable[str]) -> csr_array:
        """Return the (texts, words) TF-IDF rows of new `texts`. Unknown words are ignored."""
        word_to_index, columns, offsets = self.word_to_index, list[int](), [0]
        for text in _iter_strings(texts):
            tokens = self.tokenizer.tokenize_query(text, word_to_index)
            columns += [column for column in map(word_to_index.get, tokens) if column is not None]
            offsets.append(len(columns))
        arrays = (np.ones(len(columns)), np.array(columns, np.int32), np.array(offsets, np.int32))
        weights = csr_array(arrays, (len(offsets) - 1, len(self.words)))
        weights.sum_duplicates()
        weights.data *= self.idf[weights.indices].clip(0)
        weights.eliminate_zeros()
        rows = np.repeat(np.arange(len(offsets) - 1), np.diff(weights.indptr))
        norms = np.sqrt(np.bincount(rows, weights.data**2))
        weights.data = (weights.data / norms[rows]).astype(np.float32)
        return weights

    def search(self, query: str, topn: int = 10) -> list[Hit]:
        """Return the `topn` documents of highest positive cosine with `query`."""
        if hits := self.search_many([query], topn)[0]:
            return hits
        reason = "; ".join(self.explain_ignored_words(query)) or "it has no word"
        raise UnknownWordError(f"nothing can match {query!r:.60}: {reason:.400}; try other words")

    def search_many(self, queries: Iterable[str], topn: int = 10) -> list[list[Hit]]:
        """Run `search` for all `queries` in one pass. A query with no match gets an empty list."""
        k, weights = _validate_topn(topn, len(self)), self.transform(queries)
        if self._should_cache_matrix():
            return search_inverted_blocks([self._inverted_index], weights, k)
        return search_document_blocks(self._read_blocks(), weights, k)

    def explain_ignored_words(self, text: str) -> list[str]:
        """Return a message for each word of `text` that has zero weight, with the reason."""
        reasons = []
        for word in dict.fromkeys(self.tokenizer.tokenize_query(text, self.word_to_index)):
            if (column := self.word_to_index.get(word)) is None:
                reasons.append(f"{word!r} is not in the corpus, or is too rare for the vocabulary")
            elif self.idf[column] <= 0:
                reasons.append(
                    f"{word!r} is in {self.document_frequency[column]:,} of {len(self):,}"
                    " documents, too many for a positive textbook idf (with tfidf.idf=sklearn"
                    " every word has a weight)"
                )
        return reasons

    def keywords(
        self, documents: str | Iterable[str] | None = None, topn: int = 10, max_df: float = MAX_DF
    ) -> Iterator[Keywords]:
        """Yield the `topn` highest-weighted words of the ids `documents` (default: all), in order.

        Words that occur in more than the fraction `max_df` of all documents are excluded.
        """
        missing = set(() if documents is None else _iter_strings(documents))
        blocks = self.blocks() if documents is None else self._select_documents({*missing})
        for ids, weights in blocks:
            missing.difference_update(ids)
            yield from map(Keywords, ids, self._select_keywords(weights, topn, max_df), strict=True)
        if missing:
            missing_ids, example = ", ".join(map(repr, sorted(missing))), next(self.blocks())[0][0]
            raise InputError(
                f"{self._run.root} has no document {missing_ids:.200}; its ids look like"
                f" {example!r:.200}, and empty documents are not stored"
            )

    def keywords_of(self, text: str, topn: int = 10, max_df: float = MAX_DF) -> Ranking:
        """Return the `topn` highest-weighted words of a new `text`, filtered as in `keywords`."""
        return self._select_keywords(self.transform([text]), topn, max_df)[0]

    def _select_keywords(self, weights: csr_array, topn: int, max_df: float) -> list[Ranking]:
        """Return each row's `topn` words, after zeroing those above `max_df` in place."""
        if not 0 < max_df <= 1:
            raise InputError(f"max_df = {max_df}; it must be a fraction above 0 and at most 1")
        weights.data *= self.document_frequency.take(weights.indices) <= max(max_df * len(self), 1)
        k = _validate_topn(topn, len(self.words))
        columns, values, offsets = select_sparse_top_k(weights, k)
        words = map(self.words.__getitem__, columns.tolist())
        keywords = list(zip(words, values.tolist(), strict=True))
        return [keywords[start:stop] for start, stop in itertools.pairwise(offsets)]

    @functools.cached_property
    def _inverted_index(self) -> DocumentBlock:
        return DocumentBlock(0, self.ids, self.matrix().T.tocsr())

    @functools.cached_property
    def _rows_by_id(self) -> tuple[dict[str, list[int]], csr_array]:
        """The row indices of each document id, and the matrix that they index."""
        rows_by_id: dict[str, list[int]] = {}
        for row, document in enumerate(self.ids):
            rows_by_id.setdefault(document, []).append(row)
        return rows_by_id, self.matrix()

    def _should_cache_matrix(self) -> bool:
        """Count a query, and return whether to cache. Caching costs more than one streamed pass."""
        self._query_count += 1
        return self._query_count > 1 and self._stored_bytes <= _MAX_CACHED_BYTES

    def _select_documents(self, documents: set[str]) -> Iterator[tuple[list[str], csr_array]]:
        """Yield (ids, rows) blocks with only the rows whose id is in `documents`."""
        if self._should_cache_matrix():
            rows_by_id, weights = self._rows_by_id
            rows = sorted(row for document in documents for row in rows_by_id.get(document, ()))
            yield [self.ids[row] for row in rows], weights[rows]
            return
        for ids, weights in self.blocks():
            rows = [row for row, document in enumerate(ids) if document in documents]
            yield [ids[row] for row in rows], weights[rows]

    def _read_blocks(self) -> Iterator[DocumentBlock]:
        return self._translate_deleted_shards(index.read_blocks(self._prepared))

    def _translate_deleted_shards[T](self, items: Iterator[T]) -> Iterator[T]:
        """Yield `items`. If a later run deleted the shards, report that instead of corruption."""
        try:
            yield from items
        except DamagedError:
            if self._run.open_search_index().directory == self._prepared.directory:
                raise
            raise InputError(
                f"a later run replaced the shards of {self._run.root}; call load_tfidf again"
            ) from None


def _iter_strings(texts: str | Iterable[str]) -> Iterator[str]:
    """Yield one string, or each string of an iterable. Raise `InputError` for any other type."""
    for text in texts if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]:
        if not isinstance(text, str):
            raise InputError(f"{text!r:.60} is not a string; give texts and ids as strings")
        yield text


def _validate_topn(topn: int, limit: int) -> int:
    """Return the positive integer `topn`, capped at `limit`."""
    if not isinstance(topn, int | np.integer) or topn < 1:
        raise InputError(f"topn = {topn!r}; it must be an integer of 1 or more")
    return min(int(topn), limit)
