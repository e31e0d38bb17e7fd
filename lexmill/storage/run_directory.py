"""The run directory that `--out` names: its layout and its lock."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from lexmill.errors import DamagedError, InputError, StorageError
from lexmill.io.path import PathLike, StoragePath
from lexmill.storage.locks import LOCK_FILE, LockCheck, acquire_lock
from lexmill.storage.manifest import MANIFEST_FILE, compute_fingerprint
from lexmill.storage.prepared_corpus import VOCAB_FILE, PreparedCorpus
from lexmill.storage.version_entry import VERSION_PATTERN, VersionEntry
from lexmill.storage.version_store import INDEX_BACKUP, VersionStore, skip_lock_check

log = logging.getLogger(__name__)

REPORT_PATTERN = rf"(?:{VERSION_PATTERN}|rejected)\.html"
RECORD_PATTERN = r"\d{8}T\d{6}\.\d{6}Z\.json"
# Prefixed, because a run directory may also be a project directory with a settings.json.
_SETTINGS_FILE = "lexmill-settings.json"
_OUTPUT_PATTERN = re.compile(
    rf"/(?=(?:(?:prepared|models|checkpoints)/(?:{VERSION_PATTERN}|index\.json)"
    rf"|reports/{REPORT_PATTERN}"
    rf"|builds/(?:models|prepared)/{VERSION_PATTERN}\.json"
    rf"|models/{re.escape(INDEX_BACKUP)}|{re.escape(_SETTINGS_FILE)}|{re.escape(LOCK_FILE)}"
    rf"|records/{RECORD_PATTERN}|cache/[0-9a-f]{{32}}[^/]*)(?:\.partial)?(?:/|$))"
)


def is_run_output(path: StoragePath) -> bool:
    """Return whether `path` is a file or directory that lexmill manages in a run directory."""
    roots = (
        StoragePath(path.location[: match.start()])
        for match in _OUTPUT_PATTERN.finditer(path.location)
    )
    return any((root / LOCK_FILE).exists() for root in roots)


def compute_shards_digest(prepared: PreparedCorpus) -> str:
    """Hash the prepared files and settings that training reads, which excludes TF-IDF."""
    manifest = prepared.manifest
    tfidf_files = {shard.tfidf for shard in manifest.shards}
    contents = {
        name: checksum.sha256
        for name, checksum in manifest.files.items()
        if name not in tfidf_files
    }
    return compute_fingerprint(contents, manifest.settings)


def compute_search_digest(prepared: PreparedCorpus) -> str:
    """Hash every prepared file. Unlike the shards digest, this covers TF-IDF and document ids."""
    manifest = prepared.manifest
    contents = {name: checksum.sha256 for name, checksum in manifest.files.items()}
    return compute_fingerprint(contents, manifest.settings)


@dataclass(frozen=True)
class RunDirectory:
    """The paths and version stores below `root`. To write, use the view from `acquire_lock`."""

    root: StoragePath
    keep_count: int = 3
    check_lock: LockCheck = skip_lock_check

    @classmethod
    def from_path(cls, path: PathLike) -> "RunDirectory":
        """Return the run directory at `path`, which need not exist, but must not be a file."""
        root = StoragePath.parse_path(path)
        if root.get_info().is_file:
            raise InputError(f"{root} is a file; give a directory")
        return cls(root)

    @property
    def prepared(self) -> VersionStore:
        return VersionStore(
            self.root / "prepared",
            1,
            self.check_lock,
            list_referenced=self._list_referenced_prepared,
        )

    @property
    def checkpoints(self) -> VersionStore:
        return VersionStore(self.root / "checkpoints", 1, self.check_lock)

    @property
    def models(self) -> VersionStore:
        return VersionStore(
            self.root / "models", self.keep_count, self.check_lock, backs_up_index=True
        )

    @property
    def cache(self) -> StoragePath:
        return self.root / "cache"

    @property
    def reports(self) -> StoragePath:
        return self.root / "reports"

    @property
    def records(self) -> StoragePath:
        return self.root / "records"

    @property
    def settings_file(self) -> StoragePath:
        return self.root / _SETTINGS_FILE

    @property
    def is_initialized(self) -> bool:
        """Whether a command has ever locked this directory."""
        return (self.root / LOCK_FILE).exists()

    @property
    def is_version_directory(self) -> bool:
        """Whether `root` is the directory of a single version, and not a run directory."""
        return (self.root / MANIFEST_FILE).exists() and not self.is_initialized

    def get_report_path(self, model: VersionEntry) -> StoragePath:
        """Return the path of the HTML report of the version `model`."""
        return self.reports / f"{model.name}.html"

    def open_current_prepared(self) -> PreparedCorpus:
        """Open the latest prepared shards, or raise `InputError` if there are none."""
        if not (entry := self.prepared.get_current()):
            self._reject_version_directory()
            raise InputError(
                f"{self.root} holds no shards; run: lexmill prepare CORPUS --out {self.root}"
            )
        return PreparedCorpus.from_directory(self.prepared.directory / entry.name)

    def find_prepared(self, model: VersionEntry) -> PreparedCorpus | None:
        """Return the prepared version that was published with `model`, if it is retained."""
        return next(self._match_prepared([model]), None)

    def open_search_index(self) -> PreparedCorpus:
        """Return the published model's prepared version; without a model, the latest one."""
        model = self.models.get_current()
        if model and (prepared := self.find_prepared(model)):
            return prepared
        latest = self.open_current_prepared()
        if model:
            log.warning("the shards of %s were deleted; searching %s", model.name, latest.directory)
        return latest

    def get_current_model(self) -> VersionEntry:
        """Return the entry of the published model, or raise `InputError` if there is none."""
        if entry := self.models.get_current():
            return entry
        self._reject_version_directory()
        if candidate := self.models.get_candidate():
            raise InputError(
                f"{self.root} has only a candidate; give {self.models.directory / candidate.name},"
                f" or run: lexmill promote {self.root}"
            )
        if self.prepared.get_current():
            raise InputError(
                f"{self.root} has shards but no model yet; run: lexmill train {self.root}"
            )
        raise InputError(
            f"{self.root} holds no model; give the directory that `lexmill run --out` wrote"
        )

    @contextmanager
    def acquire_lock(self, keep_count: int = keep_count) -> Iterator["RunDirectory"]:
        """Lock the directory, and yield a view that checks the lock before each index update."""
        self._reject_version_directory()
        try:
            with acquire_lock(self.root) as check_lock:
                yield replace(self, keep_count=keep_count, check_lock=check_lock)
        except OSError as error:
            raise StorageError(
                f"I/O failed in {self.root}: {error}. The published versions are intact;"
                " remove the cause and run again"
            ) from error

    def _list_referenced_prepared(self) -> set[str]:
        models = self.models.list_retained()
        return {prepared.directory.name for prepared in self._match_prepared(models)}

    def _match_prepared(self, models: list[VersionEntry]) -> Iterator[PreparedCorpus]:
        """Yield the newest prepared version of each digest that an entry of `models` refers to.

        Entries of lexmill 0.1.0 have only the `shards` digest.
        """
        pending = {model.notes.search_index or model.notes.shards for model in models}
        for entry in self.prepared.list_entries():
            with suppress(DamagedError):
                prepared = PreparedCorpus.from_directory(self.prepared.directory / entry.name)
                digests = {compute_search_digest(prepared), compute_shards_digest(prepared)}
                if digests & pending:
                    pending -= digests
                    yield prepared

    def _reject_version_directory(self) -> None:
        if self.is_version_directory and (self.root / VOCAB_FILE).exists():
            raise InputError(f"{self.root} is one version; give the run directory that holds it")
