"""The description of a model to train, which the train stage takes for every model kind."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from lexmill.models.base import StoredModel
from lexmill.models.serialization import TrainingResult
from lexmill.storage.build_records import DataBuild, StoredRotation
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.storage.version_entry import CorpusSize
from lexmill.workflow.initial_model import InitialModelSource
from lexmill.workflow.publish import ModelVersion
from lexmill.workflow.run_context import RunContext


@dataclass(frozen=True, kw_only=True)
class TrainingTask(ABC):
    """There is one subclass for each type of training data. Creating a task writes nothing."""

    kind: str
    """The key of the learner, and of the model class."""
    data: Any
    """The training data that the learner of `kind` takes."""
    data_digest: str
    """A hash of the contents of `data`."""
    input_digests: list[str]
    """Hashes that identify the input files, and do not depend on how lexmill converts them."""
    corpus_size: CorpusSize
    sections: dict[str, dict[str, Any]]
    """The settings that determine the weights."""
    training_fingerprint: str
    """A hash of the data, `sections` and lexmill's version. It identifies checkpoints."""
    fingerprint: str
    """As `training_fingerprint`, and covering post-processing too. It identifies the model."""
    prepared: PreparedCorpus | None = None
    """The shards to publish as the model's search index."""
    initial_model: InitialModelSource = field(default_factory=InitialModelSource)
    depends_on_baseline: bool = False
    """The model continues, or is aligned to, the model that it replaces."""

    @property
    def shards_digest(self) -> str | None:
        """`data_digest` if the data is prepared shards, and otherwise None."""
        return self.data_digest if self.prepared else None

    @abstractmethod
    def postprocess_model(
        self,
        context: RunContext,
        result: TrainingResult,
        initial_digest: str | None,
        alignment: ModelVersion | StoredRotation | None,
    ) -> tuple[TrainingResult, StoredRotation | None]:
        """Return the model as it is to be stored, and the rotation that aligned it.

        `alignment` is the baseline to align to, or the rotation of an earlier build.
        """

    @abstractmethod
    def describe_data(self, context: RunContext) -> DataBuild | None:
        """Return the origin of `data` for the build record, or None if it is unknown."""

    def check_fit(self, context: RunContext, model: StoredModel) -> None:  # noqa: B027
        """Raise `GateError` if `model` does not fit `data`. By default, every model passes."""
