"""The keys of the `corpus` section that select input files."""

import re
from datetime import date, datetime
from typing import Annotated

from pydantic import BeforeValidator, Field

from lexmill.config.fields import Section, StringTuple


def _normalize_date_bound(value: object) -> str:
    """Return `value` as an ISO date, or as a number of days such as `30d`."""
    text = str(value.date() if isinstance(value, datetime) else value).strip().lower()
    if re.fullmatch(r"[0-9]{1,5}d", text):
        return text
    try:
        return date.fromisoformat(text.replace("/", "-")).isoformat()
    except ValueError:
        raise ValueError("should be a date such as 2027-01-05, or an age such as 30d") from None


_DateBound = Annotated[str, BeforeValidator(_normalize_date_bound)]


class FileSelectionSettings(Section):
    """`Settings.dump_sections` omits these keys: the selected files alone identify the shards."""

    exclude: StringTuple = Field(
        default=(),
        description='Globs of files and directories to skip, such as ["*.log", "drafts"].',
    )
    since: _DateBound | None = Field(
        default=None,
        description="Skip files whose path has an earlier date: a date such as 2027-01-05, or"
        " `30d` for 30 days before today in UTC.",
    )
    until: _DateBound | None = Field(
        default=None, description="Skip files whose path has a later date; written as `since` is."
    )
