"""Tokenizer throughput on one thread: `python -m benchmarks.tokenizing FILE...`.

Each FILE is UTF-8 text. Its first chunk is tokenized as `prepare` does, with each set of options.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bench import print_header, print_row
from benchmarks.timing import measure_median_seconds
from lexmill.config import TokenizerSettings
from lexmill.pipelines.readers.records import CHUNK_BYTES, join_texts
from lexmill.pipelines.tokenization.line_tokenization import tokenize_text
from lexmill.text.tokenizer import Tokenizer

_OPTIONS: dict[str, dict[str, Any]] = {
    "`segment = false`": {"segment": False},
    "Defaults": {},
    "Stop words": {"stop_words": "english"},
    "Dictionary": {"user_dictionary": ["C++", "e-mail", "机器学习"]},
    "Pattern": {"pattern": r"c\+\+|[#@]?\w+"},
}


def measure_throughput(path: Path, options: dict[str, Any]) -> float:
    """Return the megabytes of `path` that are tokenized in a second."""
    with path.open("rb") as file:
        text, ends = join_texts([line.rstrip() for line in file.readlines(CHUNK_BYTES)])
    tokenizer = Tokenizer(**TokenizerSettings(**options).model_dump())
    tokenize = partial(tokenize_text, text, ends, tokenizer, paragraphs=False)
    tokenize()  # to compile
    return len(text) / 1e6 / measure_median_seconds(tokenize)


if __name__ == "__main__":
    print_header("MB/s", *_OPTIONS)
    for path in map(Path, sys.argv[1:]):
        print_row(
            path.name,
            *(f"{measure_throughput(path, options):.0f}" for options in _OPTIONS.values()),
        )
