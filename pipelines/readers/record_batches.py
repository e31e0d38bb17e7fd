"""Conversion of Arrow record batches to chunks. Row numbers, from 1, serve as line numbers."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lexmill.config import CorpusSettings
from lexmill.config.sections.corpus import parse_column_number
from lexmill.errors import InputError
from lexmill.pipelines.readers import records, token_lists
from lexmill.pipelines.readers.base import InputChunk
from lexmill.pipelines.readers.records import RecordBuilder, Records
from lexmill.pipelines.readers.validation import find_column, format_missing_field

MAX_BATCH_ROWS = 8192
_TEXT_TYPES = (
    *(pa.string(), pa.large_string(), pa.string_view(), pa.null()),
    *(pa.binary(), pa.large_binary(), pa.binary_view()),
)
_LIST_TYPES = pa.ListType, pa.LargeListType, pa.FixedSizeListType


@dataclass(frozen=True)
class _Column:
    names: tuple[str, ...]
    """The top-level column, then the struct fields below it."""
    leaf_type: pa.DataType
    is_list: bool
    is_token_list: bool = False

    def get_values(self, batch: pa.RecordBatch) -> pa.Array:
        return _select_field(batch[self.names[0]], self.names[1:])

    def read_texts(self, batch: pa.RecordBatch) -> pa.Array:
        """Return each row's text as `large_binary`, without nulls."""
        values = self.get_values(batch)
        if self.is_list:
            texts = (
                token_lists.convert_to_text(row, self.is_token_list) for row in values.to_pylist()
            )
            values = pa.array(list(texts), pa.large_string())
        return values.cast(pa.large_binary()).fill_null(b"")


@dataclass(frozen=True)
class BatchReader:
    """Extracts the text and id columns from the record batches of one file."""

    file_name: str
    text_columns: list[_Column]
    id_column: _Column | None

    @classmethod
    def from_schema(cls, file_name: str, schema: pa.Schema, corpus: CorpusSettings) -> BatchReader:
        """Resolve `corpus.text_field` and `corpus.id_field`, or raise `InputError`."""
        text_columns = []
        for name in corpus.text_fields:
            if not (column := _find_column(file_name, list(schema), name)):
                reason = format_missing_field(name, _list_text_paths(list(schema)))
                raise InputError(f"{file_name} has {reason}")
            if not _is_text_type(column.leaf_type, column.is_list):
                candidates = ", ".join(map(repr, _list_text_paths(list(schema)))) or "none"
                raise InputError(
                    f"{file_name}: column {'.'.join(column.names)!r} contains {column.leaf_type},"
                    f" not strings; set corpus.text_field to one of: {candidates}"
                )
            text_columns.append(column)
        return cls(file_name, text_columns, _find_column(file_name, list(schema), corpus.id_field))

    @property
    def column_names(self) -> list[str]:
        """The top-level columns to read."""
        columns = filter(None, [*self.text_columns, self.id_column])
        return list(dict.fromkeys(column.names[0] for column in columns))

    @property
    def has_token_lists(self) -> bool:
        return all(column.is_token_list for column in self.text_columns)

    def classify_lists(
        self, batches: Iterable[pa.RecordBatch], corpus: CorpusSettings
    ) -> BatchReader:
        """Set `is_token_list` from the file's first `batches`, which are read only if needed."""
        samples: dict[_Column, list[object]] = {
            column: [] for column in self.text_columns if column.is_list
        }
        for batch in batches if samples else ():
            for start in range(0, len(batch), token_lists.SAMPLE_RECORDS):
                for column, values in samples.items():
                    if len(values) < token_lists.SAMPLE_RECORDS:
                        rows = column.get_values(batch.slice(start, token_lists.SAMPLE_RECORDS))
                        values.extend(filter(None, rows.to_pylist()))
            if min(map(len, samples.values())) >= token_lists.SAMPLE_RECORDS:
                break

        def classify_column(column: _Column) -> _Column:
            name, values = ".".join(column.names), samples.get(column, [])
            is_token_list = token_lists.are_token_lists(self.file_name, name, values, corpus)
            return replace(column, is_token_list=is_token_list)

        return replace(self, text_columns=list(map(classify_column, self.text_columns)))

    def split_batch(self, batch: pa.RecordBatch, first_row: int) -> Iterator[InputChunk]:
        """Yield `batch` as chunks. Dictionary-encoded texts may decode to many chunks."""
        import pyarrow.compute as pc  # slow to import, and `--dry-run` reads only schemas

        texts, *other_texts = (column.read_texts(batch) for column in self.text_columns)
        if other_texts:
            texts = pc.binary_join_element_wise(texts, *other_texts, pa.scalar(b"\n", texts.type))
        ids = self.id_column.get_values(batch) if self.id_column else pa.nulls(len(batch))
        sizes = pc.binary_length(texts).to_numpy() + 1
        if sizes.max(initial=0) > records.MAX_RECORD_BYTES:
            reason = records.format_size_limit("its text")
            raise InputError(f"{self.file_name}, line {first_row + sizes.argmax()}: {reason}")
        boundaries = np.flatnonzero(np.diff(sizes.cumsum() // (2 * records.CHUNK_BYTES))) + 1
        for start, stop in pairwise([0, *boundaries.tolist(), len(sizes)]):
            rows = slice(start, stop)
            parse = partial(self._parse_records, texts[rows], ids[rows], first_row + start)
            yield InputChunk(parse, int(sizes[rows].sum()))

    def _parse_records(self, texts: pa.Array, ids: pa.Array, first_row: int) -> Records:
        """Return a record for each row, or a bad record where its text is invalid UTF-8."""
        with suppress(pa.ArrowException):  # for a type such as a struct, `add_record` calls `str`
            ids = ids.cast(pa.string())
        builder = RecordBuilder(self.file_name)
        rows = zip(texts.to_pylist(), ids.to_pylist(), strict=True)
        for row_number, (text, document_id) in enumerate(rows, first_row):
            try:
                text.decode()
            except UnicodeDecodeError:
                builder.add_bad_record(row_number, "the text is not valid UTF-8")
            else:
                builder.add_record(row_number, text, document_id)
        return builder.build_records()


def _find_column(
    file_name: str, fields: list[pa.Field], path: str, is_top_level: bool = True
) -> _Column | None:
    """Return the column that `path` identifies: by name, by number, or as a dotted path."""
    names, remainder = [field.name for field in fields], ""
    index = find_column(file_name, names, path)
    if index is None and is_top_level and (number := parse_column_number(path)):
        index = find_column(file_name, names, names[number - 1]) if number <= len(names) else None
    if index is None and "." in path:
        name, _, remainder = path.partition(".")
        index = find_column(file_name, names, name)
    if index is None:
        return None
    leaf_type, is_list = _unwrap_type(fields[index].type)
    if not remainder:
        return _Column((names[index],), leaf_type, is_list)
    children = list(leaf_type) if pa.types.is_struct(leaf_type) else []
    if not (child := _find_column(file_name, children, remainder, is_top_level=False)):
        return None
    return _Column((names[index], *child.names), child.leaf_type, is_list or child.is_list)


def _unwrap_type(data_type: pa.DataType) -> tuple[pa.DataType, bool]:
    """Return the type inside any lists and dictionaries, and whether there was a list."""
    is_list = False
    while isinstance(data_type, (*_LIST_TYPES, pa.DictionaryType)):
        is_list |= isinstance(data_type, _LIST_TYPES)
        data_type = data_type.value_type
    return data_type, is_list


def _is_text_type(leaf_type: pa.DataType, is_list: bool) -> bool:
    if is_list:
        return leaf_type in _TEXT_TYPES[:4] or bool(pa.types.is_integer(leaf_type))
    return leaf_type in _TEXT_TYPES


def _list_text_paths(fields: list[pa.Field], prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of each column that could be `corpus.text_field`."""
    for field in fields:
        leaf_type, is_list = _unwrap_type(field.type)
        if pa.types.is_struct(leaf_type):
            yield from _list_text_paths(list(leaf_type), f"{prefix}{field.name}.")
        elif _is_text_type(leaf_type, is_list):
            yield prefix + field.name


def _select_field(values: pa.Array, names: tuple[str, ...]) -> pa.Array:
    """Descend into the struct fields `names`, keeping any lists on the way."""
    if not names:
        return values
    if isinstance(values.type, _LIST_TYPES):
        lengths = values.value_lengths().fill_null(0).to_numpy()
        offsets = np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
        return pa.LargeListArray.from_arrays(offsets, _select_field(values.flatten(), names))
    return _select_field(values.flatten()[values.type.get_field_index(names[0])], names[1:])
