"""The cost of checkpoints, of resuming and of an up-to-date run; and drift between retrainings."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import lexmill
from benchmarks.bench import (
    COMMON_OPTIONS,
    REFERENCE_CORPUS,
    Bench,
    measure_command,
    print_header,
    print_row,
)

_REPEAT_COUNT = 5


def measure_checkpoint_overhead(bench: Bench) -> None:
    """Time training with and without checkpoints, alternately, since the machine's speed drifts."""
    bench.compile_kernels({})
    times = np.empty((_REPEAT_COUNT, 2))
    for repeat, has_checkpoints in np.ndindex(times.shape):
        settings = {} if has_checkpoints else {"checkpoint.seconds": 1e9}
        times[repeat, has_checkpoints] = bench.run_training(REFERENCE_CORPUS, settings).seconds[
            "train"
        ]
    baseline_seconds, seconds = np.median(times, 0)
    checkpoint_count = _read_last_run_record(bench.work_directory / REFERENCE_CORPUS)["checkpoints"]
    overheads = np.quantile(times[:, 1] / times[:, 0] - 1, [0.5, 0, 1])
    print_header("Without, s", "With, s", "Checkpoints", "Cost: median", "Min", "Max")
    print_row(
        f"{baseline_seconds:.1f}",
        f"{seconds:.1f}",
        checkpoint_count,
        *(f"{overhead:.1%}" for overhead in overheads),
    )


def measure_resume(bench: Bench) -> None:
    """Time `lexmill run` from scratch, after a SIGKILL at 90%, and when it is up to date."""
    bench.compile_kernels({})
    run_directory = bench.clear_path("resumed")
    arguments = ["run", str(bench.get_corpus_path(REFERENCE_CORPUS)), "--out", str(run_directory)]
    (full_seconds, peak), expected = (
        measure_command(*arguments),
        lexmill.load(run_directory).vectors.tobytes(),
    )
    shutil.rmtree(run_directory)
    _kill_during_training(
        0.9, [sys.executable, "-m", "lexmill", *arguments, *COMMON_OPTIONS, "--log-format=json"]
    )
    resume_seconds, resumed_at = (
        measure_command(*arguments)[0],
        _read_last_run_record(run_directory)["resumed_at"],
    )
    is_identical = lexmill.load(run_directory).vectors.tobytes() == expected
    no_op_seconds = np.median([measure_command(*arguments)[0] for _ in range(_REPEAT_COUNT)])
    print_header("Whole, s", "Peak MB", "After the kill, s", "From", "Same bytes", "Up to date, s")
    print_row(
        f"{full_seconds:.1f}",
        f"{peak:.0f}",
        f"{resume_seconds:.1f}",
        f"{resumed_at:.0%}",
        is_identical,
        f"{no_op_seconds:.2f}",
    )


def measure_nightly_drift(bench: Bench) -> None:
    """Train on 99% of the documents and then on all, and print how far the vectors move."""
    lines = bench.read_lines(REFERENCE_CORPUS)
    print_header("Second run", "Mean cosine with the previous vector, 10,000 most frequent words")
    corpus_directory, first_run = bench.clear_path("nights"), bench.clear_path("first-night")
    corpus_directory.mkdir()
    (corpus_directory / "old.jsonl").write_bytes(
        b"".join(event for n, event in enumerate(lines) if n % 100)
    )
    lexmill.run(corpus_directory, first_run, "nightly")
    (corpus_directory / "new.jsonl").write_bytes(b"".join(lines[::100]))
    before = lexmill.load(first_run)
    for name, config, settings in [
        ("Plain", "default", {}),
        ("`--config nightly`", "nightly", {}),
        ("`train.init_from`", "default", {"train.init_from": first_run}),
    ]:
        run_directory = shutil.copytree(first_run, bench.clear_path("second-night"))
        lexmill.run(corpus_directory, run_directory, config, settings)
        after = lexmill.load(run_directory)
        cosines = [after.similarity(word, before[word]) for word in before.index_to_key[:10_000]]
        print_row(name, f"{np.mean(cosines):.3f}")


def _kill_during_training(fraction: float, arguments: list[str]) -> None:
    """Run a command, and SIGKILL it at `fraction` of training, extrapolated from its epoch logs."""
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as process:
        for event in map(json.loads, process.stderr or []):
            if "epoch" in event and event["epoch"] + 1 > fraction * event["epochs"]:
                time.sleep(event["seconds"] * (fraction * event["epochs"] / event["epoch"] - 1))
                process.kill()


def _read_last_run_record(run_directory: Path) -> Any:
    """Return the newest JSON file in `records/`."""
    return json.loads(max((run_directory / "records").iterdir()).read_text())
