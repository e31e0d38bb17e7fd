"""The `eval` and `report` sections."""

from pydantic import Field

from lexmill.config.fields import Integer, Section, StringTuple


class EvalSettings(Section):
    analogies: StringTuple = Field(
        default=(),
        description="Analogy files, directories or names. Unset: the built-in sets.",
    )
    similarity: StringTuple = Field(
        default=(), description="Word-similarity files, directories or names."
    )
    entailment: StringTuple = Field(
        default=(), description="Entailment files, directories or names."
    )
    max_words: Integer = Field(
        default=30_000, ge=1, description="Analogies use this many of the most frequent words."
    )


class ReportSettings(Section):
    max_words: Integer = Field(
        default=20_000,
        ge=0,
        description="The most words whose vectors go into the report, for its map, search and"
        " analogies; fewer if the page would pass 5 MB. 0: no vectors, and no map.",
    )
