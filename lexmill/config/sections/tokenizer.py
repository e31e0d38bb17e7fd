"""The settings sections that determine how text becomes tokens and phrases."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lexmill.config.fields import Float, Integer, Section, StringTuple
from lexmill.config.word_lists import (
    ENGLISH_FUNCTION_WORDS,
    ConnectorWords,
    DictionaryEntries,
    StopWords,
)

_KIWI_TAGS = """
NNG NNP NNB NR NP VV VA VX VCP VCN MM MAG MAJ IC JKS JKC JKG JKO JKB JKV JKQ JX JC EP EF EC ETN ETM
XPN XSN XSV XSA XSM XR SF SP SS SSO SSC SE SO SW SL SH SN SB UN W_URL W_EMAIL W_HASHTAG W_MENTION
W_SERIAL W_EMOJI Z_CODA Z_SIOT USER0 USER1 USER2 USER3 USER4
"""
_WORD_LIST_FORMS = "A list, a file with one word on each line, or `english`."


def _validate_pattern(pattern: str) -> str:
    import regex

    if not pattern:
        raise ValueError("is empty; specify a regular expression, or unset it")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _validate_tag_prefixes(prefixes: tuple[str, ...]) -> tuple[str, ...]:
    tags, prefixes = _KIWI_TAGS.split(), tuple(sorted(map(str.upper, prefixes)))
    for prefix in prefixes:
        if not prefix or not any(tag.startswith(prefix) for tag in tags):
            raise ValueError(f"no tag starts with {prefix!r}; Kiwi's tags are {', '.join(tags)}")
    return prefixes


def _validate_kiwi_entry(entry: str) -> None:
    """Raise `ValueError` if the tag or the score of a dictionary entry is invalid."""
    _, *columns = entry.split("\t")
    try:
        is_valid_score = all(math.isfinite(float(score)) for score in columns[1:])
    except ValueError:
        is_valid_score = False
    tags = (tag.removesuffix("-I").removesuffix("-R") for tag in columns[:1])
    if not is_valid_score or not all(tag in _KIWI_TAGS.split() for tag in tags):
        raise ValueError(
            f"tokenizer.user_dictionary has the entry {entry!r}; after the word, write a Kiwi tag"
            " such as NNP, and then optionally a score"
        )


class TokenizerSettings(Section):
    kind: Literal["words", "whitespace", "kiwi"] = Field(
        default="words",
        description="`whitespace` is for text that is already tokenized; `kiwi` segments Korean"
        " into morphemes, and needs kiwipiepy.",
    )
    lowercase: bool = Field(default=True, description="Fold tokens to lower case.")
    segment: bool = Field(
        default=True,
        description="Split Chinese, Japanese, Thai, Lao, Khmer and Burmese into words, with ICU."
        " `whitespace` never does.",
    )
    pattern: Annotated[str, AfterValidator(_validate_pattern)] | None = Field(
        default=None,
        description="A regular expression whose matches are the tokens. Unset: runs of letters,"
        " digits and `_`.",
    )
    stop_words: StopWords = Field(
        default=(), description=f"Tokens to remove from every text. {_WORD_LIST_FORMS}"
    )
    user_dictionary: DictionaryEntries = Field(
        default=(),
        description="Words that are never split. A list, or a file with one word on each line.",
    )
    parts_of_speech: Annotated[StringTuple, AfterValidator(_validate_tag_prefixes)] = Field(
        default=(),
        description="With `kiwi`, keep only the morphemes whose tag starts with one of these, such"
        " as NN or VV. Empty: keep all.",
    )

    @model_validator(mode="after")
    def _validate_options_for_kind(self) -> Self:
        for name in ("pattern", "user_dictionary"):
            if self.kind == "whitespace" and getattr(self, name):
                raise ValueError(
                    f'tokenizer.{name} does not apply to tokenizer.kind = "whitespace", which'
                    " keeps tokens as they are; unset one of them"
                )
        if self.kind == "kiwi":
            for entry in self.user_dictionary:
                _validate_kiwi_entry(entry)
        elif self.parts_of_speech:
            raise ValueError('tokenizer.parts_of_speech needs tokenizer.kind = "kiwi"')
        return self


class PhrasesSettings(Section):
    passes: Integer = Field(
        default=0,
        ge=0,
        le=8,
        description="Passes that join word pairs into phrases: 1 gives new_york, 2 new_york_times.",
    )
    score: Literal["npmi", "mikolov"] = Field(
        default="npmi",
        description="`npmi` is ln(p(ab)/(p(a)p(b))) / -ln p(ab); `mikolov` is"
        " N(n(ab) - min_count)/(n(a)n(b)), for N tokens.",
    )
    threshold: Float | None = Field(
        default=None,
        description="Pairs that score above this are joined. Unset: 0.5 for `npmi`, 100 for"
        " `mikolov`.",
    )
    min_count: Integer = Field(default=5, ge=1, description="Rarer pairs are never joined.")
    stop_words: StringTuple | None = Field(
        default=None,
        description="Words that are in no phrase. Unset: common English function words.",
    )
    connector_words: ConnectorWords = Field(
        default=(),
        description="Words that may stand inside a phrase but not at its ends, as in"
        f" bank_of_england. {_WORD_LIST_FORMS}",
    )

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if self.score == "npmi" and not -1 <= self.effective_threshold < 1:
            raise ValueError(
                f"phrases.threshold = {self.effective_threshold:g}: NPMI lies between -1 and 1;"
                " specify a threshold in that range, or set phrases.score=mikolov"
            )
        return self

    @property
    def effective_threshold(self) -> float:
        """`threshold`, or the default for `score`."""
        default = 0.5 if self.score == "npmi" else 100
        return default if self.threshold is None else self.threshold

    @property
    def effective_stop_words(self) -> Sequence[str]:
        return ENGLISH_FUNCTION_WORDS if self.stop_words is None else self.stop_words
