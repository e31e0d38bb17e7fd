"""The cached form of documents: text without markup, line hashes and features."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lexmill.config.sections.clean import CleanSettings
from lexmill.errors import DamagedError
from lexmill.numerics.types import BoolArray, UInt64Array
from lexmill.pipelines.clean.context import CleanContext, read_array
from lexmill.pipelines.clean.features import Features, compute_features, get_feature_type
from lexmill.pipelines.clean.hashing import delete_lines, get_buffers, hash_lines
from lexmill.pipelines.clean.markup import strip_html, strip_urls
from lexmill.pipelines.document_batches import ORIGIN_COLUMNS
from lexmill.pipelines.execution.checked_files import read_checked_bytes, write_checked_bytes
from lexmill.pipelines.map_documents import DocumentBlock, read_block

EDIT_COLUMNS = ("html_stripped", "urls_removed")
"""The masks of the documents that each rule edited."""


def build_block(batch: pa.RecordBatch, settings: CleanSettings) -> pa.RecordBatch:
    """Do all the work on a `batch` of `map_documents` that depends on no other document."""
    texts = batch["text"]
    had_html = had_urls = np.zeros(len(batch), np.bool_)
    if settings.strip_html:
        texts, had_html = strip_html(texts)
    if settings.strip_urls:
        texts, had_urls = strip_urls(texts)
    texts = pc.utf8_trim_whitespace(texts)
    features = compute_features(texts, settings)
    names = batch["name"].fill_null("").cast(pa.binary()).to_pylist()
    columns = {
        **{name: batch[name] for name in ORIGIN_COLUMNS},
        "text": texts,
        "name_hash": np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64, len(names)),
        "features": pa.FixedSizeListArray.from_arrays(
            features.view(np.uint64), features.itemsize // 8
        ),
        **dict(zip(EDIT_COLUMNS, (had_html, had_urls), strict=True)),
    }
    if settings.max_line_documents:
        line_hashes, line_offsets = hash_lines(*get_buffers(texts))
        columns["line_hashes"] = pa.ListArray.from_arrays(line_offsets, line_hashes)
    return pa.record_batch(columns)


@dataclass(frozen=True)
class RemovedLines:
    """The lines of one block that occur in too many documents."""

    mask: BoolArray
    hash_sums: UInt64Array
    """For each document, the sum of the hashes of its removed lines."""

    def apply_to_texts(self, texts: pa.Array) -> pa.Array:
        data, offsets = delete_lines(*get_buffers(texts), self.mask)
        result = pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(data))
        return pc.utf8_trim_whitespace(result)


def read_repeated_lines(context: CleanContext) -> UInt64Array:
    """Return the sorted hashes of the lines to remove."""
    path = context.repeated_lines_path
    return read_array(path) if path else np.empty(0, np.uint64)


def find_removed_lines(
    block: DocumentBlock, repeated_lines: UInt64Array, context: CleanContext
) -> RemovedLines | None:
    """Return the lines of `block` that are among `repeated_lines`, or None if there are none."""
    if not len(repeated_lines):
        return None
    lists = read_block(block, context, "line_hashes")[0]
    hashes = lists.flatten().to_numpy()
    mask = repeated_lines.take(repeated_lines.searchsorted(hashes), mode="clip") == hashes
    if not mask.any():
        return None
    return RemovedLines(mask, np.add.reduceat(hashes * mask, lists.offsets.to_numpy()[:-1]))


def load_features(
    block: DocumentBlock, removed: RemovedLines | None, context: CleanContext
) -> Features:
    """Return the features of the block's documents without the `removed` lines.

    A document is hashed again only if its removed lines differ from those of the previous run.
    """
    settings, path = context.settings.clean, context.cache_directory / f"{block.name}.features"
    feature_type = get_feature_type(settings)
    features: Features = read_block(block, context, "features")[0].flatten().to_numpy()
    features = features.view(feature_type)
    if not removed:
        return features
    with suppress(DamagedError):
        features = np.frombuffer(read_checked_bytes(path), feature_type)
    if (is_stale := features["removed_lines"] != removed.hash_sums).any():
        texts = removed.apply_to_texts(read_block(block, context, "text")[0])
        features = features.copy()
        features[is_stale] = compute_features(texts.filter(is_stale), settings)
        features["removed_lines"] = removed.hash_sums
        write_checked_bytes(path, features.tobytes())
    return features
