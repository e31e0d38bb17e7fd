"""An entry of a version store's index. The field names of these structs are stored JSON keys."""

import re
from datetime import datetime
from typing import Any

import msgspec

VERSION_PATTERN = r"v\d{6,}"


class CorpusSize(msgspec.Struct, frozen=True):
    """The size of the input that a model was trained on. A taxonomy has 0 tokens."""

    tokens: int
    words: int


class Provenance(msgspec.Struct, frozen=True):
    """The corpus and settings of a model, in a form that can be compared across upgrades."""

    data_digest: str | None
    """A hash of the training data: the shards, or the edge list."""
    input_digests: list[str]
    """Hashes that identify the input files. One match is enough."""
    versions: dict[str, str]
    """The versions of lexmill, Python and the main libraries."""
    settings: dict[str, Any]
    """The settings that affect the model, by dotted key."""
    overridden_keys: list[str]
    """The keys of `settings` whose values were not the defaults."""


class BestScore(msgspec.Struct, frozen=True):
    """The best published result on one metric, up to and including the version that stores it."""

    version: str
    score: float
    drop: float = 0.0
    """How far the version that stores this is below `version`."""


class VersionNotes(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Metadata that is not in a version's manifest. Fields at their defaults are not stored."""

    # Models
    fingerprint: str | None = None
    """A copy of the manifest's; it identifies a withdrawn version whose files were deleted."""
    created: datetime | None = None
    """When training finished, in UTC."""
    provenance: Provenance | None = None
    shards: str | None = None
    """The `compute_shards_digest` of the shards that the model was trained on."""
    search_index: str | None = None
    """The `compute_search_digest` of the shards that were published with the model."""
    corpus_size: CorpusSize | None = None
    continued_from: str | None = None
    """The digest of the initial model, if that was a copy of the previous version."""
    aligned_to: str | None = None
    """The name of the version that the vectors were rotated onto."""
    suite: str | None = None
    """The fingerprint of the evaluation suite that produced `scores`."""
    eval: dict[str, Any] = {}
    """The `eval` settings, with absolute paths."""
    scores: dict[str, Any] = {}
    change: dict[str, Any] | None = {}
    """The comparison with the baseline; None if there was no baseline."""
    report: str | None = None
    """A hash of the inputs of the HTML report."""
    best: dict[str, BestScore] = {}
    """By `TASK.METRIC:DATASET`. Each version inherits it, so it outlasts the best version."""
    pinned: bool = False
    """The version is exempt from `publish.keep`."""

    # Candidates
    replaces: str | None = None
    """The version that was current when the candidate passed the gate."""
    saved_settings: dict[str, Any] = {}
    """The settings that the run directory saves when the candidate is promoted."""

    # Prepared shards
    input_digests: list[str] = []
    """As in `Provenance`."""

    # Checkpoints
    share: float | None = None
    """The fraction of training that is complete."""


class VersionEntry(msgspec.Struct, frozen=True):
    """A published version, with the metadata that differs between runs of equal output."""

    name: str
    seconds: dict[str, float]
    """The duration of each stage that produced the version."""
    notes: VersionNotes = msgspec.field(default_factory=VersionNotes)
    withdrawn: bool = False
    """A rollback replaced or skipped this version."""

    def __post_init__(self) -> None:
        if not re.fullmatch(VERSION_PATTERN, self.name):
            raise ValueError(f"{self.name!r} is not a version name such as v000001")
