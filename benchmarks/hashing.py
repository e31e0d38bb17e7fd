"""The time that content hashes add to `prepare`."""

import time
from pathlib import Path
from statistics import median
from unittest import mock

import lexmill
from benchmarks.bench import REFERENCE_CORPUS, THREAD_COUNT, Bench, print_header, print_row
from benchmarks.timing import time_call
from lexmill.storage import content_hashes
from lexmill.storage.file_discovery import find_sources

_FILE_COUNTS = 1, 10_000
_REPEAT_COUNT = 7


def measure_hashing_overhead(bench: Bench) -> None:
    """Prepare uncompressed text, the fastest format per byte, with and without hashing in turn."""
    texts = bench.read_texts(REFERENCE_CORPUS)
    lines = [line for text in texts for line in text.splitlines()]
    print_header("Files", "Without hashes, s", "With, s", "Added", "Hashing alone, CPU s")
    for file_count in _FILE_COUNTS:
        (corpus := bench.clear_path("hashing-corpus")).mkdir()
        for index in range(file_count):
            start, stop = (len(lines) * n // file_count for n in (index, index + 1))
            (corpus / f"{index:05d}.txt").write_text("\n".join(lines[start:stop]))
        _time_prepare(bench, corpus)  # compiles the kernels
        baseline_times, hashing_times = [], []
        for _ in range(_REPEAT_COUNT):
            with mock.patch.object(content_hashes, "hash_sources", return_value=[]):
                baseline_times.append(_time_prepare(bench, corpus))
            hashing_times.append(_time_prepare(bench, corpus))
        baseline, hashing = median(baseline_times), median(hashing_times)
        sources, start_time = find_sources([corpus]), time.process_time()
        content_hashes.hash_sources(sources)
        cpu_seconds = time.process_time() - start_time
        cells = f"{baseline:.2f}", f"{hashing:.2f}", f"{hashing / baseline - 1:+.1%}"
        print_row(f"{file_count:,}", *cells, f"{cpu_seconds:.3f}")


def _time_prepare(bench: Bench, corpus: Path) -> float:
    """Return the seconds of `prepare` into an empty run directory."""
    out = bench.clear_path("hashing-run")
    settings = {"run.threads": THREAD_COUNT, "corpus.format": "text"}
    return time_call(lambda: lexmill.prepare(corpus, out, settings=settings))[0]
