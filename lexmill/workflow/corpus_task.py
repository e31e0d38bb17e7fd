"""The training task for a prepared corpus: its fingerprints and its post-processing."""

from dataclasses import replace

import numpy as np

from lexmill import __version__
from lexmill.models.serialization import TrainingResult
from lexmill.storage.build_records import DataBuild, StoredRotation, find_current_record
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.storage.run_directory import compute_shards_digest
from lexmill.storage.version_entry import CorpusSize
from lexmill.trainer.data.frequency_order import order_by_frequency, restore_fixed_order
from lexmill.trainer.postprocessing import fit_alignment, rotate_model, whiten_vectors
from lexmill.workflow.initial_model import InitialModelSource
from lexmill.workflow.publish import ModelVersion
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.task import TrainingTask


class CorpusTask(TrainingTask):
    """A model that is trained on prepared token shards."""

    def postprocess_model(
        self,
        context: RunContext,
        result: TrainingResult,
        initial_digest: str | None,
        alignment: ModelVersion | StoredRotation | None,
    ) -> tuple[TrainingResult, StoredRotation | None]:
        """Apply `train.whiten`, then `publish.align`. Frozen vectors are never rotated."""
        options, rotation = context.settings.train, None
        result.settings["train"]["init_from"] = initial_digest  # a model stores no path
        if options.whiten is not None:
            result = whiten_vectors(result, options.whiten)
        should_align = context.settings.publish.align and not (initial_digest and options.freeze)
        if isinstance(alignment, StoredRotation):
            rotation = alignment
        elif alignment and should_align:
            matrix = fit_alignment(result, alignment.model, alignment.name)
            if matrix is not None:
                rotation = StoredRotation(alignment.name, matrix.astype("<f4").tobytes())
        if rotation:
            matrix = np.frombuffer(rotation.matrix, "<f4").reshape(options.dim, options.dim)
            result = rotate_model(result, matrix.astype(np.float32))
        assert self.prepared
        result = restore_fixed_order(result, self.prepared)
        settings = result.settings | {"publish": {"align": rotation is not None}}
        return replace(result, settings=settings), rotation

    def describe_data(self, context: RunContext) -> DataBuild | None:
        """Return the build record of the current shards."""
        return find_current_record(context.directory.prepared, DataBuild)


def create_corpus_task(
    context: RunContext, prepared: PreparedCorpus, initial_model: InitialModelSource
) -> CorpusTask:
    """Describe the `train.model` model of `prepared`, the run directory's current shards."""
    settings, totals = context.settings, prepared.manifest.totals
    sections = settings.dump_sections("train", settings.train.model)
    sections["train"]["init_from"] = initial_model.fingerprint_key
    context.record.fingerprints["shards"] = shards_digest = compute_shards_digest(prepared)
    training_fingerprint = compute_fingerprint(__version__, shards_digest, sections)
    return CorpusTask(
        kind=settings.train.model,
        data=order_by_frequency(prepared),
        data_digest=shards_digest,
        input_digests=context.directory.prepared.list_entries()[0].notes.input_digests,
        corpus_size=CorpusSize(totals.tokens, totals.words),
        sections=sections,
        training_fingerprint=training_fingerprint,
        fingerprint=compute_fingerprint(training_fingerprint, settings.publish.align),
        prepared=prepared,
        initial_model=initial_model,
        depends_on_baseline=initial_model.is_own_run or settings.publish.align,
    )
