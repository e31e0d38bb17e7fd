"""The embeddings in the page: as many of the most frequent words as fit, with quantized vectors."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lexmill.eval.report.projection import assign_clusters, project_to_2d
from lexmill.models.capabilities import SupportsContainment, SupportsSenses, SupportsSpread
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.top_k import normalize_rows
from lexmill.numerics.types import Float32Array, IndexArray

_MAX_MAPPED_WORDS = 4000
_CLUSTER_COUNT = 10
_MAX_WORD_LENGTH = 200  # otherwise one huge token could use all of `max_bytes`
_NUMBER_BYTES = 12  # the maximum size of a count or a rounded number in JSON


def build_payload(model: Model, max_words: int, max_bytes: int) -> dict[str, Any] | None:
    """Return the words, their vectors and their map coordinates, in at most `max_bytes` of JSON."""
    dim = model.vector_size
    rows = _select_frequent_rows(model, min(max_words, max_bytes // dim))
    if not len(rows):
        return None
    words = [model.index_to_key[row] for row in rows.tolist()]
    columns, matrices = _collect_word_arrays(model, rows)
    max_bytes -= 3 * _NUMBER_BYTES * min(len(words), _MAX_MAPPED_WORDS)  # x, y and the cluster
    text_bytes = np.array([len(encode_json(word)) + 1 for word in words])
    text_bytes += _NUMBER_BYTES * sum(column[0].size for column in columns.values())
    vectors_per_word = sum(matrix[0].size // dim for matrix in matrices.values())

    def count_fitting_words(item_size: int) -> int:
        """Each vector is `dim` integers of `item_size` bytes and a float32 scale, in base64."""
        word_bytes = text_bytes + vectors_per_word * (item_size * dim + 4) * 4 / 3
        return int(np.searchsorted(np.cumsum(word_bytes), max_bytes))

    # Box widths always get 16 bits, because a volume multiplies the errors of all its sides.
    item_size = 2 if "widths" in matrices or count_fitting_words(2) == len(words) else 1
    word_count = count_fitting_words(item_size)
    unit_vectors = normalize_rows(matrices["vectors"][: min(word_count, _MAX_MAPPED_WORDS)])
    points = project_to_2d(unit_vectors)
    return {
        "words": words[:word_count],
        **{name: _round_to_list(column[:word_count], 4) for name, column in columns.items()},
        **{name: _quantize_vectors(m[:word_count], item_size) for name, m in matrices.items()},
        "x": _round_to_list(points.real, 2),
        "y": _round_to_list(points.imag, 2),
        "clusters": assign_clusters(unit_vectors, _CLUSTER_COUNT).tolist(),
    }


def encode_json(value: object) -> bytes:
    """Return JSON that is safe inside a script element: `<` is escaped. Bytes become base64."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def _collect_word_arrays(
    model: Model, rows: IndexArray
) -> tuple[dict[str, NDArray[Any]], dict[str, Float32Array]]:
    """Return the arrays that the model's capabilities provide: plain numbers, and vectors."""
    columns: dict[str, NDArray[Any]] = {}
    matrices = {"vectors": model.vectors[rows]}
    if model.counts is not None:
        columns["counts"] = model.counts[rows]
    if isinstance(model, SupportsSpread):
        columns["spreads"] = model.compute_spreads(rows)
    if isinstance(model, SupportsSenses):
        columns["weights"] = model.sense_weights[rows]
        matrices["senses"] = model.sense_vectors[rows]
    if isinstance(model, SupportsContainment):
        matrices["widths"] = model.upper[rows] - model.lower[rows]
    return columns, matrices


def _select_frequent_rows(model: Model, count: int) -> IndexArray:
    """Return the rows of the `count` most frequent words, without the overlong ones."""
    order = np.arange(len(model)) if model.counts is None else (-model.counts).argsort(stable=True)
    words = model.index_to_key
    rows = [row for row in order[:count].tolist() if len(words[row]) <= _MAX_WORD_LENGTH]
    return np.array(rows, np.intp)


def _round_to_list(values: NDArray[Any], digits: int) -> Any:
    return (values.astype(float).round(digits) if values.dtype.kind == "f" else values).tolist()


def _quantize_vectors(vectors: Float32Array, item_size: int) -> dict[str, Any]:
    """Quantize to signed integers of `item_size` bytes, with one float32 scale for each vector."""
    scales = np.abs(vectors).max(-1, keepdims=True).clip(1e-30) / (2 ** (8 * item_size - 1) - 1)
    return {
        "dim": vectors.shape[-1],
        "integers": np.rint(vectors / scales).astype(f"<i{item_size}").tobytes(),
        "scales": scales.astype("<f4").tobytes(),
    }
