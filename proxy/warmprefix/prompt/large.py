"""Decodes very large JSON in steps. One long step would hold up every stream."""

from typing import Any

from warmprefix.prompt import spelling, splice
from warmprefix.prompt.splice import Json

_STEP_BYTES = 2**20
# Text lies this shallow in every dialect. Each level is scanned once more.
_MAX_DEPTH = 5


def decode(raw: Json, depth: int = 0) -> Any:
    """As `spelling.decode`."""
    if len(raw) <= _STEP_BYTES or depth > _MAX_DEPTH:
        return spelling.decode(raw)
    opening = bytes(memoryview(raw)[:1])
    if opening == b"{":
        return {key: decode(value, depth + 1) for key, value in splice.split_object(raw).items()}
    if opening == b"[":
        return [decode(value, depth + 1) for value in splice.split_array(raw)]
    return _string(bytes(raw)) if opening == b'"' else spelling.decode(raw)


def _string(raw: bytes) -> str:
    pieces, start, end = [], 1, len(raw) - 1
    while start < end:
        # A space is never part of an escape or of a longer character.
        cut = raw.find(b" ", start + _STEP_BYTES, end)
        cut = end if cut < 0 else cut
        pieces.append(spelling.decode(b'"%b"' % raw[start:cut]))
        start = cut
    return "".join(pieces)
