"""A thread pool for compiled kernels, and the atomic counters that synchronize its threads.

Threads claim tasks in index order, and a task waits only for tasks with a lower index. So no
thread count can deadlock, and the result does not depend on which thread ran a task.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lexmill.jit import inline_function
from lexmill.numerics.types import Int64Array

AtomicCounters = Int64Array
"""Element 0 is the next task's index. Counter n is element `(n + 1) * _COUNTER_STRIDE`."""
_COUNTER_STRIDE = 16  # a cache line for each counter, to prevent false sharing


class KernelThreadPool(ThreadPoolExecutor):
    """An executor that can also run one GIL-free kernel on all of its threads."""

    def __init__(self, thread_count: int) -> None:
        super().__init__(thread_count, thread_name_prefix="lexmill-trainer")
        self.thread_count = thread_count

    def run_kernel(self, kernel: Callable[..., None], *args: Any, counter_count: int = 0) -> None:
        """Call `kernel(thread_index, counters, *args)` on every thread, and wait for all.

        The calling thread has index 0. The `counter_count` shared counters start at zero.
        """
        counters = np.zeros((counter_count + 1) * _COUNTER_STRIDE, np.int64)
        thread_indices = range(1, self.thread_count)
        futures = [self.submit(kernel, index, counters, *args) for index in thread_indices]
        try:
            kernel(0, counters, *args)
        finally:
            wait(futures)
        for future in futures:
            future.result()


def _get_element_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any
) -> Any:
    """Emit the LLVM address of `array[index]`."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _make_atomic_intrinsic(operation: str) -> Any:
    """Return an intrinsic `f(counters, index, value)` that applies LLVM's `atomicrmw operation`."""

    def declare_signature(_: Any, counters: Any, index: Any, value: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = _get_element_pointer(context, builder, counters, *args[:2])
            return builder.atomic_rmw(operation, pointer, args[2], "acq_rel")

        return types.int64(counters, types.int64, types.int64), emit_ir

    return intrinsic(declare_signature)


# Each returns the previous value.
_atomic_add, _atomic_max = _make_atomic_intrinsic("add"), _make_atomic_intrinsic("max")


@intrinsic  # type: ignore[untyped-decorator]
def _atomic_load(_: Any, counters: Any, index: Any) -> Any:
    """Read `counters[index]` with acquire ordering."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_element_pointer(context, builder, counters, *args)
        return builder.load_atomic(pointer, "acquire", 8, typ=ir.IntType(64))

    return types.int64(counters, types.int64), emit_ir


@intrinsic  # type: ignore[untyped-decorator]
def _yield_cpu(_: Any) -> Any:
    """Call `sched_yield`, so that a spinning thread lets another one run."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        c_type = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, c_type, "sched_yield"), [])

    return types.void(), emit_ir


@inline_function
def claim_next_task(counters: AtomicCounters) -> int:
    """Return the lowest unclaimed task index. The caller checks it against the task count."""
    return int(_atomic_add(counters, 0, 1))


@inline_function
def increment_counter(counters: AtomicCounters, counter_index: int) -> None:
    """Atomically add 1. A thread that sees the new value also sees this thread's prior writes."""
    _atomic_add(counters, (counter_index + 1) * _COUNTER_STRIDE, 1)


@inline_function
def wait_for_counter(counters: AtomicCounters, counter_index: int, value: int) -> None:
    """Spin until the counter is at least `value`."""
    while _atomic_load(counters, (counter_index + 1) * _COUNTER_STRIDE) < value:
        _yield_cpu()


@inline_function
def try_claim_round(counters: AtomicCounters, counter_index: int, round_index: int) -> bool:
    """Claim round `round_index` of a recurring task. Only the first thread to ask gets True."""
    index = (counter_index + 1) * _COUNTER_STRIDE
    return bool(
        _atomic_load(counters, index) <= round_index
        and _atomic_max(counters, index, round_index + 1) <= round_index
    )
