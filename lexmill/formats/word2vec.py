"""word2vec's text and binary formats. fastText's `.vec` is the text one; GloVe's has no header."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lexmill.errors import InputError
from lexmill.formats.keys import decode_key, iter_batches, validate_keys, validate_vectors
from lexmill.io.codecs import open_decompressed
from lexmill.io.path import StoragePath
from lexmill.models.keyed_vectors import Model
from lexmill.numerics.types import Float32Array

type _ParsedRows = tuple[list[bytes], bytes]
"""Keys, and their vectors as row-major float32 bytes."""

_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d+)[ \t]+([1-9]\d*)[ \t\r]*\n")
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_TEXT_ROW_START = re.compile(rb"\s*\S+[ \t][-+\d.,;eE \t]{12}")  # also matches decimal commas
_WHITESPACE = r" \t\n\r\v\f"
_CHUNK_BYTES = 4 << 20
_MAX_DIM, _MAX_KEY_BYTES = 1 << 16, 1 << 20


def read_word2vec(path: StoragePath, prefix: bytes) -> Model:
    """Read a word2vec text, word2vec binary or GloVe file whose first bytes are `prefix`."""
    header = _HEADER.match(prefix)
    if re.match(rb"[^\0\r\n]*\d *\r[^\r\n]", prefix):
        raise InputError(f"{path} ends its lines with CR alone; save it with LF or CRLF")
    start = header.end() if header else len(codecs.BOM_UTF8) * prefix.startswith(codecs.BOM_UTF8)
    rows = [row for line in prefix[start:].split(b"\n")[:20] if (row := line.split())]
    widths = [_count_trailing_numbers(row[1:]) for row in rows[:-1] or rows]
    dim = int(header[2]) if header else min(widths[:1] + list(filter(None, widths)), default=0)
    if not 0 < dim <= _MAX_DIM:
        raise InputError(
            f"{path} is not word2vec, GloVe or fastText vectors: it starts with {prefix[:40]!r}."
            " If it is compressed, name it with its suffix, such as .gz"
        )
    has_numeric_row = widths and widths[0] >= min(dim, 2) and len(rows[0][-1]) > (dim == 1)
    is_text = not header or has_numeric_row or _TEXT_ROW_START.match(prefix, start)
    words: list[str] = []
    values = bytearray()  # grows in place, so the matrix is never in memory twice
    with open_decompressed(path) as stream:
        stream.read(start)
        if is_text:
            chunks = _read_text_rows(path, stream, dim, prefix[:start].count(b"\n") + 1)
        else:
            chunks = _read_binary_rows(path, stream, dim)
        for keys, data in chunks:
            words += map(decode_key, keys)
            values += data
    if header and len(words) != int(header[1]):
        raise InputError(
            f"{path}: the header says {int(header[1]):,} words, but there are {len(words):,};"
            " the file may be truncated"
        )
    return Model(*validate_vectors(path, words, np.frombuffer(values, "<f4").reshape(-1, dim)))


def write_text(model: Model, sink: pa.NativeFile, header: bool = True) -> None:
    """Write word2vec's text format, or GloVe's if `header` is False."""
    validate_keys(model, _WHITESPACE, "word2vec" if header else "glove")
    if header:
        sink.write(b"%d %d\n" % model.vectors.shape)
    for words, vectors in iter_batches(model):
        rows = zip(words, format_rows(vectors, " "), strict=True)
        sink.write("".join(f"{word} {row}\n" for word, row in rows).encode())


def write_binary(model: Model, sink: pa.NativeFile) -> None:
    """Write word2vec's binary format: a text header, then each word and its float32 values."""
    validate_keys(model, _WHITESPACE, "word2vec-binary")
    sink.write(b"%d %d\n" % model.vectors.shape)
    for words, vectors in iter_batches(model, batch_elements=1 << 16):  # fits the CPU cache
        row_bytes = vectors.view(f"V{4 * model.vector_size}").ravel().tolist()
        rows = zip(map(str.encode, words), row_bytes, strict=True)
        sink.write(b"".join([b"%s %s\n" % row for row in rows]))


def format_rows(vectors: Float32Array, separator: str) -> list[str]:
    """Return each row as text, with the fewest digits that parse back to the same float32."""
    from pyarrow import compute  # slow to import, and queries never need it

    numbers = pa.array(vectors.ravel()).cast(pa.string())
    rows = pa.ListArray.from_arrays(np.arange(0, vectors.size + 1, vectors.shape[1]), numbers)
    return list(compute.binary_join(rows, separator).to_pylist())


def _count_trailing_numbers(fields: list[bytes]) -> int:
    """Return how many consecutive items at the end of `fields` are numbers."""
    for count, field in enumerate(reversed(fields)):
        if not _NUMBER.fullmatch(field):
            return count
    return len(fields)


def _read_text_rows(
    path: StoragePath, stream: pa.NativeFile, dim: int, first_line_number: int
) -> Iterator[_ParsedRows]:
    """Parse chunks of lines on a thread pool, and yield the results in file order."""

    def read_chunks(line_number: int) -> Iterator[tuple[int, list[bytes]]]:
        reader = io.BufferedReader(stream, _CHUNK_BYTES)
        while lines := reader.readlines(_CHUNK_BYTES):
            yield line_number, lines
            line_number += len(lines)
        reader.detach()

    thread_count, chunks = pa.cpu_count(), read_chunks(first_line_number)
    with ThreadPoolExecutor(thread_count) as pool:
        while batch := list(islice(chunks, 2 * thread_count)):
            yield from pool.map(lambda chunk: _parse_lines(path, chunk[0], chunk[1], dim), batch)


def _parse_lines(
    path: StoragePath, first_line_number: int, lines: list[bytes], dim: int
) -> _ParsedRows:
    """Parse `lines` as `key SPACE numbers` in bulk. If that fails, split and check each line."""
    try:
        split_lines = [line.strip(b" \r\n").partition(b" ")[::2] for line in lines]
        if not any(b"\t" in key for key, _ in split_lines):
            return _parse_vectors(split_lines, dim)
    except pa.ArrowInvalid:  # a blank line, a key that contains a space, or a malformed line
        pass
    rows = []
    for line_number, line in enumerate(lines, first_line_number):
        if fields := line.split():
            if (number_count := _count_trailing_numbers(fields[1:])) != dim:
                raise InputError(
                    f"{path}, line {line_number}: {number_count} numbers follow"
                    f" {decode_key(fields[0])!r:.40}, not {dim}; check that the file is complete"
                    " and uses decimal points"
                )
            rows.append((line.rsplit(None, dim)[0].strip(), b" ".join(fields[-dim:])))
    return _parse_vectors(rows, dim) if rows else ([], b"")


def _parse_vectors(rows: Sequence[tuple[bytes, ...]], dim: int) -> _ParsedRows:
    """Parse (key, space-separated numbers) pairs with Arrow's CSV reader."""
    names, data = [str(column) for column in range(dim)], b"\n".join(row[1] for row in rows)
    table = pa.csv.read_csv(
        pa.py_buffer(data + b"\n"),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pa.csv.ParseOptions(delimiter=" ", quote_char=False, ignore_empty_lines=False),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float32()), null_values=[]),
    )
    if len(table) != len(rows):
        raise pa.ArrowInvalid("a line contains a CR")
    matrix = table.combine_chunks().to_batches()[0].to_tensor(row_major=True)
    return [row[0] for row in rows], matrix.to_numpy().tobytes()


def _read_binary_rows(path: StoragePath, stream: pa.NativeFile, dim: int) -> Iterator[_ParsedRows]:
    """Yield the `key SPACE float32[dim]` records of `stream`, one chunk at a time."""
    buffer, vector_bytes = b"", 4 * dim
    while chunk := stream.read(_CHUNK_BYTES):
        buffer, offset, keys, vectors = buffer + chunk, 0, [], []
        while 0 <= (key_end := buffer.find(b" ", offset)) < len(buffer) - vector_bytes:
            keys.append(buffer[offset:key_end].lstrip(b"\n"))  # word2vec.c ends each row with LF
            offset = key_end + 1 + vector_bytes
            vectors.append(buffer[key_end + 1 : offset])
        buffer = buffer[offset:]
        if len(buffer) > vector_bytes + _MAX_KEY_BYTES:
            break
        yield keys, b"".join(vectors)
    if buffer.strip():
        raise InputError(f"{path} does not end with a vector of {dim} values; it may be truncated")
