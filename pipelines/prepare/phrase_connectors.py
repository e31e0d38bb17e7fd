"""Counting the word pairs that have `phrases.connector_words` between their two words.

Such a pair has a string key: its integer from `phrase_scoring`, and the connector words, all
separated by spaces.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.config import Settings
from lexmill.numerics.types import Int32Array, Int64Array
from lexmill.text.tokenizer import Tokenizer


def get_connector_words(settings: Settings) -> pa.Array:
    """Return the distinct, normalized `phrases.connector_words`."""
    normalize = Tokenizer(settings.tokenizer.kind, settings.tokenizer.lowercase).normalize_token
    return pa.array(map(normalize, settings.phrases.connector_words), pa.string()).unique()


def find_connected_pairs(
    tokens: Int32Array, connector_ids: Int32Array, line_offsets: Int32Array, connectors: pa.Array
) -> tuple[Int32Array, Int32Array, pa.Array]:
    """Return the candidates on both sides of each run of connector words, and the run's text.

    `tokens` index the candidates, and `connector_ids` index `connectors`. Others are negative.
    """
    positions = np.flatnonzero(connector_ids < 0)
    starts, ends = positions[:-1], positions[1:]
    lines = np.arange(len(line_offsets) - 1, dtype=np.int32).repeat(np.diff(line_offsets))
    is_pair = (ends - starts > 1) & (lines[starts] == lines[ends])
    is_pair &= (tokens[starts] | tokens[ends]) >= 0
    # positions[i] has positions[i] - i connector words before it.
    run_offsets = np.append(positions, len(tokens)) - np.arange(len(positions) + 1)
    run_words = connectors.take(connector_ids[connector_ids >= 0])
    runs = pa.ListArray.from_arrays(run_offsets.astype(np.int32), run_words)
    run_texts = pc.binary_join(runs.take(np.flatnonzero(is_pair)), " ")
    return tokens[starts[is_pair]], tokens[ends[is_pair]], run_texts


def count_connected_pairs(batches: list[pa.RecordBatch]) -> tuple[pa.RecordBatch, Int64Array]:
    """Count the rows (pair, connectors) of `batches`. Return (key, count), and the sorted pairs."""
    groups = pa.Table.from_batches(batches).group_by(["pair", "connectors"], use_threads=False)
    table = groups.aggregate([([], "count_all")]).sort_by("pair")
    pairs, connectors, counts = (
        table[name].combine_chunks() for name in ("pair", "connectors", "count_all")
    )
    keys = pc.binary_join_element_wise(pairs.cast(pa.string()), connectors, " ")
    return pa.record_batch({"key": keys, "count": counts}), pairs.to_numpy()


def parse_keys(keys: pa.Array) -> tuple[Int64Array, pa.Array]:
    """Return the pair and the connector words of each of `keys`."""
    fields = pc.split_pattern(keys, " ", max_splits=1)
    return pc.list_element(fields, 0).cast(pa.int64()).to_numpy(), pc.list_element(fields, 1)
