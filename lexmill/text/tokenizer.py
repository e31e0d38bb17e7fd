"""The tokenizer: one set of rules for corpora, queries and benchmark words.

Text is split first and each token is normalized afterwards. That equals normalizing first,
and lets the corpus scanner normalize each distinct token once.
"""

import functools
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, Literal

from lexmill.text.korean import segment_morphemes
from lexmill.text.pattern import find_matches
from lexmill.text.phrases import PHRASE_DELIMITER, Phrases
from lexmill.text.segmentation import has_unspaced_script, segment_texts
from lexmill.text.user_dictionary import UserDictionary

# The bit flags that `Tokenizer.classify_character` returns.
STARTS_TOKEN = 1
CONTINUES_TOKEN = 2
NEEDS_NORMALIZATION = 4  # may change when its token is normalized
IS_LINE_BREAK = 8
IS_WHITESPACE = 16  # a line of only these characters is blank
NEEDS_SEGMENTATION = 32  # of a script that has no spaces between words

_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_ZERO_WIDTH_JOINERS = "\u200c\u200d"  # part of the spelling inside Persian and Indic words
_INVISIBLE = re.compile("[\u00ad\u2060]")  # soft hyphen and word joiner: typesetting, not spelling


@dataclass(frozen=True)
class Tokenizer:
    """Splits text into normalized tokens, according to `kind`.

    `words`: runs of letters, digits and `_`, with their combining marks. `whitespace`: runs of
    non-whitespace characters. `kiwi`: as `words`, after Korean morpheme segmentation. The
    fields are the `tokenizer` settings. Each default is what a manifest without that key means.
    """

    kind: Literal["words", "whitespace", "kiwi"] = "words"
    lowercase: bool = True
    segment: bool = False
    pattern: str | None = None
    stop_words: Sequence[str] = field(default=(), hash=False, repr=False)
    user_dictionary: Sequence[str] = field(default=(), hash=False, repr=False)
    parts_of_speech: Sequence[str] = ()
    phrases: Phrases | None = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("stop_words", "user_dictionary", "parts_of_speech"):  # JSON gives lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def is_character_based(self) -> bool:
        """Whether the compiled scanner can apply these rules. Otherwise, use `tokenize_lines`."""
        return not (self.kind == "kiwi" or self.pattern or self.user_dictionary)

    def classify_character(self, char: str) -> int:
        """Return the bit flags of `char`, such as `STARTS_TOKEN`; 0 for a separating symbol."""
        if char in _LINE_BREAKS:
            return IS_LINE_BREAK | IS_WHITESPACE
        if char.isspace() or char in "\0\ufeff":
            return IS_WHITESPACE
        category = unicodedata.category(char)
        is_mark = category[0] == "M"
        if self.kind == "whitespace" or category[0] in "LN" or char == "_":
            # Conjoining jamo, and a few letters beyond the basic plane, compose as marks do.
            may_compose = is_mark or "\u1100" <= char <= "\u11ff" or char > "\uffff"
            may_change = may_compose or self.normalize_token(char) != char
            flags = STARTS_TOKEN | CONTINUES_TOKEN | NEEDS_NORMALIZATION * may_change
            return flags | NEEDS_SEGMENTATION * self.needs_segmentation(char)
        if is_mark or char in _ZERO_WIDTH_JOINERS or _INVISIBLE.match(char):
            flags = CONTINUES_TOKEN | NEEDS_NORMALIZATION
            return flags | NEEDS_SEGMENTATION * self.needs_segmentation(char)
        return 0

    def normalize_token(self, token: str) -> str:
        """Return the vocabulary form of `token`: NFC, and lower case if `lowercase`."""
        if self.kind != "whitespace" and not token.isascii():
            token = _INVISIBLE.sub("", token).rstrip(_ZERO_WIDTH_JOINERS)
        return unicodedata.normalize("NFC", token.lower() if self.lowercase else token)

    def needs_segmentation(self, text: str) -> bool:
        """Return whether `text` has a script that this tokenizer segments with ICU."""
        return self.segment and self.kind != "whitespace" and has_unspaced_script(text)

    def is_stop_word(self, token: str) -> bool:
        """Return whether the normalized `token` is in `stop_words`, in any letter case."""
        return token.lower() in self._stop_word_set

    def tokenize(self, text: str) -> list[str]:
        """Return the normalized tokens of `text`, with phrases joined."""
        if self.kind != "kiwi":
            return self.split_text(text)
        lines = text.splitlines()
        return self._join_lines(lines, self.tokenize_lines(lines))

    def tokenize_lines(self, lines: list[str], thread_count: int = 1) -> list[list[str]]:
        """Return the tokens of each of `lines`, without joining phrases."""
        if self.kind == "kiwi":
            options = tuple(self.user_dictionary), tuple(self.parts_of_speech)
            lines = segment_morphemes(lines, thread_count, *options)
        return self._split_lines(lines)

    def tokenize_query(self, text: str, vocabulary: Container[Any]) -> list[str]:
        """Tokenize `text`, but do not segment it if it is a single word of `vocabulary`.

        Without its sentence, Kiwi or ICU may split a word of the corpus into several others.
        """
        is_segmented = self.kind == "kiwi" or self.needs_segmentation(text)
        if is_segmented and (word := self.normalize_word(text)) in vocabulary:
            return [word]
        return self.tokenize(text)

    def normalize_word(self, word: str) -> str:
        """Normalize a query word's case and Unicode form, and keep its symbols: `C++` is `c++`.

        Words separated by whitespace give their learned phrase, or "" if they form none. Words
        that ICU separates give their learned phrase too, and otherwise remain one word.
        """
        tokens = [self.normalize_token(token) for token in word.replace("\ufeff", " ").split()]
        if len(tokens) < 2 and not (self.phrases and self.needs_segmentation(word)):
            return "".join(tokens)
        kept_characters = "".join(self._remove_stop_words(tokens)).replace(PHRASE_DELIMITER, "")
        phrases = self.split_text(word)
        if len(phrases) == 1 and phrases[0].replace(PHRASE_DELIMITER, "") == kept_characters:
            return phrases[0]
        return tokens[0] if len(tokens) == 1 else ""

    def split_text(self, text: str) -> list[str]:
        """Return the tokens of `text` as `tokenize` does, but without morpheme segmentation."""
        if self.phrases or self.pattern or self.user_dictionary:
            lines = text.splitlines()
            return self._join_lines(lines, self._split_lines(lines))
        return self._split_line(text)

    def _join_lines(self, lines: list[str], line_tokens: list[list[str]]) -> list[str]:
        """Concatenate the tokens of `lines`, with phrases joined."""
        if self.phrases:
            return self.phrases.join_phrases(lines, line_tokens)
        return [token for tokens in line_tokens for token in tokens]

    def _split_line(self, line: str) -> list[str]:
        """Return the tokens of `line` by the scanner's rules: no pattern and no dictionary."""
        tokens = self._split_words(line)
        if self.needs_segmentation(line):
            tokens = self._split_words(*segment_texts([" ".join(tokens)]))
        return self._remove_stop_words(tokens)

    def _split_lines(self, lines: list[str]) -> list[list[str]]:
        """Apply, in this order, the dictionary, ICU, the pattern and the stop words to `lines`."""
        if not (self.pattern or self.user_dictionary):
            return list(map(self._split_line, lines))
        # The parts of a line alternate: text to split, a dictionary word, text to split.
        line_parts = [self._dictionary.split_text(self.normalize_token(line)) for line in lines]
        texts = [text for parts in line_parts for text in parts[::2]]
        if self.segment:
            texts = segment_texts(texts)
        text_tokens: Iterator[list[str]]
        if self.pattern:
            text_tokens = find_matches(self.pattern, texts, ignore_case=self.lowercase)
        else:
            text_tokens = map(self._split_words, texts)
        line_tokens = []
        for parts in line_parts:
            tokens = next(text_tokens)
            for word in parts[1::2]:
                tokens += [word, *next(text_tokens)]
            line_tokens.append(self._remove_stop_words(tokens))
        return line_tokens

    def _remove_stop_words(self, tokens: list[str]) -> list[str]:
        return list(filterfalse(self.is_stop_word, tokens)) if self.stop_words else tokens

    def _split_words(self, text: str) -> list[str]:
        """Return the normalized tokens of `text`, without joining phrases."""
        spaced = text.translate(self._separator_table)
        if spaced.isascii() or spaced.replace(" ", "").isalnum():  # no marks, and no joiners
            return self.normalize_token(spaced).split()
        continuation_characters = "".join(self._separator_table.continuation_characters)
        tokens = (token.lstrip(continuation_characters) for token in spaced.split())
        return [self.normalize_token(token) for token in tokens if token]

    @functools.cached_property
    def _stop_word_set(self) -> frozenset[str]:
        return frozenset(self.normalize_token(word).lower() for word in self.stop_words)

    @functools.cached_property
    def _dictionary(self) -> UserDictionary:
        words = (entry.partition("\t")[0] for entry in self.user_dictionary)
        return UserDictionary(map(self.normalize_token, words))

    @functools.cached_property
    def _separator_table(self) -> "_SeparatorTable":
        return _SeparatorTable(self)


class _SeparatorTable(dict[int, int]):
    """A lazily filled `str.translate` table that maps each non-token character to a space."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.classify_character = Tokenizer(tokenizer.kind, tokenizer.lowercase).classify_character
        self.continuation_characters: list[str] = []  # those seen so far that cannot start a token

    def __missing__(self, code_point: int) -> int:
        flags = self.classify_character(chr(code_point))
        if flags & (STARTS_TOKEN | CONTINUES_TOKEN) == CONTINUES_TOKEN:
            self.continuation_characters.append(chr(code_point))
        return self.setdefault(code_point, code_point if flags & CONTINUES_TOKEN else ord(" "))
