"""Text embeddings, as weighted means of word vectors."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from lexmill.errors import InputError
from lexmill.models.arguments import make_type_error, to_list
from lexmill.models.lookup import VectorLookup
from lexmill.numerics.types import Float32Array
from lexmill.text.tokenizer import Tokenizer

Weighting = Literal["mean", "tfidf"]
type Text = str | Iterable[str] | None
"""A string, its tokens, or a null."""

_WHITESPACE_TOKENIZER = Tokenizer("whitespace", lowercase=False)


def tokenize_text(model: VectorLookup, text: Text) -> list[str]:
    """Return the tokens of `text`. A model without a tokenizer splits it at whitespace."""
    if isinstance(text, str):
        return (model.tokenizer or _WHITESPACE_TOKENIZER).tokenize_query(text, model.key_to_index)
    if _is_null(text):
        return []
    tokens = [token for token in to_list(text, "a text") if not _is_null(token)]
    if not all(isinstance(token, str) for token in tokens):
        raise make_type_error("a text", text, "a string or a list of strings")
    return tokens


def _is_null(value: Any) -> bool:
    """Whether `value` is None, or the NaN or NA that pandas stores for a missing string."""
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or bool(is_nan) or type(value).__name__ == "NAType"


def compute_text_vector(
    model: VectorLookup, text: Text, weighting: Weighting
) -> Float32Array | None:
    """Return the weighted mean of the word vectors of `text`, or None if no word has a vector."""
    if weighting not in ("mean", "tfidf"):
        raise InputError(f"weighting = {weighting!r}; choose mean or tfidf")
    if weighting == "tfidf" and model.idf is None:
        raise InputError("weighting='tfidf' requires idf, which this model lacks; use 'mean'")
    tokens = tokenize_text(model, text)
    vectors, missing = model.gather_vectors(tokens)
    if len(missing) == len(tokens):
        return None
    weights = np.ones(len(tokens), np.float32)
    weights[missing] = 0
    if weighting == "tfidf" and model.idf is not None:
        rows = np.array([model.get_index(token, -1) for token in tokens])
        # An out-of-vocabulary word with a subword vector gets the idf of the rarest word.
        idf = np.where(rows < 0, model.max_idf, model.idf[rows])
        if (idf_weights := weights * np.maximum(idf, 0, dtype=np.float32)).any():
            weights = idf_weights  # if no idf is positive, the mean stays unweighted
    mean: Float32Array = weights @ vectors / weights.sum()
    return mean
