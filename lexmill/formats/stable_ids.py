"""Reordering a model's rows for an export, so that each word keeps an earlier export's id."""

import logging
from collections.abc import Mapping

import numpy as np

from lexmill.io.word_list import sort_by_id
from lexmill.models.encoding import PADDING_TOKEN, UNKNOWN_TOKEN
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.types import Float32Array

log = logging.getLogger(__name__)


def assign_ids(
    model: Model, earlier_ids: Mapping[str, int], *, padding: bool, unknown: bool
) -> Model:
    """Return a copy of `model` whose rows are the earlier words, the special tokens, and new words.

    `<pad>` is zeros, and `<unk>` is the mean vector unless the model trained that token. An earlier
    word that the model lacks gets count 0 and its n-grams' vector, or `<unk>`'s, or zeros.
    """
    earlier_words = sort_by_id("ids", [*earlier_ids], [*earlier_ids.values()])
    special_tokens = [PADDING_TOKEN] * padding + [UNKNOWN_TOKEN] * unknown
    words = list(dict.fromkeys([*earlier_words, *special_tokens, *model.index_to_key]))
    rows = np.array([model.get_index(word, -1) for word in words])
    is_absent = rows < 0
    vectors = model.vectors[rows]
    vectors[is_absent] = 0
    if UNKNOWN_TOKEN in words:
        vectors[words.index(UNKNOWN_TOKEN)] = vectors[is_absent] = _compute_unknown_vector(model)
    removed_ids = np.array(
        [i for i in np.flatnonzero(is_absent) if words[i] not in (PADDING_TOKEN, UNKNOWN_TOKEN)]
    )
    if model.subwords and len(removed_ids):
        composed, has_vector = model.subwords.compute_vectors([words[i] for i in removed_ids])
        vectors[removed_ids[has_vector]] = composed[has_vector]
    if PADDING_TOKEN in words and (padding or PADDING_TOKEN in earlier_ids):
        vectors[words.index(PADDING_TOKEN)] = 0
    if earlier_words:
        counts = len(earlier_words), len(removed_ids), len(words) - len(earlier_words)
        log.info(
            "kept %s ids (%s for words not in the model), appended %s", *map("{:,}".format, counts)
        )
    outputs = model.outputs
    reordered = Model(
        words,
        vectors,
        outputs=None if outputs is None else np.where(is_absent[:, None], 0, outputs[rows]),
        counts=None if model.counts is None else np.where(is_absent, 0, model.counts[rows]),
        subwords=model.subwords,
        settings=model.settings,
    )
    reordered.version = model.version
    return reordered


def _compute_unknown_vector(model: Model) -> Float32Array:
    """Return the vector of `<unk>` if the corpus contained that token, or else the mean vector."""
    row = model.key_to_index.get(UNKNOWN_TOKEN)
    if row is not None and (model.counts is None or model.counts[row]):
        return model.get_vector(row)
    return np.asarray(model.vectors.mean(0, np.float64), np.float32)
