"""The command that cleans a corpus without preparing it."""

import click

import lexmill
from lexmill.cli import options, output

commands = click.Group()


@commands.command("clean")
@options.corpus
@click.option("--out", "-o", required=True, metavar="DIR", help="The directory for Parquet files.")
@options.add_settings_options("run.threads")
@options.as_json
@options.log_format
def clean_corpus(
    corpus: tuple[str, ...],
    out: str,
    config: options.ConfigArguments,
    settings: options.OverrideArguments,
    as_json: bool,
) -> None:
    """Remove markup, boilerplate and duplicates; write Parquet."""
    counts = lexmill.clean(map(options.PathArgument, corpus), out, config, settings)
    if as_json:
        output.print_json(counts)
        return
    for key, count in counts.items():
        print(f"{key.replace('_', ' '):<18}{count:>14,}")
