"""Parsing of `--set section.key=value` by the type of the setting."""

import tomllib
from typing import Any

from lexmill.config.settings import SETTING_TYPES, accepts_type
from lexmill.errors import InputError


def parse_override(text: str) -> tuple[str, Any]:
    """Split `section.key=value`. A string setting keeps `value` as typed; `unset` gives None."""
    key, equals, value = (token.strip() for token in text.partition("="))
    if not equals:
        raise InputError(f"--set {text}: write it as section.key=value, such as train.dim=300")
    if value == "unset":
        return key, None
    if not accepts_type(SETTING_TYPES.get(key), str):
        return key, _parse_toml_value(value)
    if accepts_type(SETTING_TYPES[key], tuple) and value.startswith("[") and value.endswith("]"):
        items = _parse_toml_value(value)
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return key, items
        # The shell removed the quotes.
        return key, [_unquote_string(item.strip()) for item in value[1:-1].split(",") if item]
    return key, _unquote_string(value)


def _unquote_string(text: str) -> str:
    """Return the value of `text` if it is a quoted TOML string, and otherwise `text`."""
    parsed = _parse_toml_value(text)
    return parsed if isinstance(parsed, str) else text


def _parse_toml_value(text: str) -> Any:
    """Parse `text` as a TOML value; return it unchanged if it is not one."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
