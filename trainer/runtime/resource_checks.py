"""Checks, before training starts, that the model fits in memory and on disk."""

import resource
from pathlib import Path

import psutil

from lexmill.errors import InputError
from lexmill.io.path import StoragePath

_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SMALLER_MODEL_ADVICE = "lower train.dim or vocab.max_size, raise vocab.min_count"


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate, under RLIMIT_AS and cgroup limits."""
    usage, candidates = psutil.Process().memory_info(), [psutil.virtual_memory().available]
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        candidates.append(limit - usage.vms)
    for path in map(Path, _CGROUP_LIMIT_FILES):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            candidates.append(int(text) - usage.rss)
    return max(int(min(candidates)), 0)


def require_memory(
    required_bytes: int, free_bytes: int, memory_name: str = "memory", hardware: str = "machine"
) -> None:
    """Raise `InputError` if `required_bytes > free_bytes`. The two strings go into the message."""
    if required_bytes > free_bytes:
        raise InputError(
            f"training needs at least {_format_bytes(required_bytes)} of {memory_name}, and"
            f" {_format_bytes(free_bytes)} is free; {_SMALLER_MODEL_ADVICE}, or use a larger"
            f" {hardware}"
        )


def require_disk(required_bytes: int, directory: StoragePath) -> None:
    """Raise `InputError` if the file system of `directory` has less than `required_bytes` free."""
    if required_bytes > (free_bytes := directory.get_free_bytes()):
        raise InputError(
            f"the model and a checkpoint need {_format_bytes(required_bytes)} in {directory}, and"
            f" {_format_bytes(free_bytes)} is free; {_SMALLER_MODEL_ADVICE}, or free disk space"
        )


def _format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.1f} MB"
