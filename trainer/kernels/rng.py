"""A counter-based random number generator, and alias sampling.

Each number is a pure function of a key and a counter, so thread timing cannot change it.
"""

import numpy as np

from lexmill.jit import allocating_kernel, inline_function
from lexmill.numerics.types import Float64Array, UInt32Array

U32, U64 = np.uint32, np.uint64
"""Short casts for kernels. Numba omits the check for negative indices if an index is unsigned."""
AliasTable = UInt32Array
"""(n, 2): cell i yields i if 32 random bits are below the threshold [i, 0], or else [i, 1]."""


def derive_key(*entropy: int) -> np.uint64:
    """Hash integers, such as a seed and a cursor, into a key for `random_bits`."""
    return U64(np.random.SeedSequence(entropy).generate_state(1, U64)[0])


@inline_function
def random_bits(key: np.uint64, counter: int) -> np.uint64:
    """Return output number `counter` of SplitMix64 seeded with `key`. It can serve as a new key."""
    z = key + U64(counter + 1) * U64(0x9E3779B97F4A7C15)
    z = (z ^ z >> U64(30)) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> U64(27)) * U64(0x94D049BB133111EB)
    return U64(z ^ z >> U64(31))


@inline_function
def random_below(bits: np.uint64, limit: int) -> np.int64:
    """Map the high 32 of the random `bits` to an integer in [0, limit). The low 32 are unused."""
    return np.int64((bits >> U64(32)) * U64(limit) >> U64(32))


@inline_function
def sample_alias_table(bits: np.uint64, table: AliasTable) -> np.int64:
    """Map 64 random `bits` to an index that follows the distribution of `table`."""
    cell = random_below(bits, table.shape[0])
    threshold, alias = np.int64(table[U64(cell), 0]), np.int64(table[U64(cell), 1])
    # A carry of 0 or 1. A comparison would compile to a branch that cannot be predicted.
    uses_alias = np.int64(U64(np.int64(U32(bits)) + 2**32 - threshold) >> U64(32))
    return cell + (alias - cell) * uses_alias


@allocating_kernel
def build_alias_table(weights: Float64Array) -> AliasTable:
    """Build Walker's alias table, which samples index i in proportion to `weights[i]` in O(1)."""
    size = len(weights)
    mass = weights * (size / weights.sum())
    table = np.empty((size, 2), U32)
    # Two stacks in one array: cells with mass < 1 are `stacks[:small_stop]`, and the others are
    # `stacks[large_start:]`.
    stacks, small_stop, large_start = np.empty(size, np.int64), 0, size
    for cell in range(size):
        table[cell, 0], table[cell, 1] = 0, cell
        if mass[cell] < 1:
            stacks[small_stop], small_stop = cell, small_stop + 1
        else:
            stacks[large_start - 1], large_start = cell, large_start - 1
    while small_stop and large_start < size:
        small, large = stacks[small_stop - 1], stacks[large_start]
        table[small, 0], table[small, 1] = mass[small] * 2.0**32, large
        mass[large] -= 1 - mass[small]
        if mass[large] < 1:
            stacks[small_stop - 1], large_start = large, large_start + 1
        else:
            small_stop -= 1
    return table
