"""Types and validation of query arguments, so that a wrong type raises `InputError`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lexmill.errors import InputError
from lexmill.numerics.types import Float32Array, IndexArray

type Key = str | int
"""A word, or its row index."""
type KeyOrKeys = Key | Iterable[Key]
type Term = Key | Float32Array
type Terms = Term | Iterable[Term | tuple[Term, float]] | None
"""gensim's `positive` and `negative`: keys or vectors, each with an optional weight."""

KEY_TYPES = (str, int, np.integer)


def make_type_error(name: str, value: object, expected: str) -> InputError:
    """Return the error for an argument `name` whose `value` is not what `expected` describes."""
    return InputError(f"{name} must be {expected}, not {type(value).__name__} ({value!r:.60})")


def to_list(values: Any, name: str) -> list[Any]:
    """Return the items of an iterable or an Arrow array. A string is one item, not characters."""
    if type(values) is list:
        return values
    if isinstance(values, str):
        return [values]
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    # The items of bytes are integers, which would be read as row indices.
    is_scalar = isinstance(values, bytes | bytearray) or getattr(values, "ndim", 1) == 0
    if is_scalar or not isinstance(values, Iterable):
        raise make_type_error(name, values, "a string or a list")
    return list(values)


def check_integer(value: Any, name: str) -> int:
    """Return `value`, which must be a Python or NumPy integer, as an `int`."""
    if not isinstance(value, (int, np.integer)):
        raise make_type_error(name, value, "an integer")
    return int(value)


def clamp_count(value: Any, name: str) -> int:
    """Return the integer `value`, or 0 if it is negative."""
    return max(check_integer(value, name), 0)


def check_weights(values: Iterable[Any]) -> list[float]:
    """Return `values` as finite floats."""
    try:
        weights = [float(value) for value in values]
    except (TypeError, ValueError):
        raise make_type_error("weights", values, "numbers") from None
    if not abs(sum(weights)) < np.inf:
        raise InputError(f"weights must be finite, not {weights!r:.60}")
    return weights


def check_row_pairs(a_rows: ArrayLike, b_rows: ArrayLike, row_count: int) -> list[IndexArray]:
    """Return both arguments as broadcast arrays of indices from 0 to `row_count` - 1."""
    try:
        arrays = np.broadcast_arrays(a_rows, b_rows)
    except ValueError:
        raise InputError("a_rows and b_rows must have the same length") from None
    for rows in arrays:
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= row_count):
            raise InputError(
                f"a_rows and b_rows must be integers from 0 to {row_count - 1}, not {rows!r:.60};"
                " get_index returns a word's row"
            )
    return [rows.astype(np.intp, copy=False) for rows in arrays]


def make_row_slice(
    restrict_vocab: int | None, clip_start: int = 0, clip_end: int | None = None
) -> slice:
    """Return the rows to search. As in gensim, a limit of 0 or None is no limit."""
    if restrict_vocab is None and clip_end is None and type(clip_start) is int and not clip_start:
        return slice(0, None)
    limits = {"restrict_vocab": restrict_vocab, "clip_start": clip_start, "clip_end": clip_end}
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, (int, np.integer)) and limit >= 0):
            raise make_type_error(name, limit, "an integer of 0 or more")
    return slice(0, restrict_vocab) if restrict_vocab else slice(clip_start or 0, clip_end or None)


def parse_weighted_terms(positive: Terms, negative: Terms) -> tuple[list[Term], list[float]]:
    """Return all terms and their weights, which default to 1 if positive and -1 if negative."""
    terms, weights = [], []
    for argument, sign in ((positive, 1.0), (negative, -1.0)):
        if argument is None:
            continue
        is_single = isinstance(argument, KEY_TYPES) or (
            getattr(argument, "ndim", 0) == 1 and np.asarray(argument).dtype.kind == "f"
        )
        items: Any = [argument] if is_single else to_list(argument, "a query")
        for item in items:
            if (is_weighted := isinstance(item, (tuple, list))) and len(item) != 2:
                raise make_type_error("a term", item, "a word, a vector or a (term, weight) pair")
            term, weight = item if is_weighted else (item, sign)
            terms.append(term)
            weights.append(weight)
    if not terms:
        raise InputError("positive and negative are both empty; give at least one word")
    return terms, check_weights(weights)
