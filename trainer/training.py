"""The trainer's entry point: set up a model kind, resume from a checkpoint, and run the loop."""

import logging
from collections.abc import Callable

from lexmill.config import Settings
from lexmill.models.keyed_vectors import Model
from lexmill.models.serialization import TrainingResult
from lexmill.progress import Progress, ProgressCallback
from lexmill.trainer.checkpoints import CheckpointManager
from lexmill.trainer.learners import LEARNERS
from lexmill.trainer.loop import LoopState, run_training_loop
from lexmill.trainer.parameters import count_parameter_bytes
from lexmill.trainer.runtime.resource_checks import require_disk
from lexmill.trainer.runtime.signals import DeferredSignals
from lexmill.trainer.runtime.thread_pool import KernelThreadPool

log = logging.getLogger(__name__)

type StopCondition = Callable[[Progress, Callable[[], TrainingResult]], bool]
"""Receives the progress, and a function that exports the current model; true stops training."""


class _EarlyStopError(Exception):
    """Leaves the training loop; the argument is the list of the finished epochs' losses."""


def train_model(
    kind: str,
    dataset: object,
    settings: Settings,
    initial_model: Model | None,
    checkpoints: CheckpointManager,
    on_progress: ProgressCallback,
    should_stop: StopCondition,
) -> TrainingResult:
    """Train a model of `kind`: from a checkpoint, from `initial_model` or from scratch.

    `dataset` is what `LEARNERS[kind]` trains on: a prepared corpus, or a taxonomy's edge list.
    `should_stop` is called after each epoch.
    SIGTERM and SIGINT are deferred until the current batch has been saved in a checkpoint.
    """
    with KernelThreadPool(settings.run.thread_count) as thread_pool, DeferredSignals() as signals:
        setup = LEARNERS[kind].set_up_training(dataset, settings, initial_model, thread_pool)
        learner = setup.learner
        position = checkpoints.restore(learner.get_parameters())
        copy_count = 1 if position.share else 2  # the model, and a checkpoint unless one exists
        required_bytes = copy_count * count_parameter_bytes(learner.get_parameters())
        require_disk(required_bytes, checkpoints.store.directory.parent)

        def report_progress(state: LoopState) -> None:
            signals.start_deferring()  # not during the first batch, which may be compiling kernels
            on_progress(state.progress)

        def stop_early(state: LoopState) -> None:
            if state.is_epoch_end:
                losses = list(state.position.losses)
                if should_stop(state.progress, lambda: setup.export_model(losses)):
                    raise _EarlyStopError(losses)

        def save_checkpoint(state: LoopState) -> None:
            if signals.pending or checkpoints.is_due(state.position):
                checkpoints.save(learner.get_parameters(), state.position)
                if signals.pending:
                    checkpoints.wait_for_commit()
                    log.info("saved a checkpoint at %.0f%% of training", 100 * state.position.share)
                    signals.deliver_pending()

        callbacks = [*setup.callbacks, report_progress, stop_early, save_checkpoint]
        rate = setup.initial_learning_rate
        try:
            losses = run_training_loop(setup.source, learner, rate, position, callbacks)
        except _EarlyStopError as stop:
            (losses,) = stop.args
            log.info("stopped early, after epoch %d", len(losses))
        signals.deliver_pending()
        return setup.export_model(losses)
