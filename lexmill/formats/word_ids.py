"""`load_ids`: read the word ids of an export, a model or a word list."""

import re
from collections import Counter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from lexmill.errors import InputError
from lexmill.formats import fasttext
from lexmill.formats.loading import ensure_loaded
from lexmill.io.codecs import READ_ERRORS, get_codec, open_decompressed
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.io.tables import read_text
from lexmill.io.word_list import COLUMN_PATTERNS, read_word_list, sort_by_id

PROJECTOR_METADATA = "metadata.tsv"

_PREFIX_BYTES = 1 << 16
_JSON_NAME = re.compile(r"\.jsonl?(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
# A `count dim` header, unless the next line is a word and an integer, as in a table of counts.
_WORD2VEC_START = re.compile(rb"(\xef\xbb\xbf)?\d+ \d+ *\r?\n(?!\S+ \d+\r?(\n|$))")
# Rows of a word and at least two numbers. The first rows may be all zeros, without a decimal point.
_GLOVE_START = re.compile(rb"(?=(?s:.*?) -?\d+\.\d)\S+( -?\d[-+.\deE]*){2,} *\r?\n")


def load_ids(path: PathLike) -> dict[str, int]:
    """Return the id of each word, in id order.

    `path` is an export in any format, a run or version directory, a text file with one word per
    line, a table with a `word` column, or a JSON array of words or object of ids.
    """
    source = StoragePath.parse_path(path)
    try:
        with translate_os_errors(f"read {source}"):
            words = _read_words(source)
    except (*READ_ERRORS, pa.ArrowNotImplementedError, msgspec.DecodeError) as error:
        raise InputError(f"{source} cannot be read as word ids: {error}") from None
    if not words:
        raise InputError(f"{source} contains no words")
    ids = dict(zip(words, range(len(words)), strict=True))
    if len(ids) < len(words):
        word = Counter(words).most_common(1)[0][0]
        raise InputError(
            f"{source}: {word!r:.60} has two ids, {words.index(word)} and {ids[word]}; remove one"
        )
    return ids


def get_words_path(matrix_path: StoragePath) -> StoragePath:
    """Return the JSON file that holds the words of the `.npy` export at `matrix_path`."""
    return matrix_path.parent / f"{matrix_path.name.partition('.npy')[0]}.words.json"


def _read_words(path: StoragePath) -> list[str]:
    """Return the words of `path` in id order. Every format but JSON is detected by content."""
    if not path.exists():
        raise InputError(f"{path} does not exist; give an export, a model or a word list")
    if path.is_directory():
        if (path / PROJECTOR_METADATA).exists():
            return _read_projector_words(path / PROJECTOR_METADATA)
        return ensure_loaded(path.location).index_to_key
    with open_decompressed(path) as stream:
        prefix = stream.read(_PREFIX_BYTES)
        if prefix.startswith(b"PAR1\x15"):
            is_compressed = get_codec(path.name)  # otherwise the vectors need not be read
            source = pa.BufferReader(prefix + stream.read()) if is_compressed else path.open_input()
            with source:
                return _read_parquet_words(path, source)
        if _JSON_NAME.search(path.name):
            return _parse_json_words(path, (prefix + stream.read()).removeprefix(b"\xef\xbb\xbf"))
    if prefix.startswith(b"\x93NUMPY"):
        return _read_words(get_words_path(path))
    is_text_vectors = _WORD2VEC_START.match(prefix) or _GLOVE_START.match(prefix)
    if is_text_vectors or fasttext.is_fasttext_header(prefix):
        return ensure_loaded(path.location).index_to_key
    return read_word_list(path)


def _read_projector_words(path: StoragePath) -> list[str]:
    """Return the first column. The file has a header only if it has several columns."""
    lines = read_text(path).getvalue().removesuffix("\n").split("\n")
    return [line.partition("\t")[0] for line in lines["\t" in lines[0] :]]


def _parse_json_words(path: StoragePath, data: bytes) -> list[str]:
    """Parse an array of words, or an object that maps each word to its id."""
    value: Any = msgspec.json.decode(data, type=list[str] | dict[str, int])
    return value if isinstance(value, list) else sort_by_id(path, [*value], [*value.values()])


def _read_parquet_words(path: StoragePath, source: pa.NativeFile) -> list[str]:
    """Return the word column, ordered by the id column if there is one."""
    file = pq.ParquetFile(source)
    names = file.schema_arrow.names
    word_names, id_names = (
        [name for name in names if re.fullmatch(pattern, name.casefold())][:1]
        for pattern in COLUMN_PATTERNS.values()
    )
    if not word_names:
        raise InputError(f"{path} has no column named word; its columns are {', '.join(names)}")
    table = file.read(word_names + id_names, use_threads=False)
    if any(column.null_count for column in table.columns):
        raise InputError(f"{path} has a null in {' or '.join(table.column_names)}; remove that row")
    words: list[str] = table[0].cast(pa.string()).to_pylist()
    return sort_by_id(path, words, table[1].cast(pa.int64()).to_pylist()) if id_names else words
