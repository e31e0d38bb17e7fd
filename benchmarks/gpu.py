"""python -m benchmarks.gpu DATA [--seeds N]: the GPU beside every core of its host."""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numba_cuda_mlir import cuda

import lexmill
from benchmarks.bench import (
    REFERENCE_CORPUS,
    SMALL_CORPUS,
    Bench,
    print_header,
    print_row,
    run_python,
    score_analogies,
)
from benchmarks.timing import time_call
from lexmill.progress import Progress
from lexmill.trainer.cuda.backend import CudaBackend
from lexmill.trainer.cuda.device import get_cuda_device
from lexmill.trainer.cuda.sampler import DeviceSample
from lexmill.trainer.cuda.step_kernel import TILE_TOKENS

MODELS: dict[str, dict[str, Any]] = {
    "Skip-gram": {},
    "Skip-gram with subwords": {"train.subwords": True},
    "CBOW": {"train.model": "cbow"},
    "CBOW with subwords": {"train.model": "cbow", "train.subwords": True},
}
INPUTS = (REFERENCE_CORPUS, 100), (REFERENCE_CORPUS, 300), (SMALL_CORPUS, 100)
_COMMON_SETTINGS = {"train.epochs": 5, "report.max_words": 0}
_TILE_NEGATIVES = 30  # for skip-gram at the default window and negatives


class Measurement(NamedTuple):
    setup_seconds: float
    """From the call of `lexmill.train` to the first episode: checks and starting weights."""
    training_seconds: float
    """From the shards to the weights in the host's memory."""
    accuracy: float


def measure_training(bench: Bench, corpus: str, settings: dict[str, Any]) -> Measurement:
    seconds, get_parameters = {}, CudaBackend.get_parameters

    def record_progress(progress: Progress) -> None:
        seconds["loop"] = progress.seconds
        seconds["setup"] = time.perf_counter() - started - progress.seconds

    def time_download(backend: CudaBackend) -> Any:
        seconds["download"], parameters = time_call(lambda: get_parameters(backend))
        return parameters

    bench.clear_path(f"{corpus}/models")
    with mock.patch.object(CudaBackend, "get_parameters", time_download):
        started = time.perf_counter()
        status = lexmill.train(
            bench.work_directory / corpus, "default", settings, on_progress=record_progress
        )
    score = score_analogies(lexmill.load(status.model or ""), bench.get_dataset_path("google"))[
        "accuracy"
    ]
    return Measurement(seconds["setup"], seconds["loop"] + seconds.get("download", 0), score)


def compare_devices(bench: Bench, seed_count: int) -> None:
    columns = "CPU, s", "GPU, s", "GPU set-up, s", "Analogies: CPU", "Analogies: GPU"
    print_header("Corpus", "Dimension", "Model", *columns)
    for (corpus, dim), (name, model) in product(INPUTS, MODELS.items()):
        runs = {}
        for device in ("cpu", "cuda"):
            settings = _COMMON_SETTINGS | model | {"train.dim": dim, "train.device": device}
            measure_training(bench, SMALL_CORPUS, settings | {"train.epochs": 1})  # compiles
            seeds = ({"train.seed": seed} for seed in range(1, seed_count + 1))
            runs[device] = [measure_training(bench, corpus, settings | seed) for seed in seeds]
        times = [median(run.training_seconds for run in each) for each in runs.values()]
        times.append(median(run.setup_seconds for run in runs["cuda"]))
        scores = (f"{mean(run.accuracy for run in each):.1%}" for each in runs.values())
        print_row(f"`{corpus}`", dim, name, *(f"{seconds:.2f}" for seconds in times), *scores)


def time_commands(bench: Bench) -> None:
    print_header("`lexmill train`, whole process", "CPU, s", "GPU, s")
    for name, model in list(MODELS.items())[:2]:
        times = []
        for device in ("cpu", "cuda"):
            bench.clear_path(f"{REFERENCE_CORPUS}/models")
            settings = model | {"train.epochs": 5, "train.device": device}
            options = [f"--set={key}={str(value).lower()}" for key, value in settings.items()]
            started = time.perf_counter()
            run_python(
                "-m",
                "lexmill",
                "train",
                bench.work_directory / REFERENCE_CORPUS,
                "--config=default",
                *options,
            )
            times.append(f"{time.perf_counter() - started:.2f}")
        print_row(name, *times)


def measure_row_traffic(bench: Bench) -> None:
    """Count the rows that skip-gram's tiles read and add to, and divide by the training time."""
    row_counts, learn = [], CudaBackend.train_chunk

    def count_rows(backend: CudaBackend, sample: DeviceSample, *step: Any) -> tuple[float, int]:
        radii = sample.radii.copy_to_host()[: sample.size].astype(int).reshape(-1, TILE_TOKENS, 2)
        radii, slots = radii[radii.any((1, 2))], np.arange(TILE_TOKENS)
        target_counts = (slots + radii[..., 1]).max(1) - (slots - radii[..., 0]).min(1) + 1
        row_counts.append(int((TILE_TOKENS + target_counts + _TILE_NEGATIVES).sum()))
        return learn(backend, sample, *step)

    settings = _COMMON_SETTINGS | {"train.device": "cuda"}
    with mock.patch.object(CudaBackend, "train_chunk", count_rows):
        measure_training(bench, REFERENCE_CORPUS, settings)
    seconds = measure_training(bench, REFERENCE_CORPUS, settings).training_seconds
    gigabytes, device = 2 * sum(row_counts) * 100 * 4 / 1e9, cuda.get_current_device()
    limit = 2e3 * device.MEMORY_CLOCK_RATE * device.GLOBAL_MEMORY_BUS_WIDTH / 8 / 1e9
    print_header("Row traffic of skip-gram, GB", "GB/s", "The device memory's limit, GB/s")
    print_row(f"{gigabytes:,.0f}", f"{gigabytes / seconds:,.0f}", f"{limit:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("data", type=Path, help="a directory with corpora/ and eval/")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each job on each device")
    arguments = parser.parse_args()
    print(get_cuda_device().name)
    with tempfile.TemporaryDirectory(prefix="lexmill-bench-") as work:
        bench = Bench(arguments.data, Path(work))
        for corpus in (REFERENCE_CORPUS, SMALL_CORPUS):
            settings = {"vocab.subsample_rule": "word2vec"}
            lexmill.prepare(
                bench.get_corpus_path(corpus), bench.work_directory / corpus, settings=settings
            )
        compare_devices(bench, arguments.seeds)
        time_commands(bench)
        measure_row_traffic(bench)


if __name__ == "__main__":
    main()
