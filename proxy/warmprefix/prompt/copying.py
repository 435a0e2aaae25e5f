"""Copies large text in steps. New memory is slow to touch, and one long step holds up streams."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import TypeVar

from msgspec import Raw

Text = TypeVar("Text", str, bytes, memoryview)

STEP_BYTES = 2**18


def steps(text: Text) -> Iterator[Text]:
    return (text[at : at + STEP_BYTES] for at in range(0, len(text), STEP_BYTES))


def joined(pieces: Sequence[bytes | Raw | memoryview], separator: bytes = b"") -> bytes:
    """As `separator.join(pieces)`."""
    size = sum(map(len, pieces))
    if size <= STEP_BYTES:
        return separator.join(pieces)
    # The system zeroes these pages as they are touched, and `getvalue` makes no second copy.
    whole = BytesIO(bytes(size + len(separator) * (len(pieces) - 1)))
    for index, piece in enumerate(pieces):
        if index:
            whole.write(separator)
        for step in steps(memoryview(piece)):
            whole.write(step)
    return whole.getvalue()


def as_bytes(text: bytes | Raw | memoryview) -> bytes:
    return text if isinstance(text, bytes) else joined((text,))


def sliced(text: bytes, start: int, end: int) -> bytes:
    """As `text[start:end]`, for places that are not negative."""
    if end - start <= STEP_BYTES or end - start == len(text):
        return text[start:end]
    return joined((memoryview(text)[start:end],))
