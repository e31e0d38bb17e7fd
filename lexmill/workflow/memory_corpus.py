"""Corpora in memory. Each is written to a temporary file, which the file readers then parse."""

import hashlib
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeGuard

import msgspec
import numpy as np
import pyarrow as pa

from lexmill.config import CorpusSettings
from lexmill.errors import InputError

DocumentKind = Literal["a string", "a list of tokens", "an (id, text) pair", "a dict"]


class ArrowTable(Protocol):
    """An Arrow table or batch reader, or a DataFrame of pandas or Polars."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@dataclass(frozen=True)
class DocumentSpooler:
    """Writes documents of one kind as JSON Lines. It iterates once, so they may be generated."""

    items: Iterator[Any]
    kind: DocumentKind

    def get_read_settings(self, corpus: CorpusSettings) -> CorpusSettings:
        """Return the settings that parse the output of `write_documents`."""
        keys = {"list_items", *(("text_field", "id_field") if self.kind == "a dict" else ())}
        return CorpusSettings(format="jsonl", **corpus.model_dump(include=keys))

    def write_documents(self, write: Callable[[bytes], object], corpus: CorpusSettings) -> None:
        encoder = msgspec.json.Encoder(enc_hook=_convert_to_builtin)
        for index, item in enumerate(self.items):
            record = self._convert_to_record(index, item, corpus)
            try:
                write(encoder.encode(record) + b"\n")
            except UnicodeEncodeError:
                write(encoder.encode(_replace_surrogates(record)) + b"\n")

    def _convert_to_record(self, index: int, item: Any, corpus: CorpusSettings) -> dict[str, Any]:
        """Validate the type of one document. Its default id is `index`."""
        if self.kind == "a string" and isinstance(item, str):
            return {"id": index, "text": item}
        if self.kind == "a list of tokens" and is_token_sequence(item):
            return {"id": index, "text": _convert_tokens(index, item)}
        if self.kind == "an (id, text) pair" and is_pair(item):
            text = item[1] if isinstance(item[1], str) else _convert_tokens(index, item[1])
            return {"id": str(item[0]), "text": text}
        if self.kind == "a dict" and isinstance(item, Mapping):
            paths = (*corpus.text_fields, corpus.id_field)
            keys = {*paths, *(path.partition(".")[0] for path in paths)}
            # The first record keeps its other strings, for the message about a missing field.
            record = {
                key: _decode_bytes(index, value)
                for key, value in item.items()
                if key in keys or (not index and isinstance(key, str) and isinstance(value, str))
            }
            return {corpus.id_field: index} | record if "." not in corpus.id_field else record
        expected = self.kind + ", as the first is" * (self.kind != "a string")
        actual = "None" if item is None else f"of type {type(item).__name__}"
        raise InputError(f"document {index} is {actual}; it should be {expected}")


@dataclass(frozen=True)
class TableSpooler:
    """Writes the text and id columns of a table as an Arrow IPC stream."""

    table: ArrowTable

    def get_read_settings(self, corpus: CorpusSettings) -> CorpusSettings:
        """Return the settings that parse the output of `write_documents`."""
        keys = {"list_items", "text_field", "id_field", "max_bad_records"}
        return CorpusSettings(format="arrow", **corpus.model_dump(include=keys))

    def write_documents(self, write: Callable[[bytes], object], corpus: CorpusSettings) -> None:
        from lexmill.pipelines.readers.record_batches import BatchReader

        try:
            batches = pa.RecordBatchReader.from_stream(self.table)
            reader = BatchReader.from_schema("the table", batches.schema, corpus)
            # Unused columns become nulls, so that the others keep their numbers.
            is_used = [name in reader.column_names for name in batches.schema.names]
            fields = [
                field if keep else pa.field(field.name, pa.null())
                for field, keep in zip(batches.schema, is_used, strict=True)
            ]
            if needs_ids := not reader.id_column:
                fields.append(pa.field(corpus.id_field, pa.int64()))
            schema, row_count = pa.schema(fields), 0
            with pa.ipc.new_stream(_CallbackFile(write), schema) as writer:
                for batch in batches:
                    columns = [
                        column if keep else pa.nulls(len(batch))
                        for column, keep in zip(batch.columns, is_used, strict=True)
                    ]
                    columns += [row_count + np.arange(len(batch))] * needs_ids
                    writer.write_table(pa.table(columns, schema=schema), max_chunksize=8192)
                    row_count += len(batch)
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise InputError(
                f"the table cannot be converted to Arrow ({error.args[-1]}); pass only its text and"
                " id columns, each of one type"
            ) from None


@dataclass(frozen=True)
class _CallbackFile:
    """The part of a file's interface that Arrow's stream writer uses."""

    write: Callable[[bytes], object]
    closed: bool = False


Spooler = DocumentSpooler | TableSpooler


def write_spool(spooler: Spooler, file: pa.NativeFile, corpus: CorpusSettings) -> str:
    """Write the documents to `file`, and return the SHA-256 of its bytes."""
    digest = hashlib.sha256()

    def write_bytes(data: bytes) -> None:
        digest.update(data)
        file.write(data)

    spooler.write_documents(write_bytes, corpus)
    return digest.hexdigest()


def is_table(corpus: Any) -> TypeGuard[ArrowTable]:
    """Return whether `corpus` is an Arrow-compatible table, as opposed to one column."""
    has_columns = hasattr(corpus, "columns") or isinstance(corpus, pa.RecordBatchReader)
    return has_columns and hasattr(corpus, "__arrow_c_stream__")


def is_token_sequence(item: Any) -> bool:
    """Return whether `item` is an ordered collection, as a list of tokens is."""
    is_other = isinstance(item, str | bytes | Mapping | set | frozenset) or hasattr(item, "columns")
    return isinstance(item, Iterable) and not is_other


def is_pair(item: Any) -> bool:
    """Return whether `item` has the types of (id, text) or (id, tokens)."""
    if not isinstance(item, tuple) or len(item) != 2 or is_token_sequence(item[0]):
        return False
    return isinstance(item[1], str) or is_token_sequence(item[1])


def infer_document_kind(sample: list[Any]) -> DocumentKind:
    """Return the kind of the documents that begin with `sample`.

    A tuple of two words is a list of tokens. Pairs have an id that is not a string, or else a
    text of several words and ids that are distinct.
    """
    if isinstance(sample[0], Mapping):
        return "a dict"
    if not is_token_sequence(sample[0]):
        return "a string"
    if pairs := list(filter(is_pair, sample)) if is_pair(sample[0]) else []:
        if not isinstance(pairs[0][0], str) or not isinstance(pairs[0][1], str):
            return "an (id, text) pair"
        ids, texts = zip(*pairs, strict=True)
        has_word_ids = len(set(ids)) == len(sample) and all(
            len(str(id_).split()) == 1 for id_ in ids
        )
        text_count = sum(len(str(text).split()) > 1 or len(str(text)) > 20 for text in texts)
        if has_word_ids and 2 * text_count >= len(pairs):
            return "an (id, text) pair"
    return "a list of tokens"


def _convert_tokens(document_index: int, item: Iterable[Any]) -> list[Any]:
    """Return `item` as a list, or raise `InputError` unless it holds strings or integers."""
    tokens = item.tolist() if isinstance(item, np.ndarray) else list(item)
    if not set(map(type, tokens)) <= {str, int}:
        for index, token in enumerate(tokens):
            if isinstance(token, bool) or not isinstance(token, str | numbers.Integral):
                raise InputError(
                    f"document {document_index}, token {index} is not a string or an integer"
                )
    return tokens


def _decode_bytes(document_index: int, value: Any) -> Any:
    """Decode `value` if it is bytes, which JSON would hold as base64."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"document {document_index} has bytes that are not UTF-8") from None


def _convert_to_builtin(value: Any) -> Any:
    """Convert what JSON lacks: NumPy values, subclasses of `str`, and ids of other types."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return "".join(value) if isinstance(value, str) else str(value)


def _replace_surrogates(value: Any) -> Any:
    if isinstance(value, dict):
        return {_replace_surrogates(key): _replace_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_replace_surrogates, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
