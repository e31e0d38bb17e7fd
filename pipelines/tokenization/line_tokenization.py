"""Tokenization by `Tokenizer.tokenize_lines`, for the rules that the scanner cannot apply."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lexmill.numerics.types import Int64Array
from lexmill.pipelines.tokenization.scanner import ScanResult, remove_empty_lines, scan_text
from lexmill.text.tokenizer import Tokenizer

_BATCH_CHARACTERS = 50_000  # for Kiwi, under a second of work between cancellation checks


def tokenize_text(
    text: bytes,
    ends: Int64Array,
    tokenizer: Tokenizer,
    paragraphs: bool,
    thread_count: int = 1,
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> ScanResult:
    """Return what `scan_text` does, for any `tokenizer`."""
    if tokenizer.is_character_based:
        return scan_text(text, ends, tokenizer, paragraphs)
    spans = pairwise([0, *ends.tolist()])
    record_lines = [text[start:stop].decode().splitlines() for start, stop in spans]
    lines = [line for record in record_lines for line in record]
    batch_indices = np.cumsum([len(line) for line in lines]) // _BATCH_CHARACTERS
    boundaries = np.flatnonzero(np.diff(batch_indices)) + 1
    batches = []
    for start, stop in pairwise([0, *boundaries.tolist(), len(lines)]):
        raise_if_cancelled()
        line_tokens = tokenizer.tokenize_lines(lines[start:stop], thread_count)
        batches.append(pa.array(line_tokens, pa.list_(pa.string())))
    tokens = pa.concat_arrays(batches)
    encoded, line_offsets = tokens.flatten().dictionary_encode(), tokens.offsets.to_numpy()
    record_offsets = np.cumsum([0, *map(len, record_lines)], dtype=np.int32)
    if paragraphs:
        is_boundary = np.array([True, *(not line.strip() for line in lines)])
        is_boundary[record_offsets] = True
        line_offsets = line_offsets[is_boundary]
        record_offsets = (np.cumsum(is_boundary, dtype=np.int32) - 1)[record_offsets]
    ids = encoded.indices.to_numpy()
    return remove_empty_lines(ScanResult(encoded.dictionary, ids, line_offsets, record_offsets))
