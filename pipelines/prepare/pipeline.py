"""The driver of `prepare`: tokenize and count, join phrases, build the vocabulary, write shards."""

import logging

import pyarrow as pa
from msgspec import structs

from lexmill.config import PREPARE_SECTIONS, Settings
from lexmill.errors import InputError
from lexmill.io.path import StoragePath
from lexmill.pipelines.execution.runners import get_parallelism
from lexmill.pipelines.prepare import phrase_scoring, stages
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.prepare.inheritance import InheritedVocabulary
from lexmill.pipelines.prepare.phrase_joining import begin_pass
from lexmill.pipelines.prepare.shards import (
    SHARD_DIRECTORIES,
    ShardResult,
    begin_shards,
    plan_shards,
)
from lexmill.pipelines.prepare.statistics import (
    ReadStatistics,
    aggregate_read_statistics,
    compute_totals,
)
from lexmill.pipelines.prepare.vocabulary import write_vocabulary
from lexmill.pipelines.prepare.word_counts import read_counts
from lexmill.pipelines.tokenization.block_cache import BlockCache, Bundle
from lexmill.pipelines.tokenization.blocks import BUCKET_COUNT, Block
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.manifest import MANIFEST_FILE, compute_checksum, write_versioned_json
from lexmill.storage.prepared_corpus import (
    PHRASES_FILE,
    PHRASES_SCHEMA,
    VOCAB_FILE,
    PreparedManifest,
    create_parquet,
)

log = logging.getLogger(__name__)

_PARTITION_BYTES = 64 << 20


def prepare_corpus(
    sources: list[SourceFile],
    output_directory: StoragePath,
    settings: Settings,
    fingerprint: str,
    cache_directory: StoragePath,
    inherited: InheritedVocabulary | None = None,
) -> None:
    """Write the prepared corpus for `sources` to `output_directory`, its manifest last.

    The contents of `cache_directory` affect the running time, never the result.
    """
    cleaning_cache = cache_directory / "clean"
    if settings.clean.is_enabled:
        from lexmill.pipelines.clean.pipeline import clean_corpus
        from lexmill.pipelines.prepare import cleaning

        cleaned = clean_corpus(sources, settings, cleaning_cache)
        read_settings = cleaning.get_cleaned_read_settings(settings)
        parts = cleaning.list_cleaned_sources(cleaned)
        manifest, bundles = _write_files(
            parts, output_directory, read_settings, cache_directory, inherited
        )
        manifest = cleaning.add_cleaning_results(manifest, cleaned, len(sources))
    else:
        manifest, bundles = _write_files(
            sources, output_directory, settings, cache_directory, inherited
        )
        cleaning_cache.delete_tree()
    sections = settings.dump_sections(*PREPARE_SECTIONS)
    manifest = structs.replace(manifest, fingerprint=fingerprint, settings=sections)
    write_versioned_json(output_directory / MANIFEST_FILE, manifest)
    BlockCache(cache_directory).delete_unreferenced(bundles)


def _write_files(
    sources: list[SourceFile],
    output_directory: StoragePath,
    settings: Settings,
    cache_directory: StoragePath,
    inherited: InheritedVocabulary | None,
) -> tuple[PreparedManifest, list[Bundle]]:
    """Write all but the manifest. Return it, without fingerprint and settings, and the bundles."""
    parallelism, cache = get_parallelism(settings.run), BlockCache(cache_directory)
    context = PrepareContext(settings.run, output_directory, settings, cache)
    inherited = inherited or InheritedVocabulary()
    corpus_bytes = sum(source.size for source in sources)
    partition_count = min(max(corpus_bytes // _PARTITION_BYTES, parallelism), BUCKET_COUNT)
    with context.run_job():
        cache_directory.create_directory()
        context.pass_directory.create_directory()
        bundles = cache.plan_bundles(sources, settings)
        if not settings.clean.is_enabled:  # which has logged this for the user's files
            _log_cache_reuse(bundles, len(sources))
        inherited.write_words(context)
        stages.count_words(bundles, partition_count, context)
        statistics = aggregate_read_statistics(bundles, cache, settings.corpus)
        if not statistics.document_count:
            raise _make_empty_corpus_error(sources, statistics)
        context, phrase_count = _run_phrase_passes(
            statistics.blocks, partition_count, parallelism, context, inherited
        )
        word_counts, final_token_count = read_counts(partition_count, context)
        vocabulary = write_vocabulary(word_counts, statistics.document_count, context)
        begin_shards(vocabulary["word"].combine_chunks(), context)
        plans = plan_shards(statistics.blocks)
        stages.write_shards(plans, context)
        results = [
            context.get_result_path("shard", plan.index).read_json(ShardResult) for plan in plans
        ]
    for name in ("", *SHARD_DIRECTORIES):
        (output_directory / name).delete_temporary_files()  # those of killed task attempts

    file_names = [VOCAB_FILE, PHRASES_FILE] if context.pass_number else [VOCAB_FILE]
    checksums = {name: compute_checksum(output_directory / name) for name in file_names}
    for result in results:
        checksums |= result.checksums
    manifest = PreparedManifest(
        fingerprint="",
        settings={},
        files=checksums,
        totals=compute_totals(
            statistics, len(sources), vocabulary, final_token_count, phrase_count
        ),
        bad_records=statistics.bad_records,
        shards=[result.shard for result in results],
    )
    return manifest, bundles


def _run_phrase_passes(
    blocks: list[Block],
    partition_count: int,
    parallelism: int,
    context: PrepareContext,
    inherited: InheritedVocabulary,
) -> tuple[PrepareContext, int]:
    """Learn, apply and store the phrases. Return the last pass's context and the phrase count."""
    block_groups, tables = phrase_scoring.group_blocks(blocks, parallelism), []
    learned_pass_count = context.settings.phrases.passes
    for pass_number in range(1, max(learned_pass_count, inherited.pass_count) + 1):
        learned = PHRASES_SCHEMA.empty_table()
        if pass_number <= learned_pass_count:
            word_counts, token_count = read_counts(partition_count, context)
            phrase_scoring.write_candidates(word_counts, context)
            pair_partition_count = min(
                max(token_count // phrase_scoring.PARTITION_TOKENS, parallelism),
                phrase_scoring.MAX_PARTITIONS,
            )
            stages.find_phrases(block_groups, token_count, pair_partition_count, context)
            learned = phrase_scoring.read_phrases(pair_partition_count, context)
        tables.append(inherited.merge_phrases(learned, pass_number))
        previous_directory, context = context.pass_directory, begin_pass(tables[-1], context)
        log.info("pass %d found %s phrases", pass_number, f"{len(tables[-1]):,}")
        inherited.write_words(context)
        stages.count_joined_words(block_groups, partition_count, context)
        previous_directory.delete_tree()
    if tables:
        phrases = pa.concat_tables(tables, promote_options="default").combine_chunks()
        with create_parquet(context.output_directory / PHRASES_FILE, phrases.schema) as writer:
            writer.write_table(phrases)
    return context, sum(map(len, tables))


def _log_cache_reuse(bundles: list[Bundle], file_count: int) -> None:
    """Log how many files must be read, if the cache supplies any of the `file_count`."""
    uncached_names = {
        split.source.name
        for bundle in bundles
        for key, split in bundle.splits.items()
        if not bundle.is_cached and key not in bundle.reusable_chunks
    }
    if len(uncached_names) < file_count:
        log.info("reading %s file(s); the others are in the cache", f"{len(uncached_names):,}")


def _make_empty_corpus_error(sources: list[SourceFile], statistics: ReadStatistics) -> InputError:
    other_files = f" and {len(sources) - 1:,} more files" if len(sources) > 1 else ""
    bad_records = statistics.bad_records
    detail = f"skipped {bad_records[0]}" if bad_records else "specify files that contain text"
    return InputError(f"there is no word in {sources[0].name}{other_files}; {detail}")
