"""`export`: write a model in another tool's format, atomically."""

import functools
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.errors import InputError
from lexmill.formats import Format, fasttext, word2vec
from lexmill.formats.keys import iter_batches, validate_keys
from lexmill.formats.loading import ensure_loaded
from lexmill.formats.stable_ids import assign_ids
from lexmill.formats.word_ids import PROJECTOR_METADATA, get_words_path, load_ids
from lexmill.io.codecs import open_compressor
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.models.keyed_vectors import Model
from lexmill.storage.output_guard import validate_output

log = logging.getLogger(__name__)

ModelWriter = Callable[[Model, pa.NativeFile], None]


def export(
    model: Model | PathLike,
    file: PathLike,
    format: Format,
    *,
    ids: PathLike | Mapping[str, int] | None = None,
    padding: bool = False,
    unknown: bool = False,
    inputs: Iterable[PathLike] = (),
) -> list[str]:
    """Write `file`, compressed according to its suffix, and return the paths written.

    `npy` also writes the words, to `NAME.words.json`. For `projector`, `file` is a directory.
    The words of `ids`, an earlier export or a word list, keep their ids, and new words follow.
    `padding` and `unknown` add the rows `<pad>` and `<unk>`.
    An output is refused if it would overwrite the model, its corpus, or one of `inputs`.
    """
    if format not in get_args(Format):
        raise InputError(f"format = {format!r}; choose from {', '.join(get_args(Format))}")
    model, output = ensure_loaded(model), StoragePath.parse_path(file)
    protected_paths = [*model.source_paths, *inputs]
    with translate_os_errors(f"write {output}"):
        if has_ids := ids is not None or padding or unknown:
            earlier_ids = _load_earlier_ids(ids, output, format)
            model = assign_ids(model, earlier_ids, padding=padding, unknown=unknown)
        writers = _select_writers(model, output, format)
        if has_ids and format == "parquet":  # Spark and SQL engines do not keep the row order
            writers[output] = functools.partial(_write_parquet, has_id_column=True)
        for target in writers:
            validate_output(target, protected_paths)
        with ExitStack() as stack:  # nothing is replaced until everything is written
            for target, writer in writers.items():
                target.parent.create_directory()
                stream = stack.enter_context(target.write_atomically(durable=True))
                with open_compressor(stream, target.name) as sink:
                    writer(model, sink)
    return [target.location for target in writers]


def _load_earlier_ids(
    ids: PathLike | Mapping[str, int] | None, output: StoragePath, format: Format
) -> Mapping[str, int]:
    """Return the ids to keep. If `ids` names `output`, the first export of a series has none."""
    if ids is None or isinstance(ids, Mapping):
        return ids or {}
    if StoragePath.parse_path(ids).real_path != output.real_path:
        return load_ids(ids)
    if format == "npy" and (words_path := get_words_path(output)).exists():
        return load_ids(words_path.location)  # even if the matrix was moved away
    if output.exists() and (not output.is_directory() or output.list_children()):
        return load_ids(ids)
    log.warning("there is no earlier export at %s, so the ids are new", output)
    return {}


def _select_writers(
    model: Model, output: StoragePath, format: Format
) -> dict[StoragePath, ModelWriter]:
    """Return each file that `format` creates for `output`, with the function that writes it."""
    if format == "projector":
        if output.exists() and not output.is_directory():
            raise InputError(f"{output} is a file; the projector format needs a directory")
        validate_keys(model, r"\t\n\r", format)
        return {output / name: writer for name, writer in _PROJECTOR_WRITERS.items()}
    if output.is_directory():
        raise InputError(f"{output} is a directory; give the name of a file")
    writers = {output: _FILE_WRITERS[format]}
    if format == "npy":
        writers[get_words_path(output)] = _write_words
    return writers


def _write_parquet(model: Model, sink: pa.NativeFile, has_id_column: bool = False) -> None:
    """Write the columns `word`, `vector` and, if the model has counts, `count`.

    The column `id` is the row number. The file's metadata has the model's version, if it has one.
    """
    columns = {"word": pa.string(), "vector": pa.list_(pa.float32())}
    schema = pa.schema(columns | ({} if model.counts is None else {"count": pa.int64()}))
    if has_id_column:
        schema = schema.append(pa.field("id", pa.int64()))
    if model.version:
        schema = schema.with_metadata({"lexmill.model_version": model.version})
    first_row = 0
    with pq.ParquetWriter(sink, schema, use_dictionary=False, compression="zstd") as writer:
        for words, vectors in iter_batches(model):
            offsets = np.arange(0, vectors.size + 1, model.vector_size)
            arrays = [words, pa.ListArray.from_arrays(offsets, vectors.ravel())]
            if model.counts is not None:
                arrays.append(model.counts[first_row : first_row + len(words)])
            if has_id_column:
                arrays.append(np.arange(first_row, first_row + len(words)))
            writer.write_table(pa.table(arrays, schema=schema))
            first_row += len(words)


def _write_words(model: Model, sink: pa.NativeFile) -> None:
    """Write the vocabulary as a JSON array."""
    sink.write(msgspec.json.encode(model.index_to_key))


def _write_projector_vectors(model: Model, sink: pa.NativeFile) -> None:
    """Write the vectors as TSV, for TensorBoard's Embedding Projector."""
    for _, vectors in iter_batches(model):
        sink.write("".join(row + "\n" for row in word2vec.format_rows(vectors, "\t")).encode())


def _write_projector_metadata(model: Model, sink: pa.NativeFile) -> None:
    """Write the projector's labels as TSV. It requires a header only if there are two columns."""
    rows = model.index_to_key
    if model.counts is not None:
        rows = ["word\tcount", *map("{}\t{}".format, rows, model.counts.tolist(), strict=True)]
    sink.write("".join(row + "\n" for row in rows).encode())


_FILE_WRITERS: dict[str, ModelWriter] = {
    "word2vec": word2vec.write_text,
    "word2vec-binary": word2vec.write_binary,
    "glove": functools.partial(word2vec.write_text, header=False),
    "fasttext": fasttext.write_fasttext,
    "parquet": _write_parquet,
    "npy": lambda model, sink: np.save(sink, model.vectors),
}
_PROJECTOR_WRITERS: dict[str, ModelWriter] = {
    "vectors.tsv": _write_projector_vectors,
    PROJECTOR_METADATA: _write_projector_metadata,
    "projector_config.pbtxt": lambda model, sink: sink.write(
        b'embeddings {\n  tensor_name: "words"\n  tensor_path: "vectors.tsv"\n'
        b'  metadata_path: "metadata.tsv"\n}\n'
    ),
}
