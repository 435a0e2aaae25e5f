"""Injects one fault of a named kind into a pair of consecutive real requests."""

import copy
import json

from tests.support.prompts import message, prose, tool

TOOLS = [tool(name, "path", "mode", "limit") for name in ("read", "write", "search")]


def with_system(body):
    """Some recordings have no system text or tools, so they are given some."""
    body = copy.deepcopy(body)
    if body["messages"][0]["role"] != "system":
        body["messages"].insert(0, message("system", "You are a coding agent.\nWork carefully."))
    system = body["messages"][0]
    if isinstance(system["content"], list):
        system["content"] = "\n".join(part["text"] for part in system["content"])
    body.setdefault("tools", copy.deepcopy(TOOLS))
    return body


def _in_system(first, second, cause):
    def inject(before, after, rng):
        lines = before["messages"][0]["content"].split("\n")
        breaks = [n for n, line in enumerate(lines) if not line.strip()]
        at = rng.choice([0, len(lines), *breaks])
        for body, text in ((before, first), (after, second)):
            body["messages"][0]["content"] = "\n".join([*lines[:at], text, *lines[at:]])
        return cause, "messages[0]"

    return inject


def _earlier(before, rng, wanted):
    """A message that leaves the last two of the history intact."""
    places = [n for n, m in enumerate(before["messages"][:-2]) if n and wanted(m)]
    return rng.choice(places) if places else None


def _tool_order(before, after, rng):
    at = rng.randrange(len(after["tools"]) - 1)
    after["tools"].append(after["tools"].pop(at))
    return "tool_order", f"tools[{at}]"


def _schema_order(before, after, rng):
    at = rng.randrange(len(after["tools"]))
    function = after["tools"][at]["function"]
    function["parameters"] = dict(reversed(function["parameters"].items()))
    return "tool_schema_order", f"tools[{at}]"


def _tools_changed(before, after, rng):
    at = rng.randrange(len(after["tools"]))
    del after["tools"][at]
    return "tools_changed", f"tools[{at}]"


def _history_edited(before, after, rng):
    at = _earlier(before, rng, lambda m: isinstance(m["content"], str) and m["content"])
    if at is None:
        return None
    text = after["messages"][at]["content"]
    after["messages"][at]["content"] = rng.choice(["(removed)", text + " (edited)", "So: " + text])
    return "history_edited", f"messages[{at}]"


def _cut(before, rng):
    size = len(before["messages"])
    return rng.randrange(3, size - 1) if size > 4 else None


def _history_truncated(before, after, rng):
    if (end := _cut(before, rng)) is None:
        return None
    del after["messages"][1:end]
    return "history_truncated", "messages[1]"


def _compaction(before, after, rng):
    if (end := _cut(before, rng)) is None:
        return None
    after["messages"][1:end] = [message("user", "What has happened: " + prose("summary", 60))]
    return "compaction", "messages[1]"


def _reserialized(before, after, rng):
    at = _earlier(
        before,
        rng,
        lambda m: m.get("tool_calls") or (m["role"] == "user" and isinstance(m["content"], str)),
    )
    if at is None:
        return None
    entry = after["messages"][at]
    if entry["role"] == "user":
        entry["content"] = [{"type": "text", "text": entry["content"]}]
    else:
        function = entry["tool_calls"][0]["function"]
        function["arguments"] = json.dumps(json.loads(function["arguments"]), indent=1) + " "
    return "reserialized", f"messages[{at}]"


def _reasoning_dropped(before, after, rng):
    if (at := _earlier(before, rng, lambda m: m["role"] == "assistant")) is None:
        return None
    before["messages"][at]["reasoning_content"] = prose("thought", 50)
    return "reasoning_dropped", f"messages[{at}]"


def _field(name, value, cause):
    def inject(before, after, rng):
        after[name] = value
        return cause, name

    return inject


FAULTS = {
    "clock": _in_system("Now: 2026-11-03 14:02", "Now: 2026-11-03 14:03", "clock"),
    "volatile_id": _in_system("Trace: 9f86d081884c", "Trace: 60303ae22b99", "volatile_id"),
    "memory_changed": _in_system(
        "<memory>\n- Likes tea.\n</memory>", "<memory>\n- Has a cat.\n</memory>", "memory_changed"
    ),
    "section_changed": _in_system("Be formal.", "Be playful.", "section_changed"),
    "section_order": _in_system("- One.\n- Two.", "- Two.\n- One.", "section_order"),
    "tool_order": _tool_order,
    "tool_schema_order": _schema_order,
    "tools_changed": _tools_changed,
    "history_edited": _history_edited,
    "history_truncated": _history_truncated,
    "compaction": _compaction,
    "reserialized": _reserialized,
    "reasoning_dropped": _reasoning_dropped,
    "params_changed": _field("reasoning_effort", "high", "params_changed"),
    "model_changed": _field("model", "another", "model_changed"),
}
