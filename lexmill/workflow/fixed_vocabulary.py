"""The word list in `vocab.file`: reading it, and identifying it by its contents."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from lexmill.config import MAX_WORDS, Settings
from lexmill.errors import InputError
from lexmill.storage.manifest import compute_fingerprint
from lexmill.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lexmill.pipelines.prepare.inheritance import InheritedVocabulary

_DIGEST_PREFIX = "sha256:"


@dataclass(frozen=True)
class FixedVocabulary:
    words: list[str] | None
    """Normalized, in id order. None if `vocab.file` is unset or already a digest."""
    settings: Settings
    """With a digest of `words` in `vocab.file`, for fingerprints and manifests."""

    def apply_to(self, inherited: InheritedVocabulary) -> InheritedVocabulary:
        """Return `inherited` with the fixed words, if there are any, in place of its own."""
        if not self.settings.vocab.file:
            return inherited
        if self.words is None:
            raise InputError("vocab.file is a digest from a manifest; give the path of the words")
        return replace(inherited, words=pa.array(self.words, pa.string()))


def resolve_fixed_vocabulary(settings: Settings) -> FixedVocabulary:
    """Read `vocab.file`, if it is a path."""
    if not (path := settings.vocab.file) or path.startswith(_DIGEST_PREFIX):
        return FixedVocabulary(None, settings)
    from lexmill.formats.word_ids import load_ids

    try:
        spellings = load_ids(path)
    except InputError as error:
        raise InputError(f"vocab.file: {error}") from None
    if len(spellings) > MAX_WORDS:
        raise InputError(f"vocab.file: {path} has more than {MAX_WORDS:,} words")
    normalize = Tokenizer(settings.tokenizer.kind, settings.tokenizer.lowercase).normalize_token
    spelling_by_word: dict[str, str] = {}
    for spelling in spellings:
        if (first := spelling_by_word.setdefault(normalize(spelling), spelling)) != spelling:
            raise InputError(
                f"vocab.file: {first!r:.60} and {spelling!r:.60} in {path} are the same token;"
                " remove one or, if they differ in case, set tokenizer.lowercase=false"
            )
    words = list(spelling_by_word)
    vocab = settings.vocab.model_copy(update={"file": _DIGEST_PREFIX + compute_fingerprint(words)})
    return FixedVocabulary(words, settings.model_copy(update={"vocab": vocab}))
