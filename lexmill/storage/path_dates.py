"""Parsing of the date in a file's path, for `corpus.since` and `corpus.until`."""

import functools
import re
from datetime import date, timedelta

_YEAR = r"(?:19|2\d)\d\d"
_DATE = re.compile(
    rf"""(?<!\d)(?:
        ({_YEAR}) [-_./] (\d\d?) [-_./] (\d\d?) (?!\d)
        | ({_YEAR}) /(?:month|m)= (\d\d?) /(?:day|d)= (\d\d?) (?!\d)
        | ({_YEAR}) (\d\d) (\d\d) (?:\d\d){{0,3}} (?!\d)  # with an optional time of day
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# A file name without a match cannot hold any part of a date.
_DATE_FRAGMENT = re.compile(rf"^(?:\d|d(?:ay)?=)|(?<!\d){_YEAR}", re.IGNORECASE)
_PARTITION_KEY = re.compile(r"/(?:dt|ds|date|day|year)=$", re.IGNORECASE)
# Spark and Hive name files with UUIDs, whose digits can form a valid date.
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}", re.IGNORECASE)


def find_path_date(path: str) -> date | None:
    """Return the date of the last partition such as `dt=` in `path`, or else its last date."""
    directory, _, name = path.rpartition("/")
    return _parse_path_date(path if _DATE_FRAGMENT.search(name) else directory)


def resolve_date_bound(bound: str | None, today: date) -> date | None:
    """Convert a validated ISO date, or a number of days before `today` such as `30d`."""
    if bound is None:
        return None
    return today - timedelta(int(bound[:-1])) if bound.endswith("d") else date.fromisoformat(bound)


@functools.lru_cache(maxsize=64)  # the files of one directory are consecutive
def _parse_path_date(path: str) -> date | None:
    path, last_date, partition_date = _UUID.sub("*", path), None, None
    for match in _DATE.finditer(path):
        try:
            last_date = date(*map(int, filter(None, match.groups())))
        except ValueError:
            continue
        if _PARTITION_KEY.search(path, 0, match.start()):
            partition_date = last_date
    return partition_date or last_date
