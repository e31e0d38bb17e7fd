"""Time and memory on ten times the reference corpus, and after one file is added to it."""

import json
import re
import zlib
from collections import Counter
from pathlib import Path

import pyarrow as pa

import lexmill
from benchmarks.bench import (
    REFERENCE_CORPUS,
    Bench,
    get_size_megabytes,
    measure_command,
    print_header,
    print_row,
)

COPY_COUNT = 10
FILES_PER_COPY = 10
_WORD_PATTERN = re.compile(r"\w+")
_RARE_WORD_COUNT = 20
_SUFFIX_PLACEHOLDER = "\ue000"


def _write_copies(texts: list[str], directory: Path) -> None:
    """Write `directory/00` to `directory/09`, and 1% more text in `directory/extra`.

    Half of the rare words get a different suffix in each copy, so that the vocabulary grows as a
    real one does. That is valid for measuring time and memory, but not quality.
    """
    counts = Counter(word for text in texts for word in _WORD_PATTERN.findall(text.lower()))
    altered = {
        word for word, n in counts.items() if n < _RARE_WORD_COUNT and zlib.crc32(word.encode()) % 2
    }
    marked = [
        _WORD_PATTERN.sub(lambda m: m[0] + _SUFFIX_PLACEHOLDER * (m[0].lower() in altered), t)
        for t in texts
    ]
    json_texts = [json.dumps(text, ensure_ascii=False) for text in marked]
    for copy in range(COPY_COUNT + 1):
        copy_directory = directory / (f"{copy:02d}" if copy < COPY_COUNT else "extra")
        copy_directory.mkdir(parents=True, exist_ok=True)
        for file_index in range(FILES_PER_COPY if copy < COPY_COUNT else 1):
            indices = range(file_index, len(texts), FILES_PER_COPY)
            data = "".join(f'{{"id": "{copy}-{n}", "text": {json_texts[n]}}}\n' for n in indices)
            with pa.output_stream(str(copy_directory / f"{file_index}.jsonl.zst")) as sink:
                sink.write(data.replace(_SUFFIX_PLACEHOLDER, f"q{copy}" if copy else "").encode())


def measure_scaling(bench: Bench) -> None:
    """Print the time and peak memory of `prepare`, an incremental `prepare` and `train`."""
    copies, run_directory = bench.work_directory / "copies", bench.work_directory / "scale"
    _write_copies(bench.read_texts(REFERENCE_CORPUS), copies)
    copy_directories = sorted(copies.glob("0*"))

    def print_measurement(title: str, *arguments: object) -> None:
        seconds, peak_megabytes = measure_command(*arguments)
        status = lexmill.status(run_directory)
        print_row(
            title,
            f"{status.tokens:,}",
            f"{status.words:,}",
            f"{seconds:.1f}",
            f"{peak_megabytes:.0f}",
        )

    bench.compile_kernels({})
    print_header("Whole process", "Tokens", "Words", "Seconds", "Peak MB")
    print_measurement("`prepare`, one copy", "prepare", copy_directories[0], "--out", run_directory)
    print_measurement(
        "`prepare`, ten copies", "prepare", *copy_directories, "--out", bench.clear_path("scale")
    )
    print_measurement(
        "Again, with 1% more files",
        "prepare",
        *copy_directories,
        copies / "extra",
        "--out",
        run_directory,
    )
    print_measurement("`train`, one epoch", "train", run_directory, "--epochs=1")
    sizes = (
        f"{name} {get_size_megabytes(run_directory / name):,.0f}"
        for name in ("cache", "prepared", "models")
    )
    print(f"\nMegabytes on the disk: {', '.join(sizes)}.")
