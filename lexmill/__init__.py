"""lexmill turns raw text into word embeddings."""

import importlib
from typing import TYPE_CHECKING, Any

from lexmill.errors import (
    BusyError,
    DamagedError,
    GateError,
    InputError,
    LexmillError,
    StorageError,
    UnknownWordError,
)

if TYPE_CHECKING:
    from lexmill.comparison.alignment import align
    from lexmill.comparison.diff import diff
    from lexmill.eval.datasets.catalog import fetch
    from lexmill.eval.tasks.bias import debias
    from lexmill.formats.export import export
    from lexmill.formats.loading import load
    from lexmill.formats.word_ids import load_ids
    from lexmill.models.keyed_vectors import Model
    from lexmill.retrieval.tfidf import Tfidf, load_tfidf
    from lexmill.workflow.api import prepare, run, train
    from lexmill.workflow.clean import clean
    from lexmill.workflow.evaluation import bias, compare, evaluate
    from lexmill.workflow.health import Health, check_health
    from lexmill.workflow.maintenance import rollback, verify
    from lexmill.workflow.planning import Plan, plan_run
    from lexmill.workflow.prometheus import write_metrics
    from lexmill.workflow.promotion import accept, pin, promote, unpin
    from lexmill.workflow.report import report
    from lexmill.workflow.reproduce import reproduce
    from lexmill.workflow.status import Status, status
    from lexmill.workflow.taxonomy import taxonomy

__version__ = "0.1.0"
__all__ = [
    "BusyError",
    "DamagedError",
    "GateError",
    "Health",
    "InputError",
    "LexmillError",
    "Model",
    "Plan",
    "Status",
    "StorageError",
    "Tfidf",
    "UnknownWordError",
    "accept",
    "align",
    "bias",
    "check_health",
    "clean",
    "compare",
    "debias",
    "diff",
    "evaluate",
    "export",
    "fetch",
    "load",
    "load_ids",
    "load_tfidf",
    "pin",
    "plan_run",
    "prepare",
    "promote",
    "report",
    "reproduce",
    "rollback",
    "run",
    "status",
    "taxonomy",
    "train",
    "unpin",
    "verify",
    "write_metrics",
]

# Imported on first use, so that a query does not import Beam, Numba or pydantic.
_EXPORT_MODULES = {
    "align": "comparison.alignment",
    "clean": "workflow.clean",
    "diff": "comparison.diff",
    **dict.fromkeys(["Tfidf", "load_tfidf"], "retrieval.tfidf"),
    "export": "formats.export",
    "load": "formats.loading",
    "load_ids": "formats.word_ids",
    "Model": "models.keyed_vectors",
    **dict.fromkeys(["Status", "status"], "workflow.status"),
    **dict.fromkeys(["bias", "compare", "evaluate"], "workflow.evaluation"),
    **dict.fromkeys(["Health", "check_health"], "workflow.health"),
    "write_metrics": "workflow.prometheus",
    **dict.fromkeys(["Plan", "plan_run"], "workflow.planning"),
    "debias": "eval.tasks.bias",
    "fetch": "eval.datasets.catalog",
    "taxonomy": "workflow.taxonomy",
    **dict.fromkeys(["accept", "pin", "promote", "unpin"], "workflow.promotion"),
    "report": "workflow.report",
    "reproduce": "workflow.reproduce",
    **dict.fromkeys(["prepare", "run", "train"], "workflow.api"),
    **dict.fromkeys(["rollback", "verify"], "workflow.maintenance"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _EXPORT_MODULES:
            raise AttributeError(f"module 'lexmill' has no attribute {name!r}")
        return getattr(importlib.import_module(f"lexmill.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
