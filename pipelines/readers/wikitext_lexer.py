"""Numba functions that recognise one wikitext construct at an offset in UTF-8 `text`."""

import numpy as np
import numpy.typing as npt

from lexmill.jit import inline_function, kernel
from lexmill.numerics.types import Int64Array

type ByteArray = npt.NDArray[np.uint8]

_MAX_NAME_BYTES = 24

LF, SPACE, TAB, BANG, HASH, QUOTE, STAR, HYPHEN, DOT, SLASH = b"\n \t!#'*-./"
COLON, SEMICOLON, LESS, EQUALS, GREATER, UNDERSCORE, PIPE, DOUBLE_QUOTE = b':;<=>_|"'
OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE = b"[]{}"


@kernel
def hash_name(text: ByteArray, start: int, stop: int) -> int:
    """Return a hash of `text[start:stop]` that ignores ASCII letter case, spaces and `_`."""
    value = 0
    for index in range(start, stop):
        if text[index] != SPACE and text[index] != UNDERSCORE:
            value = (value * 251 + (int(text[index]) | 32)) & ((1 << 55) - 1)
    return value


@inline_function
def find_name(hashes: Int64Array, text: ByteArray, start: int, stop: int) -> int:
    """Return the index in `hashes` of the name `text[start:stop]`, or -1."""
    value = hash_name(text, start, stop)
    for index in range(len(hashes)):
        if hashes[index] == value:
            return index
    return -1


@inline_function
def get_byte(text: ByteArray, index: int) -> int:
    """Return `text[index]`, or 0 past the end."""
    return int(text[index]) if index < len(text) else 0


@inline_function
def is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122


@inline_function
def skip_letters(text: ByteArray, start: int) -> int:
    """Return the end of the ASCII letters at `start`, of which at most a name's length count."""
    stop = start
    while stop - start < _MAX_NAME_BYTES and is_letter(get_byte(text, stop)):
        stop += 1
    return stop


@inline_function
def skip_comment(text: ByteArray, start: int) -> int:
    """Return the index after the next `-->`. An unclosed comment hides the rest of the page."""
    for index in range(start + 2, len(text)):
        if text[index] == GREATER and text[index - 1] == HYPHEN and text[index - 2] == HYPHEN:
            return index + 1
    return len(text)


@inline_function
def find_tag_end(text: ByteArray, name_stop: int) -> int:
    """Return the index after the `>` of a tag, or -1 if this is prose such as `a<b and c>d`."""
    has_words = has_value = False
    for index in range(name_stop, len(text)):
        byte = text[index]
        if byte == GREATER:
            return index + 1 if has_value or not has_words or text[index - 1] == SLASH else -1
        if byte == LESS:
            break
        has_value |= byte == EQUALS
        has_words |= is_letter(byte)
    return -1


@inline_function
def find_end_tag(text: ByteArray, start: int, name_hash: int) -> int:
    """Return the index after the next end tag with the given name, or -1."""
    for index in range(start, len(text) - 1):
        if text[index] == LESS and text[index + 1] == SLASH:
            name_stop = skip_letters(text, index + 2)
            if hash_name(text, index + 2, name_stop) == name_hash:
                return max(find_tag_end(text, name_stop), name_stop)
    return -1


@inline_function
def scan_link_target(
    text: ByteArray, start: int, hidden_namespaces: Int64Array, media_suffixes: Int64Array
) -> tuple[int, bool]:
    """Return where the label of the link with a target at `start` begins, and if it is hidden."""
    stop, colon, dot, has_language_prefix = start, -1, start, True
    while True:
        byte = get_byte(text, stop)
        if byte in (0, LF, PIPE, OPEN_BRACKET, CLOSE_BRACKET):
            break
        if byte == DOT:
            dot = stop
        if colon < 0 and byte == COLON:
            colon = stop
        elif colon < 0:
            has_language_prefix &= 97 <= byte <= 122 or byte == HYPHEN
        stop += 1
    is_hidden = colon > start and (
        find_name(hidden_namespaces, text, start, colon) >= 0
        or (has_language_prefix and byte != PIPE)
        # A dump does not list the aliases of its file namespace.
        or (dot > colon and find_name(media_suffixes, text, dot + 1, stop) >= 0)
    )
    return stop + 1 if byte == PIPE else start + (colon == start), is_hidden


@inline_function
def skip_url(text: ByteArray, start: int) -> int:
    """Return the end of the URL at `start`, or `start` if there is none."""
    index = skip_letters(text, start)
    index += index > start and get_byte(text, index) == COLON
    if get_byte(text, index) != SLASH or get_byte(text, index + 1) != SLASH:
        return start
    while get_byte(text, index) > SPACE:
        if get_byte(text, index) in (OPEN_BRACKET, CLOSE_BRACKET, DOUBLE_QUOTE, LESS):
            break
        index += 1
    return index


@inline_function
def skip_switch(text: ByteArray, start: int) -> int:
    """Return the end of a switch such as `__TOC__` whose second `_` is at `start`, or `start`."""
    stop = start + 1
    while 65 <= get_byte(text, stop) <= 90 or get_byte(text, stop) > 127:
        stop += 1
    is_switch = stop > start + 1 and text[start] == UNDERSCORE
    is_switch &= get_byte(text, stop) == UNDERSCORE and get_byte(text, stop + 1) == UNDERSCORE
    return stop + 2 if is_switch else start
