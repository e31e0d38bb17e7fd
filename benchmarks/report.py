"""The report's size and build time, and the quality of its 2D projection against t-SNE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE
from sklearn.neighbors import kneighbors_graph

import lexmill
from benchmarks.bench import REFERENCE_CORPUS, Bench, get_size_megabytes, print_header, print_row
from benchmarks.timing import time_call
from lexmill.eval.report import write_report
from lexmill.eval.report.projection import project_to_2d
from lexmill.io.path import StoragePath
from lexmill.numerics.top_k import normalize_rows


def measure_report(bench: Bench) -> None:
    """Print the size and time of three reports, and the neighbour recall of two projections."""
    status = bench.run_training(
        REFERENCE_CORPUS, {"eval.analogies": bench.get_dataset_path("google")}
    )
    print_header("Model", "Report, MB", "Seconds")
    seconds, path = time_call(lambda: lexmill.report(bench.work_directory / REFERENCE_CORPUS))
    print_row(REFERENCE_CORPUS, f"{get_size_megabytes(path):.2f}", f"{seconds:.2f}")
    for word_count, dim in [(1_000_000, 300), (20_000, 4096)]:
        print_row(
            f"random, {word_count:,} words, {dim:,} dimensions",
            *_measure_random_report(bench, word_count, dim),
        )

    unit_vectors = normalize_rows(lexmill.load(status.model or "").vectors[:4000])
    print_header("Map of 4,000 words", "Seconds", "Ten nearest neighbours kept")
    seconds, points = time_call(lambda: project_to_2d(unit_vectors))
    print_row(
        "lexmill",
        f"{seconds:.2f}",
        _format_neighbour_recall(unit_vectors, np.c_[points.real, points.imag]),
    )
    seconds, projected = time_call(lambda: TSNE(random_state=0).fit_transform(unit_vectors))
    print_row(
        "scikit-learn's t-SNE", f"{seconds:.2f}", _format_neighbour_recall(unit_vectors, projected)
    )


def _measure_random_report(bench: Bench, word_count: int, dim: int) -> tuple[str, str]:
    """Write the report of a model with random vectors. Return its MB and seconds, formatted."""
    vectors = np.random.default_rng(0).standard_normal((word_count, dim), np.float32)
    model = lexmill.Model([f"word{n}" for n in range(word_count)], vectors)
    path = StoragePath.parse_path(bench.work_directory / "random.html")
    seconds, _ = time_call(
        lambda: write_report(path, model, title="random", prepared=None, losses=[], scores=None)
    )
    return f"{path.get_info().size / 1e6:.2f}", f"{seconds:.2f}"


def _format_neighbour_recall(unit_vectors: NDArray[Any], projected: NDArray[Any]) -> str:
    """Return the percentage of each word's ten nearest neighbours that the projection preserves."""
    true_graph, projected_graph = (
        kneighbors_graph(points, 10) for points in (unit_vectors, projected)
    )
    return f"{true_graph.multiply(projected_graph).sum() / true_graph.sum():.0%}"
