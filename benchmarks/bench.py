"""Shared code of the benchmarks: data paths, lexmill runs, process timing and Markdown tables."""

import functools
import io
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import lexmill
from benchmarks.timing import measure_median_seconds
from lexmill.io.codecs import open_decompressed
from lexmill.io.path import StoragePath

THREAD_COUNT = 2
CORPORA = "simple-wiki-2m", "ko-wiki-10m", "de-wiki-14m", "en-wiki-20m"
SMALL_CORPUS, KOREAN_CORPUS, GERMAN_CORPUS, REFERENCE_CORPUS = CORPORA
# word2vec's rule keeps more tokens than the paper's, and so does as much work as the peers.
COMMON_SETTINGS = {
    "vocab.subsample_rule": "word2vec",
    "train.epochs": 5,
    "run.threads": THREAD_COUNT,
}
COMMON_OPTIONS = [f"--set={key}={value}" for key, value in COMMON_SETTINGS.items()]
DATASET_PATHS = {
    "google": "en/analogy/questions-words.txt",
    "wordsim": "en/similarity/wordsim353.tsv",
    "rare": "en/similarity/EN-RW-STANFORD.txt",
    "men": "en/similarity/EN-MEN-TR-3k.txt",
    "scws": "en/similarity/SCWS",
    "baroni": "en/hypernymy/baroni2012",
    "bless": "en/hypernymy/bless",
    "gur350": "de/wortpaare350.gold.pos.txt",
    "ko-analogy": "ko/word_analogy_korean.txt",
    "ko-wordsim": "ko/WS353_korean.csv",
}


class Timing(NamedTuple):
    """A row of the main table: one job, in lexmill and in a peer library."""

    job: str
    seconds: float
    peer_name: str = ""
    peer_seconds: float = 0
    peer_result: str = ""
    result: str = ""


@dataclass(frozen=True)
class Bench:
    """The context of every suite: the input data, and a temporary directory for outputs."""

    data_directory: Path
    work_directory: Path

    def get_corpus_path(self, name: str) -> Path:
        """Return the file `corpora/<name>.*` in the data directory or else the work directory."""
        directories = self.data_directory, self.work_directory
        return next(path for root in directories for path in root.glob(f"corpora/{name}.*"))

    def read_lines(self, corpus: str) -> list[bytes]:
        """Return the decompressed lines of a corpus, with their line ends."""
        with open_decompressed(StoragePath.parse_path(self.get_corpus_path(corpus))) as stream:
            return io.BufferedReader(stream).readlines()

    def read_records(self, corpus: str) -> list[dict[str, str]]:
        """Return the JSON object on each line of a corpus."""
        return [json.loads(line) for line in self.read_lines(corpus)]

    def read_texts(self, corpus: str) -> list[str]:
        """Return the text of each document of a corpus."""
        return [record["text"] for record in self.read_records(corpus)]

    def get_dataset_path(self, name: str) -> Path:
        """Return the path of the evaluation set that `DATASET_PATHS` calls `name`."""
        return self.data_directory / "eval" / DATASET_PATHS[name]

    def clear_path(self, name: str) -> Path:
        """Delete the subdirectory `name` of the work directory, and return its path."""
        shutil.rmtree(self.work_directory / name, ignore_errors=True)
        return self.work_directory / name

    def run_training(
        self, corpus: str, settings: dict[str, Any], config: Path | str | None = None
    ) -> lexmill.Status:
        """Train from scratch, ignoring the models and saved settings of previous benchmarks."""
        self.clear_path(f"{corpus}/models")
        (self.work_directory / corpus / "lexmill-settings.json").unlink(missing_ok=True)
        common = {"run.threads": THREAD_COUNT} if config else COMMON_SETTINGS
        return lexmill.run(
            self.get_corpus_path(corpus), self.work_directory / corpus, config, common | settings
        )

    def train_model(
        self, corpus: str, settings: dict[str, Any], config: str | None = None
    ) -> lexmill.Model:
        """Call `run_training`, and load the model."""
        return lexmill.load(self.run_training(corpus, settings, config).model or "")

    def compile_kernels(self, settings: dict[str, Any], config: str | None = None) -> None:
        """Train briefly with `settings`, so that later timings exclude compilation."""
        self.run_training(SMALL_CORPUS, settings | {"train.epochs": 1}, config)

    @functools.cached_property
    def reference_model_directory(self) -> Path:
        """A copy of a skip-gram model of the reference corpus, which later runs do not delete."""
        published = self.run_training(REFERENCE_CORPUS, {}).model or ""
        return Path(shutil.copytree(published, self.clear_path("reference-model")))

    def format_scores(self, model: lexmill.Model) -> list[str]:
        """Return the scores on Google analogies, WordSim-353 and all pairs of Rare Words."""
        return [
            f"{score_analogies(model, self.get_dataset_path('google'))['accuracy']:.1%}",
            f"{score_similarity(model, self.get_dataset_path('wordsim'))['spearman']:.3f}",
            f"{score_similarity(model, self.get_dataset_path('rare'))['spearman_all']:.3f}",
        ]


def score_analogies(model: lexmill.Model, path: Path, max_words: int = 30_000) -> dict[str, Any]:
    """Return `lexmill.evaluate`'s result for one analogy file, over the first `max_words` words."""
    settings = {"eval.analogies": path, "eval.max_words": max_words}
    return lexmill.evaluate(model, settings=settings)["analogies"][path.stem]


def score_similarity(model: lexmill.Model, path: Path) -> dict[str, Any]:
    """Return `lexmill.evaluate`'s result for one word similarity file."""
    return lexmill.evaluate(model, settings={"eval.similarity": path})["similarity"][path.stem]


def compare_times(
    job: str, call: Callable[[], object], peer_name: str, peer_call: Callable[[], object]
) -> Timing:
    """Time lexmill's `call` and the peer's equivalent, `peer_call`."""
    return Timing(job, measure_median_seconds(call), peer_name, measure_median_seconds(peer_call))


def run_python(*arguments: object, executable: str = sys.executable, **environment: str) -> str:
    """Run a Python subprocess with additional `environment` variables, and return its stdout."""
    command = [executable, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def measure_command(*arguments: object, **environment: str) -> tuple[float, float]:
    """Run `lexmill <arguments>` with the common settings. Return wall seconds and peak MB."""
    # A child inherits its parent's peak RSS, so a small intermediate process measures it.
    script = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)[2])"
    )
    command = (sys.executable, "-m", "lexmill", *arguments, *COMMON_OPTIONS)
    seconds, max_rss = map(float, run_python("-c", script, *command, **environment).split())
    return seconds, max_rss * (1 if sys.platform == "darwin" else 1024) / 1e6


def get_size_megabytes(location: Path | str) -> float:
    """Return the size of a file, or of all files in a directory."""
    paths = [Path(location), *Path(location).rglob("*")]
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def print_header(*cells: str) -> None:
    """Start a Markdown table with these column titles."""
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
