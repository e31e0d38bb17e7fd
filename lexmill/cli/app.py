"""The `lexmill` program: one Click group with the commands of every module in `commands`."""

import click

import lexmill
from lexmill.cli.commands import (
    boxes,
    clean,
    comparison,
    evaluation,
    gaussians,
    promotion,
    queries,
    reproduce,
    retrieval,
    workflow,
)


class _OrderedGroup(click.Group):
    """Lists its commands in the order of registration, not alphabetically."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_OrderedGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(lexmill.__version__, message="%(version)s")
def app() -> None:
    """Turn raw text into word embeddings."""


for module in (
    workflow,
    clean,
    promotion,
    reproduce,
    queries,
    retrieval,
    evaluation,
    comparison,
    gaussians,
    boxes,
):
    app.commands.update(module.commands.commands)
