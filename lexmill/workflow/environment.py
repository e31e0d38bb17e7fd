"""The library versions and CPU features that can change a model's bytes."""

import importlib.metadata
import platform
from contextlib import suppress

from lexmill.storage.build_records import Environment
from lexmill.workflow.run_context import RunContext

# In addition to those of the run record.
_PACKAGES = ("fastwarc", "icu4py", "llvmlite", "regex", "resiliparse", "scipy")
_CUDA_PACKAGES = ("numba-cuda-mlir",)


def describe_environment(context: RunContext) -> Environment:
    """Return the environment of this process."""
    from llvmlite.binding import get_host_cpu_features

    versions = dict(context.record.versions)
    for package in _PACKAGES + _CUDA_PACKAGES * (context.settings.train.device == "cuda"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    features = sorted(name for name, is_present in get_host_cpu_features().items() if is_present)
    return Environment(versions, platform.machine(), features)


def list_environment_differences(recorded: Environment, current: Environment) -> list[str]:
    """Return one message for each library, and for the CPU, that differs from `recorded`."""
    differences = [
        f"{name} was {version}, and is {current.versions.get(name, 'not installed')}"
        for name, version in recorded.versions.items()
        if current.versions.get(name) != version
    ]
    if recorded.cpu != current.cpu:
        return [*differences, f"the CPU was {recorded.cpu}, and is {current.cpu}"]
    if missing := sorted(set(recorded.cpu_features) - set(current.cpu_features)):
        differences.append(f"this CPU lacks the features {', '.join(missing)}")
    if added := sorted(set(current.cpu_features) - set(recorded.cpu_features)):
        differences.append(f"the original CPU lacked the features {', '.join(added)}")
    return differences
