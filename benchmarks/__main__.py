"""python -m benchmarks DATA [NAME ...]"""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    boxes,
    cleaning,
    comparing,
    documents,
    gaussians,
    hashing,
    methods,
    models,
    operations,
    preparing,
    queries,
    report,
    scale,
    scoring,
    training,
    warm_start,
)
from benchmarks.bench import THREAD_COUNT, Bench, Timing, print_header, print_row
from benchmarks.peers import call_peer
from lexmill.trainer.kernels.simd import LANES

# These yield the rows of the main table.
TIMING_SUITES = {
    "skipgram": training.time_skipgram,
    "fast": training.time_fast_preset,
    "cbow": training.time_cbow,
    "subwords": training.time_subwords,
    "best": training.time_best_preset,
    "startup": queries.time_startup,
    "prepare": preparing.time_prepare,
    "formats": preparing.time_corpus_formats,
    "phrases": preparing.time_phrases,
    "deduplication": cleaning.time_deduplication,
    "search": documents.time_search,
    "queries": queries.time_queries,
    "exchange": queries.time_export_and_import,
    "fasttext": queries.time_fasttext_operations,
    "scoring": queries.time_analogy_scoring,
    "regions": training.time_region_models,
    "shapes": training.time_other_workloads,
}
# These print tables of their own, and run only when they are named.
STUDY_SUITES = {
    "presets": models.compare_presets,
    "rare-words": models.measure_rare_words,
    "korean": models.compare_korean_presets,
    "gaussians": gaussians.measure_gaussian_quality,
    "boxes": boxes.measure_box_quality,
    "wordnet": boxes.measure_wordnet,
    "retrieval": documents.measure_retrieval,
    "bias": scoring.measure_bias,
    "drift": comparing.measure_drift_detection,
    "translation": comparing.measure_translation,
    "cleaning": cleaning.measure_cleaning,
    "scale": scale.measure_scaling,
    "large-scoring": scoring.measure_large_scoring,
    "report": report.measure_report,
    "checkpoints": operations.measure_checkpoint_overhead,
    "hashing": hashing.measure_hashing_overhead,
    "resuming": operations.measure_resume,
    "nights": operations.measure_nightly_drift,
    "warm-start": warm_start.measure_warm_start,
    "losses": methods.compare_losses,
    "subsampling": methods.compare_subsampling,
    "ngrams": methods.compare_ngram_lengths,
    "stability": methods.measure_stability,
}


def print_main_table(bench: Bench, names: list[str]) -> None:
    """Run the timing suites `names`, printing each row at once and the lowest speed-ups last."""
    print_header("Suite", "Job", "Peer", "Peer, s", "lexmill, s", "Speed", "Peer's result", "Ours")
    ratios: list[tuple[float, str, Timing]] = []
    for name in names:
        for timing in TIMING_SUITES[name](bench):
            times = (
                f"{seconds:.3g}" if seconds else ""
                for seconds in (timing.peer_seconds, timing.seconds)
            )
            speed = f"{ratio:.1f}x" if (ratio := timing.peer_seconds / timing.seconds) else ""
            print_row(f"`{name}`", timing.job, timing.peer_name, *times, speed, *timing[-2:])
            ratios.append((ratio, f"{timing.job} (`{name}`), {speed}", timing))
    for title, min_seconds in (
        ("The lowest speeds", 0),
        ("Of jobs that take the peer over 5 s", 5),
    ):
        if lowest := [
            text for _, text, timing in sorted(ratios) if timing.peer_seconds > min_seconds
        ][:3]:
            print(f"\n{title}: {'; '.join(lowest)}.")


def main() -> None:
    """Pin the process to `THREAD_COUNT` cores, and run the suites named on the command line."""
    suite_names = [*TIMING_SUITES, *STUDY_SUITES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("data", type=Path, help="a directory with corpora/ and eval/")
    parser.add_argument(
        "names", nargs="*", default=list(TIMING_SUITES), help=", ".join(suite_names)
    )
    arguments = parser.parse_args()
    if not (arguments.data / "corpora").is_dir():
        parser.error(f"{arguments.data} has no corpora/; docs/benchmarks.md describes the data")
    if unknown := [name for name in arguments.names if name not in suite_names]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(suite_names)}")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREAD_COUNT])
    packages = ("lexmill", "numba", "fasttext-community", "scikit-learn")
    print(f"{THREAD_COUNT} cores of {platform.machine()}, {LANES} lanes;", end=" ")
    versions = {name: version(name) for name in packages} | {"gensim": call_peer("get_version")}
    print(", ".join(f"{name} {number}" for name, number in versions.items()))
    with tempfile.TemporaryDirectory(prefix="lexmill-bench-") as work_directory:
        bench = Bench(arguments.data.resolve(), Path(work_directory))
        (bench.work_directory / "corpora").mkdir()
        if timing_suites := [name for name in arguments.names if name in TIMING_SUITES]:
            print_main_table(bench, timing_suites)
        for name in (name for name in arguments.names if name in STUDY_SUITES):
            print(f"\n## {name}", flush=True)
            STUDY_SUITES[name](bench)


main()
