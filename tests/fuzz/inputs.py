"""Random JSON, and the ways in which it is spelled and broken."""

import copy
import json

TEXTS = (
    *("", " ", "\n", "\r\n", "\\", '"', "\\n", "\0", "é", "\u2028", "\U0001f600", "{", "}", "],["),
    *("system", "developer", "user", "assistant", "tool", "text", "input_text", "function"),
    *("tool_use", "tool_result", "thinking", "reasoning", "image", "function_call", "message"),
    *("ephemeral", "1h", "auto", '{"b":1.0,"a":[2]}', "2026-11-03T14:02:00Z", "x" * 300),
    *("gpt-5.6", "claude-sonnet-4-6", "gpt-" + "9" * 5000, "claude-opus-" + "4" * 5000),
)
KEYS = (
    *("role", "content", "type", "text", "name", "id", "function", "arguments", "input", "output"),
    *("model", "messages", "system", "instructions", "tools", "tool_calls", "tool_choice", "ttl"),
    *("parameters", "properties", "required", "enum", "description", "cache_control", "thinking"),
    *("stream", "stream_options", "include_usage", "metadata", "user_id", "user", "session_id"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "provider", "order"),
    *("previous_response_id", "conversation", "prompt", "response_format", "reasoning_content"),
    *("usage", "choices", "delta", "error", "index", "time", "status", "url", "headers", ""),
)
NUMBERS = (0, 1, -1, 200, 0.5, 1e308, 2**63, -(10**30), 10**400)
DEBRIS = (
    *(b'"', b"\\", b",", b"{", b"}", b"[", b"]", b":", b"\n", b"\r", b"\0", b"\xff", b"\xc3"),
    *(b"\xef\xbb\xbf", b"\\ud83d", b"\\u000a", b"NaN", b"1e999", b"9" * 5000, b"[" * 2000),
)


def value(rng, depth=3):
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return members(rng, depth - 1)
    return rng.choice((TEXTS, TEXTS, NUMBERS, (None, True, False))[kind])


def members(rng, depth=2):
    return {rng.choice(KEYS): value(rng, depth) for _ in range(rng.randrange(5))}


def places(node, path=()):
    """Every (container, key, path) under a value."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key, (*path, key)
        yield from places(node[key], (*path, key))


def mutated(rng, original):
    """A copy with a few values replaced, added, removed or swapped."""
    result = copy.deepcopy(original)
    for _ in range(rng.randint(1, 3)):
        if not (found := list(places(result))):
            break
        (node, key, _), (other, other_key, _) = rng.choices(found, k=2)
        new = copy.deepcopy(other[other_key]) if rng.random() < 0.25 else value(rng)
        match rng.randrange(4):
            case 0:
                del node[key]
            case 1:
                node[key] = new
            case 2 if isinstance(result, dict):
                result[rng.choice(KEYS)] = new
            case _ if isinstance(node, dict):
                node[rng.choice(KEYS)] = new
            case _:
                node.insert(key, new)
    return result


def spelled(rng, node):
    """As one of many serialisers would write it."""
    return json.dumps(
        node,
        ensure_ascii=rng.random() < 0.5,
        indent=rng.choice((None, None, 0, 2, "\t")),
        separators=rng.choice(((",", ":"), (", ", ": "), (" ,\r\n", "\t: "))),
    ).encode()


def damaged(rng, data):
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(data))
        # The inside of a string, and of a number, is where damage leaves the rest readable.
        if rng.random() < 0.5:
            at = data.find(rng.choice((b'"', b":")), at) + 1
        match rng.randrange(6):
            case 0:
                data = data[:at]
            case 1:
                data = data[:at] + data[at + rng.randint(1, 30) :]
            case 2:
                data = data[:at] + data[max(0, at - rng.randint(1, 80)) :]
            case _:
                data = data[:at] + rng.choice(DEBRIS) + data[at:]
    return data


def cut(rng, data):
    """The same text or bytes, in pieces."""
    cuts = sorted(rng.randint(0, len(data)) for _ in range(rng.randint(1, 20)))
    pieces = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [piece for piece in pieces if piece]
