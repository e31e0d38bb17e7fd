"""The sections of the Gaussian and mixture models."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from lexmill.config.fields import Float, Integer, ModelSection


class GaussianSettings(ModelSection):
    """Words as Gaussians."""

    TRAIN_DEFAULTS: ClassVar[dict[str, Any]] = {"learning_rate": 0.08}

    covariance: Literal["spherical", "diagonal"] = Field(
        default="spherical", description="One variance for a word, or one for each dimension."
    )
    energy: Literal["likelihood", "kl"] = Field(
        default="likelihood",
        description="How well a word fits a context: the log of their expected likelihood, or"
        " -KL(context || word).",
    )
    variance_rate: Float = Field(
        default=0.2,
        gt=0,
        le=10,
        description="The learning rate of variances, as a multiple of train.learning_rate.",
    )


class MixtureSettings(GaussianSettings):
    """Words as mixtures of Gaussians."""

    components: Integer = Field(default=3, ge=1, le=16, description="Senses for each word.")
    split_after: Integer = Field(
        default=400,
        ge=1,
        description="A word has one sense until training has used it this many times, over all"
        " epochs and after subsampling.",
    )
    reach: Integer = Field(
        default=4, ge=1, le=100, description="Words on each side that decide which sense is used."
    )
    sharpness: Float = Field(
        default=1.0,
        gt=0,
        le=10,
        description="The weight of each of those words; 1 treats them as independent.",
    )
