"""The sections of the box models."""

from typing import Any, ClassVar

from pydantic import Field

from lexmill.config.fields import Float, Integer, ModelSection, Section


class BoxSettings(ModelSection):
    """Boxes trained from text."""

    TRAIN_DEFAULTS: ClassVar[dict[str, Any]] = {"dim": 48, "learning_rate": 0.25}

    frequency_weight: Float = Field(
        default=0.1,
        ge=0,
        le=1,
        description="After training, each side of a word's box grows by this times ln of its count."
        " At 0, volume shows only how varied the word's contexts are.",
    )


class TaxonomySettings(Section):
    """Boxes trained from a table of edges."""

    child: str | None = Field(
        default=None,
        description="The heading of the column of children. Unset: a heading such as child,"
        " hyponym or id; in a table with no headings, the first column.",
    )
    parent: str | None = Field(
        default=None,
        description="The heading of the column of parents. Unset: a heading such as parent,"
        " hypernym or parent_id; in a table with no headings, the second column.",
    )
    dim: Integer = Field(default=24, ge=1, le=4096, description="The dimension of a box.")
    negatives: Integer = Field(
        default=4, ge=1, le=100, description="Negative samples for each true ancestor."
    )
    near_share: Float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="The share of negatives that are drawn from a name's own branch. Higher values"
        " reconstruct the table more exactly; lower ones predict more of its missing edges.",
    )
    epochs: Integer = Field(
        default=50, ge=1, description="Passes over all pairs of a name and an ancestor."
    )
    learning_rate: Float = Field(
        default=16, gt=0, description="The initial learning rate; it decays to 0."
    )
    seed: Integer = Field(default=1, ge=0, lt=2**63, description="The random seed.")
