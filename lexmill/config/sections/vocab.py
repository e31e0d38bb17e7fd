"""The `vocab` and `tfidf` sections."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lexmill.config.fields import MAX_WORDS, Float, Integer, Section, convert_path_to_string


class VocabSettings(Section):
    min_count: Integer = Field(default=5, ge=1, description="Rarer words are dropped.")
    max_size: Integer = Field(
        default=MAX_WORDS,
        ge=1,
        le=MAX_WORDS,
        description="Keep at most this many of the most frequent words.",
    )
    file: Annotated[str, BeforeValidator(convert_path_to_string)] | None = Field(
        default=None,
        description="A fixed vocabulary: a word list, an export or a model. Its order gives the"
        " ids, and `min_count` and `max_size` do not apply.",
    )
    subsample: Float = Field(
        default=1e-4,
        ge=0,
        lt=1,
        description="The threshold t for discarding common words; 0 keeps all.",
    )
    subsample_rule: Literal["paper", "word2vec"] = Field(
        default="paper",
        description="`paper` discards with 1 - sqrt(t/f); `word2vec` with 1 - sqrt(t/f) - t/f,"
        " as gensim and fastText do.",
    )


class TfidfSettings(Section):
    idf: Literal["textbook", "sklearn"] = Field(
        default="textbook",
        description="`textbook` is ln(N/(1+df)); `sklearn` is ln((1+N)/(1+df)) + 1.",
    )
