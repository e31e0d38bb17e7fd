"""The corpus tokenizer: a compiled UTF-8 scanner that follows the rules of `Tokenizer`.

Normalization, segmentation and stop words apply to each distinct token once, after the scan.
Text in a script with spaces therefore never reaches ICU, even in a mixed corpus.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.jit import allocating_kernel, inline_function, kernel
from lexmill.numerics.types import BoolArray, Int32Array, Int64Array, UInt8Array
from lexmill.pipelines.readers.records import join_texts
from lexmill.pipelines.tokenization.interning import PADDING_BYTES, intern_spans
from lexmill.text.segmentation import segment_texts
from lexmill.text.tokenizer import (
    CONTINUES_TOKEN,
    IS_LINE_BREAK,
    IS_WHITESPACE,
    NEEDS_NORMALIZATION,
    NEEDS_SEGMENTATION,
    STARTS_TOKEN,
    Tokenizer,
)

_UNCLASSIFIED = 255


@dataclass(frozen=True)
class ScanResult:
    """Token t is `words[ids[t]]`. No line is empty."""

    words: pa.Array
    ids: Int32Array
    line_offsets: Int32Array
    """Offsets of lines into `ids`."""
    record_offsets: Int32Array
    """Offsets of records into lines."""


def scan_text(text: bytes, ends: Int64Array, tokenizer: Tokenizer, paragraphs: bool) -> ScanResult:
    """Tokenize valid UTF-8 `text`, whose records end in a line break at the offsets `ends`.

    With `paragraphs`, only a blank line or the end of a record ends a line of tokens.
    """
    character_rules = Tokenizer(tokenizer.kind, tokenizer.lowercase, tokenizer.segment)
    scan, needs_segmentation = _scan_characters(text, ends, character_rules, paragraphs)
    if needs_segmentation.any():
        scan = _segment_words(scan, needs_segmentation, character_rules)
    return _remove_stop_words(scan, tokenizer) if tokenizer.stop_words else scan


def _scan_characters(
    text: bytes, ends: Int64Array, tokenizer: Tokenizer, paragraphs: bool
) -> tuple[ScanResult, BoolArray]:
    """Split `text` by character class. Also return a mask of the words that need segmentation."""
    data = np.frombuffer(text, np.uint8)
    flag_table, case_table = _get_lookup_tables(tokenizer)
    for code_point in _find_unclassified_code_points(data, flag_table).tolist():
        flag_table[code_point] = tokenizer.classify_character(chr(code_point))

    folded_text = np.empty(len(data) + PADDING_BYTES, np.uint8)
    spans = np.empty(len(data) + 2, np.int32)
    line_offsets = np.empty(len(data) // 2 + 2, np.int32)
    record_offsets = np.zeros(len(ends) + 1, np.int32)
    outputs = folded_text, spans, line_offsets, record_offsets
    _find_tokens(data, ends, flag_table, case_table, paragraphs, *outputs)
    line_offsets = line_offsets[: record_offsets[-1] + 1]
    ids, offsets, word_bytes = intern_spans(folded_text, spans[: 2 * line_offsets[-1]])
    words = pa.StringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(word_bytes)
    )
    word_flags = _combine_word_flags(word_bytes, offsets, flag_table)
    needs_segmentation = word_flags & NEEDS_SEGMENTATION != 0
    if (needs_normalization := word_flags & NEEDS_NORMALIZATION != 0).any():
        words, id_map = _normalize_words(words, needs_normalization, tokenizer)
        ids = pc.take(id_map, ids).to_numpy()
        needs_segmentation = np.bincount(id_map[needs_segmentation], minlength=len(words)) > 0
    return ScanResult(words, ids, line_offsets, record_offsets), needs_segmentation


def _segment_words(scan: ScanResult, mask: BoolArray, tokenizer: Tokenizer) -> ScanResult:
    """Replace each occurrence of a word in `mask` with the words that ICU finds in it."""
    texts = segment_texts(scan.words.filter(mask).to_pylist())
    segments, _ = _scan_characters(*join_texts(list(map(str.encode, texts))), tokenizer, False)
    merged = pa.concat_arrays([segments.words, scan.words.filter(~mask)]).dictionary_encode()
    # Old word w becomes replacements[starts[w]:starts[w] + lengths[w]].
    unchanged_ids = merged.indices.to_numpy()[len(segments.words) :]
    replacements = np.concatenate([segments.ids, unchanged_ids])
    segment_offsets = segments.line_offsets[segments.record_offsets]
    starts, lengths = np.empty(len(mask), np.int32), np.ones(len(mask), np.int32)
    starts[mask], lengths[mask] = segment_offsets[:-1], np.diff(segment_offsets)
    starts[~mask] = np.arange(len(segments.ids), len(replacements))
    return _replace_words(scan, merged.dictionary, replacements, starts, lengths)


def _remove_stop_words(scan: ScanResult, tokenizer: Tokenizer) -> ScanResult:
    is_kept = [not tokenizer.is_stop_word(word) for word in scan.words.to_pylist()]
    word_ids = np.arange(len(scan.words), dtype=np.int32)
    return _replace_words(scan, scan.words, word_ids, word_ids, np.array(is_kept, np.int32))


def _replace_words(
    scan: ScanResult,
    words: pa.Array,
    replacements: Int32Array,
    starts: Int32Array,
    lengths: Int32Array,
) -> ScanResult:
    """Replace each id w with `replacements[starts[w]:][:lengths[w]]`, which are ids of `words`."""
    ids, line_offsets = _expand_ids(
        np.array(scan.ids), scan.line_offsets, replacements, starts, lengths
    )
    return remove_empty_lines(ScanResult(words, ids, line_offsets, scan.record_offsets))


def remove_empty_lines(scan: ScanResult) -> ScanResult:
    """Return `scan` without the lines that have no token."""
    is_new_offset = np.append(True, np.diff(scan.line_offsets) > 0)
    record_offsets = (np.cumsum(is_new_offset, dtype=np.int32) - 1)[scan.record_offsets]
    return ScanResult(scan.words, scan.ids, scan.line_offsets[is_new_offset], record_offsets)


@allocating_kernel
def _expand_ids(
    ids: Int32Array,
    line_offsets: Int32Array,
    replacements: Int32Array,
    starts: Int32Array,
    lengths: Int32Array,
) -> tuple[Int32Array, Int32Array]:
    """Return the ids and line offsets for `_replace_words`."""
    token_count = 0
    for word in ids:
        token_count += lengths[word]
    new_ids, new_offsets = np.empty(token_count, np.int32), np.zeros(len(line_offsets), np.int32)
    token_count = 0
    for line in range(1, len(line_offsets)):
        for word in ids[line_offsets[line - 1] : line_offsets[line]]:
            for index in range(starts[word], starts[word] + lengths[word]):
                new_ids[token_count] = replacements[index]
                token_count += 1
        new_offsets[line] = token_count
    return new_ids, new_offsets


def _normalize_words(
    words: pa.Array, mask: BoolArray, tokenizer: Tokenizer
) -> tuple[pa.Array, Int32Array]:
    """Normalize the `words` in `mask`, merging those that become equal, such as Über and über.

    Returns the distinct words, and the new id of each old one.
    """
    forms = map(tokenizer.normalize_token, words.filter(mask).to_pylist())
    normalized = pa.array(list(forms), pa.string()).dictionary_encode()
    id_map = np.array(pc.index_in(words, value_set=normalized.dictionary).fill_null(-1))
    id_map[mask] = normalized.indices
    is_unmerged = id_map < 0
    id_map[is_unmerged] = len(normalized.dictionary) + np.arange(np.count_nonzero(is_unmerged))
    return pa.concat_arrays([normalized.dictionary, words.filter(is_unmerged)]), id_map


@functools.cache
def _get_lookup_tables(tokenizer: Tokenizer) -> tuple[UInt8Array, UInt8Array]:
    """Return the flags of each code point, filled lazily, and the ASCII case map of each byte."""
    flag_table = np.full(0x110000, _UNCLASSIFIED, np.uint8)
    flag_table[:128] = [
        tokenizer.classify_character(chr(code_point)) & ~NEEDS_NORMALIZATION
        for code_point in range(128)
    ]
    all_bytes = bytes(range(256))
    case_table = np.frombuffer(all_bytes.lower() if tokenizer.lowercase else all_bytes, np.uint8)
    return flag_table, case_table


@inline_function
def _decode_code_point(data: UInt8Array, position: int) -> tuple[int, int]:
    """Return the code point and byte length of the multibyte UTF-8 sequence at `position`."""
    leading_byte = data[position]
    length = 2 + (leading_byte >= 0xE0) + (leading_byte >= 0xF0)
    code_point = leading_byte & (0x7F >> length)
    for offset in range(1, length):
        code_point = code_point << 6 | data[np.uint64(position + offset)] & 0x3F
    return code_point, length


@allocating_kernel
def _find_unclassified_code_points(data: UInt8Array, flag_table: UInt8Array) -> Int32Array:
    """Return the distinct code points in `data` that have no flags in `flag_table` yet."""
    is_seen = np.zeros(len(flag_table), np.uint8)
    code_points, count = np.empty(min(len(data), len(flag_table)), np.int32), 0
    for position in range(len(data)):
        if data[position] >= 0xC0:
            code_point, _ = _decode_code_point(data, position)
            if flag_table[code_point] == _UNCLASSIFIED and not is_seen[code_point]:
                is_seen[code_point], code_points[count] = 1, code_point
                count += 1
    return code_points[:count]


@allocating_kernel
def _combine_word_flags(
    word_bytes: UInt8Array, offsets: Int32Array, flag_table: UInt8Array
) -> UInt8Array:
    """Return, for each word, the bitwise OR of the flags of its non-ASCII characters."""
    word_flags = np.zeros(len(offsets) - 1, np.uint8)
    for word in range(len(word_flags)):
        for position in range(offsets[word], offsets[word + 1]):
            if word_bytes[position] >= 0xC0:
                word_flags[word] |= flag_table[_decode_code_point(word_bytes, position)[0]]
    return word_flags


@kernel
def _find_tokens(
    data: UInt8Array,
    ends: Int64Array,
    flag_table: UInt8Array,
    case_table: UInt8Array,
    paragraphs: bool,
    folded_text: UInt8Array,
    spans: Int32Array,
    line_offsets: Int32Array,
    record_offsets: Int32Array,
) -> None:
    """Scan `data` into the last four arguments.

    `folded_text` receives the text after `case_table`, and `spans` each token's start and end.
    The offsets are those of `ScanResult`.
    """
    position = span_index = line = was_in_token = line_offsets[0] = 0
    for record in range(len(ends)):
        end, line_has_text = ends[record], 0
        while position < end:
            byte, length = data[np.uint64(position)], 1
            folded_text[np.uint64(position)] = case_table[byte]
            flags = flag_table[byte]
            if byte >= 0x80:
                code_point, length = _decode_code_point(data, position)
                flags = flag_table[np.uint64(code_point)]
                for offset in range(position + 1, position + length):
                    folded_text[np.uint64(offset)] = data[np.uint64(offset)]
            # Branchless, because token boundaries are too irregular for branch prediction.
            continues_token = was_in_token & int(flags & CONTINUES_TOKEN != 0)
            is_in_token = int(flags & STARTS_TOKEN != 0) | continues_token
            spans[np.uint64(span_index)] = position
            span_index += is_in_token ^ was_in_token
            was_in_token = is_in_token
            line_has_text |= ~flags & IS_WHITESPACE
            position += length
            if flags & IS_LINE_BREAK:
                ends_line = not paragraphs or not line_has_text or position == end
                if ends_line and span_index // 2 > line_offsets[line]:
                    line += 1
                    line_offsets[line] = span_index // 2
                line_has_text = 0
        record_offsets[record + 1] = line
