"""The base class of every stored model, with or without word vectors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pyarrow as pa
from numpy.typing import NDArray

from lexmill.text.tokenizer import Tokenizer

type SettingsSections = Mapping[str, Mapping[str, Any]]
type Tables = Mapping[str, NDArray[Any]]


class StoredModel(ABC):
    """A model that `read_model` can load. The protocols in `capabilities` describe its queries."""

    is_trained_on_text: ClassVar[bool] = True
    """If False, the vocabulary is not natural language, so built-in benchmarks do not apply."""
    source_paths: tuple[str, ...] = ()
    """Absolute paths that the model was loaded from; `export` refuses to overwrite them."""
    version: str | None = None
    """The name of the model's version directory, such as `v000012`; None for any other source.

    It is not stored in the model's files, whose bytes do not depend on where they were built.
    """

    def __init__(
        self, tokenizer: Tokenizer | None, settings: SettingsSections | None, tables: Tables | None
    ) -> None:
        self.tokenizer = tokenizer
        self.settings = settings or {}
        self.tables = tables or {}  # every matrix of the model directory, by file name

    @classmethod
    @abstractmethod
    def from_stored(
        cls, vocabulary: pa.Table, tables: Tables, tokenizer: Tokenizer, settings: SettingsSections
    ) -> Self:
        """Build the model from the verified contents of its directory."""

    @property
    @abstractmethod
    def display_name(self) -> str:
        """The model's kind, as reports and messages show it."""
