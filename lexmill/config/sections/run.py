"""The `run` section: where and how work is done. It never changes a result."""

import contextlib
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lexmill.config.fields import Float, Integer, Section, StringTuple

_CPU_QUOTA_PATH = Path("/sys/fs/cgroup/cpu.max")


def _normalize_runner(name: str) -> str:
    """Resolve runner aliases. `direct` means `local`, because Beam's own downloads a binary."""
    aliases = {"local": "local", "direct": "local", "dask": "dask"}
    return aliases.get(name.lower().removesuffix("runner"), name)


def _validate_scheduler(address: str) -> str:
    """Reject credentials in `address`: Dask does not use them, and would log them."""
    if set(address) & set("@?#"):
        raise ValueError("should be tcp://HOST:PORT, with no user, password or query string")
    return address


class RunSettings(Section):
    threads: Integer | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Unset: every core, up to a container's CPU quota. It never changes a result.",
    )
    runner: Annotated[str, AfterValidator(_normalize_runner)] = Field(
        default="local",
        description="Where `prepare` runs: `local`, `dask`, or the name of another Beam runner.",
    )
    scheduler: Annotated[str, AfterValidator(_validate_scheduler)] | None = Field(
        default=None, description="The address of the Dask scheduler, such as tcp://10.0.0.5:8786."
    )
    wait_seconds: Float = Field(
        default=30, gt=0, description="How long to wait for Dask's scheduler, or for a worker."
    )
    options: StringTuple = Field(
        default=(), description='Flags for a Beam runner, such as ["--project=my-project"].'
    )

    @model_validator(mode="after")
    def _validate_dask_settings(self) -> Self:
        if self.runner == "dask" and not self.scheduler:
            raise ValueError('run.runner = "dask" needs run.scheduler, such as tcp://10.0.0.5:8786')
        if self.scheduler and "runner" not in self.model_fields_set:
            raise ValueError("run.scheduler is set, but is used only with run.runner=dask")
        return self

    @property
    def thread_count(self) -> int:
        """`threads`, or the number of usable cores, limited by the cgroup CPU quota."""
        if self.threads:
            return self.threads
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        # A container sees all of its host's cores, and threads beyond its quota cause throttling.
        with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, _CPU_QUOTA_PATH.read_text().split())
            return min(cores or 1, -(-quota // period))
        return cores or 1
