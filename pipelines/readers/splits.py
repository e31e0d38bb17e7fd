"""Dividing a corpus into read tasks, using only the names and sizes of its files."""

import zlib
from collections.abc import Iterator

from lexmill.config import CorpusSettings
from lexmill.pipelines.readers import get_reader
from lexmill.pipelines.readers.base import Split
from lexmill.storage.file_discovery import SourceFile

SPLIT_BYTES = 64 << 20
BUNDLE_BYTES = 8 << 20


def bundle_splits(sources: list[SourceFile], corpus: CorpusSettings) -> Iterator[list[Split]]:
    """Yield each task's input: one split of a large file, or consecutive small files."""
    bundle: list[Split] = []
    bundle_bytes = 0
    for source in sources:
        is_large = source.size > SPLIT_BYTES
        if bundle and (
            is_large or bundle_bytes + source.size > BUNDLE_BYTES or _starts_bundle(source)
        ):
            yield bundle
            bundle, bundle_bytes = [], 0
        if is_large and get_reader(source, corpus).is_splittable(source, corpus):
            split_count = -(-source.size // SPLIT_BYTES)
            for index in range(split_count):
                start, stop = (source.size * bound // split_count for bound in (index, index + 1))
                yield [Split(source, start, stop)]
        else:
            bundle.append(Split(source))
            bundle_bytes += source.size
    if bundle:
        yield bundle


def _starts_bundle(source: SourceFile) -> bool:
    """Return whether a bundle boundary precedes `source`, as in content-defined chunking.

    Adding a file then changes only nearby bundles. The hash is of the size, not the name, so
    that a moved or renamed corpus gives the same shards.
    """
    return zlib.crc32(b"%d" % source.size) % (2 * BUNDLE_BYTES) < source.size
