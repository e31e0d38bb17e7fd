"""Parquet: one document per row. Each split reads the row groups that begin in it."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.config import CorpusSettings
from lexmill.pipelines.readers import records, token_lists
from lexmill.pipelines.readers.base import InputChunk, Reader, Split
from lexmill.pipelines.readers.record_batches import MAX_BATCH_ROWS, BatchReader
from lexmill.storage.file_discovery import SourceFile


def _read_chunks(split: Split, corpus: CorpusSettings) -> Iterator[InputChunk]:
    """Stream the text and id columns of the split's row groups, never loading a whole group."""
    with _open_file(split.source, corpus) as (file, reader):
        columns = reader.column_names
        for index, first_row, group in _select_row_groups(file.metadata, split):
            rows_per_chunk = records.CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1)
            batch_size = min(max(rows_per_chunk, 1), MAX_BATCH_ROWS)
            for batch in file.iter_batches(batch_size, [index], columns, use_threads=False):
                yield from reader.split_batch(batch, first_row)
                first_row += len(batch)


def _has_token_lists(source: SourceFile, corpus: CorpusSettings) -> bool:
    with _open_file(source, corpus) as (_, reader):
        return reader.has_token_lists


@contextmanager
def _open_file(
    source: SourceFile, corpus: CorpusSettings
) -> Iterator[tuple[pq.ParquetFile, BatchReader]]:
    with source.path.open_input() as stream:
        file = pq.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        reader = BatchReader.from_schema(source.name, file.schema_arrow, corpus)

        def read_sample_batches() -> Iterator[pa.RecordBatch]:
            yield from file.iter_batches(
                token_lists.SAMPLE_RECORDS, columns=reader.column_names, use_threads=False
            )

        yield file, reader.classify_lists(read_sample_batches(), corpus)


def _select_row_groups(
    metadata: pq.FileMetaData, split: Split
) -> Iterator[tuple[int, int, pq.RowGroupMetaData]]:
    """Yield (index, first row number, metadata) for each row group that begins in `split`."""
    first_row = 1
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        offset = group.column(0).data_page_offset
        if split.stop is None or split.start <= offset < split.stop:
            yield index, first_row, group
        first_row += group.num_rows


PARQUET_READER = Reader(
    suffixes=("parquet", "parq", "pq"),
    is_splittable=lambda source, corpus: True,
    read_chunks=_read_chunks,
    has_token_lists=_has_token_lists,
)
