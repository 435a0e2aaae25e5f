"""Digests of what a tool or a message says, which ignore just what the guard's list allows."""

import re
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64, xxh3_64_intdigest

from warmprefix.prompt import large, spelling
from warmprefix.prompt.blocks import MARKER_KEYS, Block, Item
from warmprefix.prompt.likeness import have_own_ids
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.nonces import may_hold_nonces, without_nonces
from warmprefix.prompt.segment import embedded_json, split_tool

_WRAPPER = r'<moved_context from="(system|user)">\n((?:(?!moved_context).)*)\n</moved_context>'
_WRAPPED = re.compile(_WRAPPER, re.DOTALL)
# With the gap that parts them from the user's words, which they open or follow.
_SET_APART = re.compile(rf"\A(?:(?:{_WRAPPER}\n)+\n)+|\n{{0,2}}{_WRAPPER}", re.DOTALL)
Part = dict[str, Any]


class Standpoint(NamedTuple):
    may_move: bool
    # Ahead of the first reply.
    is_preamble: bool = False
    is_newest: bool = False


class Meaning(NamedTuple):
    # Of all that must stay in its place, or zero if there is nothing.
    placed: int
    # The sum of a digest of each thing that may move, so that order is ignored and number is not.
    movable: int


def meaning_of(prompt: Prompt, indexes: range, standpoint: Standpoint) -> Meaning:
    """Of one tool, one message, or all the blocks of top-level system text."""
    analyser, place = prompt.analyser, prompt.place(indexes.start)
    hasher = xxh3_64(place.encode() + bytes(standpoint), analyser.memo_seed)
    for index in indexes:
        hasher.update(prompt.raws[index])
    known = analyser.memo.meanings.get(key := hasher.intdigest())
    if known is None:
        values = [large.decode(prompt.raws[index]) for index in indexes]
        if place == "tools":
            known = _digest(_tool(values[0], prompt, standpoint)), 0
        elif place == "system":
            item = Item("system", [], ("content",))
            content = values[0] if values == [""] else values
            known = _message({"content": content}, item, prompt, standpoint)
        else:
            known = _message(values[0], prompt.grammar.read_item(values[0]), prompt, standpoint)
        analyser.memo.keep_meaning(key, known)
    return Meaning(*known)


def _digest(value: Any) -> int:
    return xxh3_64_intdigest(large.encode_sorted(value))


def _tool(value: Any, prompt: Prompt, standpoint: Standpoint) -> Any:
    tool, named = split_tool(value, prompt.grammar)
    if standpoint.may_move and isinstance(named.get("description"), str):
        named["description"] = sorted(_lines(named["description"]))
    return _with_required_sorted(tool)


def _with_required_sorted(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_required_sorted(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    found = {
        key: value if key in spelling.SCHEMA_VALUES else _with_required_sorted(value)
        for key, value in schema.items()
    }
    if isinstance(found.get("required"), list):
        found["required"] = sorted(found["required"], key=msgspec.json.encode)
    return found


def _message(value: Any, item: Item, prompt: Prompt, standpoint: Standpoint) -> tuple[int, int]:
    if item.is_signed:
        return xxh3_64_intdigest(msgspec.json.encode(value)), 0
    if isinstance(value, str):
        value, item = {"role": "user", "content": value}, Item("user", [], ("content",))
    if not standpoint.is_newest:
        _respell_json(value, item)
    message = _unmarked(value)
    if not item.content:
        return _digest(message), 0
    content, grammar = message.pop(str(item.content[0]), None), prompt.grammar
    parts = _parts([content] if grammar.takes_lone_items and isinstance(content, dict) else content)
    parts = [part for part in parts if not grammar.is_marker(part)]
    if item.role == "assistant" and not standpoint.is_newest:
        message = {k: v for k, v in message.items() if v not in (None, "", [], {})}
        is_blank = len(parts) == 1 and _is_text(parts[0]) and parts[0]["text"].isspace()
        parts = [] if is_blank else [*map(_trimmed, parts)]
    if len(parts) == len(item.blocks) > 1 and item.role == "tool" and not standpoint.is_newest:
        parts = _results_by_id(parts, item.blocks)
    if item.role == "system":
        parts = _system_parts(parts, prompt, joins=not standpoint.may_move)
    if not standpoint.may_move:
        return _digest([message, parts]), 0

    lines: list[tuple[str, str]] = []
    kept = []
    for part in parts:
        if text := part.get("text") if _is_text(part) else None:
            if (message.get("role") or item.label) == "user" and "<moved_context" in text:
                lines += [
                    (role, x) for role, moved in _WRAPPED.findall(text) for x in _lines(moved)
                ]
                text = _SET_APART.sub("", text)
            if standpoint.is_preamble:
                lines += [(item.role, line) for line in _lines(text)]
                text = ""
            part = part | {"text": text}
            if not text and (len(part) == 1 or standpoint.is_preamble):
                continue
        kept.append(part)
    movable = sum(xxh3_64_intdigest(large.utf8(f"{role} {line}")) for role, line in lines)
    is_bare = not kept and message.keys() <= {"role", "type"}
    if standpoint.is_preamble:
        return 0, movable + (0 if is_bare else _digest([message, kept]))
    return 0 if is_bare and item.role == "user" else _digest([message, kept]), movable


def _results_by_id(parts: list[Part], blocks: list[Block]) -> list[Part]:
    """Any other part keeps its place."""
    results = [place for place, block in enumerate(blocks) if block.label]
    if not have_own_ids([blocks[place] for place in results]):
        return parts
    sources = dict(zip(results, sorted(results, key=lambda n: blocks[n].label), strict=True))
    return [parts[sources.get(place, place)] for place in range(len(parts))]


def _trimmed(part: Part) -> Part:
    """Never to nothing, since providers refuse an empty part."""
    return part | {"text": part["text"].strip() or part["text"]} if _is_text(part) else part


def _lines(text: str) -> list[str]:
    return [line.removesuffix("\r") for line in text.split("\n") if line.strip()]


def _respell_json(message: Any, item: Item) -> None:
    for block in item.blocks:
        # What a user typed is theirs, down to its spacing.
        is_typed = block.kind == "text" and item.role != "assistant"
        if block.path and not is_typed and (value := embedded_json(block)) is not None:
            holder = message
            for step in block.path[:-1]:
                holder = holder[step]
            text = spelling.without_zero_fractions(msgspec.json.encode(value, order="sorted"))
            was_text = isinstance(holder[block.path[-1]], str)
            holder[block.path[-1]] = text.decode() if was_text else msgspec.Raw(text)


def _unmarked(holder: Part) -> Part:
    """A result, a document and a message's calls hold parts that can have markers of their own."""
    kept = {key: value for key, value in holder.items() if key not in MARKER_KEYS}
    for key in kept.keys() & {"content", "output", "tool_calls"}:
        if isinstance(kept[key], list):
            kept[key] = [_unmarked(it) if isinstance(it, dict) else it for it in kept[key]]
    if isinstance(kept.get("source"), dict):
        kept["source"] = _unmarked(kept["source"])
    return kept


def _is_text(part: Part) -> bool:
    return "type" not in part and isinstance(part.get("text"), str)


def _parts(content: Any) -> list[Part]:
    """A text part has no `type` here, nor the empty fields that SDKs add."""
    parts = []
    for part in content if isinstance(content, list) else [content] if content else []:
        if not isinstance(part, dict) or not isinstance(content, list):
            parts.append({"text": part})
        elif str(part.get("type")).endswith("text"):
            said = {k: v for k, v in _unmarked(part).items() if k == "text" or (v and k != "type")}
            parts.append(said)
        else:
            parts.append(_unmarked(part))
    return parts


def _system_parts(parts: list[Part], prompt: Prompt, *, joins: bool) -> list[Part]:
    found: list[Part] = []
    nonces = prompt.analyser.nonces
    for part in parts:
        if _is_text(part) and may_hold_nonces(text := large.utf8(part["text"]), nonces):
            lines = (without_nonces(line, nonces) for line in text.split(b"\n"))
            part = part | {"text": b"\n".join(lines).decode()}
        is_second_half = found and found[-1] | {"text": ""} == part | {"text": ""}
        if joins and is_second_half and _is_text(part) and _is_text(found[-1]):
            part = part | {"text": found.pop()["text"] + part["text"]}
        found.append(part)
    return found
