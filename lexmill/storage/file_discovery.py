"""Expansion of paths, directories and globs into a sorted list of input files."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

from lexmill.errors import InputError, LexmillError
from lexmill.io.backends.client import CONCURRENT_REQUESTS
from lexmill.io.path import PathLike, StoragePath
from lexmill.storage.dataset_metadata import find_non_data_files
from lexmill.storage.exclusions import Exclusion, is_export
from lexmill.storage.traversal import ExcludedPaths, TreeWalker

log = logging.getLogger(__name__)

_LOGGED_PATH_COUNT = 20
WILDCARD_COMPONENT = re.compile(r"(?:^|(?<=/))[^/]*[*?[]")


@dataclass(frozen=True)
class SourceFile:
    """An input file, with the `FileStatus` that it had when it was listed."""

    name: str
    """The path as the user would write it; messages and document ids use it."""
    path: StoragePath
    size: int
    modified_ns: int
    changed_ns: int = 0

    def verify_unchanged(self) -> None:
        """Raise `LexmillError` if the file was deleted or modified after it was listed."""
        if self.path.stat_file() != (self.size, self.modified_ns, self.changed_ns):
            raise LexmillError(
                f"{self.name} changed while the corpus was being read, so nothing was published;"
                " run again once it is complete"
            ) from None


def verify_sources_unchanged(sources: list[SourceFile]) -> None:
    """Call `verify_unchanged` on each source, concurrently if any needs a network request."""
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as executor:
        map_sources = map if all(source.path.is_local for source in sources) else executor.map
        list(map_sources(SourceFile.verify_unchanged, sources))


class PathFilter(Protocol):
    """Restricts `find_sources` by path alone, so that a rejected file is never opened."""

    def accepts_file(self, path: StoragePath) -> bool: ...

    def allows_missing(self, path: StoragePath) -> bool:
        """Return whether it is no error that the file or directory `path` yields no file."""


def find_sources(
    patterns: Iterable[PathLike], path_filter: PathFilter | None = None, *, quiet: bool = False
) -> list[SourceFile]:
    """Return each file once, sorted by path, so the order of `patterns` has no effect.

    Directories and globs skip, and log, the files that the `exclusions` module describes. Only
    `path_filter` can reject a file that a pattern names exactly. `quiet` omits the log.
    """
    finder = _FileFinder(path_filter)
    try:
        for pattern in patterns:
            finder.add_pattern(os.fspath(pattern))
    except OSError as error:
        raise InputError(f"the files cannot be listed: {error}") from None
    finally:
        if not quiet:
            finder.log_exclusions()
    sources = (source for _, source in finder.ranked_sources.values())
    return sorted(sources, key=lambda source: source.path.location)


@dataclass
class _FileFinder:
    """Accumulates the files of several patterns, without duplicates."""

    path_filter: PathFilter | None
    ranked_sources: dict[str, tuple[tuple[int, str, str], SourceFile]] = field(default_factory=dict)
    """Maps each real path to the rank and source of the best-ranked path that leads to it."""
    excluded: ExcludedPaths = field(default_factory=dict)
    _real_directories: dict[str, str] = field(default_factory=dict)

    def add_pattern(self, pattern: str) -> None:
        """Add the files of a path, directory or glob; raise `InputError` if there are none."""
        path = StoragePath.parse_path(pattern)
        name = os.path.normpath(pattern) if path.is_local else path.location
        if status := path.stat_file():
            if self._accepts_file(path):
                real_path = self._resolve_links(path)
                link_count = int(path.location != real_path)
                self._add_source(SourceFile(name, path, *status), real_path, link_count)
            return
        relative_glob = ""
        if not path.exists() and (wildcard := WILDCARD_COMPONENT.search(name)):
            relative_glob = name[wildcard.start() :] + "/" * pattern.endswith("/")
            name = os.path.expanduser(os.path.dirname(name[: wildcard.start()]) or ".")
            path = StoragePath.parse_path(name)
        excluded_count, match_count = len(self.excluded), 0
        nodes = list(TreeWalker(path, relative_glob, self.excluded).walk_files(name))
        non_data_files = find_non_data_files([node.path for node in nodes])
        for node in nodes:
            if reason := non_data_files.get(node.path.location):
                self.excluded[node.real_path] = reason, node.display_name
                continue
            if not self._accepts_file(node.path):
                match_count += 1  # the pattern matches, although the file is not selected
                continue
            if not (status := node.entry.status or node.path.stat_file()):
                continue  # deleted since its directory was listed
            if is_export(node.path, status.size, len(nodes)):
                self.excluded[node.real_path] = Exclusion.EXPORT, node.display_name
            else:
                source = SourceFile(node.display_name, node.path, *status)
                self._add_source(source, node.real_path, node.link_count)
                match_count += 1
        if match_count:
            return
        if self.path_filter and self.path_filter.allows_missing(path):
            self.excluded[path.location] = Exclusion.MISSING_DAY, pattern
            return
        if len(self.excluded) > excluded_count:
            reason, example = next(reversed(self.excluded.values()))
            raise InputError(
                f"{pattern}: no file matches except skipped ones, such as {example} ({reason});"
                " name a file explicitly to read it"
            )
        raise InputError(f"{pattern}: no file matches this path or glob; check it")

    def log_exclusions(self) -> None:
        """Log one line for each reason, omitting files that another pattern added."""
        names_by_reason = defaultdict(list)
        for real_path, (reason, name) in self.excluded.items():
            if real_path not in self.ranked_sources:
                names_by_reason[reason].append(name)
        for reason, names in names_by_reason.items():
            is_routine = reason in (Exclusion.HIDDEN, Exclusion.RUN_OUTPUT, Exclusion.METADATA)
            examples = ", ".join(names[:_LOGGED_PATH_COUNT])
            examples += ", ..." * (len(names) > _LOGGED_PATH_COUNT)
            level = logging.INFO if is_routine else logging.WARNING
            log.log(level, "skipped %s path(s) (%s): %s", f"{len(names):,}", reason, examples)

    def _resolve_links(self, file: StoragePath) -> str:
        """Return the real path of `file`. Each directory of a long file list is resolved once."""
        if not file.is_local or os.path.islink(file.location):
            return file.real_path.location
        directory, name = os.path.split(file.location)
        if directory not in self._real_directories:
            self._real_directories[directory] = os.path.realpath(directory).rstrip("/")
        return f"{self._real_directories[directory]}/{name}"

    def _accepts_file(self, path: StoragePath) -> bool:
        return not self.path_filter or self.path_filter.accepts_file(path)

    def _add_source(self, source: SourceFile, real_path: str, link_count: int) -> None:
        """Of several paths to one file, keep the first of those with the fewest links."""
        rank = link_count, source.path.location, source.name
        if real_path not in self.ranked_sources or rank < self.ranked_sources[real_path][0]:
            self.ranked_sources[real_path] = rank, source
