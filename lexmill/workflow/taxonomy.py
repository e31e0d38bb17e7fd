"""The public function `taxonomy`, and the training task for an edge list."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lexmill import __version__
from lexmill.config import ConfigPaths, Overrides, Settings
from lexmill.errors import InputError
from lexmill.eval.suite import Suite
from lexmill.io.edge_list import EdgeList, read_edges
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.models.base import StoredModel
from lexmill.models.serialization import TrainingResult
from lexmill.progress import ProgressCallback
from lexmill.storage.build_records import DataBuild, StoredRotation
from lexmill.storage.content_hashes import hash_sources
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import CorpusSize
from lexmill.workflow.environment import describe_environment
from lexmill.workflow.gate import find_fit_violation, validate_gate
from lexmill.workflow.model_builder import EpochCallback
from lexmill.workflow.publish import ModelVersion, enforce_gate
from lexmill.workflow.records import record_setup_failure
from lexmill.workflow.run_context import RunContext, start_run
from lexmill.workflow.saved_settings import resolve_settings
from lexmill.workflow.status import Status, status
from lexmill.workflow.task import TrainingTask
from lexmill.workflow.train import run_train_stage

log = logging.getLogger(__name__)

_MAX_CHECKED_EDGES = 100_000


@translate_os_errors("train the taxonomy")
def taxonomy(
    edges: PathLike,
    out: PathLike,
    config: ConfigPaths = None,
    settings: Overrides = None,
    *,
    force: bool = False,
    publish: bool = True,
    on_progress: ProgressCallback | None = None,
    on_epoch: EpochCallback | None = None,
) -> Status:
    """Train boxes on a table of children and parents, and publish them unless nothing changed."""
    directory = RunDirectory.from_path(out)
    with record_setup_failure("taxonomy", directory):
        if directory.prepared.get_current():
            raise InputError(
                f"{out} holds a corpus and its models; give the taxonomy its own --out"
            )
        resolved = resolve_settings("taxonomy", directory, config, settings)
        options = resolved.settings
        suite, edges_path = Suite.read(options.eval), StoragePath.parse_path(edges)
        if options.gate.checks_scores and not options.eval.analogies:
            raise InputError("the gate scores analogies; name a set in eval.analogies, or unset it")
        validate_gate(directory, options, suite)
        file_status = edges_path.stat_file()
        source = SourceFile(os.fspath(edges), edges_path, *file_status) if file_status else None
        edge_list = read_edges(edges_path, options.taxonomy, options.tokenizer.lowercase)
    with start_run("taxonomy", directory, resolved, force, publish) as context:
        context.record.inputs = [{"name": os.fspath(edges), "path": edges_path.location}]
        task = create_taxonomy_task(edge_list, options, source)
        run_train_stage(context, task, suite, on_progress, on_epoch)
        return status(out)


@dataclass(frozen=True, kw_only=True)
class TaxonomyTask(TrainingTask):
    """A box model that is trained on an edge list."""

    source: SourceFile | None
    """The file of the edge list; None if it is not a regular file."""

    def postprocess_model(
        self,
        context: RunContext,
        result: TrainingResult,
        initial_digest: str | None,
        alignment: ModelVersion | StoredRotation | None,
    ) -> tuple[TrainingResult, StoredRotation | None]:
        """Attach the settings. Boxes are neither whitened nor aligned."""
        return replace(result, settings=self.sections), None

    def describe_data(self, context: RunContext) -> DataBuild:
        """Hash the file of the edge list."""
        return DataBuild(
            fingerprint=self.data_digest,
            inputs=hash_sources([self.source] if self.source else []),
            is_in_memory=not self.source,
            environment=describe_environment(context),
        )

    def check_fit(self, context: RunContext, model: StoredModel) -> None:
        """Reject boxes that reproduce too few of the training edges."""
        fit, edge_count = _measure_edge_fit(model, self.data)
        log.info("the boxes hold %.1f%% of the %s edges", 100 * fit, f"{edge_count:,}")
        enforce_gate(
            context,
            find_fit_violation(fit),
            "Raise taxonomy.epochs, or try another taxonomy.learning_rate. Boxes nest about 30"
            " deep at most",
        )


def create_taxonomy_task(
    edge_list: EdgeList, settings: Settings, source: SourceFile | None
) -> TaxonomyTask:
    """Describe the box model of `edge_list`."""
    sections = settings.dump_sections("taxonomy")
    sections["train"] = {"model": "taxonomy"}
    sections["tokenizer"] = {"kind": "whitespace", "lowercase": settings.tokenizer.lowercase}
    fingerprint = compute_fingerprint(__version__, edge_list, sections)
    return TaxonomyTask(
        kind="taxonomy",
        source=source,
        data=edge_list,
        data_digest=compute_fingerprint(edge_list),
        # lexmill 0.1.0 recorded no hash of the edges but this model fingerprint.
        input_digests=[compute_fingerprint("0.1.0", edge_list, sections)],
        corpus_size=CorpusSize(0, len(edge_list.names)),
        sections=sections,
        training_fingerprint=fingerprint,
        fingerprint=fingerprint,
    )


def _measure_edge_fit(model: Any, edge_list: EdgeList) -> tuple[float, int]:
    """Return the fraction of (sampled) edges that `model` reproduces, and the edge count.

    An edge is reproduced if P(parent | child) > 0.5, and P(child | parent) is under half of that.
    """
    rows = np.array([model.get_index(name) for name in edge_list.names])
    edges = [(child, p) for child, parents in enumerate(edge_list.parents) for p in parents]
    children, parents = rows[np.array(edges[:: len(edges) // _MAX_CHECKED_EDGES + 1])].T
    forward = np.exp(model.entailments(children, parents))
    backward = np.exp(model.entailments(parents, children))
    return float(np.mean((forward > 0.5) & (backward < forward / 2))), len(edges)
