"""The prepare stage: writing shards that match the current corpus files and settings."""

import logging
import time

from lexmill import __version__
from lexmill.errors import InputError
from lexmill.storage.file_discovery import verify_sources_unchanged
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.storage.version_entry import VersionEntry, VersionNotes
from lexmill.text.versions import get_tokenizer_versions
from lexmill.workflow.corpus_input import CorpusInputs
from lexmill.workflow.data_build import record_shard_inputs
from lexmill.workflow.fixed_vocabulary import resolve_fixed_vocabulary
from lexmill.workflow.initial_model import InitialModelSource
from lexmill.workflow.input_changes import describe_inputs
from lexmill.workflow.publish import load_baseline_model
from lexmill.workflow.records import list_input_digests
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.shard_reuse import dump_shard_settings, reuse_shards

log = logging.getLogger(__name__)


def compute_prepare_fingerprint(inputs: CorpusInputs, initial_model: InitialModelSource) -> str:
    """Hash everything that determines the shards."""
    return compute_fingerprint(
        __version__,
        get_tokenizer_versions(inputs.settings.tokenizer.kind),
        inputs.digest,
        dump_shard_settings(inputs.settings),
        initial_model.fingerprint_key,
    )


def run_prepare_stage(
    context: RunContext,
    inputs: CorpusInputs,
    initial_model: InitialModelSource,
    *,
    rebuild: bool = False,
) -> PreparedCorpus:
    """Return the shards of `inputs`, writing them first if they are stale or `rebuild` is set."""
    start_time, directory, record = time.perf_counter(), context.directory, context.record
    fixed_vocabulary = resolve_fixed_vocabulary(inputs.settings)
    inputs = inputs._replace(settings=fixed_vocabulary.settings)
    fingerprint, sources = compute_prepare_fingerprint(inputs, initial_model), inputs.sources
    record.inputs = describe_inputs(sources)
    record.fingerprints["inputs"] = inputs.digest
    if not rebuild and directory.prepared.find_by_fingerprint(fingerprint):
        log.info("the shards are up to date")
        directory.prepared.delete_unindexed()
        return reuse_shards(context, directory, inputs.settings)
    byte_count = sum(source.size for source in sources)
    log.info("preparing %s file(s), %s MB", f"{len(sources):,}", f"{byte_count / 1e6:,.1f}")
    from lexmill.pipelines.prepare.pipeline import prepare_corpus
    from lexmill.workflow.inheritance import build_inherited_vocabulary

    baseline = load_baseline_model(context, required=True) if initial_model.is_own_run else None
    initial_model = initial_model.bind_baseline(context, baseline)
    inherited = build_inherited_vocabulary(initial_model.load_model(), inputs.settings)
    inherited = fixed_vocabulary.apply_to(inherited)
    with (
        directory.prepared.create_draft() as draft,
        record_shard_inputs(context, inputs, initial_model, fingerprint) as write_build_record,
    ):
        try:
            prepare_corpus(sources, draft, inputs.settings, fingerprint, directory.cache, inherited)
        except InputError:  # a file that is still being written looks truncated
            verify_sources_unchanged(sources)
            raise
        content_digest = write_build_record(draft)  # also verifies that the files are unchanged
        record.seconds["prepare"] = seconds = time.perf_counter() - start_time
        notes = VersionNotes(input_digests=[*list_input_digests(record), content_digest])
        directory.prepared.publish_version(VersionEntry(draft.name, {"prepare": seconds}, notes))
    prepared = directory.open_current_prepared()
    totals = prepared.manifest.totals
    counts = f"{totals.documents:,} documents, {totals.tokens:,} tokens, {totals.words:,} words"
    log.info("prepared %s in %.1f s", counts, seconds)
    return prepared
