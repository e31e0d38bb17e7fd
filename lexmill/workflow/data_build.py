"""Recording the inputs of prepared shards while the pipeline writes them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lexmill.io.path import StoragePath
from lexmill.storage.build_records import DataBuild, find_current_record, write_build_record
from lexmill.storage.content_hashes import hash_sources_in_background
from lexmill.storage.file_discovery import verify_sources_unchanged
from lexmill.storage.manifest import compute_fingerprint
from lexmill.workflow.corpus_input import SPOOL_FILE, CorpusInputs
from lexmill.workflow.environment import describe_environment
from lexmill.workflow.initial_model import InitialModelSource
from lexmill.workflow.run_context import RunContext


@contextmanager
def record_shard_inputs(
    context: RunContext, inputs: CorpusInputs, initial_model: InitialModelSource, fingerprint: str
) -> Iterator[Callable[[StoragePath], str]]:
    """Hash the new and changed files of `inputs` on a thread while the block runs.

    The yielded function waits for the hashes, verifies that no file has changed, writes the build
    record of the given draft, and returns a hash of the corpus's contents.
    """
    store, sources = context.directory.prepared, inputs.sources
    previous = find_current_record(store, DataBuild)
    with hash_sources_in_background(sources, previous.inputs if previous else []) as files:

        def write_record(draft: StoragePath) -> str:
            files.exception()  # waits; a deleted file gets the message of the next line
            verify_sources_unchanged(sources)
            build = DataBuild(
                fingerprint=fingerprint,
                inputs=files.result(),
                is_in_memory=_is_spooled(inputs),
                initial_model=initial_model.get_reference(),
                environment=describe_environment(context),
            )
            write_build_record(store, draft.name, build)
            return compute_fingerprint([file.xxh3_128 for file in build.inputs])

        yield write_record


def _is_spooled(inputs: CorpusInputs) -> bool:
    """Return whether `inputs` is the temporary file of documents that were given in memory."""
    return [source.path.name for source in inputs.sources] == [SPOOL_FILE]
