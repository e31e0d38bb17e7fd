"""The block cache, which lets `prepare` read and tokenize each file only once.

An entry consists of one bundle's blocks and a JSON index. The index is written last and holds
the blocks' checksums, so an incomplete or corrupt entry is detected and rebuilt. Keys hash each
file's identity with the settings and tokenizer versions that determine its tokens.
"""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import msgspec

from lexmill import __version__
from lexmill.config import Settings
from lexmill.errors import InputError
from lexmill.io.backends.client import CONCURRENT_REQUESTS
from lexmill.io.path import StoragePath
from lexmill.pipelines.readers.base import Split
from lexmill.pipelines.readers.splits import bundle_splits
from lexmill.pipelines.tokenization.blocks import Block
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.prepared_corpus import BadRecord
from lexmill.text.versions import get_tokenizer_versions

_ENTRY_FILE_PATTERN = re.compile(
    r"([0-9a-f]{32})(?:\.json(?:\.partial)?|-\d{6,}\.(?:words|documents))"
)


class ChunkMetadata(msgspec.Struct, frozen=True):
    """An `InputChunk`'s properties, record counts and position within a block."""

    split_key: str = msgspec.field(name="split")
    block_index: int = msgspec.field(name="block")
    first_document: int = msgspec.field(name="first")
    """The index, within the block, of the chunk's first document."""
    document_count: int = msgspec.field(name="documents")
    empty_count: int = msgspec.field(name="empty")
    bad_records: list[BadRecord] = msgspec.field(name="bad")
    byte_count: int = msgspec.field(name="size")
    line_count: int = msgspec.field(name="lines")
    is_fragment: bool = msgspec.field(name="fragment")
    is_continuation: bool = msgspec.field(name="continues")


class CacheEntry(msgspec.Struct):
    """The JSON index of one bundle."""

    blocks: list[Block]
    chunks: list[ChunkMetadata] = msgspec.field(name="parts")
    checksum: str = ""


CachedChunk = tuple[Block, ChunkMetadata]


@dataclass(frozen=True)
class Bundle:
    """The input of one tokenization task."""

    key: str
    splits: dict[str, Split]
    """By split key."""
    is_cached: bool
    reusable_chunks: dict[str, list[CachedChunk]] = field(default_factory=dict)
    """By split key: the chunks of splits that are cached as part of an obsolete bundle."""


@dataclass(frozen=True)
class BlockCache:
    directory: StoragePath

    def plan_bundles(self, sources: list[SourceFile], settings: Settings) -> list[Bundle]:
        """Group `sources` into bundles, and record which of their splits are already cached."""
        read_settings = settings.dump_sections("corpus", "tokenizer")
        del read_settings["corpus"]["max_bad_records"]
        versions = get_tokenizer_versions(settings.tokenizer.kind)
        settings_hash = compute_fingerprint(__version__, versions, read_settings)
        bundles, stored_keys = [], self._list_keys()
        for group in bundle_splits(sources, settings.corpus):
            splits = {compute_fingerprint(settings_hash, split)[:32]: split for split in group}
            key = compute_fingerprint(*splits)[:32]
            bundles.append(Bundle(key, splits, key in stored_keys))
        if uncached_bundles := [bundle for bundle in bundles if not bundle.is_cached]:
            chunks = self._index_chunks(sorted(stored_keys - {bundle.key for bundle in bundles}))
            for bundle in uncached_bundles:
                bundle.reusable_chunks.update(
                    {key: chunks[key] for key in bundle.splits if key in chunks}
                )
        return bundles

    def read_entry(self, key: str) -> CacheEntry | None:
        """Return the entry for a bundle's `key`, or None if its index is missing or corrupt."""
        try:
            entry = (self.directory / f"{key}.json").read_json(CacheEntry)
        except InputError, OSError:
            return None
        return entry if entry.checksum == _compute_checksum(key, entry) else None

    def read_entries(self, keys: list[str]) -> list[CacheEntry | None]:
        """Call `read_entry` for each of `keys`, concurrently."""
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as executor:
            return list(executor.map(self.read_entry, keys))

    def commit_entry(self, key: str, entry: CacheEntry) -> None:
        """Write the index of `entry`, whose blocks must already be stored."""
        entry.checksum = _compute_checksum(key, entry)
        (self.directory / f"{key}.json").write_json(entry)

    def delete_unreferenced(self, bundles: list[Bundle]) -> None:
        """Delete all entries but those of `bundles`. Files that are not cache files remain."""
        referenced_keys = {bundle.key for bundle in bundles}
        for path in self.directory.list_children():
            match = _ENTRY_FILE_PATTERN.fullmatch(path.name)
            if match and match[1] not in referenced_keys:
                path.delete_tree()
        self.directory.delete_temporary_files()

    def _list_keys(self) -> set[str]:
        """Return the keys of the committed entries."""
        names = (path.name for path in self.directory.list_children())
        return {
            name[:32]
            for name in names
            if _ENTRY_FILE_PATTERN.fullmatch(name) and name.endswith(".json")
        }

    def _index_chunks(self, keys: list[str]) -> dict[str, list[CachedChunk]]:
        """Return the chunks of the entries for `keys`, grouped by split key."""
        chunks: dict[str, list[CachedChunk]] = {}
        for entry in filter(None, self.read_entries(keys)):
            entry_chunks = defaultdict(list)
            for chunk in entry.chunks:
                entry_chunks[chunk.split_key].append((entry.blocks[chunk.block_index], chunk))
            chunks.update(entry_chunks)
        return chunks


def _compute_checksum(key: str, entry: CacheEntry) -> str:
    return compute_fingerprint(key, entry.blocks, entry.chunks)
