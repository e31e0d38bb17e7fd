"""Ranking of documents by their cosine with sparse queries, one block of documents at a time."""

from collections.abc import Iterable
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lexmill.numerics.top_k import select_sparse_top_k, split_range
from lexmill.retrieval.index import DocumentBlock

_BLOCK_ELEMENTS = 1 << 22  # scores computed at once
_get_score = attrgetter("score")


class Hit(NamedTuple):
    document: str
    score: float
    row: int
    """The document's row in the matrix, which distinguishes documents with the same id."""


def search_document_blocks(
    blocks: Iterable[DocumentBlock], queries: csr_array, k: int
) -> list[list[Hit]]:
    """Search (documents, words) `blocks`, by inverting only the columns that `queries` use."""
    word_ids = np.unique(queries.indices)
    inverted = (block._replace(weights=block.weights[:, word_ids].T.tocsr()) for block in blocks)
    return search_inverted_blocks(inverted if len(word_ids) else [], queries[:, word_ids], k)


def search_inverted_blocks(
    blocks: Iterable[DocumentBlock], queries: csr_array, k: int
) -> list[list[Hit]]:
    """Return each query's `k` documents of highest cosine in the (words, documents) `blocks`."""
    query_count = queries.shape[0]
    top_hits: list[list[Hit]] = [[] for _ in range(query_count)]
    thresholds = np.zeros(query_count, np.float32)  # each query's k-th score so far
    for block in blocks:
        batch_size = max(_BLOCK_ELEMENTS // len(block.ids), 1)
        for batch in split_range(query_count, batch_size):
            cosines = (queries[batch] if query_count > batch_size else queries) @ block.weights
            np.minimum(cosines.data, 1, out=cosines.data)
            rows, scores, offsets = select_sparse_top_k(cosines, k, thresholds[batch])
            hits = _make_hits(block, rows.tolist(), scores.tolist())
            for query, (start, stop) in enumerate(pairwise(offsets), batch.start):
                if start == stop:
                    continue
                merged = sorted(top_hits[query] + hits[start:stop], key=_get_score, reverse=True)
                top_hits[query] = merged[:k]
                if len(merged) >= k:
                    thresholds[query] = merged[k - 1].score
    return top_hits


def _make_hits(block: DocumentBlock, rows: list[int], scores: list[float]) -> list[Hit]:
    """Return a `Hit` for each of `rows`, which are relative to `block`."""
    ids = [str(block.ids[row]) for row in rows]
    return list(map(Hit, ids, scores, [block.first_row + row for row in rows], strict=True))
