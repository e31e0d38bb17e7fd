"""Generates the settings reference from the pydantic fields; `make settings` runs it."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from lexmill.config.fields import ModelSection
from lexmill.config.loading import list_presets
from lexmill.config.settings import Settings

_TOML_HEADER = """\
# Every setting, at its default; `make settings` writes this file from the code.
# Copy what you want to change into a file of your own, and pass that with --config.
# A setting shown as a comment is unset by default."""

_MARKDOWN_HEADER = """\
# Settings

`make settings` writes this page from the code. [`configs/default.toml`](../configs/default.toml)
has the same as a file to copy from.

`--config FILE` reads a TOML file, and may be repeated: later files win. Each
`--set section.key=value` overrides the files, and flags such as `--dim` override both. A path or a
name is taken as typed, other values are TOML, and `unset` restores the default. Paths are relative
to the working directory. A run directory [saves its settings](operations.md#saved-settings) for
later commands.

From Python, pass `config=` (a path or a list) and `settings={{"train.dim": 300}}`. `prepare` fixes
the sections up to `tfidf`: `train` takes them from the shards, and refuses other values.

The files in `configs/` are installed too, and `--config` takes them by name: {presets}."""


def render_reference_files() -> dict[str, str]:
    """Return the text of each generated file, by its path in the repository."""
    return {
        "configs/default.toml": "\n".join(_generate_toml_lines()) + "\n",
        "docs/settings.md": "\n".join(_generate_markdown_lines()) + "\n",
    }


def _generate_toml_lines() -> Iterator[str]:
    yield _TOML_HEADER
    for name, section in Settings():
        yield f"\n[{name}]"
        for key, field in type(section).model_fields.items():
            yield from textwrap.wrap(
                _describe_field(field), 100, initial_indent="# ", subsequent_indent="# "
            )
            value = getattr(section, key)
            yield f"# {key} = ..." if value is None else f"{key} = {json.dumps(value)}"


def _generate_markdown_lines() -> Iterator[str]:
    yield _MARKDOWN_HEADER.format(presets=", ".join(f"`{name}`" for name in list_presets()))
    for name, section in Settings():
        yield f"\n## `{name}`\n"
        if isinstance(section, ModelSection) and section.TRAIN_DEFAULTS:
            defaults = (
                f"`train.{key}` is {_format_default(value)}"
                for key, value in section.TRAIN_DEFAULTS.items()
            )
            yield f"For this model, unless you set them, {', '.join(defaults)}.\n"
        yield "| Key | Default | Meaning |\n|---|---|---|"
        for key, field in type(section).model_fields.items():
            description = _describe_field(field).replace("|", r"\|")
            yield f"| `{key}` | {_format_default(getattr(section, key))} | {description} |"


def _describe_field(field: FieldInfo) -> str:
    """Return the field's description, followed by its choices if it is a `Literal`."""
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    choice_list = f" One of: {', '.join(map(str, choices))}." if len(choices) > 1 else ""
    return f"{field.description}{choice_list}"


def _format_default(value: Any) -> str:
    return "unset" if value is None else f"`{json.dumps(value)}`"


if __name__ == "__main__":
    for path, text in render_reference_files().items():
        Path(path).write_text(text, encoding="utf-8")
