"""Logs on standard error, as text or as JSON lines."""

import contextlib
import dataclasses
import json
import logging
import math
import sys
from datetime import UTC, datetime
from typing import Any

from lexmill.cli.output import escape_controls
from lexmill.errors import redact_credentials


class _StderrHandler(logging.Handler):
    log_format = "text"

    def __init__(self) -> None:
        super().__init__()
        self.run_summary: dict[str, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.INFO:
            self.run_summary = getattr(record, "summary", self.run_summary)
            return
        text = _format_as_json(record) if self.log_format == "json" else _format_as_text(record)
        # Looked up each time, because the progress bar replaces it to keep lines above itself.
        with contextlib.suppress(OSError):  # a full log disk must not fail the run
            print(text, file=sys.stderr, flush=True)


_HANDLER = _StderrHandler()


def configure_logging(log_format: str) -> None:
    """Send the `lexmill` logger to standard error; `log_format` is "text" or "json"."""
    logger, _HANDLER.log_format = logging.getLogger("lexmill"), log_format
    logger.addHandler(_HANDLER)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.getLogger("lexmill.workflow.records").setLevel(logging.DEBUG)  # for `run_summary`


def is_json_logging() -> bool:
    return _HANDLER.log_format == "json"


def log_exit(exit_code: int, error: str | None = None) -> None:
    """Log the last line: the `error` of a failure and, in JSON logs, the summary event."""
    if not (error or is_json_logging()):
        return
    summary = {"event": "summary", "outcome": "done"} | _HANDLER.run_summary
    if exit_code and summary["outcome"] == "done":  # the failure was outside a recorded run
        summary["outcome"] = "stopped" if exit_code > 128 else "failed"
    level = logging.ERROR if exit_code else logging.INFO
    extra = {"summary": summary | {"exit_code": exit_code}}
    logging.getLogger("lexmill").log(level, "%s", error or summary["outcome"], extra=extra)


def _get_message(record: logging.LogRecord) -> str:
    return redact_credentials(record.getMessage())


def _format_as_text(record: logging.LogRecord) -> str:
    if record.levelno >= logging.ERROR:
        lines = _get_message(record).split("\n")
        return "\n".join(f"lexmill: error: {escape_controls(line)}" for line in lines)
    warning = "warning: " if record.levelno >= logging.WARNING else ""
    timestamp = "" if sys.stderr.isatty() else logging.Formatter().formatTime(record)[:19] + " "
    return f"{timestamp}{warning}{escape_controls(_get_message(record))}"


def _format_as_json(record: logging.LogRecord) -> str:
    line = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": _get_message(record),
    }
    if (progress := getattr(record, "progress", None)) and math.isfinite(progress.loss or 0):
        line |= dataclasses.asdict(progress)
    if summary := getattr(record, "summary", None):
        # A score may be NaN, which is not valid JSON.
        line |= json.loads(json.dumps(summary), parse_constant=lambda _: None)
    return json.dumps(line)
