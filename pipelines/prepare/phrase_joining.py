"""Applying one phrase pass to blocks, by the rule that `lexmill.text.phrases` uses for queries."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.jit import allocating_kernel, inline_function
from lexmill.numerics.types import Int32Array
from lexmill.pipelines.execution.arrow_ipc import read_batches, write_table
from lexmill.pipelines.prepare.context import PrepareContext
from lexmill.pipelines.tokenization.blocks import Block, partition_by_bucket
from lexmill.text.phrases import PHRASE_DELIMITER, STATE_DELIMITER, build_transitions

_TRANSITIONS_FILE = "phrase-transitions"


def begin_pass(phrases: pa.Table, context: PrepareContext) -> PrepareContext:
    """Return the context of the next pass, and store its `phrases` for `join_phrases`."""
    context = replace(context, pass_number=context.pass_number + 1)
    transitions = build_transitions(phrases)
    columns = {
        "state": pa.array([state for state, _ in transitions], pa.string()),
        "token": pa.array([token for _, token in transitions], pa.string()),
        "is_final": pa.array(transitions.values(), pa.bool_()),
    }
    write_table(context.pass_directory.create_directory() / _TRANSITIONS_FILE, pa.table(columns))
    return context


def join_phrases(blocks: list[Block], context: PrepareContext) -> None:
    """Copy `blocks` from the previous pass to the current one, with its phrases joined."""
    (transitions,) = read_batches(context.pass_directory / _TRANSITIONS_FILE)
    components = pa.concat_arrays([transitions["state"], transitions["token"]]).dictionary_encode()
    states, tokens = components.indices.to_numpy().reshape(2, len(transitions))
    order = np.lexsort((tokens, states))
    state_offsets = np.searchsorted(states[order], np.arange(len(components.dictionary) + 1))
    transitions = transitions.take(order)
    prefixes = pc.binary_join_element_wise(
        transitions["state"], transitions["token"], STATE_DELIMITER
    )
    next_states = pc.index_in(prefixes, value_set=components.dictionary).fill_null(-1)
    next_states = np.where(transitions["is_final"], np.int32(-1), next_states)
    trie = state_offsets.astype(np.int32), tokens[order], next_states
    phrase_words = pc.replace_substring(prefixes, STATE_DELIMITER, PHRASE_DELIMITER)

    previous_store = replace(context, pass_number=context.pass_number - 1).block_store
    lookups = previous_store.look_up_words(blocks, partition_by_bucket(components.dictionary))
    for block, (documents, component_ids) in zip(blocks, lookups, strict=True):
        context.raise_if_cancelled()
        document_offsets, line_offsets, ids = documents.to_arrays()
        line_offsets, ids, used_phrases = _join_tokens(line_offsets, ids, component_ids, *trie)
        # A phrase that equals a word of the text, or another phrase, shares its id.
        words = pa.concat_arrays([documents.words, phrase_words.take(used_phrases)])
        merged = words.dictionary_encode()
        ids = merged.indices.to_numpy().take(ids)
        joined = documents.replace_tokens(merged.dictionary, document_offsets, line_offsets, ids)
        context.block_store.write_block(block.name, joined)


@inline_function
def _find_transition(state_offsets: Int32Array, tokens: Int32Array, state: int, token: int) -> int:
    """Return the index of `token` among the transitions of `state`, or -1."""
    low, high = state_offsets[state], state_offsets[state + 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if tokens[middle] > token else (middle, high)
    return int(low) if low < high and tokens[low] == token else -1


@allocating_kernel
def _join_tokens(
    line_offsets: Int32Array,
    ids: Int32Array,
    component_ids: Int32Array,
    state_offsets: Int32Array,
    tokens: Int32Array,
    next_states: Int32Array,
) -> tuple[Int32Array, Int32Array, Int32Array]:
    """Replace each phrase with a new id, greedily from the left.

    Word w is trie state and trie token `component_ids[w]`, or -1. State s has transitions on the
    sorted `tokens[state_offsets[s]:state_offsets[s + 1]]`, to `next_states`, where -1 completes a
    phrase. Returns the new line offsets, the new ids, and the final transition of each id from
    `len(component_ids)` upwards.
    """
    new_offsets, new_ids = np.zeros(len(line_offsets), np.int32), np.empty(len(ids), np.int32)
    phrase_ids = np.zeros(len(tokens), np.int32)
    used_phrases = np.empty(len(tokens), np.int32)
    token_count = phrase_count = 0
    for line in range(1, len(line_offsets)):
        position, stop = line_offsets[line - 1], line_offsets[line]
        while position < stop:
            word = ids[position]
            position += 1
            state, end = component_ids[word], position
            while state >= 0 and end < stop and component_ids[ids[end]] >= 0:
                transition = _find_transition(state_offsets, tokens, state, component_ids[ids[end]])
                if transition < 0:
                    break
                state, end = next_states[transition], end + 1
                if state < 0:
                    if not phrase_ids[transition]:
                        phrase_ids[transition] = len(component_ids) + phrase_count
                        used_phrases[phrase_count] = transition
                        phrase_count += 1
                    word, position = phrase_ids[transition], end
            new_ids[token_count] = word
            token_count += 1
        new_offsets[line] = token_count
    return new_offsets, new_ids[:token_count], used_phrases[:phrase_count]
