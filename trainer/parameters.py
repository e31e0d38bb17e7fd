"""Parameter tables: their roles, frozen rows, initialisation and export.

A table's rows are padded to `stride` floats for SIMD, and are ordered by partition, not by word id.
"""

import math
import zlib
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lexmill.jit import kernel
from lexmill.models.serialization import BlockMatrix
from lexmill.numerics.types import BoolArray, Float32Array, UInt32Array
from lexmill.trainer.kernels.rng import derive_key, random_bits
from lexmill.trainer.runtime.allocation import allocate_zeros

_BLOCK_ELEMENTS = 1 << 22
_INITIAL_ROW_NORM = 0.8

type Role = Literal["input", "output", "statistics"]
"""Rows that represent words, rows that score them as targets, or state that SGD does not train."""


class ParameterTable:
    """A contiguous array that a learner updates in place."""

    def __init__(self, values: NDArray[Any], role: Role) -> None:
        self.values, self.role = values, role
        self.frozen_mask: BoolArray | None = None
        """For each row, whether training must leave it unchanged. None if no row is frozen."""

    def freeze_rows(self, rows: UInt32Array) -> None:
        """Set the mask to `rows`, which then keep their current values."""
        self.frozen_mask = np.zeros(len(self.values), np.bool_)
        self.frozen_mask[rows] = True
        self._frozen_values = self.values[self.frozen_mask]

    def restore_frozen_rows(self) -> None:
        """Reset the masked rows to the values that they had when they were frozen."""
        if self.frozen_mask is not None:
            self.values[self.frozen_mask] = self._frozen_values


type Parameters = dict[str, ParameterTable]


def get_table(parameters: Parameters, role: Role) -> ParameterTable:
    """Return the only table that has `role`."""
    (table,) = (table for table in parameters.values() if table.role == role)
    return table


def count_parameter_bytes(parameters: Parameters) -> int:
    return sum(table.values.nbytes for table in parameters.values())


def create_random_table(rows: UInt32Array, dim: int, stride: int, seed: int) -> Float32Array:
    """Return a (len(rows), stride) table of uniform values, with row norms of about 0.8.

    The i-th random vector goes to `rows[i]`, so a word's vector is independent of the partitioning.
    word2vec starts from norms 30 times smaller, and spends much of a small corpus on growing them.
    """
    table, rng = allocate_zeros((len(rows), stride), np.float32), np.random.default_rng(seed)
    value_range = _compute_uniform_range(dim)
    for block in _split_rows(rows, dim):
        table[block, :dim] = (rng.random((len(block), dim), np.float32) - 0.5) * value_range
    return table


def initialize_rows_from_hashes(
    table: Float32Array, hashes: UInt32Array, dim: int, seed: int
) -> None:
    """Fill row i with uniform values that depend only on `hashes[i]` and `seed`."""
    _fill_rows_from_hashes(table, hashes, dim, derive_key(seed), _compute_uniform_range(dim))


def hash_words(words: list[str]) -> UInt32Array:
    return np.array([zlib.crc32(word.encode()) for word in words], np.uint32)


def export_rows(table: Float32Array, rows: UInt32Array, dim: int) -> BlockMatrix:
    """Return `table[rows, :dim]` as lazy blocks, which avoids a second copy of the table."""
    return BlockMatrix(len(rows), (table[block, :dim] for block in _split_rows(rows, dim)))


@kernel
def _fill_rows_from_hashes(
    table: Float32Array, hashes: UInt32Array, dim: int, key: np.uint64, value_range: float
) -> None:
    for row in range(len(hashes)):
        row_key = random_bits(key, hashes[row])
        for column in range(dim):
            table[row, column] = (random_bits(row_key, column) / 2.0**64 - 0.5) * value_range


def _compute_uniform_range(dim: int) -> float:
    """Return the width of the uniform distribution whose vectors have `_INITIAL_ROW_NORM`."""
    return _INITIAL_ROW_NORM * math.sqrt(12 / dim)


def _split_rows(rows: UInt32Array, dim: int) -> list[UInt32Array]:
    return np.array_split(rows, len(rows) * dim // _BLOCK_ELEMENTS + 1)
