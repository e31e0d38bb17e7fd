"""The words and phrases that a corpus inherits from the model in `train.init_from`."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.numerics.types import BoolArray
from lexmill.pipelines.execution.arrow_ipc import read_table, write_table
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.storage.prepared_corpus import PHRASES_SCHEMA
from lexmill.text.phrases import STATE_DELIMITER, get_connectors

_WORDS_FILE = "inherited-words"


@dataclass(frozen=True)
class InheritedVocabulary:
    """A previous model's words and phrases. The default is empty."""

    words: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    """These stay in the vocabulary even if their count is below `vocab.min_count`."""
    phrases: pa.Table = field(default_factory=PHRASES_SCHEMA.empty_table)
    """These are joined whatever their score, each in its original pass."""

    @property
    def pass_count(self) -> int:
        return int(pc.max(self.phrases["pass"]).as_py() or 0)

    def write_words(self, context: PrepareContext) -> None:
        """Store the words in the current pass's directory, for `get_inherited_mask`."""
        if len(self.words):
            write_table(context.pass_directory / _WORDS_FILE, pa.table({"word": self.words}))

    def merge_phrases(self, learned: pa.Table, pass_number: int) -> pa.Table:
        """Return the inherited phrases of a pass, followed by the other rows of `learned`."""
        inherited = self.phrases.filter(pc.equal(self.phrases["pass"], pass_number))
        if not len(inherited):
            return learned
        is_inherited = pc.is_in(get_phrase_keys(learned), get_phrase_keys(inherited))
        tables = [inherited, learned.filter(pc.invert(is_inherited))]
        return pa.concat_tables(tables, promote_options="default")


def get_inherited_mask(words: pa.ChunkedArray, context: PrepareContext) -> BoolArray:
    """Return a mask of the `words` that the job inherits."""
    if not (context.pass_directory / _WORDS_FILE).exists():
        return np.zeros(len(words), np.bool_)
    return np.asarray(pc.is_in(words, read_inherited_words(context)), np.bool_)


def read_inherited_words(context: PrepareContext) -> pa.Array:
    """Return the words that `write_words` stored. With `vocab.file`, they are that file's."""
    return read_table(context.pass_directory / _WORDS_FILE)["word"].combine_chunks()


def get_phrase_keys(phrases: pa.Table) -> pa.Array:
    """Return a string that identifies each phrase."""
    columns = phrases["left"], get_connectors(phrases).fill_null(""), phrases["right"]
    return pc.binary_join_element_wise(*columns, STATE_DELIMITER).combine_chunks()
