"""Comparison of a run's settings with those of a stored version."""

import json
from typing import Any

SettingChanges = dict[str, dict[str, Any]]
"""The `old` and the `new` value of each changed setting, by dotted key."""


def compare_settings(old: dict[str, Any], new: dict[str, Any]) -> SettingChanges:
    """Compare flat settings as JSON values. A key that `old` lacks is not a change."""
    new = json.loads(json.dumps(new))
    return {
        key: {"old": old[key], "new": value}
        for key, value in new.items()
        if old.get(key, value) != value
    }


def format_changes(changes: SettingChanges) -> str:
    def format_value(value: Any) -> str:
        return "unset" if value is None else json.dumps(value, ensure_ascii=False)[:80]

    return ", ".join(
        f"{key} changed from {format_value(change['old'])} to {format_value(change['new'])}"
        for key, change in changes.items()
    )
