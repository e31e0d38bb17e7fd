"""Keeping Beam from changing the host process's logging and warnings.

Beam calls `logging.basicConfig()` for every pipeline, logs through the root logger, and adds
warning filters on import. Only those actions are intercepted: the host's own calls, on any
thread, behave as they always do.
"""

import inspect
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

_lock = threading.Lock()
_active_count = 0
_undo_stack = ExitStack()

os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def isolate_beam_logging() -> Iterator[None]:
    """Silence Beam below ERROR. Of overlapping blocks, the last to exit restores everything."""
    global _active_count
    with _lock:
        if not _active_count:
            _install_interceptors()
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _undo_stack.close()


@contextmanager
def discard_library_warning_filters() -> Iterator[None]:
    """Remove the filters that an import adds for its libraries' own warning classes.

    `warnings.catch_warnings` would also undo what the host's other threads do meanwhile.
    """
    filters: Any = warnings.filters
    original_filters = list(filters)
    try:
        yield
    finally:
        for added in [entry for entry in filters if entry not in original_filters]:
            if added[2].__module__.partition(".")[0] in ("apache_beam", "requests", "urllib3"):
                filters.remove(added)


def _install_interceptors() -> None:
    """Patch `logging` against Beam, and push the steps that undo this onto `_undo_stack`."""
    _undo_stack.callback(setattr, logging, "basicConfig", logging.basicConfig)
    logging.basicConfig = partial(_configure_unless_beam, logging.basicConfig)
    logging.root.addFilter(_should_emit_record)
    _undo_stack.callback(logging.root.removeFilter, _should_emit_record)
    beam_logger = logging.getLogger("apache_beam")
    if beam_logger.level == logging.NOTSET:  # a level that the host has set is kept
        beam_logger.setLevel(logging.ERROR)
        _undo_stack.callback(beam_logger.setLevel, logging.NOTSET)


def _configure_unless_beam(basic_config: Any, **options: Any) -> None:
    """Call `basic_config`, unless Beam is the caller, directly or through `logging.info`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "logging"):
        frame = frame.f_back
    if not (frame and frame.f_globals.get("__name__", "").startswith("apache_beam")):
        basic_config(**options)


def _should_emit_record(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR or "/apache_beam/" not in record.pathname
