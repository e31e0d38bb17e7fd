"""Selection of a text file's encoding."""

import codecs

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}


def select_encoding(head: bytes, declared: str | None = None) -> str:
    """Return `declared`, or else the encoding of the byte order mark in `head`, or else UTF-8."""
    matches = (name for name, marks in _BYTE_ORDER_MARKS.items() if head.startswith(marks))
    return declared or next(matches, "utf-8")
