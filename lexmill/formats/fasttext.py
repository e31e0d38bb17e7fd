"""fastText's `.bin` format: arguments, a dictionary and two float32 matrices, little-endian."""

import mmap
import re
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexmill.errors import InputError
from lexmill.formats.keys import decode_key, validate_keys, validate_vectors
from lexmill.io.codecs import get_codec, open_decompressed
from lexmill.io.path import StoragePath
from lexmill.models.keyed_vectors import Model
from lexmill.models.subwords import Subwords
from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import Float32Array
from lexmill.text.ngrams import NgramSpec

_MAGIC, _VERSION = struct.pack("<i", 793712314), 12
_ARGS_LAYOUT = "<12id"
_CBOW, _SKIPGRAM, _SUPERVISED = 1, 2, 3
_HIERARCHICAL_SOFTMAX, _NEGATIVE_SAMPLING, _SOFTMAX = 1, 2, 3
_DICTIONARY_ENTRY = re.compile(rb"([^\0]*)\0(.{8}).", re.DOTALL)  # a word, its count and its type
_BLOCK_ELEMENTS = 1 << 17


class _Args(NamedTuple):
    """The training arguments in the file's header, in stored order."""

    dim: int
    window: int
    epochs: int
    min_count: int
    negatives: int
    word_ngrams: int
    loss: int
    model: int
    buckets: int
    min_n: int
    max_n: int
    lr_update_rate: int
    subsample: float


class _BufferReader:
    """Sequential reads from a buffer. Each raises `struct.error` if the buffer is too short."""

    def __init__(self, data: mmap.mmap | bytearray) -> None:
        self.data, self.offset = data, 0

    def read_struct(self, layout: str) -> tuple[int, ...]:
        """Read the fields that the `struct` format string `layout` describes."""
        fields = struct.unpack_from(layout, self.data, self.offset)
        self.offset += struct.calcsize(layout)
        return fields

    def read_dictionary(self, entry_count: int) -> tuple[list[bytes], list[int]]:
        """Read `entry_count` dictionary entries, and return their keys and their counts."""
        keys, counts = list[bytes](), list[int]()
        for _ in range(entry_count):
            if not (entry := _DICTIONARY_ENTRY.match(self.data, self.offset)):
                raise struct.error(f"it ends after {len(keys):,} of {entry_count:,} words")
            keys.append(entry[1])
            counts.append(int.from_bytes(entry[2], "little"))
            self.offset = entry.end()
        return keys, counts

    def read_matrix(self, dim: int) -> Float32Array:
        """Read a matrix with `dim` columns, as a view of the buffer."""
        row_count, column_count = self.read_struct("<2q")
        if column_count != dim or not 0 <= 4 * row_count * dim <= len(self.data) - self.offset:
            raise struct.error(f"a {row_count} x {column_count} matrix does not match the file")
        matrix = np.frombuffer(self.data, "<f4", row_count * dim, self.offset)
        self.offset += matrix.nbytes
        return matrix.reshape(row_count, dim)


def is_fasttext_header(prefix: bytes) -> bool:
    """Whether `prefix` starts a `.bin` file. The oldest have `_Args` with no magic number."""
    if prefix.startswith(_MAGIC) or len(prefix) < struct.calcsize(_ARGS_LAYOUT):
        return prefix.startswith(_MAGIC)
    args = _Args(*struct.unpack_from(_ARGS_LAYOUT, prefix))
    return 0 < args.dim < 1 << 16 and 1 <= args.loss <= 4 and 1 <= args.model <= 3


def read_fasttext(path: StoragePath) -> Model:
    """Read a `.bin` file as word vectors, with its n-gram table if it has one."""
    try:
        return _parse_model(path, _BufferReader(_read_buffer(path)))
    except struct.error as error:
        raise InputError(f"{path} is a truncated or corrupt fastText model: {error}") from None


def _parse_model(path: StoragePath, reader: _BufferReader) -> Model:
    """Parse the file's sections. A word's vector is the mean of its own row and its n-grams'."""
    version = reader.read_struct("<2i")[1] if reader.data[:4] == _MAGIC else 0
    if version > _VERSION:
        raise InputError(f"{path} has fastText format {version}, above {_VERSION}; use its .vec")
    args = _Args(*reader.read_struct(_ARGS_LAYOUT))
    entry_count, word_count, _, _ = reader.read_struct("<3iq")
    pruned_index_size = reader.read_struct("<q")[0] if version else 0
    keys, counts = reader.read_dictionary(entry_count)
    del keys[word_count:], counts[word_count:]  # a supervised model's labels
    if pruned_index_size > 0 or (version and reader.read_struct("<?")[0]):
        raise InputError(f"{path} is quantised (.ftz); use the .bin or .vec that it was made from")
    inputs = reader.read_matrix(args.dim)
    reader.read_struct("<?" if version else "")
    outputs = reader.read_matrix(args.dim)
    if len(inputs) != len(keys) + args.buckets:
        raise struct.error(f"{len(inputs)} rows for {word_count} words and {args.buckets} buckets")

    subwords = None
    if (
        args.max_n >= max(args.min_n, 1)
        and args.buckets
        and (args.model, version) != (_SUPERVISED, 11)
    ):
        raw_words = [key.decode(errors="surrogateescape") for key in keys]  # hash to the same bytes
        ngram_spec = NgramSpec(max(args.min_n, 1), args.max_n, args.buckets)
        subwords = Subwords(ngram_spec, inputs[word_count:], None, raw_words)
        vectors, ngram_counts = subwords.sum_ngram_vectors(raw_words)
        vectors += inputs[:word_count]
        vectors /= ngram_counts + 1
    else:
        vectors = inputs[:word_count].copy()
    words, vectors = validate_vectors(path, [*map(decode_key, keys)], vectors)
    has_all_rows = len(words) == word_count  # False if duplicate words were dropped
    # Output rows are labels in a supervised model, and Huffman tree nodes with `-loss hs`.
    has_context_vectors = args.model != _SUPERVISED and args.loss != _HIERARCHICAL_SOFTMAX
    train = {"model": "cbow" if args.model == _CBOW else "skipgram", "window": args.window}
    return Model(
        words,
        vectors,
        outputs=outputs if has_all_rows and has_context_vectors else None,
        counts=np.array(counts) if has_all_rows else None,
        subwords=subwords,
        settings={"train": train | {"epochs": args.epochs, "negatives": args.negatives}},
    )


def _read_buffer(path: StoragePath) -> mmap.mmap | bytearray:
    """Memory-map an uncompressed local file. Read any other file into memory."""
    if not get_codec(path.name) and path.is_local:
        with open(path.location, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    data = bytearray()
    with open_decompressed(path) as stream:
        while chunk := stream.read(1 << 24):
            data += chunk
    return data


def write_fasttext(model: Model, sink: pa.NativeFile) -> None:
    """Write a `.bin` file. Untrained buckets are zeros, so subword vectors stay the same."""
    subwords, (word_count, dim) = model.subwords, model.vectors.shape
    if subwords and subwords.ngram_spec.jamo:
        raise InputError(
            "the fasttext format cannot store a model with train.jamo = true; export the"
            " vocabulary's vectors as word2vec, or copy the model directory to keep its n-grams"
        )
    validate_keys(model, r" \t\n\r\v\f\0", "fasttext")
    ngram_spec = subwords.ngram_spec if subwords else NgramSpec(0, 0, 0)
    train, vocab = (model.settings.get(section, {}) for section in ("train", "vocab"))
    args = _Args(
        dim=dim,
        window=train.get("window", 5),
        epochs=train.get("epochs", 5),
        min_count=vocab.get("min_count", 1),
        negatives=train.get("negatives", 5),
        word_ngrams=1,
        loss=_SOFTMAX if train.get("loss") == "softmax" else _NEGATIVE_SAMPLING,
        model=_CBOW if train.get("model") == "cbow" else _SKIPGRAM,
        buckets=ngram_spec.buckets,
        min_n=ngram_spec.min_n,
        max_n=ngram_spec.max_n,
        lr_update_rate=100,
        subsample=vocab.get("subsample", 1e-4),
    )
    # Words carried over by `train.init_from` may have count 0, which gensim rejects.
    counts = [1] * word_count if model.counts is None else np.maximum(model.counts, 1).tolist()
    sink.write(_MAGIC + struct.pack("<i", _VERSION) + struct.pack(_ARGS_LAYOUT, *args))
    sink.write(struct.pack("<3i2q", word_count, word_count, 0, sum(counts), -1))
    entries = zip(model.index_to_key, counts, strict=True)
    sink.write(b"".join([word.encode() + struct.pack("<xqb", n, 0) for word, n in entries]))

    sink.write(struct.pack("<?2q", False, word_count + ngram_spec.buckets, dim))
    if subwords:
        ngram_sums, ngram_counts = subwords.sum_ngram_vectors(model.index_to_key)
    block_rows = _BLOCK_ELEMENTS // dim + 1
    for rows in split_range(word_count, block_rows):
        vectors = model.vectors[rows]
        if subwords:  # invert the mean to recover the word's own input row
            vectors = vectors * (ngram_counts[rows] + 1) - ngram_sums[rows]
        sink.write(vectors.ravel())
    for buckets in split_range(ngram_spec.buckets, block_rows):
        assert subwords
        indices = np.arange(*buckets.indices(ngram_spec.buckets), dtype="u4")
        table_rows = subwords.get_bucket_rows(indices)
        block = np.zeros((len(table_rows), dim), "<f4")
        block[table_rows >= 0] = subwords.table[table_rows[table_rows >= 0]]
        sink.write(block.ravel())

    sink.write(struct.pack("<?2q", False, word_count, dim))
    outputs = np.zeros((word_count, dim), "<f4") if model.outputs is None else model.outputs
    sink.write(np.ascontiguousarray(outputs, "<f4").ravel())
