"""Matching of `tokenizer.pattern`, with a time limit that is linear in the size of the text."""

import time
from collections.abc import Iterator

from lexmill.errors import InputError

# An ordinary pattern needs about 0.1 microseconds for each character.
_BASE_TIMEOUT_SECONDS = 5.0
_TIMEOUT_SECONDS_PER_CHARACTER = 10e-6


def find_matches(pattern: str, texts: list[str], ignore_case: bool) -> Iterator[list[str]]:
    """Yield the whole matches of `pattern` in each of `texts`, split at any whitespace in them.

    Raises `InputError` if `texts` together exceed their CPU time limit, so that neither one
    exponential match nor many slow ones can hang a job.
    """
    import regex

    compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    character_count = sum(map(len, texts))
    timeout = _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_CHARACTER * character_count
    deadline = time.thread_time() + timeout
    for text in texts:
        # `regex` counts the CPU time of all threads, so the match holds the GIL.
        options = {"timeout": max(deadline - time.thread_time(), 0), "concurrent": False}
        try:
            if compiled.groups:
                matches = [match[0] for match in compiled.finditer(text, **options)]
            else:
                matches = compiled.findall(text, **options)
        except (TimeoutError, MemoryError):
            raise InputError(
                f"tokenizer.pattern = {pattern!r} backtracks too much: it did not finish"
                f" {character_count:,} characters in {timeout:.0f} s; remove nested or overlapping"
                r" repetition such as (\w+)+, or make it possessive, as in \w++"
            ) from None
        yield " ".join(matches).split()
