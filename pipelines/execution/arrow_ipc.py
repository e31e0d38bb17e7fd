"""Arrow IPC files, through which tasks exchange tables. Each batch can be read separately."""

import zlib
from collections.abc import Sequence

import pyarrow as pa

from lexmill.io.path import StoragePath

RecordBatches = list[pa.RecordBatch]

_SINGLE_THREADED = pa.ipc.IpcReadOptions(use_threads=False)


def write_batches(path: StoragePath, batches: RecordBatches, compression: str | None = None) -> int:
    """Write `batches` to `path` atomically, and return the file's CRC-32."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink, batches[0].schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)
    with path.write_atomically() as file:  # two attempts of a task may write concurrently
        file.write(data := sink.getvalue())
    return zlib.crc32(data)


def read_batches(
    path: StoragePath, indices: range | None = None, columns: Sequence[str] = ()
) -> RecordBatches:
    """Read `columns` of the batches at `indices`; by default, the whole file in one request."""
    with path.open_input() as file:
        source = file if indices else file.read_buffer()
        reader = pa.ipc.open_file(source, options=_SINGLE_THREADED)
        if columns:
            fields = [reader.schema.get_field_index(name) for name in columns]
            options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            reader = pa.ipc.open_file(source, options=options)
        return [reader.get_batch(index) for index in indices or range(reader.num_record_batches)]


def write_table(path: StoragePath, table: pa.Table) -> None:
    """Write `table` to `path` as exactly one batch, even if it is empty."""
    columns = [column.combine_chunks() for column in table]
    write_batches(path, [pa.record_batch(columns, schema=table.schema)])


def read_table(*paths: StoragePath) -> pa.Table:
    """Read the files at `paths` and concatenate their rows."""
    return pa.Table.from_batches([batch for path in paths for batch in read_batches(path)])


def compute_crc32(path: StoragePath) -> int:
    with path.open_input() as file:
        return zlib.crc32(file.read_buffer())
