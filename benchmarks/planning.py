"""Times `run --dry-run` and `status --check` on 10,000 files: `python -m benchmarks.planning DIR`.

The first call creates the corpus and its run directory in DIR, and later calls reuse them.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

DAY_COUNT, FILES_PER_DAY, REPEAT_COUNT = 100, 100, 7
_FIRST_DAY = date(2026, 1, 1)
_RUN = ["run", "logs", "--out", "run", "--dim=8", "--epochs=1", f"--set=corpus.since={_FIRST_DAY}"]


def create_corpus(root: Path) -> None:
    """Write one directory of small JSON Lines files for each day."""
    rng = random.Random(0)
    for day in range(DAY_COUNT):
        (directory := root / f"logs/dt={_FIRST_DAY + timedelta(day)}").mkdir(parents=True)
        for index in range(FILES_PER_DAY):
            text = " ".join(f"w{rng.randrange(500)}" for _ in range(50))
            (directory / f"part-{index:05}.jsonl").write_text(json.dumps({"text": text}) + "\n")


def time_command(root: Path, arguments: list[str]) -> float:
    """Return the wall time of one `lexmill` process, in seconds."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "lexmill", *arguments]
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    return time.perf_counter() - start_time


def main(root: Path) -> None:
    if not (root / "logs").exists():
        create_corpus(root)
    time_command(root, _RUN)
    for name, arguments in {
        "dry run, up to date": [*_RUN, "--dry-run"],
        "dry run, moved window": [*_RUN, "--dry-run", "--set=corpus.since=2026-01-02"],
        "status --check": ["status", "run", "--check", "--max-age=36h"],
    }.items():
        seconds = [time_command(root, arguments) for _ in range(REPEAT_COUNT)]
        print(f"{name}: median {statistics.median(seconds):.2f} s, maximum {max(seconds):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
