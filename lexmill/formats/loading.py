"""`load`: open a lexmill directory, or a vector file that another tool wrote."""

import re
from typing import Any

from lexmill.errors import InputError
from lexmill.io.codecs import READ_ERRORS, open_decompressed
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.models.base import StoredModel
from lexmill.models.keyed_vectors import Model, require_word_vectors
from lexmill.models.serialization import find_model_directory, read_model
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VERSION_PATTERN

_PREFIX_BYTES = 1 << 18  # several rows, even with thousands of dimensions


def load(path: PathLike) -> Model | Any:  # `Any` stands for the other classes of MODEL_CLASSES
    """Open a run directory's current model, a version directory, or a vector file.

    A file is word2vec text or binary, `.vec`, GloVe or fastText `.bin`, optionally compressed.
    Its format is detected from its contents.
    """
    source = StoragePath.parse_path(path)
    model: StoredModel
    with translate_os_errors(f"read {source}"):
        if not source.exists():
            raise InputError(f"{source} does not exist; give a run directory or a vector file")
        if source.is_directory():
            model = RunDirectory(source).models.read_with_retry(lambda: _read_version(source))
        else:
            model = _read_vector_file(source)
    model.source_paths = (source.real_path.location,)
    return model


def ensure_loaded(model: StoredModel | PathLike) -> Model:
    """Return `model`, loaded first if it is a path. It must have word vectors."""
    return require_word_vectors(model if isinstance(model, StoredModel) else load(model))


def _read_version(source: StoragePath) -> StoredModel:
    """Read a version directory or a run directory's current version, and set `version`."""
    directory = find_model_directory(source.location).real_path
    model = read_model(directory)
    if re.fullmatch(VERSION_PATTERN, directory.name):
        model.version = directory.name
    return model


def _read_vector_file(path: StoragePath) -> Model:
    """Read a fastText, word2vec or GloVe file, according to its first bytes."""
    from lexmill.formats import fasttext, word2vec  # loading a directory does not import these

    try:
        with translate_os_errors(f"read {path}"):  # an I/O failure is not a truncated file
            with open_decompressed(path) as stream:
                prefix = stream.read(_PREFIX_BYTES)
            if fasttext.is_fasttext_header(prefix):
                return fasttext.read_fasttext(path)
            return word2vec.read_word2vec(path, prefix)
    except READ_ERRORS as error:
        raise InputError(f"{path} cannot be read: {error}; it may be truncated") from None
