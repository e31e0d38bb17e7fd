"""The `train` section."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from lexmill.config.fields import (
    MAX_PARTS,
    Float,
    Integer,
    NgramLength,
    Section,
    convert_path_to_string,
)


class _ModelOptions(NamedTuple):
    """How the `train` section applies to one value of `train.model`."""

    optional_keys: tuple[str, ...] = ()
    """The keys that it supports, among those that some other kind rejects."""
    learning_rate: float = 0.04
    """The default, unless the kind's own section overrides it in `TRAIN_DEFAULTS`."""


_VECTOR_KEYS = ("subwords", "loss", "init_from", "init_weight", "whiten", "steady_start", "device")
_MODEL_OPTIONS = {  # a kind that is not listed has the defaults
    "skipgram": _ModelOptions((*_VECTOR_KEYS, "directional")),
    "cbow": _ModelOptions(_VECTOR_KEYS, learning_rate=0.07),
}


class TrainSettings(Section):
    model: Literal["skipgram", "cbow", "gaussian", "mixture", "box"] = Field(
        default="skipgram", description="The model kind."
    )
    loss: Literal["negative", "nce", "softmax"] = Field(
        default="negative",
        description="Negative sampling, noise-contrastive estimation, or the exact softmax: a slow"
        " reference, on one thread, for at most 10,000 words.",
    )
    subwords: bool = Field(
        default=False, description="Build words from character n-grams, as fastText does."
    )
    min_n: NgramLength = Field(default=3, description="The shortest n-gram, in characters.")
    max_n: NgramLength = Field(default=6, description="The longest n-gram.")
    jamo: bool = Field(
        default=False, description="With subwords, also take n-grams over the letters of Hangul."
    )
    jamo_min_n: NgramLength = Field(default=3, description="The shortest n-gram of jamo.")
    jamo_max_n: NgramLength = Field(default=5, description="The longest n-gram of jamo.")
    buckets: Integer = Field(
        default=2_000_000,
        ge=1,
        le=100_000_000,
        description="How many buckets n-grams are hashed into; only trained ones are stored.",
    )
    ngram_step: Float = Field(
        default=0.4,
        gt=0,
        le=1,
        description="The maximum share of a word's update that one n-gram row receives. At lower"
        " values, words learn more through common n-grams, which favours syntax over meaning.",
    )
    dim: Integer = Field(default=100, ge=1, le=4096, description="The vector dimension.")
    window: Integer = Field(
        default=5, ge=1, le=1000, description="The maximum window radius, in words."
    )
    directional: bool = Field(
        default=False,
        description="Skip-gram predicts left and right neighbours with separate weights, and so"
        " learns more syntax; training takes 1.5 times the memory.",
    )
    negatives: Integer = Field(
        default=5, ge=1, le=1000, description="Negative samples for each positive pair."
    )
    epochs: Integer | None = Field(
        default=None,
        ge=1,
        description="Passes over the corpus. Unset: 5, or up to 1,000 on a corpus of under a few"
        " million words, which 5 would leave undertrained.",
    )
    learning_rate: Float | None = Field(
        default=None,
        gt=0,
        description="The initial learning rate; it decays linearly to 0. Unset: 0.04 for skip-gram,"
        " 0.07 for CBOW, and 1.5 times that with subwords.",
    )
    whiten: Float | None = Field(
        default=None,
        ge=0,
        le=0.5,
        description="PCA whitening after training: 0 only centres the vectors, and 0.5 whitens them"
        " fully. 0.2 suits subwords.",
    )
    seed: Integer = Field(default=1, ge=0, lt=2**63, description="The random seed.")
    steady_start: bool = Field(
        default=False,
        description="Initialise each word's vector from a hash of the word, not from its rank, so"
        " that runs on a changing corpus start alike.",
    )
    parts: Integer | None = Field(
        default=None,
        ge=1,
        le=MAX_PARTS,
        description="The number of vocabulary partitions, which is the most threads that can"
        " train at once. It changes the vectors. Unset: chosen from the vocabulary.",
    )
    init_from: Annotated[str, BeforeValidator(convert_path_to_string)] | None = Field(
        default=None,
        description="A run directory or vector file to start from. Its words are kept and the"
        " corpus's new words added. It may be the run's own directory.",
    )
    init_weight: Float = Field(
        default=1,
        ge=0,
        description="With init_from, the weight of the previous model's text against the corpus."
        " Lower it to adapt faster; 0 fine-tunes freely, and forgets.",
    )
    freeze: bool = Field(
        default=False, description="With init_from, train only the new words' vectors."
    )
    device: Literal["cpu", "cuda"] = Field(
        default="cpu",
        description="Where to train. cuda is an NVIDIA GPU, for skipgram and cbow.",
    )

    @property
    def initial_learning_rate(self) -> float:
        """`learning_rate`, or its default for `model` and `subwords`."""
        default = _MODEL_OPTIONS.get(self.model, _ModelOptions()).learning_rate
        return self.learning_rate or round(default * (1.5 if self.subwords else 1), 6)

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        for min_key, max_key in (("min_n", "max_n"), ("jamo_min_n", "jamo_max_n")):
            if (shortest := getattr(self, min_key)) > (longest := getattr(self, max_key)):
                raise ValueError(
                    f"train.{min_key} = {shortest} is above train.{max_key} = {longest}; lower it"
                )
        if self.jamo and not self.subwords:
            raise ValueError("train.jamo = true needs train.subwords = true")
        for key, field in TrainSettings.model_fields.items():
            kinds = [kind for kind, entry in _MODEL_OPTIONS.items() if key in entry.optional_keys]
            if kinds and self.model not in kinds and getattr(self, key) != field.default:
                raise ValueError(f"train.{key} is for {' and '.join(kinds)}, not {self.model}")
        if self.device == "cuda" and self.loss == "softmax":
            raise ValueError('train.loss = "softmax" needs train.device = "cpu"')
        if self.freeze and self.whiten is not None:
            raise ValueError(
                "train.whiten would change the vectors frozen by train.freeze; unset one"
            )
        if self.freeze and not self.init_from:
            raise ValueError("train.freeze = true needs train.init_from")
        return self
