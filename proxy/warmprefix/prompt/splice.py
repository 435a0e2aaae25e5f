"""Edits JSON text in place, so that every byte outside the edit stays as the client wrote it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from warmprefix.prompt.copying import joined, sliced

Json = bytes | Raw | memoryview
Path = tuple[str | int, ...]
Span = tuple[int, int]

split_object = msgspec.json.Decoder(dict[str, Raw]).decode
split_array = msgspec.json.Decoder(list[Raw]).decode

_BEFORE_MEMBER = re.compile(rb'\s*[{,]\s*"(?:[^"\\]|\\.)*+"\s*:\s*')
_BEFORE_ITEM = re.compile(rb"\s*[\[,]\s*")
_CLOSING = re.compile(rb"\s*+\{?\s*+\}\s*")


class SpliceError(ValueError):
    """The text cannot be edited safely."""


def member_spans(text: bytes, members: Mapping[str, Raw] | None = None) -> dict[str, Span]:
    """Where each value of an object stands. `members` saves splitting it again."""
    spans = {}
    position = 0
    for key, value in (split_object(text) if members is None else members).items():
        gap = _BEFORE_MEMBER.match(text, position)
        if gap is None or not text.startswith(memoryview(value), gap.end()):
            raise SpliceError("duplicate key")
        position = gap.end() + len(value)
        spans[key] = (gap.end(), position)
    if not _CLOSING.fullmatch(text, position):
        raise SpliceError("duplicate key")
    return spans


def item_spans(text: bytes, items: Sequence[Json] | None = None) -> list[Span]:
    spans = []
    position = 0
    for item in split_array(text) if items is None else items:
        gap = _BEFORE_ITEM.match(text, position)
        if gap is None:
            raise SpliceError("not an array")
        position = gap.end() + len(item)
        spans.append((gap.end(), position))
    return spans


def _locate(text: bytes, paths: Iterable[Path]) -> Iterator[Span]:
    """Each object or array on the way is split once, however many paths lead through it."""
    inside: dict[Path, Any] = {}
    for path in paths:
        start, end = 0, len(text)
        for depth, step in enumerate(path):
            if (holder := path[:depth]) not in inside:
                split = item_spans if isinstance(step, int) else member_spans
                inside[holder] = split(sliced(text, start, end))
            span = inside[holder][step]
            start, end = start + span[0], start + span[1]
        yield start, end


def locate(text: bytes, path: Path) -> Span:
    return next(_locate(text, (path,)))


def get_all(text: bytes, paths: Iterable[Path]) -> list[bytes]:
    return [sliced(text, *span) for span in _locate(text, paths)]


def get(text: bytes, path: Path) -> bytes:
    return sliced(text, *locate(text, path))


def replace_all(text: bytes, values: Mapping[Path, bytes]) -> bytes:
    """No path may lead through another's value."""
    pieces: list[Json] = []
    view, position = memoryview(text), 0
    for (start, end), value in sorted(zip(_locate(text, values), values.values(), strict=True)):
        pieces += (view[position:start], value)
        position = end
    return joined((*pieces, view[position:]))


def replace(text: bytes, path: Path, value: bytes) -> bytes:
    return replace_all(text, {path: value})


def update(text: bytes, path: Path, change: Callable[[bytes], bytes]) -> bytes:
    (start, end), view = locate(text, path), memoryview(text)
    return joined((view[:start], change(sliced(text, start, end)), view[end:]))


def add_member(text: bytes, key: str, value: bytes) -> bytes:
    """Append a member that the object does not have yet."""
    end = text.rindex(b"}")
    while text[end - 1] in b" \t\r\n":
        end -= 1
    comma = b"" if text[end - 1 : end] == b"{" else b","
    view = memoryview(text)
    return joined((view[:end], comma, msgspec.json.encode(key), b":", value, view[end:]))


def remove_member(text: bytes, key: str) -> bytes:
    """Take a member out of an object that has others."""
    spans = member_spans(text)
    ends, index = [end for _, end in spans.values()], list(spans).index(key)
    start = ends[index - 1] if index else text.index(b"{") + 1
    end = ends[index] if index else text.index(b",", ends[0]) + 1
    view = memoryview(text)
    return joined((view[:start], view[end:]))


def set_members(
    text: bytes, values: Mapping[str, bytes], members: Mapping[str, Raw] | None = None
) -> bytes:
    """Replace the members that exist, and append the others."""
    members = split_object(text) if members is None else members
    if any(key in members for key in values):
        pieces: list[bytes | memoryview] = []
        view, position = memoryview(text), 0
        for key, (start, end) in member_spans(text, members).items():
            if key in values:
                pieces += (view[position:start], values[key])
                position = end
        text = joined((*pieces, view[position:]))
    for key, value in values.items():
        if key not in members:
            text = add_member(text, key, value)
    return text


def array(items: Sequence[Json]) -> bytes:
    return joined((b"[", joined(items, b","), b"]"))


def set_items(text: bytes, items: Sequence[Json], old: Sequence[Json] | None = None) -> bytes:
    """Give an array new items, between the separators that it had."""
    spans = item_spans(text, old)
    if not spans or not items:
        return array(items)
    pieces: list[Json] = [text[: spans[0][0]]]
    gap = b","
    for index, item in enumerate(items):
        if 0 < index < len(spans):
            gap = text[spans[index - 1][1] : spans[index][0]]
        pieces += (gap, item) if index else (item,)
    return joined((*pieces, text[spans[-1][1] :]))
