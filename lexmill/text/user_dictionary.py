"""Finding the words of `tokenizer.user_dictionary` in text."""

import re
import unicodedata
from collections.abc import Iterable

from lexmill.text.segmentation import UNSPACED_CHARACTERS

_MAX_PREFILTER_WORDS = 200


class UserDictionary:
    """Finds the leftmost, longest words. In a script with spaces, only whole words match."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = frozenset(filter(None, words))
        self._prefixes = {word[:end] for word in self._words for end in range(1, len(word) + 1)}
        self._spaced_word_character = re.compile(rf"[^\W{UNSPACED_CHARACTERS}]")
        # `re` tries alternatives in turn, so a large dictionary is filtered by first character.
        if len(self._words) <= _MAX_PREFILTER_WORDS:
            prefilter = "|".join(map(re.escape, self._words))
        else:
            prefilter = f"[{re.escape(''.join({word[0] for word in self._words}))}]"
        self._prefilter = re.compile(prefilter)

    def split_text(self, text: str) -> list[str]:
        """Split `text` at the words, which get the odd indices of the result, as in `re.split`."""
        parts: list[str] = []
        previous_end = position = 0
        while self._words and (candidate := self._prefilter.search(text, position)):
            start = candidate.start()
            if end := self._find_word_end(text, start):
                parts += text[previous_end:start], text[start:end]
                previous_end = end
            position = end or start + 1
        return [*parts, text[previous_end:]]

    def _find_word_end(self, text: str, start: int) -> int:
        """Return the end of the longest word at `start`, or 0 if there is none."""
        longest_end, end = 0, start + 1
        while end <= len(text) and (prefix := text[start:end]) in self._prefixes:
            if prefix in self._words and self._is_boundary(text, end):
                longest_end = end
            end += 1
        return longest_end if longest_end and self._is_boundary(text, start) else 0

    def _is_boundary(self, text: str, index: int) -> bool:
        """Return whether a token may end before `text[index]`."""
        if index in (0, len(text)):
            return True
        if _is_mark(text[index]):
            return False
        is_word_character = self._spaced_word_character.match
        follows_word = is_word_character(text, index - 1) or _is_mark(text[index - 1])
        return not (follows_word and is_word_character(text, index))


def _is_mark(char: str) -> bool:
    return unicodedata.category(char)[0] == "M"
