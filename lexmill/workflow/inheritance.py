"""What the prepare stage inherits from the model in `train.init_from`."""

import pyarrow as pa

from lexmill.config import Settings
from lexmill.models.keyed_vectors import Model
from lexmill.pipelines.prepare.inheritance import InheritedVocabulary
from lexmill.text.tokenizer import Tokenizer


def build_inherited_vocabulary(model: Model | None, settings: Settings) -> InheritedVocabulary:
    """Return the words and phrases of `model`, normalized by the tokenizer of `settings`."""
    if model is None:
        return InheritedVocabulary()
    normalize = Tokenizer(**settings.tokenizer.model_dump()).normalize_token
    words = pa.array(map(normalize, model.index_to_key), pa.string())
    if not (model.tokenizer and model.tokenizer.phrases):
        return InheritedVocabulary(words)
    phrases = model.tokenizer.phrases.table
    for name in ("left", "right"):
        column = pa.array(map(normalize, phrases[name].to_pylist()), pa.string())
        phrases = phrases.set_column(phrases.column_names.index(name), phrases.field(name), column)
    return InheritedVocabulary(words, phrases)
