"""The last stage: writing each block group's kept documents as one Parquet file in the cache."""

import re
from collections import Counter
from contextlib import suppress

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lexmill.errors import DamagedError
from lexmill.numerics.types import BoolArray
from lexmill.pipelines.clean.context import CleanContext
from lexmill.pipelines.clean.documents import (
    EDIT_COLUMNS,
    RemovedLines,
    find_removed_lines,
    load_features,
    read_repeated_lines,
)
from lexmill.pipelines.clean.duplicates import read_duplicate_verdicts
from lexmill.pipelines.clean.features import Verdict
from lexmill.pipelines.document_batches import ORIGIN_COLUMNS, format_document_ids
from lexmill.pipelines.execution.arrow_ipc import compute_crc32
from lexmill.pipelines.execution.checked_files import read_checked_json, write_checked_json
from lexmill.pipelines.execution.map_reduce import run_map
from lexmill.pipelines.execution.task_context import run_if_uncommitted
from lexmill.pipelines.map_documents import DocumentBlock, read_block
from lexmill.storage.prepared_corpus import create_parquet

DOCUMENTS_SCHEMA = pa.schema({"id": pa.string(), "text": pa.string()})
COUNT_KEYS = (
    *("input_documents", *EDIT_COLUMNS, "repeated_lines"),
    *(verdict.name.lower() for verdict in Verdict if verdict),
    "kept_documents",
)
_SINGLE_LINE_BREAK = re.compile(r"(?<=\S)[ \t]*+\n[ \t]*+(?=\S)")


class Part(msgspec.Struct, frozen=True):
    key: str
    """A hash of what determines the file's contents, so an unchanged file is not written again."""
    counts: dict[str, int]

    @property
    def file_name(self) -> str:
        # Not ".parquet", which a recursive glob over the output directory would match.
        return f"{self.key}.documents"


def write_parts(groups: list[list[DocumentBlock]], context: CleanContext) -> list[Part]:
    """Write the part of each group, and return them in order."""
    run_map(_run_part_task, groups, context)
    return [context.get_stage_path("result", index).read_json(Part) for index in range(len(groups))]


def _run_part_task(index: int, group: list[DocumentBlock], context: CleanContext) -> None:
    run_if_uncommitted(
        context.get_stage_path("result", index), lambda: _write_part(index, group, context)
    )


def _write_part(group_index: int, group: list[DocumentBlock], context: CleanContext) -> Part:
    repeated_lines, counts, selections = read_repeated_lines(context), Counter[str](), []
    digest = xxhash.xxh3_128(msgspec.json.encode(group))
    duplicate_verdicts = read_duplicate_verdicts(group_index, group, context)
    for block, duplicates in zip(group, duplicate_verdicts, strict=True):
        context.raise_if_cancelled()
        removed = find_removed_lines(block, repeated_lines, context)
        features = load_features(block, removed, context)
        verdicts = features["verdict"].astype(np.uint8) + duplicates  # at most one is not 0
        selections.append((block, removed, is_kept := verdicts == 0))
        digest.update(is_kept.tobytes() + features["removed_lines"][is_kept].tobytes())
        edits = read_block(block, context, *EDIT_COLUMNS)
        counts.update({name: edits[name].true_count for name in EDIT_COLUMNS})
        counts.update({code.name.lower(): int((verdicts == code).sum()) for code in Verdict})
        counts["repeated_lines"] += int(removed.mask.sum()) if removed else 0
        counts["input_documents"] += len(verdicts)
    part = Part(digest.hexdigest(), dict(counts))
    path = context.cache_directory / part.file_name
    checksum_path = context.cache_directory / f"{part.key}.checksum"
    with suppress(DamagedError, FileNotFoundError):
        if read_checked_json(checksum_path, int) == compute_crc32(path):
            return part
    batches = [_select_documents(*selection, context) for selection in selections]
    with create_parquet(path, DOCUMENTS_SCHEMA) as writer:
        writer.write_table(pa.Table.from_batches(batches))
    write_checked_json(checksum_path, compute_crc32(path))
    return part


def _select_documents(
    block: DocumentBlock, removed: RemovedLines | None, is_kept: BoolArray, context: CleanContext
) -> pa.RecordBatch:
    """Return the id and the final text of the block's kept documents."""
    batch = read_block(block, context, *ORIGIN_COLUMNS, "text")
    texts = removed.apply_to_texts(batch["text"]) if removed else batch["text"]
    if (is_wrapped := batch["is_whole_file"]).true_count:  # in Parquet, a line break ends a window
        unwrapped = [_SINGLE_LINE_BREAK.sub(" ", text) for text in texts.to_pylist()]
        texts = pc.if_else(is_wrapped, unwrapped, texts)
    return pa.record_batch(
        [format_document_ids(batch, block.line_offset), texts], DOCUMENTS_SCHEMA
    ).filter(is_kept)
