"""Reads Chat Completions messages."""

from typing import Any

from warmprefix.dialects import content as parts
from warmprefix.dialects.chat import ping
from warmprefix.dialects.values import objects
from warmprefix.prompt.blocks import Block, Grammar, Item, Unreadable, marker_of
from warmprefix.prompt.splice import Path

_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_TEXT_KEYS = ("content", "reasoning_content", "reasoning")
_OWN_ROLES = ("system", "developer", "tool", "function")
_OWN_FIELDS = ("max_completion_tokens", "stream_options", "response_format", "reasoning_effort")


def _read_call(call: Any, path: Path) -> Block:
    if not isinstance(call, dict):
        raise Unreadable("unknown_shape")
    function, marker = call.get("function"), marker_of(call)
    if not isinstance(function, dict) or "arguments" not in function:
        return Block("other", parts.without(call, "index"), marker=marker)
    label = f"{call.get('id')} {function.get('name')}"
    arguments = parts.encoded(function["arguments"])
    return Block("call", arguments, label, (*path, "function", "arguments"), marker=marker)


def read_item(message: Any) -> Item:
    role, content = parts.role_of(message), message.get("content")
    if role == "tool":
        found = [parts.read_result(content, ("content",), message.get("tool_call_id"))]
    else:
        found = parts.read_content(content, ("content",))
    # Most have nothing but a role and content.
    has_more = len(message) > 2 or content is None
    if role == "assistant" and has_more:
        if not message.keys().isdisjoint(_REASONING_KEYS):
            thoughts = [message[key] for key in _REASONING_KEYS if message.get(key)]
            found[:0] = [Block("reasoning", parts.encoded(thought)) for thought in thoughts]
        calls = message.get("tool_calls") or []
        if not isinstance(calls, list):
            raise Unreadable("unknown_shape")
        for index, call in enumerate(calls):
            found.append(_read_call(call, ("tool_calls", index)))
        for extra in filter(None, map(message.get, ("function_call", "refusal", "audio"))):
            found.append(Block("other", parts.encoded(extra)))
    # Some clients mark the message rather than a part of it.
    if found and has_more and (marker := marker_of(message)) is not None:
        found[-1].marker = marker
    label = f"{message['role']} {message.get('name') or ''}"
    blanks: tuple[str, ...] = ()
    if role == "assistant" and has_more and "" in message.values():
        blanks = tuple(name for name in _TEXT_KEYS if message.get(name) == "")
    return Item(role, found, ("content",), isinstance(content, str), label, blanks)


def likeness(body: dict[str, Any]) -> int:
    is_plain = (
        any(name in body for name in _OWN_FIELDS)
        or any("function" in tool for tool in objects(body.get("tools")))
        or any(
            it.get("role") in _OWN_ROLES or it.get("tool_calls")
            for it in objects(body.get("messages"))
        )
    )
    return 2 if is_plain else 0


GRAMMAR = Grammar(
    dialect="chat",
    system_field=None,
    history_field="messages",
    read_system=parts.read_system,
    read_item=read_item,
    text_part=parts.text_part,
    user_message=parts.user_message,
    ping_fields=tuple(ping.BARS),
    why_tool_is_unrepeatable=ping.why_tool_is_unrepeatable,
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
        "chat_template_kwargs",
    ),
    history_settings=("tool_choice",),
    # Only Claude's cache keeps the history apart by its settings.
    splits_history=lambda model, _: "claude" in model.lower(),
)
