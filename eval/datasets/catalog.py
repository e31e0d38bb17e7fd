"""The catalog of public datasets, and their cache. Only `fetch` uses the network."""

import contextlib
import functools
import hashlib
import logging
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from lexmill.errors import InputError, LexmillError

HOST = "https://raw.githubusercontent.com"
DATA_DIRECTORY = Path(__file__).parent / "data"


@dataclass(frozen=True)
class PublicDataset:
    name: str
    kind: str
    """`analogies`, `similarity`, `entailment` or `bias`."""
    about: str
    credit: str
    licence: str
    source: str
    """OWNER/REPOSITORY/COMMIT/DIRECTORY on GitHub."""
    files: dict[str, str]
    """Each file's path below `source`, and its SHA-256."""

    @property
    def directory(self) -> Path:
        """The dataset's directory in `LEXMILL_CACHE`, or else in the user's cache."""
        import pooch

        cache = os.environ.get("LEXMILL_CACHE") or pooch.os_cache("lexmill")
        return Path(cache).expanduser().absolute() / self.name

    def get_cache_path(self, file: str) -> Path:
        return self.directory / PurePosixPath(file).name

    def list_missing_files(self) -> list[str]:
        """Return the files that are absent from the cache or fail their checksum."""
        return [
            file
            for file, digest in self.files.items()
            if not (path := self.get_cache_path(file)).is_file()
            or hashlib.sha256(path.read_bytes()).hexdigest() != digest
        ]


@functools.cache
def load_catalog() -> dict[str, PublicDataset]:
    """Return the public datasets by name."""
    entries = tomllib.loads((DATA_DIRECTORY / "catalogue.toml").read_text(encoding="utf-8"))
    return {name: PublicDataset(name, **entry) for name, entry in entries.items()}


def fetch(name: str, mirror: str | None = None) -> PublicDataset:
    """Download the files of dataset `name` that the cache lacks, and verify their checksums.

    `mirror` is a URL that serves the same paths as GitHub's raw host.
    """
    import pooch

    if not (dataset := load_catalog().get(name.lower())):
        raise InputError(f"no dataset is named {name!r}; choose from {', '.join(load_catalog())}")
    if mirror is not None and not re.fullmatch(r"https?://[^@]+", mirror):
        # The message omits `mirror`, which may hold a password.
        raise InputError("the mirror should be https://HOST/PATH, with any password in ~/.netrc")
    for file in dataset.list_missing_files():
        url = f"{(mirror or HOST).rstrip('/')}/{dataset.source}/{quote(file)}"
        try:
            with _suppress_info_records(pooch.get_logger()):
                pooch.retrieve(
                    url, dataset.files[file], dataset.get_cache_path(file).name, dataset.directory
                )
        except OSError as error:
            raise LexmillError(
                f"{url} could not be saved in {dataset.directory}: {error}; check the connection"
                " and LEXMILL_CACHE, or give --mirror"
            ) from None
        except ValueError:
            raise LexmillError(
                f"{url} does not match its pinned checksum, so it was not kept;"
                " try again, or give --mirror"
            ) from None
    return dataset


@contextlib.contextmanager
def _suppress_info_records(logger: logging.Logger) -> Iterator[None]:
    """Drop records below WARNING inside the block only, since the application shares `logger`."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_warning)
    try:
        yield
    finally:
        logger.removeFilter(is_warning)
