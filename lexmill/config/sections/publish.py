"""The `gate`, `publish` and `checkpoint` sections."""

from pydantic import Field

from lexmill.config.fields import Float, Integer, Section, StringTuple


class GateSettings(Section):
    min_analogy: Float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Publish only at this accuracy on the first analogy set.",
    )
    min_scores: StringTuple = Field(
        default=(),
        description="Publish only at these scores, each written METRIC=VALUE, such as"
        " similarity.spearman=0.6. A metric is TASK.NAME, or TASK.NAME:DATASET for one data set.",
    )
    max_drop: Float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="Publish only if each of gate.metrics is at most this far below gate.baseline.",
    )
    metrics: StringTuple = Field(
        default=(),
        description="The metrics that gate.max_drop checks, such as similarity.spearman. Unset:"
        " accuracy on the first analogy set.",
    )
    baseline: str = Field(
        default="best",
        description="What gate.max_drop compares with: best, the best version published so far;"
        " current, the published version; or the name of a pinned version.",
    )
    command: StringTuple = Field(
        default=(),
        description="A program and its arguments, run without a shell, with the new version's"
        " directory appended. A non-zero exit code rejects the version.",
    )
    command_timeout: Float = Field(
        default=3600,
        gt=0,
        le=1_000_000,
        description="The seconds after which gate.command is killed, and the version rejected.",
    )
    min_size_ratio: Float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Publish only if the corpus has at least this fraction of the tokens, and of"
        " the vocabulary, of the published model's corpus. 0 disables the check.",
    )

    @property
    def checks_scores(self) -> bool:
        """Whether a threshold on the first analogy set is set."""
        return self.min_analogy is not None or (self.max_drop is not None and not self.metrics)


class PublishSettings(Section):
    keep: Integer = Field(
        default=3, ge=2, le=1000, description="How many versions to keep for `lexmill rollback`."
    )
    align: bool = Field(
        default=False,
        description="Rotate a new skip-gram or CBOW model into the space of the one that it"
        " replaces, so that stored vectors stay comparable.",
    )


class CheckpointSettings(Section):
    seconds: Float | None = Field(
        default=None,
        ge=0,
        description="Training time between checkpoints. Unset: a twentieth of the run, ten minutes"
        " at most, but so far apart that they cost a few per cent.",
    )
