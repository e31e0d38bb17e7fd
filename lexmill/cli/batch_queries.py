"""Queries on several words, in which an unknown word does not prevent the other answers."""

import logging
from collections.abc import Callable, Iterable

from lexmill.errors import UnknownWordError

log = logging.getLogger(__name__)

_MAX_DETAILED_ERRORS = 10  # spelling suggestions are slow


def query_known_words[T](words: Iterable[str], query: Callable[[str], T]) -> dict[str, T]:
    """Return `query(word)` for each known word, and log the others.

    Raise `UnknownWordError` if no word is known.
    """
    results, errors = {}, {}
    for word in words:
        try:
            results[word] = query(word)
        except UnknownWordError as error:
            errors[word] = error
    fatal_error = None if results else errors.popitem()[1]
    for index, (word, word_error) in enumerate(errors.items()):
        is_detailed = index < _MAX_DETAILED_ERRORS
        log.warning("%s", str(word_error) if is_detailed else f"{word!r} is not in the model")
    if fatal_error:
        raise fatal_error
    return results
