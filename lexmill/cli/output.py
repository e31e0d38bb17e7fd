"""What the commands print: results to standard output, progress and logs to standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lexmill.progress import Progress, ProgressCallback

if TYPE_CHECKING:
    from lexmill.models.keyed_vectors import Model

# C1 controls, bidirectional controls, line separators and invisible format characters. The joiners
# U+200C and U+200D are absent: Persian, Indic scripts and emoji are spelled with them.
_NON_C0_CONTROLS = (
    r"\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb"
    r"\U000e0000-\U000e007f"
)
_TEXT_CONTROL = re.compile(rf"[\x00-\x1f{_NON_C0_CONTROLS}]")
_JSON_CONTROL = re.compile(f"[{_NON_C0_CONTROLS}]")  # `json` itself escapes the C0 controls


def escape_controls(text: str) -> str:
    """Escape the characters that could control a terminal, or reorder or hide its text."""
    return text if text.isprintable() else _TEXT_CONTROL.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code:02x}" if code < 0x100 else match[0].encode("unicode_escape").decode()


def format_json(value: Any, indent: int | None = None) -> str:
    """Serialize `value` with readable letters, and with control characters as JSON escapes."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
    return _JSON_CONTROL.sub(lambda match: json.dumps(match[0])[1:-1], text)


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback | None]:
    """Yield a callback that updates a progress bar, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(bar_width=None), progress.TextColumn("{task.description}"))
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def update_bar(state: Progress) -> None:
            bar.update(task, description=str(state), completed=state.tokens, total=state.total)

        yield update_bar


def log_unknown_words(model: Model, words: Iterable[str]) -> None:
    """Log each of `words` whose vector is composed from n-grams."""
    for word in words:
        if not model.has_index_for(word):
            logging.getLogger(__name__).info(
                "%r is not in the vocabulary; it is built from n-grams, %.0f%% of them trained",
                word,
                100 * model.trained_share(word),
            )


def print_json(value: Any) -> None:
    """Print `value` as indented JSON."""
    print(format_json(value, indent=2))


def convert_to_records(ranking: list[tuple[str, float]]) -> list[dict[str, Any]]:
    """Convert (word, score) pairs to JSON objects."""
    return [{"word": word, "score": score} for word, score in ranking]


def print_ranking(title: str, ranking: list[tuple[str, float]], as_json: bool = False) -> None:
    """Print (word, score) pairs below `title`, or as a JSON array."""
    if as_json:
        print_json(convert_to_records(ranking))
        return
    print(escape_controls(title))
    for word, score in ranking:
        print(f"  {score:6.3f}  {escape_controls(word)}")


def print_rankings(rankings: dict[str, list[tuple[str, float]]], as_json: bool) -> None:
    """Print the ranking of each query word, or one JSON object keyed by the query words."""
    if as_json:
        print_json({word: convert_to_records(ranking) for word, ranking in rankings.items()})
    else:
        for word, ranking in rankings.items():
            print_ranking(word, ranking)


def format_number(value: float | None, format_spec: str) -> str:
    """Format `value` with `format_spec`; None becomes a dash."""
    return "-" if value is None else format(value, format_spec)
