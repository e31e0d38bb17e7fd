"""Durations as users write them, such as `36h` or `1d12h`."""

import re
from datetime import timedelta

from lexmill.errors import InputError

_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([wdhms]) ?")


def parse_duration(text: str) -> timedelta:
    """Sum the terms of `text`, each a number and one of the units w, d, h, m and s."""
    normalized = text.strip().lower()
    if not normalized or _TERM.sub("", normalized):
        raise InputError(f"{text!r} is not a duration; give a number and a unit: 90m, 36h or 2d")
    seconds = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _TERM.findall(normalized))
    return timedelta(seconds=min(seconds, 1e12))


def format_duration(duration: timedelta) -> str:
    """Format `duration` in its two largest units, such as `1d12h`."""
    seconds, terms = int(duration.total_seconds()), list[str]()
    for unit in "dhms":
        count, seconds = divmod(seconds, _UNIT_SECONDS[unit])
        if count or terms:
            terms.append(f"{count}{unit}" if count else "")
    return "".join(terms[:2]) or "0s"
