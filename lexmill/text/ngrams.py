"""Character n-grams of words, with fastText's FNV-1a hash."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_INITIALS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ"
_VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ"
# U+3164, the Hangul filler, marks a missing final consonant. It occurs in no real word.
_FINALS = "\u3164ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ"
_FNV_BASIS, _FNV_PRIME = 2166136261, 16777619
_BATCH_SIZE = 20_000
_IS_LEADING_BYTE = bytes(byte >> 6 != 2 for byte in range(256))
_SIGN_EXTENDED_BYTES = [
    (byte + 0xFFFFFF00 * (byte > 127)).to_bytes(8, "little") for byte in range(256)
]


class _JamoTable:
    """A `str.translate` table from each Hangul syllable to its three jamo (letters)."""

    def __getitem__(self, code_point: int) -> str | int:
        if not 0 <= (syllable := code_point - 0xAC00) < 11172:
            return code_point
        return _INITIALS[syllable // 588] + _VOWELS[syllable % 588 // 28] + _FINALS[syllable % 28]


@dataclass(frozen=True)
class NgramSpec:
    """The n-grams of `<word>` with `min_n` to `max_n` characters. A bucket is hash % `buckets`."""

    min_n: int = 3
    max_n: int = 6
    buckets: int = 2_000_000
    jamo: tuple[int, int] | None = None
    """(min_n, max_n) of additional n-grams over the jamo of Korean words."""

    def hash_words(self, words: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """Return CSR (offsets, hashes): word i's n-grams are `hashes[offsets[i]:offsets[i+1]]`."""
        counts, hash_batches = [np.zeros(1, np.int64)], [np.zeros(0, np.uint32)]
        for start in range(0, len(words), _BATCH_SIZE):
            batch = words[start : start + _BATCH_SIZE]
            word_ids, hashes = _hash_batch_ngrams(batch, self.min_n, self.max_n)
            if self.jamo:
                decomposed = [word.translate(_JamoTable()) for word in batch]
                jamo_word_ids, jamo_hashes = _hash_batch_ngrams(decomposed, *self.jamo)
                has_hangul = np.array([a != b for a, b in zip(batch, decomposed, strict=True)])
                is_kept = has_hangul[jamo_word_ids]
                word_ids = np.concatenate([word_ids, jamo_word_ids[is_kept]])
                hashes = np.concatenate([hashes, jamo_hashes[is_kept]])
                hashes = hashes[np.argsort(word_ids, kind="stable")]
            counts.append(np.bincount(word_ids, minlength=len(batch)))
            hash_batches.append(hashes)
        return np.cumsum(np.concatenate(counts)), np.concatenate(hash_batches)

    def hash_word(self, word: str) -> NDArray[np.uint32]:
        """Return the n-gram hashes of one word, without the array setup cost of `hash_words`."""
        hashes = _hash_word_ngrams(word, self.min_n, self.max_n)
        if self.jamo and (decomposed := word.translate(_JamoTable())) != word:
            return np.concatenate([hashes, _hash_word_ngrams(decomposed, *self.jamo)])
        return hashes


def _hash_word_ngrams(word: str, min_n: int, max_n: int) -> NDArray[np.uint32]:
    """Return the n-gram hashes of `word`, in the order of `_hash_batch_ngrams`.

    One Python integer serves as a SIMD register: its 64-bit lane i hashes the bytes from offset i.
    """
    data = _encode_with_boundaries(word)
    max_bytes, ones, indices = _plan_word_hashing(data.translate(_IS_LEADING_BYTE), min_n, max_n)
    values = int.from_bytes(b"".join([_SIGN_EXTENDED_BYTES[byte] for byte in data]), "little")
    state, mask, states = _FNV_BASIS * ones, 0xFFFFFFFF * ones, []
    for _ in range(max_bytes):
        state = (state ^ values) * _FNV_PRIME & mask
        states.append(state.to_bytes(8 * len(data), "little"))
        values >>= 64
    return np.frombuffer(b"".join(states), "<u4")[indices]


@functools.lru_cache(1024)
def _plan_word_hashing(
    is_leading: bytes, min_n: int, max_n: int
) -> tuple[int, int, NDArray[np.int64]]:
    """Return what `_hash_word_ngrams` needs for words whose UTF-8 leading bytes are `is_leading`.

    That is the longest n-gram's size in bytes, an integer with 1 in each lane, and the index of
    each n-gram's hash in the concatenated states.
    """
    bounds = [offset for offset, flag in enumerate(is_leading + b"\1") if flag]
    spans = [(a, b) for i, a in enumerate(bounds) for b in bounds[i + min_n : i + max_n + 1]]
    spans = spans[1:-1] if min_n == 1 else spans  # fastText omits the unigrams < and >
    indices = np.array([2 * ((b - a - 1) * len(is_leading) + a) for a, b in spans], np.int64)
    ones = (1 << 64 * len(is_leading)) // (2**64 - 1)
    return max((b - a for a, b in spans), default=0), ones, indices


def _encode_with_boundaries(word: str) -> bytes:
    """Return `<word>` as UTF-8, or nothing for fastText's end-of-line token `</s>`."""
    return b"" if word == "</s>" else b"<%s>" % word.encode(errors="surrogateescape")


def _hash_batch_ngrams(
    words: Sequence[str], min_n: int, max_n: int
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return each n-gram's word index and hash, in fastText's order: by start, then by length.

    The hash is FNV-1a over sign-extended UTF-8 bytes. Each step extends every n-gram by one
    character.
    """
    encoded = [*map(_encode_with_boundaries, words)]
    data = np.frombuffer(b"".join(encoded), np.int8)
    char_starts = np.flatnonzero(data >= -64)  # not a continuation byte
    char_count = len(char_starts)
    char_sizes, values = np.diff(char_starts, append=len(data)), data.astype(np.uint32)
    word_offsets = np.searchsorted(char_starts, np.cumsum([0, *map(len, encoded)]))
    word_ids = np.repeat(np.arange(len(words)), np.diff(word_offsets))
    positions = np.arange(char_count)
    remaining = word_offsets[word_ids + 1] - positions  # characters up to the end of the word
    state = np.full(char_count, _FNV_BASIS, np.uint32)
    lengths = np.arange(min_n, max_n + 1)
    hashes = np.zeros((char_count, len(lengths)), np.uint32)
    for length in range(1, min(max_n, char_count) + 1):
        starts, sizes = char_starts[length - 1 :], char_sizes[length - 1 :]
        state = (state[: len(starts)] ^ values[starts]) * _FNV_PRIME
        for byte in range(1, sizes.max()):
            longer = np.flatnonzero(sizes > byte)
            state[longer] = (state[longer] ^ values[starts[longer] + byte]) * _FNV_PRIME
        if length >= min_n:
            hashes[: len(state), length - min_n] = state
    is_valid = lengths <= remaining[:, None]
    if min_n == 1:  # fastText omits the unigrams < and >
        is_valid[:, 0] &= (remaining > 1) & (positions > word_offsets[word_ids])
    return np.repeat(word_ids, is_valid.sum(1)), hashes[is_valid]
