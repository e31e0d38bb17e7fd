"""Rules that recognise, by name or content, the non-corpus files in a corpus directory."""

import re
from collections.abc import Callable
from enum import StrEnum

import pyarrow.parquet as pq

from lexmill.io.codecs import READ_ERRORS, get_codec, open_decompressed
from lexmill.io.path import StoragePath


class Exclusion(StrEnum):
    """The reason for skipping a path. The value appears in the log."""

    HIDDEN = "hidden or system file"
    UNFINISHED = "unfinished upload or temporary file"
    BACKUP = "backup"
    CHECKSUM = "checksum or signature"
    RUN_OUTPUT = "lexmill's own output"
    EXPORT = "exported vectors or report"
    MISSING_DAY = "day without files"
    METADATA = "data set's card or metadata"
    STALE_PART = "part that the table's log removed or did not commit"
    PARENT_LINK = "link to a directory that contains the corpus"


# Each pattern must match the whole name, which is several times faster than a search.
_NAME_PATTERNS = {
    Exclusion.HIDDEN: r"""
        (?: \. | ~\$ | _committed_ | _started_ ).* | .*_\$folder\$ | .*:zone\.identifier
        | thumbs\.db | desktop\.ini | __macosx | __pycache__ | lost\+found | @eadir
        | \$recycle\.bin | _success | _(?:common_|spark_)?metadata | _delta_log""",
    Exclusion.UNFINISHED: r"""
        .*\.(?: part | partial | filepart | te?mp | gstmp | (?:cr|op)?download | _copying_
              | in-?progress(?:\.[\w-]+)? | incomplete | uploading | aria2 | !qb | !ut | lock )
        | _temporary | __magic.* | \+tmp | _tmp\..*""",
    Exclusion.BACKUP: r".*~ | \#.*\# | .*\.(?: bak\d* | bkp | backup | sw[op] | rej )",
    Exclusion.CHECKSUM: r"""
        .*\.(?: (?:md5|sha\d*)(?:sums?)? | crc(?:32c?)? | sfv | checksums? )
        | (?:.*[-_.])?(?:md5|sha\d+|b2)sums?(?:\.txt|\.asc|\.gpg)? | checksums?(?:\.txt)?""",
}
# These suffixes also end the names of real corpora, so they count only beside the original file.
_COMPANION_SUFFIXES = {
    # The AWS CLI downloads to NAME.<8 hexadecimal digits in mixed case>.
    Exclusion.UNFINISHED: r"(?-i:(?=\w*[a-f])(?=\w*[A-F]))[0-9a-f]{8}",
    Exclusion.BACKUP: r"old | orig | save | (?:bak|backup|old)[-_.][\d_.-]+",
    Exclusion.CHECKSUM: r"asc | sig | (?:md5|sha\d+)\.txt",
}
_PROJECTOR_CONFIG = "projector_config.pbtxt"
_PROJECTOR_FILES = {_PROJECTOR_CONFIG, "vectors.tsv", "metadata.tsv"}

_HEAD_BYTES = 4096
_SMALL_FILE_BYTES, _MANY_FILES = 64 << 10, 1000
_EXPORT_NAME = re.compile(r"vec|emb|w2v|glove|fasttext|model|export|report|words|\.npy|\.bin", re.I)
# NumPy's and fastText's magic numbers, and the title of a report.
_EXPORT_SIGNATURE = re.compile(
    rb"\x93NUMPY|\xba\x16\x4f\x2f|\s*<!DOCTYPE html>.*: lexmill report</title>", re.DOTALL
)
_WORD2VEC_HEADER = re.compile(rb"\d+ (\d+)\n")
_VECTOR_ROWS = re.compile(rb"(?:\S++(?:[ \t]-?\d++(?:\.\d++)?(?:e[-+]?\d++)?){2,}+ ?(?:\n|\Z))++")
_LONG_FRACTION = re.compile(rb"\.\d{5}")


def _compile_alternatives(prefix: str, patterns: dict[Exclusion, str]) -> re.Pattern[str]:
    """Compile `prefix` and then one of `patterns`, each in a group named after its exclusion."""
    groups = (f"(?P<{exclusion.name}>{pattern})" for exclusion, pattern in patterns.items())
    return re.compile(f"{prefix}(?:{'|'.join(groups)})$", re.IGNORECASE | re.VERBOSE | re.DOTALL)


_EXCLUDED_NAME = _compile_alternatives("", _NAME_PATTERNS)
_COMPANION_NAME = _compile_alternatives(r"\.", _COMPANION_SUFFIXES)


def classify_name(name: str, has_sibling: Callable[[str], bool]) -> Exclusion | None:
    """Return why the directory entry `name` is excluded, or None if it is not."""
    uncompressed_name = name.rpartition(".")[0] if get_codec(name) else name
    if match := _EXCLUDED_NAME.match(uncompressed_name):
        return Exclusion[str(match.lastgroup)]
    if (match := _COMPANION_NAME.search(uncompressed_name)) and has_sibling(name[: match.start()]):
        return Exclusion[str(match.lastgroup)]
    if name in _PROJECTOR_FILES and has_sibling(_PROJECTOR_CONFIG):
        return Exclusion.EXPORT
    return None


def is_export(file: StoragePath, file_size: int, file_count: int) -> bool:
    """Return whether `file`, one of `file_count`, holds word vectors, their words, or a report.

    Opening a file is costly if it is remote, compressed, Parquet, or one of very many small ones.
    Such a file is inspected only if its name suggests an export.
    """
    should_open = file_size >= _SMALL_FILE_BYTES or file_count <= _MANY_FILES
    try:
        if should_open and file.is_local and not get_codec(file.name):
            with open(file.location, "rb", buffering=0) as local_file:
                head = local_file.read(_HEAD_BYTES)
        elif _EXPORT_NAME.search(file.name):
            with open_decompressed(file) as stream:
                head = stream.read(_HEAD_BYTES)
        else:
            return False
        if head.startswith(b"PAR1") and _EXPORT_NAME.search(file.name):
            with file.open_input() as stream:
                return bool(pq.read_schema(stream).names[:2] == ["word", "vector"])
    except READ_ERRORS:  # the reader will report it
        return False
    if file.name.endswith(".words.json"):
        return head.startswith(b'["')
    return bool(_EXPORT_SIGNATURE.match(head)) or _has_vector_rows(head)


def _has_vector_rows(head: bytes) -> bool:
    """Return whether `head` begins a word2vec file (text or binary) or a GloVe file."""
    rows = head
    if header := _WORD2VEC_HEADER.match(head):
        rows, vector_bytes = head[header.end() :], 4 * int(header[1])
        values = rows.partition(b" ")[2]
        if values[vector_bytes : vector_bytes + 1] in b"\n" and _is_binary(values[:vector_bytes]):
            return True
    if len(head) == _HEAD_BYTES:  # drop the truncated row, or the only row's truncated number
        rows = rows.rpartition(b"\n")[0] or rows.rsplit(maxsplit=1)[0] if rows.strip() else b""
    return bool(_VECTOR_ROWS.fullmatch(rows) and _LONG_FRACTION.search(rows))


def _is_binary(data: bytes) -> bool:
    """Return whether `data` has a NUL or invalid UTF-8, ignoring a truncated last character."""
    return b"\0" in data or "\ufffd" in data.decode(errors="replace")[:-1]
