"""Small edits to one element's JSON, on which the stabilising edits are built."""

import re
from collections.abc import Callable

import msgspec

from warmprefix.prompt import splice
from warmprefix.prompt.blocks import Item
from warmprefix.prompt.copying import joined
from warmprefix.prompt.lists import is_object
from warmprefix.prompt.model import Prompt

NEWLINE = rb"\n"
_ESCAPE = re.compile(rb"\\(?:u000[aA]|.)")


def split_lines(string: bytes) -> list[bytes]:
    """The lines of a JSON string, each still escaped as the client escaped it."""
    inner = string[1:-1]
    if rb"\\" not in inner and rb"\u000" not in inner:
        return inner.split(NEWLINE)
    lines, start = [], 0
    for escape in _ESCAPE.finditer(inner):
        if escape[0] == NEWLINE or len(escape[0]) == 6:
            lines.append(inner[start : escape.start()])
            start = escape.end()
    return [*lines, inner[start:]]


def join_lines(lines: list[bytes]) -> bytes:
    return b'"' + NEWLINE.join(lines) + b'"'


def escape(text: bytes) -> bytes:
    return msgspec.json.encode(text.decode())[1:-1]


def text_blocks(prompt: Prompt, index: int) -> list[tuple[splice.Path, list[bytes]]]:
    """The path and escaped lines of each text in an element, as its outline numbers them."""
    blocks = prompt.item(index).blocks
    paths = [block.path for block in blocks if block.kind == "text" and block.path is not None]
    return [*zip(paths, map(split_lines, splice.get_all(prompt.raw(index), paths)), strict=True)]


def user_message(prompt: Prompt, content: bytes) -> bytes:
    assert prompt.grammar.user_message is not None
    return prompt.grammar.user_message(content)


def as_parts(
    prompt: Prompt, index: int, finish: Callable[[bytes], bytes] = bytes, item: Item | None = None
) -> bool:
    """Turn content that is a string into one text part, where the dialect allows it."""
    item = item or prompt.item(index)
    if not item.is_string:
        return True
    if item.content is None or not item.has_bare_text:
        return False
    raw = prompt.raw(index)

    def part(string: bytes) -> bytes:
        return finish(prompt.grammar.text_part(string, item.role))

    if item.content:
        prompt.put(index, splice.update(raw, item.content, lambda it: splice.array([part(it)])))
    elif prompt.place(index) == "history":
        prompt.put(index, user_message(prompt, splice.array([part(raw)])))
    elif prompt.grammar.system_takes_parts:
        prompt.put(index, part(raw))
    else:
        return False
    return True


def as_string(prompt: Prompt, index: int) -> bool:
    """Turn content that is one plain text part into a string."""
    item, raw = prompt.item(index), prompt.raw(index)
    is_whole_field = prompt.place(index) == "system" and len(prompt.original["system"]) == 1
    if item.is_string or not (item.content or is_whole_field):
        return False
    # A message of tool calls alone may have no such member.
    if item.content and item.content[0] not in splice.split_object(raw):
        return False
    content = splice.get(raw, item.content) if item.content else splice.array([raw])
    parts = msgspec.json.decode(content)
    if not isinstance(parts, list) or len(parts) != 1 or not isinstance(parts[0], dict):
        return False
    if {key for key, value in parts[0].items() if value} != {"type", "text"}:
        return False
    prompt.put(index, splice.replace(raw, item.content or (), splice.get(content, (0, "text"))))
    if is_whole_field:
        prompt.strings |= {"system"}
    return True


def insert_text(prompt: Prompt, index: int, lines: list[bytes], ahead_of: int | None) -> None:
    """Add text to a message in the form that its content has: ahead of a block, or at its end."""
    item, raw = prompt.item(index), prompt.raw(index)
    path = item.content or ()
    content, is_last = splice.get(raw, path), ahead_of is None
    if content.startswith(b'"'):
        first, second = (content, join_lines(lines)) if is_last else (join_lines(lines), content)
        content = joined((memoryview(first)[:-1], NEWLINE * 2, memoryview(second)[1:]))
    else:
        # Some templates join parts with nothing between them.
        spaced = [b"", *lines] if is_last else [*lines, b"", b""]
        content = splice.array([content]) if is_object(content) else content
        parts: list[splice.Json] = [*splice.split_array(content)]
        place = len(parts)
        if ahead_of is not None:
            place = ahead_of + sum(block < ahead_of for block, _ in item.markers)
        parts[place:place] = [prompt.grammar.text_part(join_lines(spaced), "user")]
        content = splice.set_items(content, parts)
    prompt.put(index, splice.replace(raw, path, content))
