"""Trained models: their classes, their queries and their serialization."""

from lexmill.models.base import StoredModel
from lexmill.models.box import BoxModel
from lexmill.models.gaussian import GaussianModel
from lexmill.models.keyed_vectors import Model
from lexmill.models.mixture import MixtureModel
from lexmill.models.taxonomy import TaxonomyModel

MODEL_CLASSES: dict[str, type[StoredModel]] = {
    "skipgram": Model,
    "cbow": Model,
    "gaussian": GaussianModel,
    "mixture": MixtureModel,
    "box": BoxModel,
    "taxonomy": TaxonomyModel,
}
"""The class that loads each model kind, keyed by the manifest's `train.model`."""


def list_kinds_with(capability: type) -> list[str]:
    """Return the model kinds whose class inherits the protocol `capability`."""
    # `issubclass` rejects a protocol that has properties.
    return [kind for kind, cls in MODEL_CLASSES.items() if capability in cls.__mro__]
