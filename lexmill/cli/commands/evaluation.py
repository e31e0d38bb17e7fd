"""Commands that score, compare and audit models, and download evaluation data sets."""

from collections.abc import Sequence

import click

import lexmill
from lexmill.cli import options, output
from lexmill.cli.score_tables import print_bias, print_comparison, print_scores

commands = click.Group()


@commands.command("eval")
@options.add_model_argument()
@options.add_settings_options(*options.DATASET_KEYS)
@options.as_json
def evaluate_model(
    path: str, config: options.ConfigArguments, settings: options.OverrideArguments, as_json: bool
) -> None:
    """Score analogies, word similarity and entailment."""
    scores = lexmill.evaluate(path, config, settings)
    if as_json:
        output.print_json(scores)
    else:
        print_scores(scores, sections=True)


@commands.command("compare")
@options.add_model_argument("first", "OLD")
@options.add_model_argument("second", "NEW")
@options.add_settings_options(*options.DATASET_KEYS)
@options.as_json
def compare_models(
    first: str,
    second: str,
    config: options.ConfigArguments,
    settings: options.OverrideArguments,
    as_json: bool,
) -> None:
    """Test whether one model scores better than another."""
    changes = lexmill.compare(first, second, config, settings)
    (output.print_json if as_json else print_comparison)(changes)


@commands.command("bias")
@options.add_model_argument()
@click.argument(
    "sets",
    nargs=-1,
    metavar="[SET]...",
    help="weat, garg, builtin, a WEAT file or a table of lists.",
)
@click.option(
    "--group", multiple=True, metavar="LIST", help="Give two: each a file, or words and commas."
)
@click.option(
    "--target", multiple=True, metavar="LIST", help="Words to measure; two lists make a WEAT."
)
@options.top
@options.as_json
def audit_bias(
    path: str,
    sets: Sequence[str],
    group: Sequence[str],
    target: Sequence[str],
    top: int,
    as_json: bool,
) -> None:
    """Measure how far words lean towards one of two groups."""
    result = lexmill.bias(path, sets, groups=group, targets=target, top=top)
    if as_json:
        output.print_json(result)
    else:
        print_bias(result, top)


@commands.command("fetch")
@click.argument("names", nargs=-1, metavar="[NAME]...", help="With none, list the sets.")
@click.option("--mirror", metavar="URL", help="Serves the paths of raw.githubusercontent.com.")
def fetch_datasets(names: Sequence[str], mirror: str | None) -> None:
    """Download public test sets to the cache."""
    from lexmill.eval.datasets import catalog

    for dataset in [] if names else catalog.load_catalog().values():
        state = "" if dataset.list_missing_files() else "cached"
        print(f"{dataset.name:<16}{dataset.kind:<12}{state:<8}{dataset.about}")
    for name in names:
        dataset = catalog.fetch(name, mirror)
        print(f"{dataset.name}: {dataset.about}")
        print(f"  credit   {dataset.credit}\n  licence  {dataset.licence}")
        print(f"  cache    {output.escape_controls(str(dataset.directory))}")
