"""Commands that promote a candidate, pin versions, and set the gate's baseline."""

import click

import lexmill
from lexmill.cli import options, output

commands = click.Group()
_version = click.argument("version", help="Such as v000002.")


@commands.command("promote")
@options.run_directory
@click.option("--force", is_flag=True, help="Even if a rollback has replaced its baseline.")
def promote_candidate(directory: str, force: bool) -> None:
    """Publish the candidate, and print its path."""
    print(output.escape_controls(lexmill.promote(directory, force=force)))


@commands.command("pin")
@options.run_directory
@_version
def pin_version(directory: str, version: str) -> None:
    """Exempt a version from publish.keep, and print its path."""
    print(output.escape_controls(lexmill.pin(directory, version)))


@commands.command("unpin")
@options.run_directory
@_version
def unpin_version(directory: str, version: str) -> None:
    """Let publish.keep delete a pinned version again."""
    print(output.escape_controls(lexmill.unpin(directory, version)))


@commands.command("accept")
@options.run_directory
def accept_baseline(directory: str) -> None:
    """Make the published model the baseline of gate.max_drop."""
    print(output.escape_controls(lexmill.accept(directory)))
