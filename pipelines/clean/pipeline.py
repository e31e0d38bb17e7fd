"""The driver of cleaning: parse and hash, count lines, deduplicate, write Parquet."""

import logging
from dataclasses import dataclass, replace
from functools import partial

from lexmill.config import Settings
from lexmill.errors import InputError
from lexmill.io.path import StoragePath
from lexmill.pipelines.clean.context import CleanContext
from lexmill.pipelines.clean.documents import build_block
from lexmill.pipelines.clean.duplicates import find_duplicates
from lexmill.pipelines.clean.lines import find_repeated_lines
from lexmill.pipelines.clean.parts import COUNT_KEYS, Part, write_parts
from lexmill.pipelines.execution.runners import get_parallelism
from lexmill.pipelines.map_documents import DocumentBlock, delete_unreferenced, map_documents
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.prepared_corpus import BadRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CleanedCorpus:
    paths: list[StoragePath]
    """Parquet files of `id` and `text`, in corpus order. They belong to the cache."""
    counts: dict[str, int]
    """By `COUNT_KEYS`."""
    bad_records: list[BadRecord]
    nonempty_file_count: int


def clean_corpus(
    sources: list[SourceFile], settings: Settings, cache_directory: StoragePath
) -> CleanedCorpus:
    """Apply `settings.clean` to `sources`. Raise `InputError` if no document is left.

    The caller must hold a lock on `cache_directory`, whose contents never affect the result.
    """
    context = CleanContext(
        settings.run,
        cache_directory,
        settings,
        cache_directory / "documents",
        partition_count=get_parallelism(settings.run),
    )
    context.work_directory.delete_tree()  # that of a killed run
    with context.run_job():
        function = partial(build_block, settings=settings.clean)
        mapped = map_documents(sources, function, settings.dump_sections("clean"), context)
        if mapped.parsed_file_count < len(sources):
            file_count = f"{mapped.parsed_file_count:,}"
            log.info("cleaning read %s file(s); the others are in the cache", file_count)
        parts = _run_stages(mapped.groups, context) if mapped.groups else []
    delete_unreferenced(context.cache_directory, mapped.keys | {part.key for part in parts})
    counts = {key: sum(part.counts[key] for part in parts) for key in COUNT_KEYS}
    if bad_records := mapped.bad_records:
        log.warning(
            "skipped %s record(s); the first is %s", f"{len(bad_records):,}", bad_records[0]
        )
    summary = ", ".join(
        f"{count:,} {key.replace('_', ' ')}" for key, count in counts.items() if count
    )
    if not counts["kept_documents"]:
        advice = f"{summary}; relax the `clean` settings" if parts else "the corpus has no record"
        raise InputError(f"no document is left after cleaning: {advice}")
    log.info("cleaning: %s", summary)
    return CleanedCorpus(
        [
            context.cache_directory / part.file_name
            for part in parts
            if part.counts["kept_documents"]
        ],
        counts,
        bad_records,
        mapped.nonempty_file_count,
    )


def _run_stages(groups: list[list[DocumentBlock]], context: CleanContext) -> list[Part]:
    """Run the stages that compare documents with each other, and write the result."""
    settings = context.settings.clean
    if settings.max_line_documents:
        context = find_duplicates(groups, replace(context, stage_name="raw"), apply_filters=False)
        context = find_repeated_lines(groups, replace(context, stage_name="lines"))
    if settings.deduplicate:  # again, because pages that shared only boilerplate now differ
        context = find_duplicates(groups, replace(context, stage_name="final"), apply_filters=True)
    return write_parts(groups, replace(context, stage_name="parts"))
