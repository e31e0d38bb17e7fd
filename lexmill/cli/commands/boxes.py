"""Queries on box models, and taxonomies."""

import click

import lexmill
from lexmill.cli import options, output
from lexmill.cli.batch_queries import query_known_words
from lexmill.cli.status_output import print_run_scores

commands = click.Group()

_TAXONOMY_KEYS = [f"taxonomy.{name}" for name in ("child", "parent", "dim", "epochs", "seed")]
_names_argument = click.argument("names", nargs=-1, required=True, metavar="NAME...")


@commands.command("probability")
@options.add_model_argument()
@click.argument("words", nargs=-1, required=True, metavar="B...", help="Several mean all of them.")
@click.option("--given", multiple=True, required=True, metavar="A", help="May be repeated.")
@options.as_json
def show_probability(
    path: str, words: tuple[str, ...], given: tuple[str, ...], as_json: bool
) -> None:
    """Show P(B | A): the fraction of A's box that lies in B's."""
    from lexmill.models.capabilities import SupportsContainment

    probability = options.load_capable_model(path, SupportsContainment).probability(words, given)
    if as_json:
        output.print_json({"words": words, "given": given, "probability": probability})
    else:
        event = f"{' and '.join(words)} | {' and '.join(given)}"
        print(output.escape_controls(f"P({event}) = {probability:.3g}"))


@commands.command("select")
@options.add_model_argument()
@options.words
@click.option("--not", "without", multiple=True, metavar="WORD", help="May be repeated.")
@options.top
@options.as_json
def select_words(
    path: str, words: tuple[str, ...], without: tuple[str, ...], top: int, as_json: bool
) -> None:
    """Answer a set query: `bank river`, or `bank --not money`."""
    from lexmill.models.capabilities import SupportsContainment

    ranking = options.load_capable_model(path, SupportsContainment).select(words, without, top)
    output.print_ranking(" but not ".join([" and ".join(words), *without]), ranking, as_json)


@commands.command("taxonomy")
@click.argument("edges", help="A table with a child and its parent on each row.")
@options.out
@options.add_settings_options(*_TAXONOMY_KEYS, "eval.entailment")
@options.force
@options.publish
@options.log_format
def train_taxonomy(
    edges: str,
    out: str,
    config: options.ConfigArguments,
    settings: options.OverrideArguments,
    force: bool,
    publish: bool,
) -> None:
    """Train and publish boxes from a table of edges."""
    with output.show_progress_bar() as on_progress:
        result = lexmill.taxonomy(
            edges, out, config, settings, force=force, publish=publish, on_progress=on_progress
        )
    print_run_scores(result, publish)


@commands.command("ancestors")
@options.add_model_argument()
@_names_argument
@options.top
@options.as_json
def list_ancestors(path: str, names: tuple[str, ...], top: int, as_json: bool) -> None:
    """List a name's likely ancestors in a taxonomy, nearest first."""
    from lexmill.models.capabilities import SupportsHierarchy

    model = options.load_capable_model(path, SupportsHierarchy)
    rankings = query_known_words(names, lambda name: model.ancestors(name, top))
    output.print_rankings(rankings, as_json)


@commands.command("descendants")
@options.add_model_argument()
@_names_argument
@options.top
@options.as_json
def list_descendants(path: str, names: tuple[str, ...], top: int, as_json: bool) -> None:
    """List a name's likely descendants, broadest first."""
    from lexmill.models.capabilities import SupportsHierarchy

    model = options.load_capable_model(path, SupportsHierarchy)
    rankings = query_known_words(names, lambda name: model.descendants(name, top))
    output.print_rankings(rankings, as_json)
