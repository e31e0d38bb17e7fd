"""Reading the TF-IDF shards as sparse matrices, one Parquet row group at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lexmill.storage.manifest import verify_checksums
from lexmill.storage.prepared_corpus import PreparedCorpus, open_parquet


class DocumentBlock(NamedTuple):
    """Consecutive rows of the TF-IDF matrix."""

    first_row: int
    ids: pa.Array
    """The document ids. A cached block has a list instead."""
    weights: Any
    """A SciPy CSR array: (documents, words), or (words, documents) in an inverted block."""


def verify_index_files(prepared: PreparedCorpus) -> None:
    """Verify all files except the token shards. SciPy does not bounds-check column indices."""
    manifest = prepared.manifest
    token_files = {shard.tokens for shard in manifest.shards}
    files = {name: checksum for name, checksum in manifest.files.items() if name not in token_files}
    verify_checksums(
        prepared.directory, msgspec.structs.replace(manifest, files=files), max_hashed_bytes=0
    )


def read_blocks(prepared: PreparedCorpus) -> Iterator[DocumentBlock]:
    """Yield the TF-IDF matrix in corpus order, one block per row group."""
    first_row = 0
    for table in read_row_groups(prepared, "document", "word_ids", "weights"):
        ids, word_ids, weights = (column.chunk(0) for column in table.combine_chunks())
        arrays = map(to_numpy, (weights.values, word_ids.values, word_ids.offsets))
        shape = (len(ids), prepared.manifest.totals.words)
        yield DocumentBlock(first_row, ids, csr_array(tuple(arrays), shape))
        first_row += len(ids)


def read_row_groups(prepared: PreparedCorpus, *columns: str) -> Iterator[pa.Table]:
    """Yield `columns` from each non-empty row group of the TF-IDF shards."""
    for shard in prepared.manifest.shards:
        with open_parquet(prepared.directory / shard.tfidf) as file:
            for group_index in range(file.num_row_groups):
                if len(table := file.read_row_group(group_index, columns)):
                    yield table


def get_stored_bytes(prepared: PreparedCorpus) -> int:
    """Return the total file size of the TF-IDF shards."""
    return sum(prepared.manifest.files[shard.tfidf].size for shard in prepared.manifest.shards)


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Return a zero-copy view of `array`. Arrow's own `to_numpy` would import pandas."""
    return np.from_dlpack(array)
