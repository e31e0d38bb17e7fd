"""Content hashes of input files. XXH3 detects accidental change, several times faster than SHA."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from io import FileIO
from threading import Event

import msgspec
import xxhash

from lexmill.errors import redact_credentials
from lexmill.io.backends.client import CONCURRENT_REQUESTS
from lexmill.storage.file_discovery import SourceFile

_LOCAL_READ_BYTES = 1 << 20
_OBJECT_READ_BYTES = 8 << 20


class InputFile(msgspec.Struct, frozen=True):
    """A `SourceFile` and its content hash. The field names are stored JSON keys."""

    name: str
    path: str
    size: int
    modified_ns: int
    changed_ns: int
    xxh3_128: str


def hash_sources(
    sources: Sequence[SourceFile], known: Iterable[InputFile] = (), cancelled: Event | None = None
) -> list[InputFile]:
    """Describe `sources`, reading only those whose path, size and times are not in `known`."""
    hashes = {(f.path, f.size, f.modified_ns, f.changed_ns): f.xxh3_128 for f in known}
    cancelled = cancelled or Event()

    def describe_source(source: SourceFile) -> InputFile:
        path = redact_credentials(source.path.location)
        status = path, source.size, source.modified_ns, source.changed_ns
        content_hash = hashes.get(status) or _hash_content(source, cancelled)
        return InputFile(redact_credentials(source.name), *status, content_hash)

    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as executor:
        map_sources = map if all(source.path.is_local for source in sources) else executor.map
        return list(map_sources(describe_source, sources))


@contextmanager
def hash_sources_in_background(
    sources: Sequence[SourceFile], known: Iterable[InputFile]
) -> Iterator[Future[list[InputFile]]]:
    """Run `hash_sources` on a thread, which is cancelled when the block ends."""
    cancelled = Event()
    with ThreadPoolExecutor(1) as executor:
        try:
            yield executor.submit(hash_sources, sources, known, cancelled)
        finally:
            cancelled.set()


def _hash_content(source: SourceFile, cancelled: Event) -> str:
    """Return the XXH3-128 of the file's stored bytes; raise `InterruptedError` if `cancelled`."""
    digest, path, remaining_bytes = xxhash.xxh3_128(), source.path, source.size
    is_local = path.is_local
    read_bytes = _LOCAL_READ_BYTES if is_local else _OBJECT_READ_BYTES
    # For small files, opening with Arrow takes longer than reading and hashing.
    with FileIO(path.location) if is_local else path.open_input() as file:
        while remaining_bytes and (chunk := file.read(min(remaining_bytes, read_bytes))):
            if cancelled.is_set():
                raise InterruptedError(f"hashing {path} was cancelled")
            digest.update(chunk)
            remaining_bytes -= len(chunk)
    return digest.hexdigest()
