"""Queries on Gaussian and mixture models."""

from typing import Any

import click

from lexmill.cli import options, output
from lexmill.cli.batch_queries import query_known_words

commands = click.Group()


@commands.command("uncertainty")
@options.add_model_argument()
@options.words
@options.as_json
def show_uncertainty(path: str, words: tuple[str, ...], as_json: bool) -> None:
    """Show each word's variance and breadth."""
    from lexmill.models.capabilities import SupportsUncertainty

    model = options.load_capable_model(path, SupportsUncertainty)
    results = query_known_words(
        words, lambda word: {"uncertainty": model.uncertainty(word), "breadth": model.breadth(word)}
    )
    if as_json:
        output.print_json(results)
        return
    print("variance  breadth")
    for word, row in results.items():
        print(f"{row['uncertainty']:8.4f}  {row['breadth']:7.2f}  {output.escape_controls(word)}")


@commands.command("entails")
@options.add_model_argument()
@click.argument("a")
@click.argument("b")
@options.as_json
def score_entailment(path: str, a: str, b: str, as_json: bool) -> None:
    """Score how far A is a kind of B, and B a kind of A."""
    from lexmill.models.capabilities import SupportsEntailment, SupportsUncertainty

    model = options.load_capable_model(path, SupportsEntailment)
    results: list[dict[str, Any]] = []
    for hyponym, hypernym in ((a, b), (b, a)):
        results.append(
            {
                "word": hyponym,
                "kind_of": hypernym,
                "entailment": model.entailment(hyponym, hypernym),
            }
        )
        if isinstance(model, SupportsUncertainty):
            results[-1]["kl_divergence"] = model.kl_divergence(hyponym, hypernym)
    if as_json:
        output.print_json(results)
        return
    for row in results:
        divergence = f" (KL {row['kl_divergence']:.2f})" if "kl_divergence" in row else ""
        statement = output.escape_controls(f"{row['word']} is a kind of {row['kind_of']}")
        print(f"{row['entailment']:6.3f}  {statement}{divergence}")


@commands.command("broader")
@options.add_model_argument()
@options.words
@options.top
@options.as_json
def list_broader_words(path: str, words: tuple[str, ...], top: int, as_json: bool) -> None:
    """List the more general words near each word."""
    from lexmill.models.capabilities import SupportsUncertainty

    model = options.load_capable_model(path, SupportsUncertainty)
    rankings = query_known_words(words, lambda word: model.broader(word, top))
    output.print_rankings(rankings, as_json)


@commands.command("narrower")
@options.add_model_argument()
@options.words
@options.top
@options.as_json
def list_narrower_words(path: str, words: tuple[str, ...], top: int, as_json: bool) -> None:
    """List the more specific words near each word."""
    from lexmill.models.capabilities import SupportsUncertainty

    model = options.load_capable_model(path, SupportsUncertainty)
    rankings = query_known_words(words, lambda word: model.narrower(word, top))
    output.print_rankings(rankings, as_json)


@commands.command("senses")
@options.add_model_argument()
@click.argument("word")
@click.option("--context", metavar="TEXT", help="Also say which sense this text uses.")
@options.top
@options.as_json
def list_senses(path: str, word: str, context: str | None, top: int, as_json: bool) -> None:
    """List a word's senses, with their weights and neighbours."""
    from lexmill.models.capabilities import SupportsSenses

    model = options.load_capable_model(path, SupportsSenses)
    weights = model.sense_weights[model.get_index(word)].tolist()
    probabilities = None if context is None else model.sense_probabilities(word, context).tolist()
    records = []
    for sense, ranking in enumerate(model.sense_neighbours(word, top)):
        if not weights[sense]:
            continue
        record = {"sense": sense, "weight": weights[sense]}
        title = f"{word}, sense {sense}: {weights[sense]:.0%} of its uses"
        if probabilities:
            record["probability"] = probabilities[sense]
            title += f"; {probabilities[sense]:.0%} likely here"
        records.append(record | {"neighbours": output.convert_to_records(ranking)})
        if not as_json:
            output.print_ranking(title, ranking)
    if as_json:
        output.print_json(records)
