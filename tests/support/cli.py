"""Running the command line in a subprocess."""

import json
import subprocess
import sys


def format_set_options(settings):
    """Return one `--set` argument for each item of `settings`."""
    return [f"--set={key}={json.dumps(value, default=str)}" for key, value in settings.items()]


def build_command(*args):
    """Return the argument list that runs lexmill with `args`."""
    return [sys.executable, "-m", "lexmill", *map(str, args)]


def run_cli(*args, **options):
    """Run lexmill with `args`, capturing its output; `options` go to `subprocess.run`."""
    return subprocess.run(
        build_command(*args), capture_output=True, text=True, timeout=300, **options
    )
