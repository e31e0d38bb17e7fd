"""Map and map-reduce over task descriptions.

A runner may retry a task or run it twice concurrently, so task functions must be idempotent.
They must also be picklable: module-level functions, or `functools.partial` objects of them.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lexmill.pipelines.execution.runners import beam, run_pipeline
from lexmill.pipelines.execution.task_context import TaskContext


def run_map[Item, Context: TaskContext](
    mapper: Callable[[int, Item, Context], object], items: Sequence[Item], context: Context
) -> None:
    """Call `mapper(index, item, context)` for each of `items`, in parallel."""
    with run_pipeline(context) as pipeline:
        _apply_mapper(pipeline, mapper, items, 0, context)


def run_map_reduce[Item, Result, Context: TaskContext](
    mapper: Callable[[int, Item, Context], Result],
    reducer: Callable[[int, list[Result], Context], None],
    items: Sequence[Item],
    partition_count: int,
    context: Context,
) -> None:
    """Run `mapper` as `run_map` does, then `reducer(partition, results, context)` per partition.

    Every reducer receives all mapper results, in the order of `items`. A result should
    therefore only locate a mapper's output files, from which each reducer reads its partition.
    """
    with run_pipeline(context) as pipeline:
        _ = (
            _apply_mapper(pipeline, mapper, items, partition_count, context)
            | "Group by partition" >> beam.GroupByKey()
            | "Reduce" >> beam.Map(_run_reduce_task, reducer, len(items), context)
        )


def _apply_mapper(
    pipeline: beam.Pipeline,
    mapper: Callable[..., Any],
    items: Sequence[Any],
    partition_count: int,
    context: TaskContext,
) -> Any:
    """Add the map step to `pipeline`, and return its output collection."""
    return (
        pipeline
        | "Create items" >> beam.Create(list(enumerate(items)))
        | "Map" >> beam.FlatMap(_run_map_task, mapper, partition_count, context)
    )


def _run_map_task(
    element: tuple[int, Any], mapper: Callable[..., Any], partition_count: int, context: TaskContext
) -> list[tuple[int, Any]]:
    """Return `(partition, (index, result))` for every partition, or nothing if `mapper` fails."""
    index, item = element
    with context.run_task(f"map-{index:06d}"):
        context.raise_if_cancelled()
        result = mapper(index, item, context)
        return [(partition, (index, result)) for partition in range(partition_count)]
    return []


def _run_reduce_task(
    group: tuple[int, Iterable[Any]],
    reducer: Callable[..., None],
    item_count: int,
    context: TaskContext,
) -> None:
    """Call `reducer` on one partition, provided that all `item_count` map tasks succeeded."""
    partition, results = group[0], dict(group[1])  # the dict drops duplicate attempts
    with context.run_task(f"reduce-{partition:06d}"):
        context.raise_if_cancelled()
        if len(results) == item_count:
            reducer(partition, [results[index] for index in range(item_count)], context)
