"""Makes what clients and providers sent fit to be stored and summed."""

import hashlib
import json
import re

import msgspec

from warmprefix.record import Record

# None adds nothing, not even zero.
Figures = dict[str, float | None]
Share = tuple[tuple[str, ...], Figures]

MAX_LABEL_CHARS = 256
# No real count or amount comes near this, and one that did would swamp every sum.
_ABSURD = 10**12
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_encode = msgspec.json.Encoder().encode


def label(text: str | None) -> str:
    """Valid, bounded text. Applied to its own result, it changes nothing."""
    if text is None:
        return ""
    if len(text) <= MAX_LABEL_CHARS and text.isprintable():
        return text
    text = _UNSTORABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    if len(text) <= MAX_LABEL_CHARS:
        return text
    digest = hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
    return f"{text[: MAX_LABEL_CHARS - len(digest) - 1]}~{digest}"


def count(value: float | None) -> float | None:
    return value if value is not None and 0 <= value < _ABSURD else None


def money(value: float | None) -> float | None:
    return value if value is not None and -_ABSURD < value < _ABSURD else None


def succeeded(record: Record) -> bool:
    return record.error is None and record.status is not None and 200 <= record.status < 300


def record_json(record: Record) -> bytes:
    """One line. A number that JSON cannot spell becomes null."""
    try:
        return _encode(record)
    except (UnicodeError, OverflowError):
        lenient = json.dumps(msgspec.to_builtins(record))
        strict = json.loads(lenient, parse_constant=lambda _: None)
        return json.dumps(strict, separators=(",", ":")).encode()
