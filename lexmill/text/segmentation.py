"""Word segmentation of the scripts that have no spaces between words, with ICU's dictionaries."""

import functools
import re

UNSPACED_CHARACTERS = (
    "\u0e01-\u0e3a\u0e40-\u0e4e"  # Thai
    "\u0e81-\u0ece\u0edc-\u0edf"  # Lao
    "\u1000-\u103f\u1050-\u108f\u109a-\u109d"  # Myanmar
    "\u1780-\u17d3\u17d7\u17dc\u17dd"  # Khmer
    "\u3041-\u309a\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # kana
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
"""The body of a regular expression's character class: letters and marks, but no digits."""
_EXTENDING_CHARACTERS = "\u0300-\u036f\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef"
# ICU selects a dictionary by the first character that needs one, and keeps that choice. A run
# that starts with ー, which has no script, would be segmented only after other Japanese text.
_DICTIONARY_PRIMER = "中文 ไทย ລາວ ខ្មែរ မြန်မာ"


def has_unspaced_script(text: str) -> bool:
    """Return whether `text` has a character that `segment_texts` passes to ICU."""
    return not text.isascii() and _compile_run_pattern().search(text) is not None


def segment_texts(texts: list[str]) -> list[str]:
    """Return `texts` with spaces around each word of an unspaced script. No text may contain LF.

    ICU sees each run of such characters alone, so the context of a run cannot change its words.
    """
    if not has_unspaced_script(joined := "\n".join(texts)):
        return texts
    from icu4py.breakers import WordBreaker

    parts = _compile_run_pattern().split(joined)
    runs = "\n".join([_DICTIONARY_PRIMER, *parts[1::2], ""])
    parts[1::2] = " ".join(WordBreaker(runs, "")).split("\n")[1:-1]
    return "".join(parts).split("\n")


@functools.cache
def _compile_run_pattern() -> re.Pattern[str]:
    """Compiled on first use, because the large character classes take milliseconds."""
    return re.compile(f"([{UNSPACED_CHARACTERS}][{UNSPACED_CHARACTERS}{_EXTENDING_CHARACTERS}]*)")
