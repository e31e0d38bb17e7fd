"""Deferral of SIGTERM and SIGINT until the trainer has saved a checkpoint."""

import os
import signal
import threading
from typing import Any, Self


class DeferredSignals:
    """Records SIGINT and SIGTERM in `pending`, and delivers them when the context exits.

    A child process that is forked meanwhile gets the original handlers, since it never exits the
    context.
    """

    def __init__(self) -> None:
        self.pending: set[int] = set()
        self._original_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.deliver_pending()

    def start_deferring(self) -> None:
        """Install the recording handlers. Outside the main thread, this does nothing."""
        if self._original_handlers or threading.current_thread() is not threading.main_thread():
            return
        _active_instances.add(self)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signal_number) not in (signal.SIG_IGN, None):
                self._original_handlers[signal_number] = signal.signal(
                    signal_number, lambda received, _: self.pending.add(received)
                )

    def deliver_pending(self) -> None:
        """Restore the original handlers, and raise each recorded signal."""
        while self._original_handlers:
            signal.signal(*self._original_handlers.popitem())
        _active_instances.discard(self)
        while self.pending:
            signal.raise_signal(self.pending.pop())


_active_instances: set[DeferredSignals] = set()


def _restore_handlers_in_child() -> None:
    for instance in list(_active_instances):
        instance.pending.clear()  # these were sent to the parent
        instance.deliver_pending()


os.register_at_fork(after_in_child=_restore_handlers_in_child)
