"""The `clean` section: rules that edit or drop documents before they are tokenized."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lexmill.config.fields import Float, Integer, Section


class CleanSettings(Section):
    strip_html: bool = Field(
        default=False, description="Replace HTML in a document by its visible text."
    )
    strip_urls: bool = Field(
        default=False, description="Remove URLs that begin with http://, https://, ftp:// or www."
    )
    max_line_documents: Annotated[Integer, Field(ge=1)] | None = Field(
        default=None,
        description="Remove a line that occurs in more documents than this. An exact duplicate"
        " of a document is not counted, and a near duplicate counts as a tenth.",
    )
    min_words: Integer = Field(
        default=0,
        ge=0,
        description="Drop a document with fewer words. In a script without spaces, each character"
        " counts as a word.",
    )
    max_words: Annotated[Integer, Field(ge=1)] | None = Field(
        default=None, description="Drop a document with more words."
    )
    max_repetition: Annotated[Float, Field(ge=0, le=1)] | None = Field(
        default=None,
        description="Drop a document in which a larger share of the word 10-grams repeat an"
        " earlier one.",
    )
    deduplicate: bool = Field(
        default=False, description="Keep one document of each group of duplicates: the longest."
    )
    similarity: Float = Field(
        default=0.75,
        ge=0.5,
        le=1,
        description="The Jaccard similarity of word 5-grams from which documents are duplicates."
        " With 1, only identical texts are.",
    )

    @model_validator(mode="after")
    def _validate_word_range(self) -> Self:
        if self.max_words is not None and self.min_words > self.max_words:
            raise ValueError(
                f"clean.min_words = {self.min_words} is above clean.max_words = {self.max_words}"
            )
        return self

    @property
    def is_enabled(self) -> bool:
        """Whether any rule is on."""
        return bool(self.model_dump(exclude={"similarity"}, exclude_defaults=True))
