"""A Dask scheduler and two workers that listen on the loopback interface only.

python -m lexmill.pipelines.execution.local_cluster   serves until Ctrl-C
python -m lexmill.pipelines.execution.local_cluster prepare CORPUS --out DIR   runs that on it
"""

import logging
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

_LOOPBACK_ADDRESS = "127.0.0.1:0"
# Imports Beam with its warnings suppressed, before unpickling a task would import it.
_PRELOAD_MODULE = "lexmill.pipelines.execution.runners"


def start_cluster(worker_count: int = 2) -> Any:
    """Return a `distributed.LocalCluster` of single-threaded processes that restart if killed."""
    from distributed import LocalCluster

    # Dask serves HTTP even with no dashboard, by default on every interface.
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_kwargs={
            "dashboard": False,
            "dashboard_address": _LOOPBACK_ADDRESS,
            "preload": [_PRELOAD_MODULE],
        },
        preload=[_PRELOAD_MODULE],
        worker_dashboard_address=_LOOPBACK_ADDRESS,
        silence_logs=logging.ERROR,
    )


def main(arguments: list[str]) -> int:
    """Run `lexmill ARGUMENTS` on a new cluster, or without arguments serve until SIGINT."""
    with start_cluster() as cluster, suppress(KeyboardInterrupt):
        flags = ["--set=run.runner=dask", f"--set=run.scheduler={cluster.scheduler_address}"]
        print("a Dask cluster is running; use it with", *flags, file=sys.stderr)
        if arguments:
            return subprocess.call([sys.executable, "-m", "lexmill", *arguments, *flags])
        signal.pause()
    return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
