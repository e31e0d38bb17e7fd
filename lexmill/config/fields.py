"""The base classes, field types and limits that the settings sections share."""

import os
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_WORDS = 2**26
MAX_PARTS = 64


def convert_path_to_string(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _convert_to_string_tuple(value: object) -> object:
    """Accept one string or path in place of a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(map(convert_path_to_string, items))


def _reject_boolean(value: object) -> object:
    """Reject `true` and `false`, which pydantic would convert to 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


StringTuple = Annotated[tuple[str, ...], BeforeValidator(_convert_to_string_tuple)]
Integer = Annotated[int, BeforeValidator(_reject_boolean)]
NgramLength = Annotated[Integer, Field(ge=1, le=20)]
Float = Annotated[float, BeforeValidator(_reject_boolean)]


class Section(BaseModel):
    """A frozen group of settings that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class ModelSection(Section):
    """The settings of one value of `train.model`, in a section of that name."""

    TRAIN_DEFAULTS: ClassVar[dict[str, Any]] = {}
    """This model's defaults for the `train` section, where they differ from skip-gram's."""
