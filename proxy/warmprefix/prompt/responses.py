"""Reads Responses input items."""

from typing import Any

from warmprefix.prompt import blocks
from warmprefix.prompt.blocks import Block, Grammar, Item


def read_item(item: dict[str, Any]) -> Item:
    kind = str(item.get("type") or "message")
    if kind == "message" and ("role" in item or "id" not in item):
        content = item.get("content")
        found = blocks.read_content(content, ("content",))
        role = blocks.role_of(item)
        return Item(role, found, ("content",), isinstance(content, str), item["role"])
    if kind == "reasoning":
        return Item("assistant", [Block("reasoning", blocks.without(item, "status"))])
    if kind == "function_call" and "arguments" in item:
        label = f"{item.get('call_id')} {item.get('name')}"
        arguments = blocks.encoded(item["arguments"])
        return Item("assistant", [Block("call", arguments, label, ("arguments",))])
    if kind in ("function_call_output", "custom_tool_call_output"):
        output = item.get("output")
        result = blocks.read_result(output, ("output",), item.get("call_id"))
        return Item("tool", [result], ("output",), isinstance(output, str))
    data = blocks.without(item, "status")
    if kind.endswith(("_output", "_response")):
        return Item("tool", [Block("media" if "computer" in kind else "other", data)])
    return Item("user" if kind == "compaction" else "assistant", [Block("other", data)])


GRAMMAR = Grammar(
    dialect="responses",
    system_field="instructions",
    history_field="input",
    read_item=read_item,
    text_part="input_text",
    settings=(
        "prompt",
        "reasoning",
        "text",
        "parallel_tool_calls",
        "service_tier",
        "prompt_cache_key",
        "cache_salt",
    ),
)
