"""The public function `status`: a summary of a run directory."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from lexmill.errors import DamagedError
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.models.serialization import ModelManifest
from lexmill.storage.manifest import MANIFEST_FILE, read_versioned_json
from lexmill.storage.prepared_corpus import VOCAB_FILE, PreparedCorpus
from lexmill.storage.run_directory import RunDirectory, compute_shards_digest
from lexmill.storage.version_entry import VersionEntry


@dataclass(frozen=True)
class Status:
    """The counts, paths, scores and timings of a run directory."""

    files: int = 0
    empty_files: int = 0
    records: int = 0
    documents: int = 0
    """The number of records with at least one token: N in the idf formula."""
    empty_records: int = 0
    skipped_records: int = 0
    tokens: int = 0
    """The token count before `vocab.min_count`: the sum of the next three fields."""
    vocabulary_tokens: int = 0
    skipped_tokens: int = 0
    joined_tokens: int = 0
    words: int = 0
    phrases: int = 0
    bad_records: list[dict[str, Any]] = field(default_factory=list)
    cleaning: dict[str, int] = field(default_factory=dict)
    """What each rule of the `clean` section removed. Empty if cleaning is off."""
    vocab: str | None = None
    shards: list[str] = field(default_factory=list)
    tfidf: list[str] = field(default_factory=list)
    search_index: str | None = None
    """The prepared version that search reads: the published model's, or else the latest."""
    model: str | None = None
    model_is_stale: bool = False
    """The published model was not trained on the current shards."""
    aligned_to: str | None = None
    versions: list[str] = field(default_factory=list)
    """The retained model versions, the current one first."""
    withdrawn: list[str] = field(default_factory=list)
    """The versions that were rolled back."""
    pinned: list[str] = field(default_factory=list)
    """The versions that are exempt from `publish.keep`."""
    candidate: str | None = None
    """The directory of the version that awaits `promote`."""
    candidate_scores: dict[str, Any] | None = None
    checkpoint: float | None = None
    """The completed fraction of an interrupted training, from 0 to 1."""
    report: str | None = None
    losses: list[float | None] = field(default_factory=list)
    scores: dict[str, Any] | None = None
    seconds: dict[str, float | None] = field(default_factory=dict)


@translate_os_errors("read the run directory")
def status(out: PathLike) -> Status:
    """Return the counts, paths, scores and timings of the run directory `out`."""
    directory = RunDirectory.from_path(out)
    return directory.models.read_with_retry(
        lambda: directory.prepared.read_with_retry(lambda: _read_status(directory))
    )


def read_losses(directory: RunDirectory, entry: VersionEntry) -> list[float | None]:
    """Return the mean loss of each epoch of the model version `entry`."""
    manifest_path = directory.models.directory / entry.name / MANIFEST_FILE
    return read_versioned_json(manifest_path, ModelManifest).losses


def _read_status(directory: RunDirectory) -> Status:
    fields: dict[str, Any] = {"seconds": dict.fromkeys(["prepare", "train", "eval"])}
    shards_entry, model_entries = directory.prepared.get_current(), directory.models.list_entries()
    current, prepared = next(iter(model_entries), None), None
    with contextlib.suppress(DamagedError):  # training logs a corrupt checkpoint, and restarts
        if checkpoint := directory.checkpoints.get_current():
            fields["checkpoint"] = checkpoint.notes.share
    if candidate := directory.models.get_candidate():
        fields["candidate"] = (directory.models.directory / candidate.name).location
        fields["candidate_scores"] = candidate.notes.scores
    # A taxonomy has no shards.
    if shards_entry or not (current or candidate or "checkpoint" in fields):
        prepared = directory.open_current_prepared()
        search_index = (current and directory.find_prepared(current)) or prepared
        fields |= _get_corpus_fields(prepared) | {"search_index": search_index.directory.location}
    for entry in filter(None, [shards_entry, current]):
        fields["seconds"].update(entry.seconds)
    # A user may have deleted the version directory.
    if current and (directory.models.directory / current.name / MANIFEST_FILE).exists():
        fields |= _read_model_fields(directory, current)
        fields["model_is_stale"] = bool(
            prepared and compute_shards_digest(prepared) != current.notes.shards
        )
    fields["withdrawn"] = [entry.name for entry in model_entries if entry.withdrawn]
    fields["pinned"] = [entry.name for entry in model_entries if entry.notes.pinned]
    return Status(**fields, versions=[entry.name for entry in model_entries])


def _get_corpus_fields(prepared: PreparedCorpus) -> dict[str, Any]:
    shards = prepared.manifest.shards
    return {
        **to_builtins(prepared.manifest.totals),
        "bad_records": to_builtins(prepared.manifest.bad_records),
        "cleaning": prepared.manifest.cleaning,
        "vocab": (prepared.directory / VOCAB_FILE).location,
        "shards": [(prepared.directory / shard.tokens).location for shard in shards],
        "tfidf": [(prepared.directory / shard.tfidf).location for shard in shards],
    }


def _read_model_fields(directory: RunDirectory, entry: VersionEntry) -> dict[str, Any]:
    report_path = directory.get_report_path(entry)
    return {
        "model": (directory.models.directory / entry.name).location,
        "aligned_to": entry.notes.aligned_to,
        "report": report_path.location if report_path.exists() else None,
        "losses": read_losses(directory, entry),
        "scores": entry.notes.scores or None,
    }
