"""The model directory: a manifest, the vocabulary as Parquet, and `.npy` matrices. No pickle."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lexmill.errors import InputError
from lexmill.io.path import PathLike, StoragePath, create_corruption_error
from lexmill.models import MODEL_CLASSES
from lexmill.models.base import StoredModel
from lexmill.models.keyed_vectors import OUTPUTS, VECTORS
from lexmill.storage.download_cache import download_to_cache
from lexmill.storage.manifest import (
    MANIFEST_FILE,
    Manifest,
    compute_checksum,
    compute_fingerprint,
    read_versioned_json,
    verify_checksums,
    write_versioned_json,
)
from lexmill.storage.prepared_corpus import VOCAB_FILE, create_parquet, open_parquet, read_tokenizer
from lexmill.storage.run_directory import RunDirectory
from lexmill.text.tokenizer import Tokenizer

_MAX_CHECKSUM_BYTES_ON_LOAD = 128 << 20


class BlockMatrix(NamedTuple):
    """A matrix as an iterable of row blocks, so that it can be written without a full copy."""

    row_count: int
    blocks: Iterable[NDArray[Any]]


@dataclass(frozen=True)
class TrainingResult:
    """A trained model that has not been written yet."""

    vocabulary: pa.Table
    matrices: dict[str, BlockMatrix]
    """By file name."""
    settings: dict[str, dict[str, Any]]
    """Includes the values that training chose for unset settings."""
    losses: list[float | None]


class ModelManifest(Manifest, frozen=True, kw_only=True):
    words: int
    dim: int
    """The dimension of the word vectors, or 0 for a model without any."""
    losses: list[float | None]
    """The mean loss of each epoch."""


def write_model(
    directory: StoragePath,
    vocabulary: pa.Table,
    matrices: Mapping[str, BlockMatrix],
    settings: dict[str, dict[str, Any]],
    lookup_key: str,
    losses: list[float | None],
    copies: Sequence[StoragePath] = (),
) -> str:
    """Write a model to `directory`, with a copy of each file in `copies`, and the manifest last.

    The bytes depend on neither the time nor the thread count. Return the model's fingerprint: a
    hash of `lookup_key` and of the files' contents.
    """
    column_counts = {}
    with create_parquet(directory / VOCAB_FILE, vocabulary.schema) as writer:
        writer.write_table(vocabulary)
    for name, matrix in matrices.items():
        with (directory / name).open_output() as file:
            for block_index, block in enumerate(matrix.blocks):
                if block_index == 0:
                    column_counts[name] = block.shape[1]
                    header = np.lib.format.header_data_from_array_1_0(block[:0])
                    np.lib.format.write_array_header_1_0(
                        file, header | {"shape": (matrix.row_count, block.shape[1])}
                    )
                file.write(np.ascontiguousarray(block).ravel())
    for path in copies:
        (directory / path.name).write_bytes(path.read_bytes())
    file_names = [VOCAB_FILE, *matrices, *(path.name for path in copies)]
    files = {name: compute_checksum(directory / name) for name in file_names}
    manifest = ModelManifest(
        fingerprint=compute_fingerprint(lookup_key, files),
        request=lookup_key,
        settings=settings,
        files=files,
        words=len(vocabulary),
        dim=column_counts.get(VECTORS, 0),
        losses=losses,
    )
    write_versioned_json(directory / MANIFEST_FILE, manifest)
    return manifest.fingerprint


def materialize_model(result: TrainingResult, tokenizer: Tokenizer) -> StoredModel:
    """Return `result` as a model whose matrices are copies in memory."""
    tables = {
        name: np.concatenate([np.array(block) for block in matrix.blocks])
        for name, matrix in result.matrices.items()
    }
    model_class = MODEL_CLASSES[result.settings["train"]["model"]]
    return model_class.from_stored(result.vocabulary, tables, tokenizer, result.settings)


def read_model(directory: StoragePath) -> StoredModel:
    """Verify one version's `directory`, and load it as its kind's class, memory-mapped."""
    manifest = read_versioned_json(directory / MANIFEST_FILE, ModelManifest)
    if (kind := manifest.settings["train"]["model"]) not in MODEL_CLASSES:
        raise InputError(f"{directory} has the unknown train.model = {kind!r}; upgrade lexmill")
    verify_checksums(directory, manifest, max_hashed_bytes=_MAX_CHECKSUM_BYTES_ON_LOAD)
    directory = download_to_cache(directory, manifest)
    with open_parquet(directory / VOCAB_FILE) as file:
        vocabulary = file.read(use_threads=False)
    if len(vocabulary) != manifest.words:
        reason = f"{len(vocabulary)} words, not {manifest.words}"
        raise create_corruption_error(directory / VOCAB_FILE, reason)
    tables = {
        name: np.asarray(np.load((directory / name).location, mmap_mode="r"))
        for name in manifest.files
        if name.endswith(".npy")
    }
    expected_shape = (manifest.words, manifest.dim)
    for name in {VECTORS, OUTPUTS} & set(tables):
        if tables[name].shape != expected_shape:
            reason = f"its shape is {tables[name].shape}, not {expected_shape}"
            raise create_corruption_error(directory / name, reason)
    tokenizer = read_tokenizer(directory, manifest)
    return MODEL_CLASSES[kind].from_stored(vocabulary, tables, tokenizer, manifest.settings)


def find_model_directory(path: PathLike) -> StoragePath:
    """Return `path` if it is a version directory, or else the run directory's current version."""
    run = RunDirectory.from_path(path)
    if run.is_version_directory:
        return run.root
    return run.models.directory / run.get_current_model().name
