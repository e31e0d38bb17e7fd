"""Recognition of markup from the start of a file whose name selects plain text."""

import re

from lexmill.errors import InputError
from lexmill.pipelines.readers.base import Reader
from lexmill.pipelines.readers.html import HTML_READER
from lexmill.pipelines.readers.mediawiki import MEDIAWIKI_READER
from lexmill.pipelines.readers.warc import WARC_READER
from lexmill.pipelines.readers.wikiextractor import WIKIEXTRACTOR_READER

_PROLOG = r"(?:\s|<\?xml[^>]*+>|<!--.*?-->)*+"
_SIGNATURES = [
    (r"\s*+WARC/\d\.\d+\r?\n", WARC_READER),
    (r'\s*+<doc id="[^"]*+"(?: revid="\d*+")? url=', WIKIEXTRACTOR_READER),
    (r'\s*+\{"id": "\d++", "revid": "\d*+", "url": ', WIKIEXTRACTOR_READER),
    (r'\s*+\{[^\n]*?"url": "[^"?]*+\?curid=\d', WIKIEXTRACTOR_READER),
    (rf"{_PROLOG}<(?:!DOCTYPE\s++)?mediawiki[\s>]", MEDIAWIKI_READER),
    (rf"{_PROLOG}<(?:!DOCTYPE\s++html|html|head|body|meta)[\s>]", HTML_READER),
]
_SIGNATURE = re.compile("|".join(f"({pattern})" for pattern, _ in _SIGNATURES), re.I | re.DOTALL)
_DECLARATION = re.compile(r"\s*+<(?:\?xml|!DOCTYPE)\s", re.IGNORECASE)
# Language-model corpora are plain text with the tokens <s>, </s> and <unk>.
_END_TAG = re.compile(r"</(?!s>)[a-zA-Z][\w:.-]*+>")
# Text that was extracted from markup may begin with a leftover tag, but rarely with two.
_OPENING_TAGS = re.compile(r"(?:\s*+<(?!s>|unk>)[a-zA-Z][^<>]*+>){2}|\s*+<(?:p|doc)[\s>]")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*+>")
_MIN_END_TAGS, _MIN_TAG_FRACTION = 3, 0.2


def find_markup_reader(sample: str) -> Reader | None:
    """Return the reader whose signature begins `sample`, the start of a file, or else None."""
    match = _SIGNATURE.match(sample.removeprefix("\ufeff"))
    return _SIGNATURES[(match.lastindex or 1) - 1][1] if match else None


def reject_unknown_markup(file_name: str, sample: str) -> None:
    """Raise `InputError` if `sample` is XML or HTML, whose tags would become words."""
    if "<" in sample and _is_markup(sample.removeprefix("\ufeff")):
        raise InputError(
            f"{file_name} looks like XML or HTML of an unknown kind; set corpus.format to html to"
            " read the text between its tags as one document, or to text to read the tags as words"
        )


def _is_markup(sample: str) -> bool:
    end_tag_count = len(_END_TAG.findall(sample))
    if _DECLARATION.match(sample) or (end_tag_count and _OPENING_TAGS.match(sample)):
        return True
    tag_length = sum(map(len, _TAG.findall(sample)))
    return end_tag_count >= _MIN_END_TAGS and tag_length > _MIN_TAG_FRACTION * len(sample)
