"""Removal of HTML and URLs from documents."""

import html
import re

import pyarrow as pa
import pyarrow.compute as pc

from lexmill.numerics.types import BoolArray
from lexmill.pipelines.readers.html_text import extract_html_text

_ELEMENTS = (
    "a|abbr|article|aside|b|blockquote|body|br|button|center|cite|code|dd|div|dl|dt|em|figure|font"
    "|footer|form|h[1-6]|head|header|hr|html|i|iframe|img|input|label|li|link|main|meta|nav"
    "|noscript|ol|option|p|pre|s|script|section|select|small|span|strong|style|sub|sup|svg|table"
    "|tbody|td|th|thead|title|tr|u|ul"
)
# An attribute needs a value, so that the comparisons in "a<b and c>d" are not a tag.
_KNOWN_TAG = rf"(?i)</?(?:{_ELEMENTS})(?:\s[^<>]*=[^<>]*|\s*/?)>|<!--|<!doctype html"
_ENTITY = r"&(?:[a-zA-Z]{2,8}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
_ENTITY_PATTERN = re.compile(_ENTITY)
_LITERAL_BRACKET = re.compile(r"<(?![!?]|/?[a-zA-Z][\w:-]*+(?:\s*+/?>|\s[^<>=]*+=[^<>]*+>))")
# Other scripts end a URL, because Chinese, Korean and Thai text follows one without a space.
_URL_CHARACTER = r"[!#-;=?-~\p{Latin}\p{Greek}\p{Cyrillic}]"
_URL_END = r"[0-9/#=&_+\-\p{Latin}\p{Greek}\p{Cyrillic}]"  # not a sentence's punctuation
_URL = rf"\b(?i:https?://|ftp://|www\.){_URL_CHARACTER}*{_URL_END}"


def strip_html(texts: pa.Array) -> tuple[pa.Array, BoolArray]:
    """Return `texts` without tags and entities, and a mask of those that changed."""
    has_tags = pc.match_substring_regex(texts, _KNOWN_TAG)
    mask = pc.or_(has_tags, pc.match_substring_regex(texts, _ENTITY))
    pairs = zip(texts.filter(mask).to_pylist(), has_tags.filter(mask).to_pylist(), strict=True)
    stripped = [
        (_extract_text(text) if is_html else _decode_entities(text)) for text, is_html in pairs
    ]
    result = pc.replace_with_mask(texts, mask, pa.array(stripped, pa.string()))
    return result, pc.not_equal(result, texts).to_numpy(zero_copy_only=False)


def strip_urls(texts: pa.Array) -> tuple[pa.Array, BoolArray]:
    """Return `texts` without URLs, and a mask of those that changed."""
    result = pc.replace_substring_regex(texts, _URL, "")
    return result, pc.not_equal(result, texts).to_numpy(zero_copy_only=False)


def _extract_text(text: str) -> str:
    """Return the visible text. Only in a text that is all HTML are line breaks mere spaces."""
    if not (text.startswith("<") and text.endswith(">")):
        text = _LITERAL_BRACKET.sub("&lt;", text).replace("\n", "<br>")
    return extract_html_text(text)


def _decode_entities(text: str) -> str:
    # `html.unescape` alone also decodes "&copy" without a semicolon, as in "?a=1&copy=2".
    return _ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), text)
