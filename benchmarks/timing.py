"""Timers. gensim's subprocess imports them too, so this module uses only the standard library."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    """Return the wall seconds of `function()`, and its result."""
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def measure_median_seconds(function: Callable[[], object]) -> float:
    """Return the median seconds of five calls, or of as many as begin within two seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        times.append(time_call(function)[0])
    return median(times)


def time_method_calls(model: object, method_name: str, argument_lists: Sequence[Any]) -> float:
    """Return the median seconds of a loop that calls the method with each of `argument_lists`."""
    method = getattr(model, method_name)
    return measure_median_seconds(lambda: [method(*arguments) for arguments in argument_lists])
