"""Running `gate.command`, the user's own check of a new version."""

import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections import deque
from contextlib import suppress

from lexmill.config.sections.publish import GateSettings
from lexmill.errors import InputError
from lexmill.io.path import StoragePath

log = logging.getLogger(__name__)

_MAX_LOGGED_LINES = 50


def validate_gate_command(gate: GateSettings) -> None:
    """Raise `InputError` if the program of `gate.command` cannot be found."""
    if gate.command and not shutil.which(gate.command[0]):
        raise InputError(
            f"gate.command: {gate.command[0]} is not an executable file or a program on PATH; give"
            " the program and each argument as items of a list, such as [python, check.py]"
        )


def run_gate_command(gate: GateSettings, version: StoragePath) -> str | None:
    """Run `gate.command` on the directory `version`; return the reason for a rejection, or None.

    The end of its output is logged, so that standard error stays valid JSON lines.
    """
    # Unlike a pipe, a file does not block on a child process that outlives the command.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        try:
            process = subprocess.Popen(
                [*gate.command, version.location],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        except OSError as error:
            raise InputError(f"gate.command: cannot run {gate.command[0]}: {error}") from None
        exit_code = _wait_or_kill(process, gate.command_timeout)
        output.seek(0)
        level = logging.INFO if exit_code == 0 else logging.WARNING
        for line in deque(output, _MAX_LOGGED_LINES):
            log.log(level, "gate.command: %s", line.rstrip())
    if exit_code is None:
        return f"gate.command ran longer than gate.command_timeout = {gate.command_timeout:g} s"
    if exit_code < 0:
        return f"gate.command was killed by signal {-exit_code}"
    return f"gate.command exited with code {exit_code}" if exit_code else None


def _wait_or_kill(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    """Return the exit code, or None on timeout. A timeout or a signal kills the process group."""
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
