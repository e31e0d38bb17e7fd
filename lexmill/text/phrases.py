"""A learned phrase table, applied to the tokens of a query."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

PHRASE_DELIMITER = "_"
STATE_DELIMITER = "\0"  # occurs in no token
CONNECTORS_COLUMN = "connectors"
"""Optional: the words between `left` and `right`, separated by spaces, or null for none."""

Transitions = dict[tuple[str, str], bool]
"""A trie of phrases. A key is a prefix (tokens joined by `STATE_DELIMITER`) and the next token.
Its value is whether that token completes a phrase."""


@dataclass(frozen=True)
class Phrases:
    table: pa.Table
    """A row for each phrase: `pass`, `left`, `right` and `CONNECTORS_COLUMN`, sorted by `pass`."""
    has_wrapped_lines: bool = False
    """If True, a phrase may span a line break, and only a blank line ends it."""

    def join_phrases(self, lines: list[str], line_tokens: list[list[str]]) -> list[str]:
        """Concatenate the tokens of `lines`, and join the phrases of each pass in turn."""
        segments: list[list[str]] = [[]]
        for line, tokens in zip(lines, line_tokens, strict=True):
            if not self.has_wrapped_lines or not line.strip():
                segments.append([])
            segments[-1] += tokens
        if any(len(tokens) > 1 for tokens in segments):
            for transitions in self._transitions_by_pass:
                segments = [_join_tokens(tokens, transitions) for tokens in segments]
        return [token for tokens in segments for token in tokens]

    @cached_property
    def _transitions_by_pass(self) -> list[Transitions]:
        """Built lazily, because a one-word query does not need them."""
        passes = self.table["pass"].to_numpy()
        return [
            build_transitions(self.table.filter(passes == pass_number))
            for pass_number in sorted(set(passes.tolist()))
        ]


def get_connectors(phrases: pa.Table) -> pa.ChunkedArray:
    """Return the connectors column of `phrases`, or nulls if it has none."""
    if CONNECTORS_COLUMN in phrases.column_names:
        return phrases[CONNECTORS_COLUMN]
    return pa.chunked_array([pa.nulls(len(phrases), pa.string())])


def build_transitions(phrases: pa.Table) -> Transitions:
    """Return the trie of one pass's `phrases`. A phrase hides any longer one that it starts."""
    transitions: Transitions = {}
    columns = phrases["left"], get_connectors(phrases), phrases["right"]
    for state, connectors, right in zip(*(column.to_pylist() for column in columns), strict=True):
        for connector in connectors.split(" ") if connectors else ():
            transitions.setdefault((state, connector), False)
            state += STATE_DELIMITER + connector
        transitions[state, right] = True
    return transitions


def _join_tokens(tokens: list[str], transitions: Transitions) -> list[str]:
    """Join the phrases in `tokens`, left to right, using each token at most once."""
    joined, start = [], 0
    while start < len(tokens):
        state, end = tokens[start], start + 1
        for index in range(start + 1, len(tokens)):
            if (is_final := transitions.get((state, tokens[index]))) is None:
                break
            if is_final:
                end = index + 1
                break
            state += STATE_DELIMITER + tokens[index]
        joined.append(PHRASE_DELIMITER.join(tokens[start:end]))
        start = end
    return joined
