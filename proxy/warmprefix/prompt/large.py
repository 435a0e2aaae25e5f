"""Decodes and encodes very large text in steps. One long step would hold up every stream."""

import re
from typing import Any

from warmprefix.prompt import spelling, splice
from warmprefix.prompt.splice import Json

STEP_BYTES = 2**18
# Text lies this shallow in every dialect. Each level is scanned once more.
_MAX_DEPTH = 5
_SPACE = re.compile(b" ")


def decode(raw: Json, depth: int = 0) -> Any:
    """As `spelling.decode`."""
    if len(raw) <= STEP_BYTES or depth > _MAX_DEPTH:
        return spelling.decode(raw)
    opening = bytes(memoryview(raw)[:1])
    if opening == b"{":
        return {key: decode(value, depth + 1) for key, value in splice.split_object(raw).items()}
    if opening == b"[":
        return [decode(value, depth + 1) for value in splice.split_array(raw)]
    return _string(memoryview(raw)) if opening == b'"' else spelling.decode(raw)


def utf8(text: str) -> bytes:
    if len(text) <= STEP_BYTES:
        return text.encode()
    return b"".join([text[at : at + STEP_BYTES].encode() for at in range(0, len(text), STEP_BYTES)])


def _string(raw: memoryview) -> str:
    pieces, start, end = [], 1, len(raw) - 1
    while start < end:
        # A space is never part of an escape or of a longer character.
        space = _SPACE.search(raw, start + STEP_BYTES, end)
        cut = space.start() if space else end
        pieces.append(spelling.decode(b'"%b"' % bytes(raw[start:cut])))
        start = cut
    return "".join(pieces)
