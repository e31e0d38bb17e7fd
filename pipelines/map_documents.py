"""A job that applies a function to every document of a corpus, and caches the results by file.

The function receives a batch with `document_batches.ORIGIN_COLUMNS` and `text`. It returns
a batch that keeps the origin columns, which is stored as one block of the cache.
"""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import msgspec
import pyarrow as pa

from lexmill import __version__
from lexmill.config import Settings
from lexmill.errors import DamagedError
from lexmill.io.path import StoragePath
from lexmill.pipelines.document_batches import convert_to_batch, read_chunk_groups
from lexmill.pipelines.execution.arrow_ipc import compute_crc32, read_batches, write_batches
from lexmill.pipelines.execution.checked_files import read_checked_json, write_checked_json
from lexmill.pipelines.execution.map_reduce import run_map
from lexmill.pipelines.execution.task_context import TaskContext
from lexmill.pipelines.readers import read_preceding_chunks
from lexmill.pipelines.readers.base import InputChunk, Split
from lexmill.pipelines.readers.splits import bundle_splits
from lexmill.pipelines.readers.validation import check_bad_record_limit, offset_line_numbers
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.manifest import compute_fingerprint
from lexmill.storage.prepared_corpus import BadRecord

GROUP_BYTES = 16 << 20
KEY_LENGTH = 32
"""The name of every file in the cache begins with a key of this many characters."""

BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch]


@dataclass
class MapContext(TaskContext):
    settings: Settings
    cache_directory: StoragePath


class DocumentBlock(msgspec.Struct, frozen=True):
    """The result for about `records.CHUNK_BYTES` of one file."""

    name: str
    """Of the Arrow file in the cache."""
    crc32: int
    document_count: int
    byte_count: int
    line_offset: int = 0


class _SplitEntry(msgspec.Struct, frozen=True):
    """The index of one split's blocks, which is written after them."""

    blocks: list[DocumentBlock]
    bad_records: list[BadRecord]
    line_count: int


@dataclass(frozen=True)
class MappedCorpus:
    groups: list[list[DocumentBlock]]
    """The blocks in corpus order, in groups of about `GROUP_BYTES`: one for each later task."""
    bad_records: list[BadRecord]
    keys: set[str]
    """The cache keys that are in use."""
    parsed_file_count: int
    """How many files were not in the cache."""
    nonempty_file_count: int


def map_documents(
    sources: list[SourceFile], function: BatchFunction, function_key: object, context: MapContext
) -> MappedCorpus:
    """Apply the picklable `function` to the files that are not cached under `function_key`."""
    corpus, cache_directory = context.settings.corpus, context.cache_directory.create_directory()
    read_settings = context.settings.dump_sections("corpus")
    del read_settings["corpus"]["max_bad_records"]
    settings_hash = compute_fingerprint(__version__, read_settings, function_key)
    bundles = [
        {compute_fingerprint(settings_hash, split)[:KEY_LENGTH]: split for split in bundle}
        for bundle in bundle_splits(sources, corpus)
    ]
    splits = {key: split for bundle in bundles for key, split in bundle.items()}
    stored_names = {path.name for path in cache_directory.list_children()}
    parsed = {
        split.source.name
        for key, split in splits.items()
        if _get_index_name(key) not in stored_names
    }
    # With fewer tasks than cores, as for one compressed file, each task uses several threads.
    thread_count = -(-context.run_settings.thread_count // len(bundles))
    mapper = partial(_run_bundle_task, function=function, thread_count=thread_count)
    # Beam serializes each element about a dozen times, which is cheap for `bytes`.
    run_map(mapper, list(map(pickle.dumps, bundles)), context)
    groups, bad_records = _collect_entries(bundles, cache_directory)
    check_bad_record_limit(bad_records, corpus)
    nonempty = {splits[block.name[:KEY_LENGTH]].source for group in groups for block in group}
    return MappedCorpus(groups, bad_records, set(splits), len(parsed), len(nonempty))


def read_block(block: DocumentBlock, context: MapContext, *columns: str) -> pa.RecordBatch:
    """Read `columns` of `block` from the cache."""
    return read_batches(context.cache_directory / block.name, range(1), columns)[0]


def delete_unreferenced(cache_directory: StoragePath, keys: set[str]) -> None:
    """Delete the files of `cache_directory` whose names do not begin with one of `keys`."""
    for path in cache_directory.list_children():
        if path.name[:KEY_LENGTH] not in keys:
            path.delete_tree()


def _get_index_name(key: str) -> str:
    return f"{key}.index"


def _collect_entries(
    bundles: list[dict[str, Split]], cache_directory: StoragePath
) -> tuple[list[list[DocumentBlock]], list[BadRecord]]:
    """Return the block groups and the bad records, with line numbers from the start of each file.

    No group spans two bundles, so adding a file changes only nearby groups.
    """
    groups: list[list[DocumentBlock]] = []
    bad_records, line_offset = list[BadRecord](), 0
    for bundle in bundles:
        group_bytes = GROUP_BYTES
        for key, split in bundle.items():
            entry = read_checked_json(cache_directory / _get_index_name(key), _SplitEntry)
            line_offset = line_offset if split.start else 0
            for block in entry.blocks:
                if group_bytes + block.byte_count > GROUP_BYTES:
                    groups.append([])
                    group_bytes = 0
                groups[-1].append(msgspec.structs.replace(block, line_offset=line_offset))
                group_bytes += block.byte_count
            bad_records += offset_line_numbers(entry.bad_records, line_offset)
            line_offset += entry.line_count
    return groups, bad_records


def _run_bundle_task(
    index: int, bundle: bytes, context: MapContext, function: BatchFunction, thread_count: int
) -> None:
    with ThreadPoolExecutor(thread_count, "lexmill-map") as executor:
        for key, split in pickle.loads(bundle).items():
            context.raise_if_cancelled()
            if not _is_cached(key, context.cache_directory):
                process_chunk = partial(_process_chunks, key, function, context)
                chunks = enumerate(read_chunk_groups(split, context.settings.corpus))
                results = executor.map(process_chunk, chunks, buffersize=thread_count)
                _commit_split(key, split, results, context)


def _is_cached(key: str, cache_directory: StoragePath) -> bool:
    """Return whether the index and the blocks for `key` exist and are intact."""
    try:
        blocks = read_checked_json(cache_directory / _get_index_name(key), _SplitEntry).blocks
        return all(compute_crc32(cache_directory / block.name) == block.crc32 for block in blocks)
    except DamagedError, FileNotFoundError:
        return False


def _commit_split(
    key: str, split: Split, results: Iterator[_SplitEntry], context: MapContext
) -> None:
    """Merge the `results` of the split's chunks into its index. Stop at too many bad records."""
    corpus = context.settings.corpus
    blocks, bad_records, line_count = list[DocumentBlock](), list[BadRecord](), 0
    for result in results:
        context.raise_if_cancelled()
        blocks += result.blocks
        bad_records += result.bad_records
        line_count += result.line_count
        if len(bad_records) > corpus.max_bad_records:
            line_offset = sum(chunk.line_count for chunk in read_preceding_chunks(split, corpus))
            check_bad_record_limit(offset_line_numbers(bad_records, line_offset), corpus)
    split.source.verify_unchanged()  # or `key` would refer to different text
    entry = _SplitEntry(blocks=blocks, bad_records=bad_records, line_count=line_count)
    write_checked_json(context.cache_directory / _get_index_name(key), entry)


def _process_chunks(
    key: str, function: BatchFunction, context: MapContext, item: tuple[int, list[InputChunk]]
) -> _SplitEntry:
    """Parse the chunks in `item`, and store the result of `function` unless they have no record."""
    index, chunks = item
    parsed, blocks = [chunk.parse_records() for chunk in chunks], []
    if batches := [convert_to_batch(part) for part in parsed if len(part.ends)]:
        name, result = f"{key}-{index:06d}.block", function(pa.concat_batches(batches))
        crc32 = write_batches(context.cache_directory / name, [result], compression="lz4")
        blocks.append(
            DocumentBlock(name, crc32, len(result), sum(len(part.text) for part in parsed))
        )
    bad_records = [record for part in parsed for record in part.bad_records]
    return _SplitEntry(blocks, bad_records, sum(chunk.line_count for chunk in chunks))
