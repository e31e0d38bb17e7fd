"""The exceptions of lexmill. A message gives the location, the value and the remedy."""

import re
from typing import Any

# An unescaped password may contain `/` or `@`, so it runs to the last `@`; digits before the
# first `/` are a port. pathlib and `os.path.normpath` collapse `://` to `:/`.
_USER_INFO = re.compile(
    r"(?<=\w)(://|(?<=https):/|(?<=http):/|:/(?=[^\s/:]+:))"
    r"(?:[^\s/:]*:(?!\d{1,5}[/?]\S*=)\S*|[^\s/?]*)@"
)
# In a bucket URL `?` is usually a glob character, so there a query must start with `name=`.
_QUERY = re.compile(
    r"(\b(?:https?|ftps?):/[^\s?#]*[?#]|\w:/[^\s?#]*[?#](?=[\w.-]+=))[^\s'\"]+", re.IGNORECASE
)


def redact_credentials(text: str) -> str:
    """Replace the user information, query and fragment of each URL in `text` with `***`."""
    if ":/" not in text:
        return text
    return _QUERY.sub(r"\1***", _USER_INFO.sub(r"\1***@", text))


class LexmillError(Exception):
    """A failure that the command line reports without a traceback."""

    exit_code = 1

    def __init__(self, *args: Any) -> None:
        super().__init__(*(redact_credentials(a) if isinstance(a, str) else a for a in args))


class StorageError(LexmillError):
    """A read or write failed, after any retries; the data itself may be intact.

    Not an `OSError`: Arrow raises that for corrupt data, so its handlers report corruption.
    """


class InputError(LexmillError, ValueError):
    """A setting, an argument or an input file is invalid."""

    exit_code = 2


class UnknownWordError(InputError, KeyError):
    """A query names a word that the model has no vector for."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__

    @property
    def args(self) -> tuple[Any, ...]:
        """The formatted message; the constructor may have been given a lazy one."""
        return (str(self),)

    @args.setter
    def args(self, value: tuple[Any, ...]) -> None:
        super().__init__(*value)


class DamagedError(InputError):
    """The file at `path`, which lexmill wrote, is corrupt or missing."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path


class GateError(LexmillError):
    """The new model failed the quality gate, so the previous one stays published."""

    exit_code = 3


class BusyError(LexmillError):
    """Another run holds the lock on the run directory."""

    exit_code = 4
