"""Kernels that hash the words, n-grams and lines of a batch of UTF-8 texts.

Text t of a batch is `data[offsets[t]:offsets[t + 1]]`. Words are runs of letters, digits and marks,
in lower case. In a script without spaces, each character with its marks is a word.
"""

import functools
import unicodedata

import numpy as np
import pyarrow as pa

from lexmill.jit import allocating_kernel, inline_function
from lexmill.numerics.types import (
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt32Array,
    UInt64Array,
)

PERMUTATION_COUNT = 128
SHINGLE_WORDS = 5
REPETITION_WORDS = 10

# A character's table entry is its lower-case code point, with flags; 0 separates words.
_IS_WORD, _IS_MARK = 1 << 24, 1 << 25
_UNSPACED_RANGES = (
    *((0x0E00, 0x1100), (0x1780, 0x1800)),  # Thai, Lao, Tibetan, Myanmar; Khmer
    *((0x3000, 0x3130), (0x3400, 0xA4D0), (0xF900, 0xFB00), (0xFF66, 0xFFA0)),  # kana, Han, Yi
)
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_LINE_FEED, _SPACE = 10, 32


def get_buffers(texts: pa.Array) -> tuple[UInt8Array, Int32Array]:
    """Return `data` and `offsets` for an Arrow string array without nulls."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    # Always read-only, or Numba would compile each kernel twice.
    return np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), bounds.copy()


def hash_documents(texts: pa.Array) -> tuple[Int64Array, Float64Array, UInt32Array]:
    """Return each text's word count, its share of repeated n-grams, and its MinHash signature."""
    return _hash_documents(*get_buffers(texts), _get_character_table())


@functools.cache
def _get_character_table() -> UInt32Array:
    """Return the entry of each code point below U+10000. Any higher one is a word."""
    table = np.zeros(0x10000, np.uint32)
    for code_point, character in enumerate(map(chr, range(len(table)))):
        if character.isalnum():
            table[code_point] = ord(character.lower()[0])
        elif unicodedata.category(character)[0] == "M":
            table[code_point] = code_point | _IS_MARK
    for start, stop in _UNSPACED_RANGES:
        entries = table[start:stop]
        entries[(entries > 0) & (entries < _IS_MARK)] |= _IS_WORD
    return table


@inline_function
def mix_bits(value: np.uint64) -> np.uint64:
    """Scramble `value` with the finalizer of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inline_function
def _hash_words(text: UInt8Array, table: UInt32Array, words: UInt64Array) -> int:
    """Write the hash of each word of `text` to `words`, and return their count."""
    position = count = previous = 0
    state = np.uint64(0)
    while position < len(text):
        code_point, length = int(text[np.uint64(position)]), 1
        if code_point >= 0x80:
            length = 2 + (code_point >= 0xE0) + (code_point >= 0xF0)
            code_point &= 0x7F >> length
            for index in range(position + 1, position + length):
                code_point = code_point << 6 | int(text[np.uint64(index)]) & 0x3F
        position += length
        entry = int(table[np.uint64(code_point)]) if length < 4 else code_point | _IS_WORD
        # Branchless, because word boundaries are too irregular for branch prediction.
        is_break = (previous == 0) | (((entry | previous) & _IS_WORD != 0) & (entry < _IS_MARK))
        starts_word = is_break & (entry != 0)
        count += starts_word
        extended = (state * np.uint64(not starts_word) ^ np.uint64(entry)) * _PRIME
        state = extended if entry else state
        words[np.uint64(count)] = state
        previous = entry | (previous & _IS_WORD if entry >= _IS_MARK else 0)
    for index in range(count):
        words[index] = mix_bits(words[index + 1])
    return count


@inline_function
def _hash_ngrams(words: UInt64Array, length: int, ngrams: UInt64Array) -> int:
    """Write a rolling hash of each n-gram, and return their count. A shorter text has one."""
    length, state, oldest_factor = min(length, len(words)), np.uint64(0), np.uint64(1)
    for index in range(length):
        state = state * _PRIME + words[index]
        oldest_factor *= _PRIME
    ngrams[0] = mix_bits(state)
    for index in range(len(words) - length):
        state = state * _PRIME + words[index + length] - words[index] * oldest_factor
        ngrams[index + 1] = mix_bits(state)
    return len(words) - length + 1


@inline_function
def _count_repeats(ngrams: UInt64Array, slots: UInt64Array) -> int:
    """Return how many of `ngrams` equal an earlier one, with `slots` as an open-address table."""
    size, repeat_count = 4, 0
    while size < 2 * len(ngrams):
        size *= 2
    mask = np.uint64(size - 1)
    for index in range(size):
        slots[index] = 0
    for ngram in ngrams:
        slot = ngram & mask
        while slots[slot] and slots[slot] != ngram:
            slot = (slot + np.uint64(1)) & mask
        repeat_count += slots[slot] != 0
        slots[slot] = ngram
    return repeat_count


@allocating_kernel
def _hash_documents(
    data: UInt8Array, offsets: Int32Array, table: UInt32Array
) -> tuple[Int64Array, Float64Array, UInt32Array]:
    """See `hash_documents`. Signature value i is the minimum of a_i x + b_i over shingles x."""
    count, capacity = len(offsets) - 1, 2
    for index in range(count):
        capacity = max(capacity, (offsets[index + 1] - offsets[index]) // 2 + 3)
    words, ngrams = np.empty(capacity, np.uint64), np.empty(capacity, np.uint64)
    shingles, slots = np.empty(capacity, np.uint32), np.empty(4 * capacity, np.uint64)
    word_counts, repetition = np.empty(count, np.int64), np.empty(count, np.float64)
    signatures = np.empty((count, PERMUTATION_COUNT), np.uint32)
    factors, terms = np.empty(PERMUTATION_COUNT, np.uint32), np.empty(PERMUTATION_COUNT, np.uint32)
    for index in range(PERMUTATION_COUNT):
        bits = mix_bits(np.uint64(index + 1) * _PRIME)
        factors[index], terms[index] = bits | np.uint64(1), bits >> np.uint64(32)
    for index in range(count):
        word_count = _hash_words(data[offsets[index] : offsets[index + 1]], table, words)
        ngram_count = _hash_ngrams(words[:word_count], REPETITION_WORDS, ngrams)
        word_counts[index] = word_count
        repetition[index] = _count_repeats(ngrams[:ngram_count], slots) / ngram_count
        shingle_count = _hash_ngrams(words[:word_count], SHINGLE_WORDS, ngrams)
        for shingle in range(shingle_count):
            shingles[shingle] = ngrams[shingle]
        for permutation in range(PERMUTATION_COUNT):
            factor, term, minimum = factors[permutation], terms[permutation], np.uint32(0xFFFFFFFF)
            for shingle in range(shingle_count):
                minimum = min(minimum, np.uint32(factor * shingles[shingle] + term))
            signatures[index, permutation] = minimum
    return word_counts, repetition, signatures


@allocating_kernel
def hash_lines(data: UInt8Array, offsets: Int32Array) -> tuple[UInt64Array, Int32Array]:
    """Return the hash of each line, ignoring ASCII white space, and each text's offset into them.

    A blank line has the hash 0.
    """
    line_count = len(offsets) - 1
    for byte in data[offsets[0] : offsets[-1]]:
        line_count += byte == _LINE_FEED
    hashes, line_offsets = np.empty(line_count, np.uint64), np.zeros(len(offsets), np.int32)
    line = 0
    for index in range(len(offsets) - 1):
        state = np.uint64(0)
        for byte in data[offsets[index] : offsets[index + 1]]:
            if byte == _LINE_FEED:
                hashes[line], state = mix_bits(state), np.uint64(0)
                line += 1
            state = (state ^ np.uint64(byte)) * _PRIME if byte > _SPACE else state
        hashes[line] = mix_bits(state)
        line_offsets[index + 1] = line = line + 1
    return hashes, line_offsets


@allocating_kernel
def delete_lines(
    data: UInt8Array, offsets: Int32Array, is_removed: BoolArray
) -> tuple[UInt8Array, Int32Array]:
    """Return `data` and `offsets` without the lines of `hash_lines` that `is_removed` marks."""
    output, output_offsets = np.empty(len(data) + 1, np.uint8), np.zeros(len(offsets), np.int32)
    line = size = 0
    for index in range(len(offsets) - 1):
        for byte in data[offsets[index] : offsets[index + 1]]:
            output[np.uint64(size)] = byte
            size += not is_removed[np.uint64(line)]
            line += byte == _LINE_FEED
        line += 1
        output_offsets[index + 1] = size
    return output[:size], output_offsets
