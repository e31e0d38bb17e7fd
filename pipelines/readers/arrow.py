"""Arrow IPC, in the file format (Feather 2) or the stream format that Hugging Face saves."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from lexmill.config import CorpusSettings
from lexmill.errors import InputError
from lexmill.io.codecs import get_codec, open_decompressed
from lexmill.pipelines.readers import records
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.record_batches import MAX_BATCH_ROWS, BatchReader
from lexmill.storage.file_discovery import SourceFile

_FILE_SIGNATURE = b"ARROW1"


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    reader, first_row = _create_batch_reader(split.source, corpus), 1
    with _open_batches(split.source) as (_, batches):
        for batch in batches:
            batch = batch.select(reader.column_names)
            rows_per_chunk = records.CHUNK_BYTES * len(batch) // max(batch.nbytes, 1)
            row_count = min(max(rows_per_chunk, 1), MAX_BATCH_ROWS)
            for start in range(0, len(batch), row_count):
                yield from reader.split_batch(batch.slice(start, row_count), first_row + start)
            first_row += len(batch)


def _create_batch_reader(source: SourceFile, corpus: CorpusSettings) -> BatchReader:
    with _open_batches(source) as (schema, batches):
        return BatchReader.from_schema(source.name, schema, corpus).classify_lists(batches, corpus)


@contextmanager
def _open_batches(source: SourceFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """Yield the schema, and an iterator that reads one validated batch at a time."""
    try:
        yield from _open_ipc_reader(source)
    except (pa.ArrowMemoryError, pa.ArrowNotImplementedError) as error:  # a corrupt length or type
        raise InputError(f"{source.name} cannot be read: {error}; it may be corrupt") from None


def _open_ipc_reader(source: SourceFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with open_decompressed(source.path) as stream:
        is_file_format = stream.read(len(_FILE_SIGNATURE)) == _FILE_SIGNATURE
    if not is_file_format:
        with open_decompressed(source.path) as stream:
            stream_reader = pa.ipc.open_stream(stream)
            yield stream_reader.schema, map(_validate_batch, stream_reader)
    elif get_codec(source.name):
        raise InputError(f"{source.name} is a compressed Arrow file; decompress it")
    else:
        with source.path.open_input() as file:
            file_reader = pa.ipc.open_file(file)
            batches = map(file_reader.get_batch, range(file_reader.num_record_batches))
            yield file_reader.schema, map(_validate_batch, batches)


def _validate_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Raise `ArrowInvalid` for corrupt offsets: IPC has no checksums, and kernels trust them."""
    batch.validate(full=True)
    return batch


ARROW_READER = Reader(
    suffixes=("arrow", "arrows", "feather", "ipc"),
    is_splittable=lambda source, corpus: False,
    read_chunks=_read_chunks,
    has_token_lists=lambda source, corpus: _create_batch_reader(source, corpus).has_token_lists,
)
