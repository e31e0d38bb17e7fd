"""Loading of `Settings` from TOML files, presets and dotted overrides."""

import difflib
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lexmill.config.fields import ModelSection, Section
from lexmill.config.settings import SECTION_TYPES, SETTING_TYPES, Settings, accepts_type
from lexmill.errors import InputError

Overrides = Mapping[str, Any] | None
ConfigPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
"""TOML files or preset names; a later one overrides an earlier one."""

_SECRET_KEYS = ("run.options", "run.scheduler")


class SettingsLayer(NamedTuple):
    """The settings from one source, such as a TOML file."""

    origin: str
    """The prefix of error messages about these values."""
    values: Mapping[str, Any]
    """By dotted key. None restores the default."""


def load_settings(
    config: ConfigPaths = None,
    overrides: Overrides = None,
    base: Mapping[str, Mapping[str, Any]] | None = None,
) -> Settings:
    """Layer `overrides` over the files in `config`, over `base`, over the defaults."""
    base_layer = SettingsLayer("", flatten_settings(base or {}))
    override_layer = SettingsLayer("", flatten_settings(overrides or {}))
    return merge_layers([base_layer, *read_config_layers(config), override_layer])


def read_config_layers(config: ConfigPaths) -> list[SettingsLayer]:
    """Read each TOML file or preset in `config` into one layer."""
    paths = () if config is None else config if isinstance(config, list | tuple) else [config]
    layers = []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"config has type {type(path).__name__}; give a TOML file, a preset name or a list"
                " of them, and pass a dict as settings"
            )
        layers.append(SettingsLayer(f"{path}: ", flatten_settings(_read_toml(path))))
    return layers


def merge_layers(layers: Sequence[SettingsLayer]) -> Settings:
    """Validate the settings that result when each layer overrides the ones before it."""
    tree: dict[str, dict[str, Any]] = {name: {} for name in SECTION_TYPES}
    origins: dict[str, str] = {}
    for origin, values in layers:
        for key, value in values.items():
            _validate_entry(origin, key, value)
            section, name = key.split(".")
            tree[section][name] = value
            origins[key] = origin
            if value is None:
                del tree[section][name]
    model_section = SECTION_TYPES.get(str(tree["train"].get("model")), Section)
    if issubclass(model_section, ModelSection):
        tree["train"] = model_section.TRAIN_DEFAULTS | tree["train"]
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        messages = (_format_validation_error(details, origins) for details in error.errors())
        raise InputError("\n".join(messages)) from None


def flatten_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `{section: {key: value}}` to `{"section.key": value}`; dotted keys pass through."""
    if not isinstance(values, Mapping):
        raise InputError(
            f"settings has type {type(values).__name__}; give a dict such as {{'train.dim': 300}}"
        )
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{name}": inner for name, inner in value.items()})
        else:
            flat[str(key)] = value
    return flat


def list_presets() -> dict[str, Path]:
    """Return the path of each TOML file that is installed with lexmill, by preset name."""
    return {
        path.stem: path for path in sorted((Path(__file__).parents[1] / "presets").glob("*.toml"))
    }


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Parse the file at `path` or, if there is none, the preset of that name."""
    if not (file := Path(os.path.expanduser(path))).is_file():
        file = list_presets().get(os.fspath(path), file)
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the settings file: {error.strerror}; give a TOML file, or one"
            f" of {', '.join(list_presets())}"
        ) from None
    except ValueError as error:
        raise InputError(f"{path}: {error}; a settings file is TOML, saved as UTF-8") from None


def _validate_entry(origin: str, key: str, value: Any) -> None:
    """Raise `InputError` for an unknown `key`, or for a float given to a string setting."""
    if key not in SETTING_TYPES:
        raise InputError(f"{origin}{key} is not a setting; {_suggest_key(key)}")
    items = value if isinstance(value, list | tuple) else [value]
    # TOML parses an unquoted 2027.10 as a float, which would name the file 2027.1.
    if accepts_type(SETTING_TYPES[key], str) and any(isinstance(item, float) for item in items):
        raise InputError(f"{origin}{key} = {value!r}: should be a string; put it in quotes")


def _suggest_key(key: str) -> str:
    """Return the remedy for the unknown `key`: the closest keys, or the valid ones."""
    suffix = "." + key.rpartition(".")[2].lower()
    same_name = [known for known in SETTING_TYPES if known.endswith(suffix)]
    similar = same_name or difflib.get_close_matches(key.lower(), SETTING_TYPES, n=1, cutoff=0.8)
    if similar:
        return f"did you mean {' or '.join(similar)}?"
    siblings = [known for known in SETTING_TYPES if known.split(".")[0] == key.split(".")[0]]
    return "choose from " + ", ".join(siblings or SETTING_TYPES)


def _format_validation_error(details: ErrorDetails, origins: Mapping[str, str]) -> str:
    """Format a pydantic error as `origin: key = value: remedy`, omitting a secret value."""
    key = ".".join(map(str, details["loc"][:2]))
    remedy = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    value = "" if key in _SECRET_KEYS else f" = {details['input']!r}"
    return f"{origins[key]}{key}{value}: {remedy}" if key in origins else remedy
