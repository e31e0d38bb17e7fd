"""`MODEL_CLASSES`, the capability protocols, and a model kind without word vectors."""

from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest

import lexmill
from lexmill.config.sections.train import TrainSettings
from lexmill.io.path import StoragePath
from lexmill.models import MODEL_CLASSES, capabilities, list_kinds_with
from lexmill.models.base import StoredModel
from lexmill.models.serialization import BlockMatrix, write_model

SAMPLES = Path(__file__).parents[1] / "data" / "format-1" / "samples"
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)
EXPECTED_KINDS = {
    capabilities.SupportsContainment: ["box", "taxonomy"],
    capabilities.SupportsEntailment: ["gaussian", "mixture", "box", "taxonomy"],
    capabilities.SupportsHierarchy: ["taxonomy"],
    capabilities.SupportsSenses: ["mixture"],
    capabilities.SupportsSpread: ["gaussian", "mixture", "box", "taxonomy"],
    capabilities.SupportsUncertainty: ["gaussian", "mixture"],
}


class LinearModel(StoredModel):
    display_name = "Linear"

    @classmethod
    def from_stored(cls, vocabulary, tables, tokenizer, settings):
        return cls(tokenizer, settings, tables)


@pytest.fixture
def linear_model_directory(tmp_path):
    settings = lexmill.load(SAMPLES / "cbow").settings | {"train": {"model": "linear"}}
    directory = tmp_path / "linear"
    directory.mkdir()
    vocabulary, matrices = pa.table({"word": ["a"]}), {"weights.npy": BlockMatrix(3, [WEIGHTS])}
    write_model(StoragePath.parse_path(directory), vocabulary, matrices, settings, "", [])
    return directory


def test_every_trainable_kind_has_a_model_class():
    kinds = get_args(TrainSettings.model_fields["model"].annotation)
    assert set(MODEL_CLASSES) == {*kinds, "taxonomy"}


@pytest.mark.parametrize(
    ("kind", "display_name"),
    [
        ("cbow", "CBOW"),
        ("gaussian", "Gaussians"),
        ("mixture", "Gaussian mixtures"),
        ("box", "Boxes"),
        ("taxonomy", "Taxonomy boxes"),
    ],
)
def test_a_loaded_model_has_the_capabilities_of_its_kind(kind, display_name):
    model = lexmill.load(SAMPLES / kind)
    assert (type(model), model.display_name) == (MODEL_CLASSES[kind], display_name)
    for capability, expected_kinds in EXPECTED_KINDS.items():
        assert (kind in list_kinds_with(capability)) == (kind in expected_kinds)
        assert isinstance(model, capability) == (kind in expected_kinds)


def test_one_table_entry_loads_a_kind_without_word_vectors(linear_model_directory, monkeypatch):
    monkeypatch.setitem(MODEL_CLASSES, "linear", LinearModel)
    model = lexmill.load(linear_model_directory)
    assert type(model) is LinearModel
    np.testing.assert_array_equal(model.tables["weights.npy"], WEIGHTS)
    assert model.tokenizer.tokenize("A b") == ["a", "b"]
    for source in (model, linear_model_directory):
        with pytest.raises(lexmill.InputError, match=r"word vectors are required.*'Linear'"):
            lexmill.export(source, linear_model_directory.parent / "vectors.txt", "word2vec")


def test_an_unknown_kind_is_rejected(linear_model_directory):
    with pytest.raises(lexmill.InputError, match=r"train\.model = 'linear'; upgrade"):
        lexmill.load(linear_model_directory)
