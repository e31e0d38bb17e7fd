"""The conversion of wikitext to plain text."""

import random

import pytest

from lexmill.pipelines.readers.wikitext import WikitextStripper

CASES = {
    "a {{cite|b={{c|{{{1}}}}}\n|d}} e": "a e",
    "a{{ndash}}b": "a b",
    "a<ref name=x>b {{c}}</ref> d<ref name='y' /> e<REF>f</Ref > g": "a d e g",
    "a<ref name=unclosed> b <math>x^{{2}</math> c": "a b c",
    "a<!-- {{ <ref> -->b": "ab",
    "H<sub>2</sub>O <span style=x>re</span>d<br clear />x": "H 2 O red x",
    "ab[[File:x|://c é]]": "ab",
    "x<y and z>w": "x<y and z>w",
    "[[otter]]s [[Sea otter|swim]] [[:Category:Fish|fish]] [[Alien: Isolation]]": (
        "otters swim fish Alien: Isolation"
    ),
    "a [[File:x.png|thumb|a [[b|c]] [http://example.org d]]] e": "a e",
    "a [[ category :B]] [[Bild:x.JPG|mini]] [[fr:Loutre]] [[wikt:b|b]]": "a b",
    "[https://example.org/a?b=c label] [//example.org] http://example.org/d end": "label end",
    "'''bold''' ''it'' isn't __NOTOC__ snake__case": "bold it isn't snake__case",
    "a\n:{| class=x\n|-\n| b\n{|\n|c\n|}\nd\n|}\ne": "a e",
    "{{start}}\n|- style=x\n! b\n|}\nc": "c",
    "{|\n|a\n== Title ==\nb\n|}\n*# c": "Title b c",
    "a&nbsp;b &amp; &#233; &#x4E2D; R&D": "a b & é 中 R&D",
    "a {{unclosed b [[unclosed c": "a unclosed b unclosed c",
}


@pytest.mark.parametrize(("wikitext", "expected"), CASES.items())
def test_markup_is_removed(wikitext, expected):
    text = WikitextStripper().strip_markup(wikitext.encode()).decode()
    assert " ".join(text.split()) == expected


def test_random_markup_gives_valid_utf8_and_keeps_the_text_before_it():
    fragments = """{{ }} [[ ]] [ ] {| |} | < > </ /> <ref> </ref> <!-- --> '' __ A :// http:
        File: fr: .png = * : & ; &#0; &#xD800; é 中 word"""
    rng, stripper = random.Random(0), WikitextStripper()
    for _ in range(20_000):
        markup = "".join(rng.choices([*fragments.split(), " ", "\n", "\n"], k=rng.randrange(30)))
        text = stripper.strip_markup(f"start\n{markup}".encode()).decode()
        assert text.startswith("start")
        assert "\0" not in text


@pytest.mark.parametrize(
    "fragment", ["{{", "[[a:", "<ref>", "<a ", "[a", "_A", "é_", "{|\n", "://"]
)
def test_megabytes_of_unclosed_markup_lose_no_later_text(fragment):
    wikitext = (fragment * 1_000_000 + " \nend").encode()  # quadratic time would take hours
    assert WikitextStripper().strip_markup(wikitext).endswith(b"end")
