"""Streaming conversion of JSON arrays and indented JSON objects to JSON Lines.

Only brackets and strings are tracked here. The JSON decoder validates each resulting line.
"""

from collections.abc import Iterator

import numpy as np

from lexmill.errors import InputError
from lexmill.jit import kernel
from lexmill.numerics.types import Int64Array, UInt8Array

_QUOTE, _BACKSLASH, _COMMA, _SPACE, _LINE_FEED = b'"\\, \n'
_ARRAY_START, _ARRAY_END, _OBJECT_START, _OBJECT_END = b"[]{}"
# Indices into the scanner's state.
_DEPTH, _IS_IN_ARRAY, _IS_IN_STRING, _IS_ESCAPED, _RECORD_COUNT = range(5)
_NOT_AN_OBJECT, _LINE_BREAK_IN_STRING = -1, -2
_REASONS = {
    _NOT_AN_OBJECT: 'it is not a JSON object; each record must be one, such as {"text": "..."}',
    _LINE_BREAK_IN_STRING: "a string contains a line break; close its quote, or write \\n",
}


def convert_to_lines(file_name: str, buffers: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `buffers` with record N on line N. Raise `InputError` if their structure is invalid.

    The input is any sequence of objects and of arrays of objects, in UTF-8.
    """
    state = np.zeros(5, np.int64)

    def make_error(reason: str) -> InputError:
        return InputError(f"{file_name}, record {state[_RECORD_COUNT] + 1}: {reason}")

    for index, buffer in enumerate(buffers):
        data = np.frombuffer(buffer if index else buffer.removeprefix(b"\xef\xbb\xbf"), np.uint8)
        output = np.empty(2 * len(data), np.uint8)
        if (length := _copy_records(data, state, output)) < 0:
            raise make_error(_REASONS[length])
        yield output[:length].tobytes()
    if state[_DEPTH] or state[_IS_IN_ARRAY]:
        raise make_error("the JSON ends before its closing bracket; the file may be truncated")


@kernel
def _copy_records(data: UInt8Array, state: Int64Array, output: UInt8Array) -> int:
    """Copy each object to a line of `output`. Return the length written, or a key of `_REASONS`."""
    depth, is_in_string, is_escaped = state[_DEPTH], state[_IS_IN_STRING], state[_IS_ESCAPED]
    length = 0
    for byte in data:
        if is_in_string:
            if byte == _LINE_FEED:
                return _LINE_BREAK_IN_STRING
            is_in_string = int(is_escaped or byte != _QUOTE)
            is_escaped = int(not is_escaped and byte == _BACKSLASH)
        elif byte == _SPACE or 9 <= byte <= 13:
            if not depth:
                continue
            byte = _SPACE
        elif byte == _OBJECT_START or (depth and byte == _ARRAY_START):
            depth += 1
        elif depth:
            is_in_string = int(byte == _QUOTE)
            depth -= int(byte == _OBJECT_END) + int(byte == _ARRAY_END)
        else:  # between records
            if byte == (_ARRAY_END if state[_IS_IN_ARRAY] else _ARRAY_START):
                state[_IS_IN_ARRAY] ^= 1
            elif byte != _COMMA:
                return _NOT_AN_OBJECT
            continue
        output[length] = byte
        length += 1
        if not depth:
            output[length] = _LINE_FEED
            length += 1
            state[_RECORD_COUNT] += 1
    state[_DEPTH], state[_IS_IN_STRING], state[_IS_ESCAPED] = depth, is_in_string, is_escaped
    return length
