"""Converting texts to lists of word ids."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from lexmill.models.arguments import check_integer, make_type_error, to_list
from lexmill.models.lookup import VectorLookup
from lexmill.models.text_vectors import Text, tokenize_text

PADDING_TOKEN = "<pad>"
UNKNOWN_TOKEN = "<unk>"


def encode_texts(
    model: VectorLookup,
    texts: Iterable[Text],
    ids: Mapping[str, int] | None,
    unknown_id: int | None,
) -> list[list[int]]:
    """Implement `Model.encode`."""
    if ids is not None and not isinstance(ids, Mapping):
        raise make_type_error("ids", ids, "a mapping of words to ids, as lexmill.load_ids returns")
    id_by_word: Mapping[Any, int] = model.key_to_index if ids is None else ids
    if unknown_id is None:
        unknown_id = id_by_word.get(UNKNOWN_TOKEN)
    else:
        unknown_id = check_integer(unknown_id, "unknown_id")
    token_lists = (tokenize_text(model, text) for text in to_list(texts, "texts"))
    get_id: Any = id_by_word.get
    if unknown_id is None:
        return [[i for i in map(get_id, tokens) if i is not None] for tokens in token_lists]
    return [list(map(get_id, tokens, repeat(unknown_id))) for tokens in token_lists]
