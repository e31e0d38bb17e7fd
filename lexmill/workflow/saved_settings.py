"""The settings that a run directory keeps from its last successful command.

Three layers are saved: `--config`, the overrides of `run`, and the overrides of `train`. A command
replaces the layer that it is given, discards the layers above it, and inherits those below. The
sections in `_POLICY_SECTIONS` are saved separately: they apply to every model of the directory.
"""

import json
import logging
import os
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from msgspec import field
from msgspec.structs import replace

from lexmill.config import PREPARE_SECTIONS, ConfigPaths, Overrides, Settings, load_settings
from lexmill.config.fields import convert_path_to_string
from lexmill.config.loading import (
    SettingsLayer,
    flatten_settings,
    merge_layers,
    read_config_layers,
)
from lexmill.errors import InputError
from lexmill.eval.suite import resolve_dataset_paths
from lexmill.io.path import StoragePath
from lexmill.storage.manifest import VersionedStruct, read_versioned_json, write_versioned_json
from lexmill.storage.run_directory import RunDirectory
from lexmill.workflow.records import iterate_model_records

log = logging.getLogger(__name__)

FlatSettings = dict[str, Any]
"""Settings by dotted key."""

_POLICY_SECTIONS = ("publish", "report", "gate", "eval")
# Resetting these would delete versions, break alignment or put vectors in a report.
_SECTIONS_RETAINED_WITH_CONFIG = ("publish", "report")
_WORD_LIST_KEYS = ("tokenizer.stop_words", "tokenizer.user_dictionary", "phrases.connector_words")
INIT_FROM_KEY = "train.init_from"
_OWN_DIRECTORY = "<run directory>"


class SavedSettings(VersionedStruct, frozen=True, kw_only=True):
    """The contents of the settings file."""

    config: FlatSettings = field(default_factory=dict)
    run_overrides: FlatSettings = field(default_factory=dict)
    train_overrides: FlatSettings = field(default_factory=dict)
    policy: FlatSettings = field(default_factory=dict)


class ResolvedSettings(NamedTuple):
    """The effective settings of a command, and the layers that later commands inherit."""

    settings: Settings
    to_save: SavedSettings
    """For `save_settings`, once the command has succeeded."""


def resolve_settings(
    command: str,
    directory: RunDirectory,
    config: ConfigPaths,
    overrides: Overrides,
    base: Mapping[str, Mapping[str, Any]] | None = None,
    saved: SavedSettings | None = None,
) -> ResolvedSettings:
    """Layer `overrides` over `config`, over the inherited settings, over `base`.

    For `train`, `base` is the settings of the shards, which no inherited value overrides.
    `saved` is inherited in place of the saved settings of `directory`.
    """
    config_layers, override_values = read_config_layers(config), flatten_settings(overrides or {})
    config_values = {key: value for _, layer in config_layers for key, value in layer.items()}
    model_overrides = _exclude_sections(override_values, (*_POLICY_SECTIONS, "run"))
    saved = saved or read_saved_settings(directory)
    has_overrides = bool(model_overrides) or overrides == {}  # unlike None, {} asks for none
    inherited = _inherit_layers(command, saved, bool(config_layers), has_overrides)
    values = _merge_saved_layers(inherited)
    if command == "train":
        values = _exclude_sections(values, PREPARE_SECTIONS)
    if values.get(INIT_FROM_KEY) == _OWN_DIRECTORY:
        values[INIT_FROM_KEY] = directory.root.location
    settings = merge_layers(
        [
            SettingsLayer("", flatten_settings(base or {})),
            SettingsLayer(f"{directory.settings_file}: ", values),
            *config_layers,
            SettingsLayer("", override_values),
        ]
    )
    explicit_keys = {*config_values, *override_values}
    if inherited_values := {key: values[key] for key in values if key not in explicit_keys}:
        log.info("using the saved settings %s", _format_values(inherited_values))
    discarded = {
        key: value
        for key, value in saved.run_overrides.items()
        if key not in values | override_values
    }
    if discarded and command != "train" and not config_layers:
        log.warning("these overrides replace the previous run's %s", _format_values(discarded))
    layer = "train_overrides" if command == "train" else "run_overrides"
    updates = {
        "config": _exclude_sections(config_values, (*_POLICY_SECTIONS, "run")),
        layer: model_overrides,
        "policy": select_sections(config_values | override_values, _POLICY_SECTIONS),
    }
    if command == "train":  # these rewrite the shards' vocabulary, so later commands keep them
        updates["run_overrides"] = select_sections(model_overrides, PREPARE_SECTIONS)
        updates[layer] = _exclude_sections(model_overrides, PREPARE_SECTIONS)
    merged = {
        name: getattr(inherited, name) | _make_portable(update, settings, directory)
        for name, update in updates.items()
    }
    return ResolvedSettings(settings, replace(inherited, **merged))


def resolve_report_settings(
    directory: RunDirectory, config: ConfigPaths, overrides: Overrides
) -> Settings:
    """Layer `overrides` over `config`, over the saved `report` section."""
    saved = select_sections(read_saved_settings(directory).policy, ["report"])
    return load_settings(config, overrides, base=saved)


def save_settings(directory: RunDirectory, settings: SavedSettings) -> None:
    """Write the settings file, unless it is unchanged."""
    path = directory.settings_file
    if not path.exists() or read_versioned_json(path, SavedSettings) != settings:
        directory.check_lock()
        write_versioned_json(path, settings)


def select_non_defaults(values: FlatSettings) -> FlatSettings:
    """Return the known settings in `values` that differ from their defaults.

    Some defaults depend on `train.model`, so they are resolved for the kind in `values`.
    """
    kind_defaults = load_settings(None, {"train.model": values.get("train.model")})
    defaults = flatten_settings(kind_defaults.model_dump(mode="json"))
    defaults["train.model"] = Settings().train.model
    return {key: value for key, value in values.items() if value != defaults.get(key, value)}


def _inherit_layers(
    command: str, saved: SavedSettings, has_config: bool, has_overrides: bool
) -> SavedSettings:
    """Return the part of `saved` that the command's own settings do not replace."""
    if has_config:
        # `train` cannot change the settings of `prepare`, so the next `run` still needs them.
        retained_sections = PREPARE_SECTIONS if command == "train" else ()
        return SavedSettings(
            config=select_sections(_merge_saved_layers(saved), retained_sections),
            policy=select_sections(saved.policy, _SECTIONS_RETAINED_WITH_CONFIG),
        )
    if not has_overrides:
        return saved
    if command == "train":
        return replace(saved, train_overrides={})
    overrides = saved.run_overrides | saved.train_overrides
    unused = _exclude_sections(overrides, PREPARE_SECTIONS) if command == "prepare" else {}
    return replace(saved, run_overrides=unused, train_overrides={})


def read_saved_settings(directory: RunDirectory) -> SavedSettings:
    """Read the settings file. A directory of lexmill 0.1.0 has none, so use its run records."""
    if directory.settings_file.exists():
        return read_versioned_json(directory.settings_file, SavedSettings)
    if not (versions := directory.models.list_entries()):
        return SavedSettings()
    record = next(iterate_model_records(directory), None)
    recorded = flatten_settings(record.settings if record else {})
    recorded |= flatten_settings({"eval": versions[0].notes.eval})  # absolute paths
    values = select_non_defaults(_exclude_sections(recorded, ["run"]))
    unpinned_count = sum(not version.notes.pinned for version in versions)
    if unpinned_count > values.get("publish.keep", Settings().publish.keep):
        values["publish.keep"] = unpinned_count
    return SavedSettings(
        run_overrides=_exclude_sections(values, _POLICY_SECTIONS),
        policy=select_sections(values, _POLICY_SECTIONS),
    )


def _make_portable(
    values: FlatSettings, settings: Settings, directory: RunDirectory
) -> FlatSettings:
    """Convert `values` to JSON types, with paths that resolve in any working directory."""
    absolute_paths = flatten_settings({"eval": resolve_dataset_paths(settings.eval)})
    portable = {key: absolute_paths.get(key, value) for key, value in values.items()}
    if init_from := values.get(INIT_FROM_KEY):
        try:
            path = StoragePath.parse_path(str(convert_path_to_string(init_from)))
        except InputError as error:
            raise InputError(f"{INIT_FROM_KEY}: {error}") from None
        portable[INIT_FROM_KEY] = (
            _OWN_DIRECTORY if path.real_path == directory.root.real_path else path.location
        )
    for key in _WORD_LIST_KEYS:
        if isinstance(file := values.get(key), str | os.PathLike) and file != "english":
            portable[key] = os.path.abspath(os.path.expanduser(file))
    if vocabulary_file := values.get("vocab.file"):
        portable["vocab.file"] = StoragePath.parse_path(vocabulary_file).location
    if values.get("gate.command") and "/" in (program := settings.gate.command[0]):
        portable["gate.command"] = [os.path.abspath(program), *settings.gate.command[1:]]
    return dict(json.loads(json.dumps(portable, default=str)))


def _format_values(values: FlatSettings) -> str:
    return ", ".join(f"{key}={json.dumps(value)[:60]}" for key, value in values.items())


def _merge_saved_layers(saved: SavedSettings) -> FlatSettings:
    """Merge the layers of `saved`; later layers take precedence."""
    return saved.config | saved.run_overrides | saved.train_overrides | saved.policy


def select_sections(values: FlatSettings, sections: Collection[str]) -> FlatSettings:
    """Return the items of `values` whose dotted key is in one of `sections`."""
    return {key: value for key, value in values.items() if key.partition(".")[0] in sections}


def _exclude_sections(values: FlatSettings, sections: Collection[str]) -> FlatSettings:
    """Return the items of `values` whose dotted key is in none of `sections`."""
    return {key: value for key, value in values.items() if key.partition(".")[0] not in sections}
