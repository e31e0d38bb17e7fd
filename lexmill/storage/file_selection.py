"""Selection of corpus files by path, file list, date window and exclusion globs."""

import glob
import logging
import os
import re
from datetime import UTC, date, datetime
from typing import Self

import msgspec

from lexmill.errors import InputError
from lexmill.io.encoding import select_encoding
from lexmill.io.path import StoragePath
from lexmill.storage.file_discovery import WILDCARD_COMPONENT, SourceFile, find_sources
from lexmill.storage.path_dates import find_path_date, resolve_date_bound

log = logging.getLogger(__name__)


class FileSelection(msgspec.Struct, frozen=True, kw_only=True):
    """The arguments and settings that select a corpus. The field names are keys of a run record."""

    patterns: list[str]
    """Files, directories and globs."""
    file_list: str | None = None
    """A text file with one more pattern on each line."""
    working_directory: str
    """The base of relative paths."""
    exclude: list[str] = []
    since: str | None = None
    """An ISO date, or a number of days before today such as `30d`."""
    until: str | None = None
    first_date: date | None = None
    """`since` as `resolve_dates` resolved it."""
    last_date: date | None = None

    def resolve_dates(self) -> Self:
        """Return a copy with `first_date` and `last_date` computed from today's date in UTC."""
        today = datetime.now(UTC).date()
        first, last = (resolve_date_bound(bound, today) for bound in (self.since, self.until))
        if first and last and first > last:
            raise InputError(
                f"corpus.since = {self.since!r} ({first}) is after corpus.until ="
                f" {self.until!r} ({last}); days such as 30d count back from today"
            )
        return msgspec.structs.replace(self, first_date=first, last_date=last)

    def find_files(self, *, quiet: bool = False) -> list[SourceFile]:
        """List the selected files; raise `InputError` if there are none, or one needs a date."""
        patterns = self.patterns
        if self.file_list is not None:
            patterns = patterns + _read_file_list(self._locate_path(self.file_list))
        if self.working_directory != get_working_directory():
            patterns = list(map(self._locate_path, patterns))
        if not (self.exclude or self.first_date or self.last_date):
            return find_sources(patterns, quiet=quiet)
        file_filter = _FileFilter(self, patterns)
        sources = find_sources(patterns, file_filter, quiet=quiet)
        if undated := [s.name for s in sources if s.path.location in file_filter.undated_paths]:
            others = f" (nor have {len(undated) - 1:,} other files)" * (len(undated) > 1)
            raise InputError(
                f"{undated[0]} has no date in its path{others}, so corpus.since and corpus.until"
                " cannot select it; add a date such as 2027-01-05, or list it in corpus.exclude"
            )
        if not sources:
            raise InputError(f"no corpus file is selected: {file_filter.format_rejections()}")
        if not quiet:
            log.info(
                "selected %s file(s); %s", f"{len(sources):,}", file_filter.format_rejections()
            )
        return sources

    def _locate_path(self, path: str) -> str:
        """Return `path` in a form that resolves in any working directory."""
        if "://" in path or not path or path.startswith(("/", "~")):
            return path
        return os.path.join(self.working_directory, path)


def get_working_directory() -> str:
    """Return the working directory, or `/` if it was deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "/"


class _FileFilter:
    """The `PathFilter` of a selection. It counts the files that it rejects."""

    def __init__(self, selection: FileSelection, patterns: list[str]) -> None:
        self._selection = selection
        self._has_window = bool(selection.first_date or selection.last_date)
        self._first_date = selection.first_date or date.min
        self._last_date = selection.last_date or date.max
        self._exclude_regex = _compile_exclusions(selection, patterns)
        self._excluded_count = 0
        self._rejected_dates: list[date] = []
        self.undated_paths: set[str] = set()

    def accepts_file(self, path: StoragePath) -> bool:
        if self._exclude_regex and self._exclude_regex.match(path.location + "/"):
            self._excluded_count += 1
            return False
        if not self._has_window:
            return True
        if not (file_date := find_path_date(path.location)):
            self.undated_paths.add(path.location)  # no error yet: it may be an exported model
        elif not self._first_date <= file_date <= self._last_date:
            self._rejected_dates.append(file_date)
            return False
        return True

    def allows_missing(self, path: StoragePath) -> bool:
        """Return whether a window is set and `path` is one day's file or directory."""
        day = find_path_date(path.location)
        return self._has_window and day not in (None, find_path_date(path.parent.location))

    def format_rejections(self) -> str:
        """Describe the window, and the files that it and `corpus.exclude` rejected."""
        selection, dates, parts = self._selection, self._rejected_dates, []
        if self._has_window:
            bounds = {"since": selection.first_date, "until": selection.last_date}
            window = ", ".join(f"corpus.{key} = {day}" for key, day in bounds.items() if day)
            date_range = f", dated {min(dates)} to {max(dates)}," if dates else ""
            parts.append(f"{len(dates):,} file(s){date_range} are outside {window}")
        if selection.exclude:
            parts.append(f"{self._excluded_count:,} file(s) match corpus.exclude")
        return "; ".join(parts)


def _compile_exclusions(selection: FileSelection, patterns: list[str]) -> re.Pattern[str] | None:
    """Compile a regex that matches the location, plus `/`, of each file in `corpus.exclude`.

    A glob matches at the working directory, or at any depth from the directory that contains all
    of `patterns`. That directory's ancestors are ignored, so `tmp` does not exclude `/tmp/corpus`.
    """
    if not selection.exclude:
        return None
    directories = []
    for pattern in patterns:
        path = StoragePath.parse_path(pattern)
        if wildcard := WILDCARD_COMPONENT.search(path.location):
            path = StoragePath(path.location[: wildcard.start()].rstrip("/"))
        elif len(patterns) == 1 and not path.is_directory():
            path = path.parent
        directories.append(path.location + "/")
    common_directory = os.path.commonprefix(directories).rpartition("/")[0]  # noqa: RUF071
    base = re.escape(common_directory[: common_directory.rfind("/") + 1])
    alternatives = []
    for pattern in selection.exclude:
        pattern = os.path.expanduser(pattern).rstrip("/")
        if "://" not in pattern and not pattern.startswith("/"):
            alternatives.append(base + _translate_glob(f"**/{pattern}"))
            working_directory = glob.escape(selection.working_directory)
            pattern = os.path.normpath(os.path.join(working_directory, pattern))
            if "*" in pattern[: len(common_directory)]:
                continue  # a wildcard would match an ancestor of the corpus
        alternatives.append(_translate_glob(pattern))
    return re.compile("|".join(alternatives))


def _translate_glob(pattern: str) -> str:
    """Return a regex for the paths that `pattern` matches, and for their descendants."""
    return glob.translate(f"{pattern}/**", recursive=True, include_hidden=True, seps="/")


def _read_file_list(name: str) -> list[str]:
    """Return the non-blank lines of the file `name`, without surrounding white space."""
    try:
        data = StoragePath.parse_path(name).read_bytes()
        lines = data.decode(select_encoding(data)).splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{name}: cannot read the file list: {error}") from None
    if not (patterns := [line.strip() for line in lines if line.strip()]):
        raise InputError(f"{name}: the file list is empty; write one path on each line")
    return patterns
