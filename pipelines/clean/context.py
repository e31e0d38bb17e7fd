"""The task context of the cleaning job, and the shuffle of `uint64` rows between its tasks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lexmill.io.path import StoragePath
from lexmill.numerics.types import UInt64Array
from lexmill.pipelines.execution.arrow_ipc import read_batches, write_batches
from lexmill.pipelines.map_documents import MapContext


@dataclass
class CleanContext(MapContext):
    stage_name: str = ""
    """The prefix of the current stage's files."""
    partition_count: int = 1
    verdicts_path: StoragePath | None = None
    """The latest deduplication's result, with a batch for each block group."""
    repeated_lines_path: StoragePath | None = None
    """The sorted hashes of the lines to remove, if there are any."""

    def get_stage_path(self, kind: str, index: int = 0) -> StoragePath:
        return self.work_directory / f"{self.stage_name}-{kind}-{index:06d}"

    def write_partitions(self, group_index: int, rows: UInt64Array) -> None:
        """Store a map task's `rows`, partitioned by the hash in column 0."""
        partitions = (rows[:, 0] >> 32) % self.partition_count
        path = self.get_stage_path("shuffle", group_index)
        write_arrays(path, split_rows(rows, partitions, self.partition_count))

    def read_partition(self, partition: int, group_count: int, width: int) -> UInt64Array:
        """Return the rows, of `width` columns, that all map tasks stored for `partition`."""
        paths = (self.get_stage_path("shuffle", index) for index in range(group_count))
        return np.concatenate([read_array(path, partition) for path in paths]).reshape(-1, width)


def split_rows(
    rows: UInt64Array, labels: NDArray[np.integer], label_count: int
) -> list[UInt64Array]:
    """Return the `rows` that have each label from 0 to `label_count` - 1."""
    order = labels.astype(np.min_scalar_type(label_count)).argsort(stable=True)
    sizes = np.bincount(labels.astype(np.intp), minlength=label_count)
    return np.split(rows.take(order, axis=0), sizes.cumsum()[:-1])


def write_arrays(path: StoragePath, arrays: list[UInt64Array]) -> None:
    """Write `arrays`, flattened, so that each can be read separately."""
    write_batches(path, [pa.record_batch({"values": array.ravel()}) for array in arrays])


def read_array(path: StoragePath, index: int = 0) -> UInt64Array:
    array: UInt64Array = read_batches(path, range(index, index + 1))[0][0].to_numpy()
    return array
