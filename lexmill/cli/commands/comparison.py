"""Commands that compare or align two models."""

import dataclasses
from pathlib import PurePath
from typing import TYPE_CHECKING, get_args

import click

import lexmill
from lexmill.cli import options, output
from lexmill.formats import Format

if TYPE_CHECKING:
    from lexmill.comparison.diff import Diff

commands = click.Group()


@commands.command("diff")
@options.add_model_argument("before", "OLD")
@options.add_model_argument("after", "NEW")
@options.top
@options.as_json
def diff_models(before: str, after: str, top: int, as_json: bool) -> None:
    """List the words that were added, removed or moved most."""
    result = lexmill.diff(before, after, top)
    if as_json:
        output.print_json(vars(result) | {"moved": list(map(dataclasses.asdict, result.moved))})
        return
    for title, words in (("added", result.added), ("removed", result.removed)):
        preview = " ".join(words[:top] + ["..."] * (len(words) > top))
        print(f"{len(words):,} {title}{': ' * bool(words)}{output.escape_controls(preview)}")
    if result.cosine is None:
        print(f"{result.shared:,} shared, too few to compare meanings")
    else:
        _print_moved_words(result)


def _print_moved_words(result: Diff) -> None:
    """Print the words whose drift exceeds the noise level with their neighbours, then others."""
    stored = output.format_number(result.stored_cosine, ".3f")
    print(f"{result.shared:,} shared; mean cosine {result.cosine:.3f} rotated, {stored} as stored")
    significant = [drift for drift in result.moved if drift.score > result.noise]
    print(
        f"\n{'score':>6}{'cosine':>8}  word" if significant else "\nno word moved beyond the noise"
    )
    for drift in significant:
        print(f"{drift.score:6.1f}{drift.cosine:8.3f}  {output.escape_controls(drift.word)}")
        neighbors = {"was near": drift.before, "now near": drift.after, "toward": drift.toward}
        for title, words in neighbors.items():
            print(f"{title:>26} {output.escape_controls(' '.join(words))}")
    if remaining := [
        f"{drift.word} {drift.score:.1f}" for drift in result.moved[len(significant) :]
    ]:
        listing = output.escape_controls(", ".join(remaining))
        print(f"within the noise (up to {result.noise:.1f}): {listing}")


@commands.command("align")
@options.add_model_argument("source", "SOURCE")
@options.add_model_argument("target", "TARGET")
@click.option(
    "--pairs", metavar="FILE", help="A word and its translation on each line; else shared words."
)
@click.option("--out", "-o", metavar="FILE", help="Where to write the rotated model.")
@click.option(
    "--format",
    "-f",
    "file_format",
    type=click.Choice(get_args(Format)),
    help="Unset: word2vec, binary for a .bin file.",
)
@options.as_json
def align_models(
    source: str,
    target: str,
    pairs: str | None,
    out: str | None,
    file_format: Format | None,
    as_json: bool,
) -> None:
    """Rotate one model into another's space, and test the fit."""
    from lexmill.io.path import StoragePath
    from lexmill.storage.output_guard import validate_output

    inputs = [source, target, *filter(None, [pairs])]
    if out is not None:  # before the alignment, which can take minutes
        validate_output(StoragePath.parse_path(out), inputs)
    result = lexmill.align(source, target, pairs)
    written = []
    if out is not None:
        suffix_format: Format = (
            "word2vec-binary" if ".bin" in PurePath(out).suffixes else "word2vec"
        )
        written = lexmill.export(result.model, out, file_format or suffix_format, inputs=inputs)
    if as_json:
        metrics = {
            key: value for key, value in vars(result).items() if isinstance(value, int | float)
        }
        output.print_json(metrics | {"written": written})
        return
    print(f"{result.pairs:,} pairs used, {result.skipped:,} skipped for an unknown word")
    precision = f"{result.precision_at_1:.1%} at 1, {result.precision_at_10:.1%} at 10"
    print(f"precision on {result.tested:,} held-out words: {precision}")
    for path in written:
        print(f"wrote {output.escape_controls(path)}")
