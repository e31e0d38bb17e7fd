"""The public functions `run`, `prepare` and `train`."""

import logging

from lexmill.config import ConfigPaths, Overrides, Settings
from lexmill.errors import DamagedError
from lexmill.eval.suite import Suite
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.progress import ProgressCallback
from lexmill.storage.manifest import verify_checksums
from lexmill.storage.run_directory import RunDirectory
from lexmill.trainer.cuda.device import get_cuda_device
from lexmill.workflow.corpus_input import (
    Corpus,
    FileCorpus,
    IterableCorpus,
    PatternCorpus,
    resolve_corpus,
)
from lexmill.workflow.corpus_task import create_corpus_task
from lexmill.workflow.gate import validate_gate
from lexmill.workflow.initial_model import resolve_initial_model, validate_initial_model
from lexmill.workflow.model_builder import EpochCallback
from lexmill.workflow.prepare import run_prepare_stage
from lexmill.workflow.records import record_setup_failure
from lexmill.workflow.run_context import start_run
from lexmill.workflow.saved_settings import ResolvedSettings, resolve_settings
from lexmill.workflow.shard_reuse import (
    read_experiment_settings,
    reuse_shards,
)
from lexmill.workflow.status import Status, status
from lexmill.workflow.train import run_train_stage

log = logging.getLogger(__name__)


@translate_os_errors("run")
def run(
    corpus: Corpus,
    out: PathLike,
    config: ConfigPaths = None,
    settings: Overrides = None,
    *,
    force: bool = False,
    publish: bool = True,
    on_progress: ProgressCallback | None = None,
    on_epoch: EpochCallback | None = None,
) -> Status:
    """Prepare `corpus`, then train, evaluate and publish a model in the run directory `out`.

    `corpus` is files, directories or globs; or documents, as strings or as lists of tokens.
    `force` publishes a model that the gate rejects. Stages that are up to date are skipped.
    With `publish=False`, the new version is kept as a candidate for `promote`.
    `on_epoch(model, progress)` is called after each epoch; a true result stops training.
    """
    directory = RunDirectory.from_path(out)
    with record_setup_failure("run", directory):
        source, resolved = resolve_request("run", corpus, directory, config, settings)
        suite = validate_training(directory, resolved.settings)
    with start_run("run", directory, resolved, force, publish) as context:
        context.record.selection = getattr(source, "selection", None)
        validate_initial_model(context, initial_model := resolve_initial_model(context))
        with source.open_sources(directory.root, context.settings) as inputs:
            prepared = run_prepare_stage(context, inputs, initial_model)
            try:
                task = create_corpus_task(context, prepared, initial_model)
                run_train_stage(context, task, suite, on_progress, on_epoch)
            except DamagedError as error:
                if not error.path.startswith(f"{prepared.directory}/"):
                    raise
                log.warning("%s is corrupt; preparing again", error.path)
                prepared = run_prepare_stage(context, inputs, initial_model, rebuild=True)
                task = create_corpus_task(context, prepared, initial_model)
                run_train_stage(context, task, suite, on_progress, on_epoch)
        return status(out)


@translate_os_errors("prepare the corpus")
def prepare(
    corpus: Corpus, out: PathLike, config: ConfigPaths = None, settings: Overrides = None
) -> Status:
    """Write the vocabulary, the token shards and the TF-IDF shards of `corpus` to `out`."""
    directory = RunDirectory.from_path(out)
    with record_setup_failure("prepare", directory):
        source, resolved = resolve_request("prepare", corpus, directory, config, settings)
    with (
        start_run("prepare", directory, resolved) as context,
        source.open_sources(directory.root, context.settings) as inputs,
    ):
        context.record.selection = getattr(source, "selection", None)
        run_prepare_stage(context, inputs, resolve_initial_model(context))
        if (result := status(out)).model_is_stale:
            log.info("search keeps the published model's index until `lexmill train` succeeds")
        return result


@translate_os_errors("train")
def train(
    out: PathLike,
    config: ConfigPaths = None,
    settings: Overrides = None,
    *,
    force: bool = False,
    publish: bool = True,
    publish_to: PathLike | None = None,
    on_progress: ProgressCallback | None = None,
    on_epoch: EpochCallback | None = None,
) -> Status:
    """Train a model on the shards in the run directory `out`, then evaluate and publish it.

    `publish_to` is another run directory to publish in, which shares the shards of `out`.
    """
    source = RunDirectory.from_path(out)
    directory = source if publish_to is None else RunDirectory.from_path(publish_to)
    with record_setup_failure("train", directory):
        shard_settings = source.open_current_prepared().manifest.settings
        saved = read_experiment_settings(source, directory)
        resolved = resolve_settings("train", directory, config, settings, shard_settings, saved)
        suite = validate_training(directory, resolved.settings)
    with start_run("train", directory, resolved, force, publish) as context:
        prepared = reuse_shards(context, source, context.settings)
        verify_checksums(prepared.directory, prepared.manifest)
        task = create_corpus_task(context, prepared, resolve_initial_model(context))
        run_train_stage(context, task, suite, on_progress, on_epoch)
        return status(directory.root.location)


def resolve_request(
    command: str, corpus: Corpus, directory: RunDirectory, config: ConfigPaths, overrides: Overrides
) -> tuple[FileCorpus | IterableCorpus, ResolvedSettings]:
    """Resolve the settings of `command`, and list the files of `corpus` that they select."""
    source = resolve_corpus(corpus)
    resolved = resolve_settings(command, directory, config, overrides)
    if isinstance(source, PatternCorpus):
        return source.select_files(resolved.settings), resolved
    return source, resolved


def validate_training(directory: RunDirectory, settings: Settings) -> Suite:
    """Check the device and the evaluation data sets before any work starts; return the suite.

    Data sets that the published model was scored on are not parsed until they are needed.
    """
    current = directory.models.get_current()
    suite = Suite.read(settings.eval, current.notes.suite if current else None)
    validate_gate(directory, settings, suite)
    if settings.train.device == "cuda":
        get_cuda_device()
    return suite
