"""Lookup of row indices and vectors by word. Users call it in loops, so fast paths are inlined."""

import difflib
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lexmill.errors import InputError, UnknownWordError
from lexmill.models.arguments import KEY_TYPES, Key, KeyOrKeys, make_type_error, to_list
from lexmill.models.base import SettingsSections, StoredModel, Tables
from lexmill.models.subwords import Subwords
from lexmill.numerics.top_k import compute_norms, normalize_rows
from lexmill.numerics.types import Float32Array, Float64Array, Int64Array
from lexmill.text.korean import find_stems
from lexmill.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_CACHE_SIZE = 1 << 16
_MAX_LOGGED_WORDS = 20
_MAX_UNBATCHED_WORDS = 20  # up to this many subword vectors are faster to compute one by one
_SUGGESTION_VOCABULARY_SIZE = 30_000


class _WordCache[T](dict[str, T]):
    """Memoizes `function`, and is cleared when full. Unlike `lru_cache`, it can be pickled."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self.function = function

    def __missing__(self, word: str) -> T:
        if len(self) >= _CACHE_SIZE:
            self.clear()
        self[word] = result = self.function(word)
        return result


class _LazyMessage:
    """An error message that is formatted only when shown, since spelling suggestions are slow."""

    def __init__(self, format_message: Callable[[], str]) -> None:
        self.format_message = format_message

    def __repr__(self) -> str:
        return self.format_message()

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self.format_message(),)


class VectorLookup(StoredModel):
    """A vocabulary and its vectors. A query word is normalized, but keeps its symbols."""

    def __init__(
        self,
        words: list[str],
        vectors: Float32Array,
        *,
        outputs: Float32Array | None = None,
        counts: Int64Array | None = None,
        idf: Float64Array | None = None,
        tokenizer: Tokenizer | None = None,
        subwords: Subwords | None = None,
        settings: SettingsSections | None = None,
        tables: Tables | None = None,
    ) -> None:
        """Row i of `vectors`, `outputs` (context vectors), `counts` and `idf` is `words[i]`'s."""
        super().__init__(tokenizer, settings, tables)
        self.index_to_key: list[str] = to_list(words, "words")
        self.vectors = _to_read_only_matrix(vectors, len(self.index_to_key))
        self.outputs, self.counts, self.idf, self.subwords = outputs, counts, idf, subwords
        self._normalized_words = _WordCache(tokenizer.normalize_word if tokenizer else str)
        self._stems = _WordCache(find_stems) if tokenizer and tokenizer.kind == "kiwi" else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled arrays are writeable, so protect the vectors again and drop cached ones."""
        vars(self).update(state)
        vars(self).pop("_subword_vectors", None)
        self.vectors = _to_read_only_matrix(self.vectors, len(self))

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.index_to_key)

    def __contains__(self, key: Key) -> bool:
        """Whether `key` has a vector, in the vocabulary or from its n-grams."""
        if (type(key) is str and key in self.key_to_index) or self.find_index(key) is not None:
            return True
        return self.subwords is not None and self._find_subword_vector(key) is not None

    def __getitem__(self, keys: KeyOrKeys) -> Float32Array:
        """Return the vector of one key, or the (keys, dim) matrix of a list of keys."""
        if isinstance(keys, KEY_TYPES):
            return self.get_vector(keys)
        vectors, missing = self.gather_vectors(keys := to_list(keys, "keys"))
        if missing:
            raise self._make_unknown_word_error(keys[missing[0]])
        return vectors

    @property
    def vector_size(self) -> int:
        return int(self.vectors.shape[1])

    @functools.cached_property
    def key_to_index(self) -> dict[Key, int]:
        return dict(zip(self.index_to_key, range(len(self)), strict=True))

    @functools.cached_property
    def max_idf(self) -> float:
        return 0.0 if self.idf is None else float(self.idf.max())

    @functools.cached_property
    def norms(self) -> Float32Array:
        """(words,): the L2 norms of `vectors`, with 1 for a zero vector."""
        try:
            return compute_norms(self.vectors)
        except InputError as error:
            row = int(np.abs(self.vectors).max(1).argmax())  # argmax returns the first NaN
            raise InputError(f"word {self.index_to_key[row]!r}: {error}") from None

    def find_index(self, key: Key) -> int | None:
        """Return the row of `key`, or None. Try it as given, normalized, then as Korean stems."""
        try:
            row = self.key_to_index.get(key)
        except TypeError:
            raise make_type_error("a key", key, "a word or a row index") from None
        if row is not None:
            return row
        if not isinstance(key, str):
            is_index = isinstance(key, KEY_TYPES) and not isinstance(key, bool)
            return int(key) if is_index and 0 <= key < len(self) else None
        if not self.tokenizer or not (word := self._normalized_words[key]):
            return None
        if (row := self.key_to_index.get(word)) is not None:
            return row
        for stem in self._stems[word] if self._stems is not None else ():
            if (row := self.key_to_index.get(stem)) is not None:
                return row
        return None

    def gather_vectors(self, keys: Sequence[Key]) -> tuple[Float32Array, list[int]]:
        """Return the (keys, dim) vectors, and the positions of unknown keys, which get zeros."""
        try:
            rows: list[Any] = [*map(self.key_to_index.get, keys)]
        except TypeError:
            raise make_type_error("keys", keys, "a list of words or row indices") from None
        if None not in rows:
            return self.vectors[rows], []
        pairs = zip(keys, rows, strict=True)
        rows = [self.find_index(key) if row is None else row for key, row in pairs]
        vectors = self.vectors[[row or 0 for row in rows]]
        oov_positions = [position for position, row in enumerate(rows) if row is None]
        if (
            self.subwords
            and len(oov_positions) > _MAX_UNBATCHED_WORDS
            and all(isinstance(keys[position], str) for position in oov_positions)
        ):
            words = [self._normalized_words[str(keys[position])] for position in oov_positions]
            vectors[oov_positions], has_vector = self.subwords.compute_vectors(words)
            return vectors, np.array(oov_positions)[~has_vector].tolist()
        missing = []
        for position in oov_positions:
            if (vector := self._find_subword_vector(keys[position])) is None:
                missing.append(position)
            vectors[position] = 0 if vector is None else vector
        return vectors, missing

    def trained_share(self, key: Key) -> float:
        """Return the fraction of the n-grams of `key` that were trained: 1 in the vocabulary."""
        if self.has_index_for(key):
            return 1.0
        if self.subwords and isinstance(key, str):
            return self.subwords.compute_trained_fraction(self._normalized_words[key])
        return 0.0

    def has_index_for(self, key: Key) -> bool:
        """Whether `key` is in the vocabulary. Unlike `in`, this ignores subword vectors."""
        return self.find_index(key) is not None

    def get_index(self, key: Key, default: int | None = None) -> int:
        """Return the row of `key`, or `default` if given, or else raise `UnknownWordError`."""
        row = self.key_to_index.get(key) if type(key) is str else None
        if row is None and (row := self.find_index(key)) is None and (row := default) is None:
            raise self._make_unknown_word_error(key)
        return row

    def get_vector(self, key: Key, norm: bool = False) -> Float32Array:
        """Return the vector of `key`, from its n-grams if needed, with unit length if `norm`."""
        row = self.key_to_index.get(key) if type(key) is str else None
        if row is None and (row := self.find_index(key)) is None:
            if (subword_vector := self._find_subword_vector(key)) is None:
                raise self._make_unknown_word_error(key)
            return normalize_rows(subword_vector) if norm else subword_vector
        vector: Float32Array = self.vectors[row] / self.norms[row] if norm else self.vectors[row]
        return vector

    def get_vecattr(self, key: Key, attr: str) -> int:
        """Return the corpus frequency of `key`. The only supported `attr` is "count"."""
        if attr != "count" or self.counts is None:
            raise InputError(f"this model stores no {attr!r} for its words")
        return int(self.counts[self.get_index(key)])

    def get_normed_vectors(self) -> Float32Array:
        """Return a copy of `vectors` with unit-length rows."""
        return self.vectors / self.norms[:, None]

    def _find_subword_vector(self, key: Key) -> Float32Array | None:
        """Return the cached vector composed from the n-grams of `key`, if it has one."""
        if self.subwords and isinstance(key, str):
            return self._subword_vectors[self._normalized_words[key]]
        return None

    @functools.cached_property
    def _subword_vectors(self) -> _WordCache[Float32Array | None]:
        assert self.subwords
        return _WordCache(self.subwords.compute_vector)

    def _report_unknown_words(self, keys: Sequence[Key], missing: list[int]) -> None:
        """Log the `keys` at the positions `missing`. An invalid row index still raises."""
        unknown_keys = [keys[position] for position in missing]
        for key in unknown_keys:
            if not isinstance(key, str):
                raise self._make_unknown_word_error(key)
        listing = ", ".join(f"{key!r:.60}" for key in unknown_keys[:_MAX_LOGGED_WORDS])
        log.warning("%d of %d words are not in the model: %s", len(missing), len(keys), listing)

    def _make_unknown_word_error(self, key: Key) -> UnknownWordError:
        return UnknownWordError(_LazyMessage(lambda: self._format_unknown_word_error(key)))

    def _format_unknown_word_error(self, key: Key) -> str:
        """Return a message that names `key` and the likeliest reason that it has no vector."""
        if not isinstance(key, str):
            return f"{key!r:.60} is not a word, or a row index from 0 to {len(self) - 1}"
        tokens = self.tokenizer.split_text(key) if self.tokenizer else [key]
        word = self._normalized_words[key]
        if self.tokenizer and self.tokenizer.is_stop_word(word):
            advice = "it is in tokenizer.stop_words"
        elif word and tokens != [word] and not self.subwords:
            advice = (
                f"the tokenizer splits it, so the corpus counts it as {tokens}. To keep it whole,"
                " train with tokenizer.user_dictionary, tokenizer.pattern or"
                ' tokenizer.kind = "whitespace"'
            )
        elif not word and len(tokens) > 1:
            advice = f"it tokenizes to {len(tokens)} words ({', '.join(tokens)}); query each one"
        elif self.subwords and key not in self:
            advice = "none of its character n-grams was trained either"
        else:
            advice = self._suggest_spellings(word or "".join(tokens)) or (
                "it was absent from the corpus, or rarer than vocab.min_count"
            )
        return f"{key!r} is not in the model; {advice}"

    def _suggest_spellings(self, word: str) -> str | None:
        """Return "did you mean ...?" with the frequent words most like `word`, if there are any."""
        matches = difflib.get_close_matches(word, self.index_to_key[:_SUGGESTION_VOCABULARY_SIZE])
        return f"did you mean {' or '.join(map(repr, matches))}?" if matches else None


def _to_read_only_matrix(vectors: Float32Array, word_count: int) -> Float32Array:
    """Return a read-only view, so that `v = model[word]; v += u` cannot change the model."""
    try:
        matrix: Float32Array = np.asarray(vectors, np.float32)
    except (TypeError, ValueError):
        raise make_type_error("vectors", vectors, "a matrix of numbers") from None
    if matrix.ndim != 2 or len(matrix) != word_count:
        raise InputError(
            f"vectors has shape {matrix.shape}; give one row for each of the {word_count} words"
        )
    if matrix.flags.writeable:
        matrix = matrix.view()
        matrix.setflags(write=False)
    return matrix
