"""Decodes and encodes very large text in steps. One long step would hold up every stream.

The pieces of a long string are handled one by one, and marks stand for them in the JSON around it.
"""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from warmprefix.prompt import spelling
from warmprefix.prompt.copying import STEP_BYTES, steps
from warmprefix.prompt.splice import Json

_PIECE_BYTES = 2**15
# CPython mostly extends a string in place. Under a tracer or profiler, each append copies it.
_MAX_APPENDS = 16
# Text lies this shallow in every dialect. Deeper text is handled in one step.
_MAX_DEPTH = 8
# A piece's number stands between two. No client can guess it, and outside a string it is no JSON.
_MARK = f"<{secrets.token_hex(16)}>"
# Inside neither an escape, nor a pair of surrogates, nor a longer character.
_SAFE_CUT = re.compile(rb"(?<=[^\\]{5})[^\\\x80-\xbf]|(?<!\\)\\(?=[^u]|u[^dD]|u[dD][0-9abAB])")
_INVALID = (msgspec.DecodeError, UnicodeError)


def decode(raw: Json, depth: int = 0) -> Any:
    """As `spelling.decode`."""
    if len(raw) > STEP_BYTES:
        hollow, texts = _hollowed(memoryview(raw))
        with suppress(*_INVALID):
            value = _with_strings(spelling.decode(hollow), partial(_filled, texts), depth)
            if not texts:
                return value
    return spelling.decode(raw)


def encode_sorted(value: Any) -> bytes:
    """As msgspec encodes it with sorted keys."""
    texts: list[str] = []

    def set_aside(text: str) -> str:
        if len(text) <= STEP_BYTES:
            return text
        texts.append(text)
        return f"{_MARK}{len(texts) - 1}{_MARK}"

    hollow = msgspec.json.encode(_with_strings(value, set_aside, 0), order="sorted")
    pieces = []
    for place, part in enumerate(hollow.split(_MARK.encode())):
        if place % 2:
            pieces += [msgspec.json.encode(step)[1:-1] for step in steps(texts[int(part)])]
        else:
            pieces.append(part)
    return b"".join(pieces)


def utf8(text: str) -> bytes:
    if len(text) <= STEP_BYTES:
        return text.encode()
    return b"".join([step.encode() for step in steps(text)])


def first_lines(text: bytes, count: int) -> Sequence[bytes | memoryview]:
    """As `text.split(b"\\n", count)`, without a copy of all that follows them."""
    if len(text) <= STEP_BYTES:
        return text.split(b"\n", count)
    view, start = memoryview(text), 0
    lines: list[memoryview] = []
    while len(lines) < count and (end := text.find(b"\n", start)) >= 0:
        lines.append(view[start:end])
        start = end + 1
    return [*lines, view[start:]]


def _pieces(raw: memoryview) -> Iterator[memoryview]:
    start = 0
    for at in range(_PIECE_BYTES, len(raw), _PIECE_BYTES):
        if cut := _SAFE_CUT.search(raw, at, at + _PIECE_BYTES):
            yield raw[start : cut.start()]
            start = cut.start()
    yield raw[start:]


def _hollowed(raw: memoryview) -> tuple[bytes, dict[str, str]]:
    """The JSON with a mark for each piece in which no string ends, and the text of each."""
    kept, mark = [], _MARK.encode()
    texts: dict[str, str] = {}
    for number, piece in enumerate(_pieces(raw)):
        try:
            texts[str(number)] = spelling.decode(b'"%b"' % bytes(piece))
        except _INVALID:
            kept.append(bytes(piece))
        else:
            kept.append(b"%b%d%b" % (mark, number, mark))
    return b"".join(kept), texts


def _filled(texts: dict[str, str], hollow: str) -> str:
    parts = hollow.split(_MARK)
    if len(parts) == 1:
        return hollow
    parts[1::2] = map(texts.pop, parts[1::2])
    text, count = "", len(parts) // _MAX_APPENDS + 1
    # One join would touch all of its new memory in one step. Not `while`: Python 3.11 starts to
    # append in place only once a `for` loop has run a few times.
    for _ in range(_MAX_APPENDS):
        text += "".join(parts[:count])
        del parts[:count]
    return text


def _with_strings(value: Any, change: Callable[[str], str], depth: int) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        return {key: _with_strings(item, change, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth < _MAX_DEPTH:
        return [_with_strings(item, change, depth + 1) for item in value]
    return value
