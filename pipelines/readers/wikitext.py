"""Conversion of wikitext to plain text, in three passes that each take linear time.

1. Comments, templates and tags are removed, as MediaWiki's preprocessor handles those first.
2. Links are replaced by their labels; URLs, emphasis and behaviour switches are removed.
3. Tables, and the markers of headings and lists, are removed.

Each pass compacts the buffer in place, and returns its new length. A nested construct pushes
its output offset on a stack, and closing it truncates the output there. An unclosed construct
therefore loses no text after it. Only ASCII is compared, so UTF-8 stays valid.
"""

import functools

import numpy as np
import numpy.typing as npt

from lexmill.jit import kernel
from lexmill.numerics.types import Int64Array
from lexmill.pipelines.readers.html_text import decode_entities
from lexmill.pipelines.readers.wikitext_lexer import (
    BANG,
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COLON,
    EQUALS,
    HASH,
    HYPHEN,
    LESS,
    LF,
    OPEN_BRACE,
    OPEN_BRACKET,
    PIPE,
    QUOTE,
    SEMICOLON,
    SLASH,
    SPACE,
    STAR,
    TAB,
    UNDERSCORE,
    ByteArray,
    find_end_tag,
    find_name,
    find_tag_end,
    get_byte,
    hash_name,
    is_letter,
    scan_link_target,
    skip_comment,
    skip_letters,
    skip_switch,
    skip_url,
)

_HIDDEN_TAGS = """
ref references math chem ce gallery imagemap timeline score hiero graph mapframe maplink table
syntaxhighlight source pre templatedata includeonly inputbox categorytree indicator style script
"""
_INLINE_TAGS = "b i u s em strong span small big font abbr tt code var nowiki"
_MEDIA_SUFFIXES = "jpg jpeg png svg gif tif tiff webp ogg ogv oga webm pdf"
_CANONICAL_NAMESPACES = "file image media category"
_MAX_DEPTH = 256


class WikitextStripper:
    """Converts the pages of one wiki, whose namespaces have local names."""

    def __init__(self) -> None:
        self._hidden_namespaces = _hash_names(*_CANONICAL_NAMESPACES.split())

    def hide_namespace(self, name: str) -> None:
        """Drop links into the namespace `name`, which embed a file or assign a category."""
        hashes = np.append(self._hidden_namespaces, _hash_names(name, name.lower()))
        self._hidden_namespaces = hashes[:_MAX_DEPTH]

    def strip_markup(self, wikitext: bytes) -> bytes:
        """Return the prose of UTF-8 `wikitext`, with one line per paragraph, heading or item."""
        hidden_tags, inline_tags, media_suffixes = _get_name_tables()
        text, stack = np.frombuffer(bytearray(wikitext), np.uint8), np.empty(_MAX_DEPTH, np.int64)
        is_unclosed = np.zeros(len(hidden_tags), np.bool_)
        length = _remove_templates_and_tags(text, stack, hidden_tags, inline_tags, is_unclosed)
        length = _replace_links(text[:length], stack, self._hidden_namespaces, media_suffixes)
        length = _remove_line_markup(text[:length], stack)
        return decode_entities(text[:length].tobytes())


@functools.cache
def _get_name_tables() -> tuple[Int64Array, ...]:
    tables = _HIDDEN_TAGS, _INLINE_TAGS, _MEDIA_SUFFIXES
    return tuple(_hash_names(*names.split()) for names in tables)


def _hash_names(*names: str) -> Int64Array:
    arrays = (np.frombuffer(bytearray(name.encode()), np.uint8) for name in names)
    return np.array([hash_name(array, 0, len(array)) for array in arrays], np.int64)


@kernel
def _remove_templates_and_tags(
    text: ByteArray,
    stack: Int64Array,
    hidden_tags: Int64Array,
    inline_tags: Int64Array,
    is_unclosed: npt.NDArray[np.bool_],
) -> int:
    """Run pass 1. `is_unclosed` marks the `hidden_tags` whose end tag is known to be absent."""
    index = length = depth = 0
    while index < len(text):
        byte, following = text[index], get_byte(text, index + 1)
        index += 1
        if byte == OPEN_BRACE and following == OPEN_BRACE:
            if depth < len(stack):
                stack[depth] = length
            index, depth, byte = index + 1, depth + 1, SPACE
        elif byte == CLOSE_BRACE and following == CLOSE_BRACE and depth:
            index, depth, byte = index + 1, depth - 1, SPACE
            length = stack[depth] if depth < len(stack) else length
        elif byte == LESS and following == BANG:
            if get_byte(text, index + 1) == HYPHEN and get_byte(text, index + 2) == HYPHEN:
                index = skip_comment(text, index + 3)
                continue
        elif byte == LESS:
            name_start = index + (following == SLASH)
            name_stop = skip_letters(text, name_start)
            tag_stop = find_tag_end(text, name_stop) if name_stop > name_start else -1
            if tag_stop >= 0:
                index, byte = tag_stop, SPACE
                if find_name(inline_tags, text, name_start, name_stop) >= 0:
                    continue
                tag = find_name(hidden_tags, text, name_start, name_stop)
                has_content = following != SLASH and text[tag_stop - 2] != SLASH
                if tag >= 0 and has_content and not is_unclosed[tag]:
                    element_stop = find_end_tag(text, tag_stop, hidden_tags[tag])
                    index, is_unclosed[tag] = max(element_stop, tag_stop), element_stop < 0
        text[length] = byte
        length += 1
    return length


@kernel
def _replace_links(
    text: ByteArray, stack: Int64Array, hidden_namespaces: Int64Array, media_suffixes: Int64Array
) -> int:
    """Run pass 2. The stack holds the output offset of a hidden link, and -1 for another."""
    index = length = depth = link_start = 0
    is_in_external_link = False
    while index < len(text):
        byte, following = text[index], get_byte(text, index + 1)
        index += 1
        if byte == OPEN_BRACKET and following == OPEN_BRACKET:
            index, is_hidden = scan_link_target(text, index + 1, hidden_namespaces, media_suffixes)
            if depth < len(stack):
                stack[depth] = length if is_hidden else -1
            depth, link_start = depth + 1, length
        elif byte == OPEN_BRACKET and skip_url(text, index) > index:
            index, is_in_external_link = skip_url(text, index), True
        elif byte == CLOSE_BRACKET and is_in_external_link:
            is_in_external_link = False
        elif byte == CLOSE_BRACKET and following == CLOSE_BRACKET and depth:
            index, depth = index + 1, depth - 1
            if depth < len(stack) and stack[depth] >= 0:
                length = link_start = stack[depth]
        elif byte == QUOTE and following == QUOTE:
            while get_byte(text, index) == QUOTE:
                index += 1
        elif byte == COLON and following == SLASH and get_byte(text, index + 1) == SLASH:
            index = skip_url(text, index)
            while length > link_start and is_letter(text[length - 1]):  # the scheme
                length -= 1
        elif byte == UNDERSCORE and skip_switch(text, index) > index:
            index = skip_switch(text, index)
        else:
            is_in_external_link &= byte != LF
            text[length] = byte
            length += 1
    return length


@kernel
def _remove_line_markup(text: ByteArray, stack: Int64Array) -> int:
    """Run pass 3."""
    start = length = depth = 0
    while start < len(text):
        while get_byte(text, start) in (SPACE, TAB, COLON, SEMICOLON, STAR, HASH):
            start += 1
        first, second, stop = get_byte(text, start), get_byte(text, start + 1), start
        while stop < len(text) and text[stop] != LF:
            stop += 1
        line_stop = stop
        if first == OPEN_BRACE and second == PIPE:
            if depth < len(stack):
                stack[depth] = length
            depth, stop = depth + 1, start
        elif first == PIPE and second == CLOSE_BRACE and depth:
            depth, start = depth - 1, start + 2
            length = stack[depth] if depth < len(stack) else length
        elif first in (PIPE, BANG):  # a template may have opened or closed the row's table
            stop = start
        elif first == EQUALS:
            depth = 0  # so that an unclosed table cannot hide the sections after it
            while start < stop and get_byte(text, start) in (EQUALS, SPACE):
                start += 1
            while start < stop and get_byte(text, stop - 1) in (EQUALS, SPACE):
                stop -= 1
        for index in range(start, stop):
            text[length] = text[index]
            length += 1
        if start < stop and line_stop < len(text):
            text[length] = LF
            length += 1
        start = line_stop + 1
    return length
