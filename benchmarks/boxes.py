"""The quality of boxes trained on text and on WordNet, against skip-gram and baselines."""

from typing import Any

import numpy as np

import lexmill
from benchmarks.bench import REFERENCE_CORPUS, Bench, print_header, print_row
from benchmarks.timing import time_call
from lexmill.config import load_settings
from lexmill.io.edge_list import read_edges
from lexmill.io.path import StoragePath
from lexmill.trainer.data.taxonomy_closure import compute_transitive_closure

_RUNS: dict[str, tuple[dict[str, Any], str | None]] = {
    "Boxes, defaults (48 sides)": ({"train.model": "box", "vocab.subsample_rule": "paper"}, None),
    "Boxes, `--config box` (96 sides)": ({}, "box"),
    "Skip-gram, dimension 48": ({"train.dim": 48}, None),
    "Skip-gram, dimension 100": ({}, None),
}
_SAMPLE_SIZE = 500


def measure_box_quality(bench: Bench) -> None:
    """Print similarity, analogy and entailment scores for boxes and for skip-gram."""
    datasets = {
        "eval.analogies": bench.get_dataset_path("google"),
        "eval.similarity": [bench.get_dataset_path(name) for name in ("wordsim", "scws", "men")],
        "eval.entailment": [bench.get_dataset_path(name) for name in ("baroni", "bless")],
    }
    columns = ("Baroni best F1", "Baroni AP", "BLESS direction")
    print_header("Model", "WordSim-353", "SCWS", "MEN", "Google", *columns)
    for title, (settings, config) in _RUNS.items():
        scores = bench.run_training(REFERENCE_CORPUS, settings | datasets, config).scores or {}
        spearmans = [f"{score['spearman']:.3f}" for score in scores["similarity"].values()]
        google = f"{scores['analogies']['questions-words']['accuracy']:.1%}"
        baroni, bless = (scores["entailment"][name] for name in ("baroni2012", "bless"))
        f1, precision = (f"{baroni[key]:.3f}" for key in ("best_f1", "average_precision"))
        print_row(title, *spearmans, google, f1, precision, f"{bless['direction']:.1%}")


def measure_wordnet(bench: Bench) -> None:
    """Train a taxonomy on WordNet, and print its test accuracy against graph reachability."""
    directory = bench.data_directory / "eval/en/hypernymy/wordnet_li2019"
    run_directory = bench.clear_path("wordnet")
    edges, settings = directory / "wordnet_train.txt.gz", {"eval.entailment": directory}
    seconds, status = time_call(lambda: lexmill.taxonomy(edges, run_directory, settings=settings))
    score = (status.scores or {})["entailment"]["wordnet_test"]

    table = read_edges(StoragePath.parse_path(edges), load_settings().taxonomy, lowercase=True)
    closure = compute_transitive_closure(*table)
    offsets = closure.ancestor_offsets
    ancestors = {
        name: {table.names[n] for n in closure.ancestors[offsets[node] : offsets[node + 1]]}
        for node, name in enumerate(table.names)
    }
    test_rows = [line.split() for line in (directory / "wordnet_test.txt").read_text().splitlines()]
    is_correct = [(b in ancestors[a]) == (label == "1") for _, a, b, label in test_rows]
    print_header("WordNet", "Test accuracy", "Seconds")
    print_row("Boxes", f"{score['accuracy']:.1%}", f"{seconds:.0f}")
    print_row("Reachability", f"{np.mean(is_correct):.1%}", "")
    print_row("Always yes", f"{score['baselines']['always_yes']['accuracy']:.1%}", "")

    model: Any = lexmill.load(run_directory)
    names = np.random.default_rng(0).choice(table.names, _SAMPLE_SIZE).tolist()
    predicted = {a: {b for b, p in model.ancestors(a, 1000) if p >= 0.9} for a in names}
    correct_count = sum(len(predicted[a] & ancestors[a]) for a in predicted)
    recall, precision = (
        correct_count / sum(len(sets[a] - {a}) for a in predicted)
        for sets in (ancestors, predicted)
    )
    print(
        f"\nFor {len(predicted)} random names, `ancestors` at probability 0.9 or more has a"
        f" recall of {recall:.1%} and a precision of {precision:.1%}."
    )
