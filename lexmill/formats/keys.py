"""Decoding, validation and batching of keys and vectors, shared by the file formats."""

import re
from collections.abc import Iterator

import numpy as np

from lexmill.errors import InputError
from lexmill.io.path import StoragePath
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import Float32Array


def decode_key(key: bytes) -> str:
    """Decode UTF-8 and escape invalid bytes: word2vec.c truncates long words mid-character."""
    return key.decode(errors="backslashreplace")


def validate_vectors(
    path: StoragePath, words: list[str], vectors: Float32Array
) -> tuple[list[str], Float32Array]:
    """Reject an empty file or a non-finite vector, and keep only the first of duplicate words."""
    if not words:
        raise InputError(f"{path} contains no vectors")
    if len(bad_rows := np.flatnonzero(~np.isfinite(vectors.sum(1)))):
        raise InputError(f"{path}: the vector of {words[bad_rows[0]]!r} is not finite; remove it")
    if len(set(words)) == len(words):
        return words, vectors
    first_rows = sorted({word: row for row, word in reversed(list(enumerate(words)))}.values())
    return [words[row] for row in first_rows], vectors[first_rows]


def validate_keys(model: Model, delimiters: str, format_name: str) -> None:
    """Reject a word that is blank or contains one of `delimiters`, a regex character class."""
    pattern, words = re.compile(f"[{delimiters}]"), model.index_to_key
    if pattern.search("".join(words)) or not all(map(str.strip, words)):
        word = next(word for word in words if pattern.search(word) or not word.strip())
        raise InputError(
            f"the {format_name} format cannot store the word {word!r}; export as parquet or npy"
        )


def iter_batches(
    model: Model, batch_elements: int = 1 << 20
) -> Iterator[tuple[list[str], Float32Array]]:
    """Yield (words, contiguous little-endian vectors), about `batch_elements` floats at a time."""
    for rows in split_range(len(model), batch_elements // model.vector_size + 1):
        yield model.index_to_key[rows], np.ascontiguousarray(model.vectors[rows], "<f4")
