"""Commands over the TF-IDF shards."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import lexmill
from lexmill.cli import options, output
from lexmill.errors import InputError

if TYPE_CHECKING:
    from lexmill.retrieval.ranking import Hit

commands = click.Group()
log = logging.getLogger(__name__)


@commands.command("keywords")
@options.run_directory
@click.argument("documents", nargs=-1, metavar="[ID]...", help="Only the documents with these ids.")
@click.option("--text", help="A new text, instead of the documents.")
@click.option("--max-df", default=0.5, help="Skip words in a larger fraction of the documents.")
@options.top
@options.as_json
def list_keywords(
    directory: str,
    documents: tuple[str, ...],
    text: str | None,
    max_df: float,
    top: int,
    as_json: bool,
) -> None:
    """List each document's words with the highest TF-IDF weights."""
    if documents and text is not None:
        raise InputError("both ids and --text were given; give one of them")
    tfidf = lexmill.load_tfidf(directory)
    results: Iterable[tuple[str, list[tuple[str, float]]]]
    if text is None:
        results = tfidf.keywords(documents or None, top, max_df)
    else:
        results = [("--text", tfidf.keywords_of(text, top, max_df))]
    if documents:
        results = list(results)  # an unknown id must raise before anything is printed
    if as_json:
        _print_json_array(
            {"document": name, "keywords": output.convert_to_records(top)} for name, top in results
        )
    else:
        for name, words in results:
            keywords = " ".join(word for word, _ in words)
            print(f"{output.escape_controls(name)}\t{output.escape_controls(keywords)}")


@commands.command("search")
@options.run_directory
@click.argument("words", nargs=-1, metavar="[QUERY]", help="Its words need no quotes.")
@click.option("--queries", metavar="FILE", help="A query on each line, all answered in one pass.")
@options.top
@options.as_json
def search_documents(
    directory: str, words: tuple[str, ...], queries: str | None, top: int, as_json: bool
) -> None:
    """Rank the documents for a query, by TF-IDF cosine."""
    if bool(words) == (queries is not None):
        raise InputError("give either a QUERY or --queries FILE")
    if queries is not None:
        _search_query_file(directory, queries, top, as_json)
        return
    tfidf, query = lexmill.load_tfidf(directory), " ".join(words)
    hits = tfidf.search(query, top)
    for reason in tfidf.explain_ignored_words(query):
        log.info("ignored: %s", reason)
    if as_json:
        output.print_json([hit._asdict() for hit in hits])
    else:
        _print_hits(query, hits)


def _search_query_file(directory: str, file: str, top: int, as_json: bool) -> None:
    """Print the `top` documents for each line of `file`."""
    from lexmill.io.path import StoragePath
    from lexmill.io.tables import read_text

    queries = [line.strip() for line in read_text(StoragePath.parse_path(file)) if line.strip()]
    if not queries:
        raise InputError(f"{file} is empty; write a query on each line")
    results = dict(
        zip(queries, lexmill.load_tfidf(directory).search_many(queries, top), strict=True)
    )
    if unmatched := [query for query in results if not results[query]]:
        log.warning(
            "nothing can match %d of the queries, such as %.60r", len(unmatched), unmatched[0]
        )
    if as_json:
        _print_json_array(
            {"query": q, "hits": [hit._asdict() for hit in results[q]]} for q in queries
        )
    else:
        for query in queries:
            _print_hits(query, results[query])


def _print_hits(query: str, hits: list[Hit]) -> None:
    output.print_ranking(query, [(hit.document, hit.score) for hit in hits])


def _print_json_array(records: Iterable[dict[str, Any]]) -> None:
    """Stream `records` as one JSON array, with one record on each line."""
    separator = "["
    for record in records:
        print(separator, output.format_json(record), sep="\n", end="")
        separator = ","
    print("[]" if separator == "[" else "\n]")
