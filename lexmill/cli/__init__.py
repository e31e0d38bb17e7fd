"""The command line: thin commands over the Python interface."""

import gc
import io
import os
import signal
import sys
import threading
import traceback
from typing import NoReturn

import click

from lexmill.cli.app import app
from lexmill.cli.log_setup import configure_logging, is_json_logging, log_exit
from lexmill.cli.output import escape_controls
from lexmill.errors import LexmillError, redact_credentials

_SHUTDOWN_TIMEOUT_SECONDS = 3


def main() -> None:
    """Run the command in `sys.argv`, and turn errors and signals into exit codes."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # cron's locale may be ASCII
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    configure_logging("text")
    # Importing Beam and Numba allocates a million long-lived objects and little garbage.
    gc.set_threshold(1_000_000)
    received_signals = _install_signal_handlers()
    try:
        exit_code = app(prog_name="lexmill", standalone_mode=False)
        if not received_signals:
            log_exit(exit_code or 0)
        sys.exit(exit_code)
    except click.ClickException as error:
        _show_usage_error(error)
    except click.Abort:
        _exit_with_error("aborted", 1)
    except (LexmillError, OSError, MemoryError) as error:
        if not received_signals:
            _exit_with_error(str(error) or "out of memory", getattr(error, "exit_code", 1))
    except Exception:
        if not is_json_logging():
            raise
        if not received_signals:
            _exit_with_error(traceback.format_exc(), 1)
    finally:
        gc.freeze()  # otherwise shutdown traverses all those objects several times
        if received_signals:
            name = signal.Signals(received_signals[0]).name
            _exit_with_error(
                f"stopped by {name}; run the same command again to resume",
                128 + received_signals[0],
            )


def _show_usage_error(error: click.ClickException) -> NoReturn:
    """Print Click's message, with credentials redacted and control characters escaped, and exit."""
    if is_json_logging():
        _exit_with_error(error.format_message(), error.exit_code)
    error.show(text := io.StringIO())
    lines = redact_credentials(text.getvalue()).removesuffix("\n").split("\n")
    print(*map(escape_controls, lines), sep="\n", file=sys.stderr)
    sys.exit(error.exit_code)


def _exit_with_error(message: str, code: int) -> NoReturn:
    log_exit(code, message)
    sys.exit(code)


def _install_signal_handlers() -> list[int]:
    """Raise `SystemExit` on the first SIGINT or SIGTERM; return the list that receives its number.

    The trainer defers the signal until its checkpoint is on disk.
    """
    received_signals: list[int] = []

    def handle_signal(signal_number: int, _: object) -> None:
        if not received_signals:
            received_signals.append(signal_number)
            # A run directory is consistent at every instant, so a hard exit is safe.
            timer = threading.Timer(_SHUTDOWN_TIMEOUT_SECONDS, os._exit, [128 + signal_number])
            timer.daemon = True
            timer.start()
            raise SystemExit  # Click would print its own message for KeyboardInterrupt

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, handle_signal)
    return received_signals
