"""Reads Anthropic Messages."""

from typing import Any

from warmprefix.prompt import blocks
from warmprefix.prompt.blocks import Block, Grammar, Item
from warmprefix.prompt.splice import Path


def _read_part(part: Any, path: Path) -> Block:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind == "tool_use" and "input" in part:
        label = f"{part.get('id')} {part.get('name')}"
        data = blocks.encoded(part["input"])
        return Block("call", data, label, (*path, "input"), path, blocks.marker_of(part))
    if kind == "tool_result":
        result = blocks.read_result(
            part.get("content"), (*path, "content"), part.get("tool_use_id")
        )
        result.label += " error" if part.get("is_error") else ""
        result.holder = path
        if (marker := blocks.marker_of(part)) is not None:
            result.marker = marker
        return result
    return blocks.read_part(part, path)


def read_item(message: dict[str, Any]) -> Item:
    role, content = blocks.role_of(message), message.get("content")
    found = blocks.read_content(content, ("content",), _read_part)
    # Only a result has a label in a user turn.
    if role == "user" and any(block.label for block in found):
        role = "tool"
    return Item(role, found, ("content",), isinstance(content, str), message["role"])


GRAMMAR = Grammar(
    dialect="messages",
    system_field="system",
    history_field="messages",
    read_item=read_item,
    text_part="text",
    settings=("speed", "cache_salt"),
    history_settings=("thinking", "tool_choice", "output_config"),
)
