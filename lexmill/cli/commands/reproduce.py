"""The command `reproduce`."""

import dataclasses

import click

import lexmill
from lexmill.cli import options, output

commands = click.Group()

_MAX_LISTED_DIFFERENCES = 20


@commands.command("reproduce")
@options.run_directory
@click.option("--version", metavar="VERSION", help="Such as v000002. Default: the current one.")
@click.option("--out", "-o", required=True, metavar="OTHER", help="A directory for the rebuild.")
@click.option(
    "--corpus",
    multiple=True,
    metavar="PATH",
    help="Where moved input is; may be repeated.",
)
@click.option("--threads", type=int, metavar="N", help="Sets run.threads.")
@options.as_json
@options.log_format
def reproduce_version(
    directory: str,
    version: str | None,
    out: str,
    corpus: tuple[str, ...],
    threads: int | None,
    as_json: bool,
) -> None:
    """Rebuild a version; exits 1 unless the bytes are equal."""
    with output.show_progress_bar() as on_progress:
        result = lexmill.reproduce(
            directory, version, out=out, corpus=[*corpus], threads=threads, on_progress=on_progress
        )
    differences = result.differences[:_MAX_LISTED_DIFFERENCES]
    if omitted_count := len(result.differences) - len(differences):
        differences.append(f"and {omitted_count:,} more; --json lists all")
    if as_json:
        output.print_json(dataclasses.asdict(result))
    elif result.is_identical:
        print(output.escape_controls(f"{result.model} has the same bytes as {result.version}"))
        for difference in differences:
            print(f"although {difference}")
    if result.is_identical:
        return
    summary = f"{result.version} was not rebuilt; restore its input, or give --corpus if it moved"
    if result.model:
        summary = f"the rebuild in {result.model} differs from {result.version}"
    raise lexmill.LexmillError("\n".join([summary, *differences]))
