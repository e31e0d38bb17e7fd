"""Conversion of HTML to plain text, with Resiliparse, which is imported on first use."""

import functools
import re
from collections import Counter
from html import unescape

_ENTITY = re.compile(rb"&#?\w{1,32};")
_MAX_UNCHECKED_TAGS = 4096
_TAG = re.compile(r"<(/?)([a-zA-Z][^\s/<>]*+)[^<>]*+>")
# Raw text, void elements and those with an optional end tag do not nest directly in themselves.
_NON_NESTING_TAG = re.compile(
    "script|style|area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr"
    "|dd|dt|li|option|p|td|th|tr"
)
_FORMATTING_TAG = re.compile("a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u")
# A list indents every line inside it, and open formatting elements are copied into every block.
_MAX_DEPTHS = {"list": 16, "formatting": 8, "other": 512}


def extract_html_text(html: str) -> str:
    """Return the visible text of a page or fragment, with one line for each block element.

    Entities are decoded. Scripts, styles, comments, attributes and the head are dropped. Line
    breaks in `html` are spaces, as in a browser, so do not pass plain text.
    """
    from resiliparse.extract.html2text import extract_plain_text

    if html.count("<") > _MAX_UNCHECKED_TAGS:
        html = _limit_depth(html)
    return extract_plain_text(html, list_bullets=False, alt_texts=False)


def decode_page(data: bytes, encoding: str) -> str:
    """Decode `data` as `encoding` or, if that fails, as it declares or as its bytes suggest."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    detected = detect_encoding(data, from_html_meta=True) or encoding
    return bytes_to_str(data, encoding, "replace", fallback_encodings=(detected,))


def decode_entities(text: bytes) -> bytes:
    """Decode the entities in UTF-8 `text`. As in wikitext, each must end in a semicolon."""
    return _ENTITY.sub(lambda entity: _decode_entity(entity[0]), text)


@functools.lru_cache(4096)
def _decode_entity(entity: bytes) -> bytes:
    return unescape(entity.decode()).encode()


def _limit_depth(html: str) -> str:
    """Remove start tags that are nested beyond `_MAX_DEPTHS`: parsing takes O(tags * depth)."""
    open_counts, depths = Counter[str](), Counter[str]()

    def replace_tag(tag: re.Match[str]) -> str:
        name, step = tag[2].lower(), -1 if tag[1] else 1
        if _NON_NESTING_TAG.fullmatch(name) or open_counts[name] + step < 0:
            return tag[0]
        kind = "list" if name in ("ul", "ol") else "other"
        kind = "formatting" if _FORMATTING_TAG.fullmatch(name) else kind
        if depths[kind] + step > _MAX_DEPTHS[kind]:
            return "" if kind == "formatting" else " "
        open_counts[name] += step
        depths[kind] += step
        return tag[0]

    return _TAG.sub(replace_tag, html)
