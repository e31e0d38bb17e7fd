"""String interning: an id for each distinct token of a text, in order of first occurrence.

The hash table uses linear probing. A slot is two uint64 values: a 12-byte key (`head`, then the
high half `tail`) and a 4-byte id. A token of up to 12 bytes is its own key, so most lookups
compare no strings. Indices are cast to unsigned, which removes Numba's negative-index checks.
"""

import numpy as np

from lexmill.jit import allocating_kernel, inline_function
from lexmill.numerics.types import Int32Array, UInt8Array, UInt64Array

PADDING_BYTES = 16  # a key is read as two 8-byte loads
_KEY_BYTES = 12
_BATCH_SIZE = 256
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_BITS = np.uint64(32)
_HASHED_KEY_TAG = np.uint64(0xFF)  # this byte never occurs in UTF-8
_LOW_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def intern_spans(text: UInt8Array, spans: Int32Array) -> tuple[Int32Array, Int32Array, UInt8Array]:
    """Return each token's id, and the distinct tokens as an Arrow string array's two buffers.

    Token t is `text[spans[2t]:spans[2t + 1]]` and has no NUL. `text` ends in `PADDING_BYTES`.
    """
    word_bytes = np.empty_like(text)
    ids, offsets = _intern_tokens(_view_as_uint64(text), spans, _view_as_uint64(word_bytes))
    return ids, offsets, word_bytes[: offsets[-1]]


def _view_as_uint64(data: UInt8Array) -> UInt64Array:
    """Return an overlapping view whose element i is `data[i:i + 8]`, little-endian."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


@inline_function
def _load_uint64(text: UInt64Array, start: int, end: int) -> np.uint64:
    """Return the 8 bytes at `start`, with those at or beyond `end` set to zero."""
    mask = _LOW_BYTE_MASKS[np.uint64(min(max(end - start, 0), 8))]
    return np.uint64(text[np.uint64(start)] & mask)


@inline_function
def _compute_key(text: UInt64Array, start: int, end: int) -> tuple[np.uint64, np.uint64]:
    """Return a token's first 8 and next 4 bytes. For a longer token, `head` is a tagged hash."""
    head = _load_uint64(text, start, end)
    tail = _load_uint64(text, start + 8, min(end, start + _KEY_BYTES))
    if end - start > _KEY_BYTES:
        for position in range(start + 8, end, 8):
            mixed = (head ^ head >> _HALF_BITS) * _HASH_MULTIPLIER
            head = mixed + _load_uint64(text, position, end)
        head = head * _HASH_MULTIPLIER | _HASHED_KEY_TAG
    return head, tail


@inline_function
def _get_home_slot(slots: UInt64Array, head: np.uint64, tail: np.uint64) -> np.uint64:
    """Return the first slot to probe for a key."""
    mixed = (head ^ head >> _HALF_BITS ^ tail << _HALF_BITS) * _HASH_MULTIPLIER
    return (mixed >> _HALF_BITS) * np.uint64(len(slots)) >> _HALF_BITS


@inline_function
def _get_next_slot(slots: UInt64Array, slot: np.uint64) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(len(slots) - 1)


@inline_function
def _equals_word(
    text: UInt64Array, start: int, end: int, word_bytes: UInt64Array, offsets: Int32Array, word: int
) -> bool:
    """Return whether the token at [start, end) equals the interned word with id `word`."""
    word_start, word_end = offsets[word], offsets[word + 1]
    if end - start != word_end - word_start:
        return False
    difference = np.uint64(0)
    for offset in range(0, end - start, 8):
        token_bits = _load_uint64(text, start + offset, end)
        difference |= token_bits ^ _load_uint64(word_bytes, word_start + offset, word_end)
    return bool(difference == 0)


@inline_function
def _probe_home_slots(
    text: UInt64Array,
    spans: Int32Array,
    first_token: int,
    slots: UInt64Array,
    ids: Int32Array,
    misses: Int32Array,
) -> int:
    """Set a batch of `ids` from the tokens' home slots, and return the number of misses.

    Tokens that need a full lookup are written to `misses`. No branch depends on the table, so
    the CPU overlaps the cache misses of many slots.
    """
    miss_count = 0
    for token in range(first_token, min(first_token + _BATCH_SIZE, len(ids))):
        start, end = spans[np.uint64(2 * token)], spans[np.uint64(2 * token + 1)]
        head, tail = _compute_key(text, start, end)
        slot = _get_home_slot(slots, head, tail)
        ids[np.uint64(token)], misses[np.uint64(miss_count)] = np.int32(slots[slot, 1]), token
        difference = (slots[slot, 0] ^ head) | (slots[slot, 1] >> _HALF_BITS ^ tail)
        miss_count += int(difference != 0) | int(end - start > _KEY_BYTES)
    return miss_count


@inline_function
def _find_or_insert(
    text: UInt64Array,
    start: int,
    end: int,
    slots: UInt64Array,
    word_bytes: UInt64Array,
    offsets: Int32Array,
    word_count: int,
) -> int:
    """Return the id of the token at [start, end). A new token is inserted with id `word_count`."""
    head, tail = _compute_key(text, start, end)
    slot = _get_home_slot(slots, head, tail)
    while slots[slot, 0]:
        if slots[slot, 0] == head and slots[slot, 1] >> _HALF_BITS == tail:
            word = int(np.int32(slots[slot, 1]))
            if end - start <= _KEY_BYTES or _equals_word(
                text, start, end, word_bytes, offsets, word
            ):
                return word
        slot = _get_next_slot(slots, slot)
    slots[slot, 0], slots[slot, 1] = head, tail << _HALF_BITS | np.uint64(word_count)
    for offset in range(0, end - start, 8):
        word_bytes[offsets[word_count] + offset] = text[start + offset]
    offsets[word_count + 1] = offsets[word_count] + end - start
    return word_count


@inline_function
def _rehash_slots(slots: UInt64Array, new_slots: UInt64Array) -> None:
    """Insert every occupied slot of `slots` into the empty table `new_slots`."""
    for index in range(len(slots)):
        if slots[index, 0]:
            slot = _get_home_slot(new_slots, slots[index, 0], slots[index, 1] >> _HALF_BITS)
            while new_slots[slot, 0]:
                slot = _get_next_slot(new_slots, slot)
            new_slots[slot, 0], new_slots[slot, 1] = slots[index, 0], slots[index, 1]


@allocating_kernel
def _intern_tokens(
    text: UInt64Array, spans: Int32Array, word_bytes: UInt64Array
) -> tuple[Int32Array, Int32Array]:
    """Write the distinct tokens to `word_bytes`; return the token ids and the word offsets."""
    ids, misses = np.empty(len(spans) // 2, np.int32), np.empty(_BATCH_SIZE, np.int32)
    slots, offsets = np.zeros((4 * _BATCH_SIZE, 2), np.uint64), np.empty(len(ids) + 1, np.int32)
    word_count = offsets[0] = 0
    for first_token in range(0, len(ids), _BATCH_SIZE):
        if 2 * word_count > len(slots):
            new_slots = np.zeros((4 * len(slots), 2), np.uint64)
            _rehash_slots(slots, new_slots)
            slots = new_slots
        for token in misses[: _probe_home_slots(text, spans, first_token, slots, ids, misses)]:
            start, end = spans[2 * token], spans[2 * token + 1]
            ids[token] = _find_or_insert(text, start, end, slots, word_bytes, offsets, word_count)
            word_count += ids[token] == word_count
    return ids, offsets[: word_count + 1]
