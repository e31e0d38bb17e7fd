"""Progress reports of the training loop."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """The state of training after a batch."""

    epoch: int
    epochs: int
    tokens: int
    """Read so far, in all epochs, before subsampling."""
    total: int
    seconds: float
    loss: float | None
    """The mean over this epoch so far."""
    unit: str = "tokens"
    """What `tokens` and `total` count: for a taxonomy, pairs."""

    def __str__(self) -> str:
        throughput = self.tokens / max(self.seconds, 1e-9)
        remaining_time = timedelta(seconds=round((self.total - self.tokens) / throughput))
        loss = "none" if self.loss is None else f"{self.loss:.4f}"
        return (
            f"epoch {self.epoch}/{self.epochs}: mean loss {loss}, {throughput / 1e6:.2f}M"
            f" {self.unit}/s, {self.tokens / self.total:.0%} done, {remaining_time} left"
        )


ProgressCallback = Callable[[Progress], None]


def create_progress_logger(interval_seconds: float) -> ProgressCallback:
    """Return a callback that logs the progress at most once every `interval_seconds`."""
    logged_at_seconds = 0.0

    def log_progress(progress: Progress) -> None:
        nonlocal logged_at_seconds
        if progress.seconds - logged_at_seconds >= interval_seconds:
            logged_at_seconds = progress.seconds
            log.info("%s", progress, extra={"progress": progress})

    return log_progress
