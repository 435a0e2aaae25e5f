"""Builders of request bodies."""

import json
import random
from functools import lru_cache

_WORDS = [
    "the",
    "and",
    "of",
    "to",
    "in",
    "that",
    "for",
    "with",
    "as",
    "on",
    "by",
    "from",
    "this",
    "each",
    "when",
    "after",
    "before",
    "under",
    "invoice",
    "ledger",
    "total",
    "refund",
    "order",
    "account",
    "customer",
    "policy",
    "amount",
    "review",
    "change",
    "report",
    "balance",
    "line",
    "check",
    "keep",
    "write",
    "read",
    "send",
    "close",
    "open",
    "round",
    "split",
    "match",
    "small",
    "clear",
    "plain",
    "early",
    "late",
]
EPHEMERAL = {"type": "ephemeral"}


@lru_cache(maxsize=4096, typed=True)
def prose(name, words):
    """The same words for the same name, in sentences on one line."""
    rng = random.Random(name)
    sentences = (rng.choices(_WORDS, k=min(12, words - start)) for start in range(0, words, 12))
    return " ".join(" ".join(sentence).capitalize() + "." for sentence in sentences)


RULES = "You help maintain a billing service.\n\n" + prose("rules", 1500)


def message(role, content):
    return {"role": role, "content": content}


def history(turns, name="", words=40):
    """`turns` questions, with a reply after all but the last."""
    messages = []
    for turn in range(turns):
        messages.append(message("user", prose(f"{name} question {turn}", 12)))
        messages.append(message("assistant", prose(f"{name} reply {turn}", words)))
    return messages[:-1]


def tool(name, *properties, description="Does one job."):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in properties}}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def tool_round(call_id, arguments="{}", result="Done."):
    call = {"id": call_id, "type": "function", "function": {"name": "run", "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def chat(system, messages, model="gpt-4.1", **fields):
    return {"model": model, "messages": [message("system", system), *messages], **fields}


def in_dialect(dialect, body):
    """A chat body with one system message, as the same request in another dialect."""
    if dialect == "chat":
        return body
    system, *messages = body["messages"]
    rest = {key: value for key, value in body.items() if key not in ("messages", "tools")}
    functions = [entry["function"] for entry in body.get("tools", ())]
    convert = _as_responses if dialect == "responses" else _as_messages
    return rest | convert(system["content"], messages, functions)


def _as_responses(system, messages, functions):
    items = []
    for entry in messages:
        if entry["role"] == "tool":
            output = {"call_id": entry["tool_call_id"], "output": entry["content"]}
            items.append({"type": "function_call_output", **output})
            continue
        if entry["content"]:
            items.append(message(entry["role"], entry["content"]))
        for call in entry.get("tool_calls") or ():
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    tools = {"tools": [{"type": "function", **f} for f in functions]} if functions else {}
    return {"instructions": system, "input": items, "store": False, **tools}


def _as_messages(system, messages, functions):
    turns = []
    for entry in messages:
        if entry["role"] == "tool":
            result = {"tool_use_id": entry["tool_call_id"], "content": entry["content"]}
            if turns[-1]["role"] != "user":
                turns.append(message("user", []))
            turns[-1]["content"].append({"type": "tool_result", **result})
        elif calls := entry.get("tool_calls"):
            text = [{"type": "text", "text": entry["content"]}] if entry["content"] else []
            turns.append(message("assistant", text + [_tool_use(call) for call in calls]))
        else:
            turns.append(message(entry["role"], entry["content"]))
    definitions = [
        {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
        for f in functions
    ]
    tools = {"tools": definitions} if definitions else {}
    return {"system": system, "messages": turns, "max_tokens": 100, **tools}


def _tool_use(call):
    function = call["function"]
    arguments = json.loads(function["arguments"])
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments}


DIALECTS = ("chat", "responses", "messages")
