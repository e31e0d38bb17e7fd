"""Cleaning as the first stage of `prepare`, which then reads the cleaned Parquet files."""

from msgspec import structs

from lexmill.config import CorpusSettings, Settings
from lexmill.io.path import StoragePath, create_corruption_error
from lexmill.pipelines.clean.pipeline import CleanedCorpus
from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.prepared_corpus import PreparedManifest


def list_cleaned_sources(cleaned: CleanedCorpus) -> list[SourceFile]:
    """Return the files of `cleaned`, in corpus order."""
    return list(map(_stat_source, cleaned.paths))


def get_cleaned_read_settings(settings: Settings) -> Settings:
    """Return `settings` with the `corpus` section that reads cleaned files."""
    corpus = CorpusSettings(format="parquet", max_bad_records=settings.corpus.max_bad_records)
    return settings.model_copy(update={"corpus": corpus})


def add_cleaning_results(
    manifest: PreparedManifest, cleaned: CleanedCorpus, file_count: int
) -> PreparedManifest:
    """Return `manifest` with the counts of cleaning, and totals that refer to the user's files."""
    bad_count = len(cleaned.bad_records)
    totals = structs.replace(
        manifest.totals,
        files=file_count,
        empty_files=file_count - cleaned.nonempty_file_count,
        records=manifest.totals.records + bad_count,
        skipped_records=manifest.totals.skipped_records + bad_count,
    )
    bad_records = cleaned.bad_records + manifest.bad_records
    return structs.replace(
        manifest, totals=totals, bad_records=bad_records, cleaning=cleaned.counts
    )


def _stat_source(path: StoragePath) -> SourceFile:
    if not (status := path.stat_file()):
        raise create_corruption_error(path, "it is missing")
    return SourceFile("the cleaned corpus", path, *status)
