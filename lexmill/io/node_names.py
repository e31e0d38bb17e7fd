"""Normalization of taxonomy node names, shared by the edge list reader and by queries."""

import unicodedata


def normalize_name(name: str, lowercase: bool) -> str:
    """Return `name` in NFC with whitespace collapsed, and in lower case if `lowercase`."""
    return unicodedata.normalize("NFC", " ".join((name.lower() if lowercase else name).split()))
