import random
import sys
import unicodedata

import numpy as np
import pytest
import regex

from lexmill.pipelines.tokenization import interning
from lexmill.pipelines.tokenization.scanner import scan_text
from lexmill.text.tokenizer import Tokenizer

TOKENIZERS = [Tokenizer(kind, lower) for kind in ("words", "whitespace") for lower in (True, False)]
ALPHABET = [
    *"aAzZ09_ .,-'\t\n\n\r\0éÉßİıΣσςǅ학교물हिन्दीน้ำ中文😀𐐀ﬁÅ",
    *"\u0301\u0327\u0338\u1112\u1161\u11a8\u00a0\u3000\u2028\u200c\u200d\u00ad\ufeff\x85",
    "longerthaneight",
    "longerthaneighT",
    "longerthansixteenbytes",
]


def scan_lines(text, tokenizer, paragraphs=False):
    data = (text + "\n").encode()
    scanned = scan_text(data, np.array([len(data)]), tokenizer, paragraphs)
    words = scanned.words.to_pylist()
    assert len(set(words)) == len(words)
    return [[words[n] for n in ids] for ids in np.split(scanned.ids, scanned.line_offsets[1:])[:-1]]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("B2B in 2024, snake_case!", ["b2b", "in", "2024", "snake_case"]),
        ("물 한 잔", ["물", "한", "잔"]),
        ("हिन्दी भाषा น้ำ", ["हिन्दी", "भाषा", "น้ำ"]),
        ("CAFE\u0301 Café", ["café", "café"]),
        (unicodedata.normalize("NFD", "학교"), ["학교"]),
        ("a\u00a0b\u3000c", ["a", "b", "c"]),
        ("Wasser\u00adfall می\u200cرود", ["wasserfall", "می\u200cرود"]),
        ("ΟΔΟΣ", ["οδος"]),
    ],
)
def test_words_are_not_split_at_marks_digits_or_joiners(text, tokens):
    assert Tokenizer().tokenize(text) == tokens


def test_whitespace_keeps_punctuation_and_optionally_case():
    assert Tokenizer("whitespace", False).tokenize("C++ isn't\u3000Ok.") == ["C++", "isn't", "Ok."]


def test_words_match_an_independent_regular_expression():
    rng = random.Random(1)
    alphabet = [symbol for symbol in ALPHABET if symbol not in "\u200c\u200d\u00ad"]
    for _ in range(300):
        text = "".join(rng.choices(alphabet, k=40))
        matches = regex.findall(
            r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]*", unicodedata.normalize("NFC", text)
        )
        assert Tokenizer().tokenize(text) == [
            unicodedata.normalize("NFC", t.lower()) for t in matches
        ]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_scanner_equals_the_query_tokenizer(tokenizer):
    rng = random.Random(2)
    for _ in range(300):
        text = "".join(rng.choices(ALPHABET, k=rng.randrange(80)))
        expected = [tokens for line in text.splitlines() if (tokens := tokenizer.tokenize(line))]
        assert scan_lines(text, tokenizer) == expected


@pytest.mark.parametrize("tokenizer", [Tokenizer(), Tokenizer("whitespace", False)])
def test_every_composed_character_scans_like_its_decomposition(tokenizer):
    chars = [
        chr(code_point)
        for code_point in range(sys.maxunicode + 1)
        if not 0xD800 <= code_point < 0xE000
    ]
    text = " ".join(char for char in chars if unicodedata.normalize("NFD", char) != char)
    assert scan_lines(unicodedata.normalize("NFD", text), tokenizer) == scan_lines(text, tokenizer)


def test_paragraphs_stop_only_at_blank_lines():
    text = "a\nb\n---\nc\n \t\nd"
    assert scan_lines(text, Tokenizer(), paragraphs=True) == [["a", "b", "c"], ["d"]]


def test_the_hash_table_grows_for_many_distinct_words():
    words = [f"word{n}" * (1 + n % 2) for n in range(200_000)] * 2
    assert scan_lines(" ".join(words), Tokenizer()) == [words]


def test_words_that_differ_in_one_byte_get_distinct_ids():
    words = [
        "a" * prefix_length + letter + "a" * suffix_length
        for prefix_length in range(20)
        for suffix_length in range(20)
        for letter in "ab"
    ]
    text = " ".join([*words, *words, "\n"]).encode()
    scanned = scan_text(text, np.array([len(text)]), Tokenizer(), paragraphs=False)
    assert scanned.words.to_pylist() == list(dict.fromkeys(words))
    assert scanned.words.take(scanned.ids).to_pylist() == words * 2


def test_empty_text_does_not_compile_a_second_signature():
    for text in (b"", b"a\n"):
        scan_text(text, np.array([len(text)]), Tokenizer(), paragraphs=False)
    assert len(interning._intern_tokens.signatures) == 1
