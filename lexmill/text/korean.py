"""Korean morphemes, through the optional Kiwi analyzer."""

import contextlib
import functools
import os
import re
import threading
import unicodedata
from collections.abc import Iterator
from typing import Any

from lexmill.errors import InputError

_ANALYSIS_COUNT = 10  # without a sentence, the likeliest analysis of 보다 is an adverb
# Sejong tags: a predicate (V), or a root with a suffix that derives one (XSV, XSA); then an ending.
_DICTIONARY_FORM_TAGS = re.compile(r"(V\S+|\S+ XS[VA]\S*) E[FC]")


def segment_morphemes(
    lines: list[str],
    threads: int = 1,
    dictionary: tuple[str, ...] = (),
    tag_prefixes: tuple[str, ...] = (),
) -> list[str]:
    """Return `lines` with spaces between morphemes: 학교에 갔다 becomes 학교 에 가 었 다.

    `dictionary` is `tokenizer.user_dictionary`, and `tag_prefixes` is `tokenizer.parts_of_speech`.
    """
    tag_prefixes = tag_prefixes or ("",)
    with _acquire_analyzer(threads, dictionary) as analyzer:
        analyses = analyzer.tokenize(unicodedata.normalize("NFC", line) for line in lines)
        return [
            " ".join(token.form for token in tokens if token.tag.startswith(tag_prefixes))
            for tokens in analyses
        ]


def find_stems(word: str) -> list[str]:
    """Return the possible stems of a verb or adjective in dictionary form, likeliest first.

    먹다 gives 먹, and 공부하다 gives 공부. The noun 바다 and the past tense 먹었다 give none.
    """
    if len(word) < 2 or not word.endswith("다") or not word.isalpha():
        return []
    with _acquire_analyzer(1) as analyzer:
        analyses = analyzer.analyze(word, top_n=_ANALYSIS_COUNT)
    stems = []
    for (stem, *suffixes), _ in analyses:
        tags = " ".join(token.tag for token in (stem, *suffixes))
        ending = "".join(token.form for token in suffixes)
        is_exact_match = ending in ("다", "하다") and stem.form + ending == word
        if is_exact_match and _DICTIONARY_FORM_TAGS.fullmatch(tags):
            stems.append(stem.form)
    return stems


@contextlib.contextmanager
def _acquire_analyzer(threads: int, dictionary: tuple[str, ...] = ()) -> Iterator[Any]:
    """Yield this process's Kiwi instance, while holding its lock."""
    process_id = os.getpid()
    with _get_lock(process_id):  # Kiwi spreads one batch over its own threads
        yield _load_analyzer(threads, dictionary, process_id)


# Both caches are keyed by process_id: a forked child inherits a held lock, but no worker threads.
@functools.cache
def _get_lock(process_id: int) -> threading.Lock:
    return threading.Lock()


@functools.cache
def _load_analyzer(threads: int, dictionary: tuple[str, ...], process_id: int) -> Any:
    """Create a Kiwi instance with `threads` workers, which is never destroyed."""
    import ctypes

    try:
        from kiwipiepy import Kiwi
    except ImportError:
        raise InputError(
            'tokenizer.kind = "kiwi" needs kiwipiepy; run: pip install kiwipiepy'
        ) from None
    # The multi-word dictionary would produce tokens that contain spaces.
    analyzer = Kiwi(num_workers=threads, load_multi_dict=False)
    # Leak a reference. The destructor joins the worker threads, which hangs a forked child at exit.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(analyzer))
    for entry in dictionary:
        word, *columns = unicodedata.normalize("NFC", entry).split("\t")
        analyzer.add_user_word(word, *columns[:1], *map(float, columns[1:]))
    return analyzer
