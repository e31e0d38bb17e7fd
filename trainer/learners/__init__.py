"""The table of model kinds: how training is set up for each."""

from functools import partial
from typing import Any, Protocol

from lexmill.config import Settings
from lexmill.models.keyed_vectors import Model
from lexmill.trainer.learners.box import BoxLearner
from lexmill.trainer.learners.cbow import CbowLearner
from lexmill.trainer.learners.gaussian import GaussianLearner
from lexmill.trainer.learners.mixture import MixtureLearner
from lexmill.trainer.learners.skipgram import SkipGramLearner
from lexmill.trainer.learners.taxonomy import TaxonomyTraining
from lexmill.trainer.learners.window_setup import WindowTraining, create_vector_learner
from lexmill.trainer.loop import TrainingSetup
from lexmill.trainer.runtime.thread_pool import KernelThreadPool


class LearnerSpec[Dataset](Protocol):
    """A model kind that trains on a `Dataset`, such as a prepared corpus or an edge list."""

    def set_up_training(
        self,
        dataset: Dataset,
        settings: Settings,
        initial_model: Model | None,
        thread_pool: KernelThreadPool,
    ) -> TrainingSetup[Any]:
        """Validate the dataset, and create the batch source and the initialised learner."""


LEARNERS: dict[str, LearnerSpec[Any]] = {
    "skipgram": WindowTraining(partial(create_vector_learner, SkipGramLearner)),
    "cbow": WindowTraining(partial(create_vector_learner, CbowLearner)),
    "gaussian": WindowTraining(GaussianLearner.from_context),
    "mixture": WindowTraining(MixtureLearner.from_context),
    "box": WindowTraining(BoxLearner),
    "taxonomy": TaxonomyTraining(),
}
