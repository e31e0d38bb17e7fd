"""Commands that query or export any model."""

from typing import get_args

import click

import lexmill
from lexmill.cli import options, output
from lexmill.cli.batch_queries import query_known_words
from lexmill.formats import Format

commands = click.Group()


@commands.command("similar")
@options.add_model_argument()
@options.words
@options.top
@options.as_json
def list_similar_words(path: str, words: tuple[str, ...], top: int, as_json: bool) -> None:
    """List each word's nearest neighbours by cosine."""
    model = lexmill.load(path)
    known_words = list(query_known_words(words, model.get_vector))
    rankings = dict(zip(known_words, model.neighbours(known_words, top), strict=True))
    output.log_unknown_words(model, known_words)
    output.print_rankings(rankings, as_json)


@commands.command("analogy")
@options.add_model_argument()
@click.argument("a")
@click.argument("b")
@click.argument("c")
@click.option("--rule", type=click.Choice(["3cosadd", "3cosmul"]), default="3cosadd")
@options.top
@options.as_json
def solve_analogy(path: str, a: str, b: str, c: str, rule: str, top: int, as_json: bool) -> None:
    """A is to B as C is to what? That is, B - A + C."""
    model = lexmill.load(path)
    query = model.most_similar if rule == "3cosadd" else model.most_similar_cosmul
    ranking = query([b, c], [a], top)
    output.log_unknown_words(model, [a, b, c])
    output.print_ranking(f"{a} : {b} :: {c} : ?", ranking, as_json)


@commands.command("export")
@options.add_model_argument()
@click.argument("file", help="End it in .gz, .bz2, .xz or .zst to compress.")
@click.option("--format", "-f", "file_format", type=click.Choice(get_args(Format)), required=True)
@click.option(
    "--debias",
    multiple=True,
    metavar="SET",
    help="Project out the direction between a bias set's groups.",
)
@click.option(
    "--ids",
    metavar="EARLIER",
    help="Keep the ids of an earlier export or a word list, and append new words. May be FILE.",
)
@click.option("--padding", is_flag=True, help="Add a row of zeros, <pad>.")
@click.option("--unknown", is_flag=True, help="Add a row for unknown words, <unk>.")
def export_model(
    path: str,
    file: str,
    file_format: Format,
    debias: tuple[str, ...],
    ids: str | None,
    padding: bool,
    unknown: bool,
) -> None:
    """Write a model for another tool."""
    model = lexmill.debias(lexmill.load(path), debias) if debias else path
    written_paths = lexmill.export(
        model, file, file_format, ids=ids, padding=padding, unknown=unknown, inputs=[path, *debias]
    )
    for written_path in written_paths:
        print(output.escape_controls(written_path))
