"""Reads Chat Completions messages."""

from typing import Any

from warmprefix.prompt import blocks
from warmprefix.prompt.blocks import Block, Grammar, Item, Unreadable
from warmprefix.prompt.splice import Path

_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


def _read_call(call: Any, path: Path) -> Block:
    if not isinstance(call, dict):
        raise Unreadable("unknown_shape")
    function, marker = call.get("function"), blocks.marker_of(call)
    if not isinstance(function, dict) or "arguments" not in function:
        return Block("other", blocks.without(call, "index"), marker=marker)
    label = f"{call.get('id')} {function.get('name')}"
    arguments = blocks.encoded(function["arguments"])
    return Block("call", arguments, label, (*path, "function", "arguments"), marker=marker)


def read_item(message: dict[str, Any]) -> Item:
    role, content = blocks.role_of(message), message.get("content")
    if role == "tool":
        found = [blocks.read_result(content, ("content",), message.get("tool_call_id"))]
    else:
        found = blocks.read_content(content, ("content",))
    # Most have nothing but a role and content.
    has_more = len(message) > 2 or content is None
    if role == "assistant" and has_more:
        if not message.keys().isdisjoint(_REASONING_KEYS):
            thoughts = [message[key] for key in _REASONING_KEYS if message.get(key)]
            found[:0] = [Block("reasoning", blocks.encoded(thought)) for thought in thoughts]
        calls = message.get("tool_calls") or []
        if not isinstance(calls, list):
            raise Unreadable("unknown_shape")
        for index, call in enumerate(calls):
            found.append(_read_call(call, ("tool_calls", index)))
        for extra in filter(None, map(message.get, ("function_call", "refusal", "audio"))):
            found.append(Block("other", blocks.encoded(extra)))
    # Some clients mark the message rather than a part of it.
    if found and has_more and (marker := blocks.marker_of(message)) is not None:
        found[-1].marker = marker
    label = f"{message['role']} {message.get('name') or ''}"
    return Item(role, found, ("content",), isinstance(content, str), label)


GRAMMAR = Grammar(
    dialect="chat",
    system_field=None,
    history_field="messages",
    read_item=read_item,
    text_part="text",
    settings=(
        "functions",
        "response_format",
        "parallel_tool_calls",
        "reasoning_effort",
        "reasoning",
        "thinking",
        "verbosity",
        "service_tier",
        "prompt_cache_key",
        "prompt_cache_isolation_key",
        "cache_salt",
        "extra_key",
        "user_id",
    ),
    history_settings=("tool_choice",),
)
