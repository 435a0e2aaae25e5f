"""What must hold for every edit, on generated conversations that drift in every way at once."""

import json
import random
import re
from collections import Counter

import pytest

from tests.support.offline import Offline
from tests.support.prompts import DIALECTS, chat, in_dialect, message, prose, tool, tool_round

WRAPPER = re.compile(r'<moved_context from="(\w+)">\n(.*?)\n</moved_context>', re.DOTALL)
MODELS = ("m", "mistral-large", "anthropic/claude-sonnet-4.6", "openai/gpt-5.6")
PIECES = (
    "Now: 2026-11-03 14:{n:02}",
    '## Memory\n- Fact {n}, naïve \\n "quoted" \U0001f600',
    "<env>\n  Request id: 9f86d0818{n}\n</env>",
    "# Current Cost\n$0.{n}",
    "```\n# not a heading\nstep: {n}\n```",
    "Effective date: 2026-03-01.",
    "Windows line\r",
    "<unclosed>\nText\u2028here.",
    "- alpha\n- beta\n- gamma",
    "## Rules\n" + prose("rules", 1200),
)


def conversation(seed):
    rng = random.Random(seed)
    pieces = [PIECES[-1], *rng.sample(PIECES[:-1], rng.randint(1, 6))]
    rng.shuffle(pieces)
    gap, model, has_memory = (
        rng.choice(["\n", "\n\n", "\n\n\n"]),
        rng.choice(MODELS),
        rng.random() < 0.4,
    )
    messages, tools = [], [tool(name, "x", "y") for name in "abc"]
    for n in range(7):
        if messages and rng.random() < 0.5:
            messages += tool_round(f"call{n}", '{"b":1,"a":2}', prose(n, 60))
        else:
            messages += [message("assistant", prose(-n, 150))] * bool(messages)
            messages.append(message("user", f"Question {n}?"))
        shown = [piece for piece in pieces if "Rules" in piece or rng.random() < 0.9]
        system = gap.join(shown).format(n=n)
        if rng.random() < 0.3:
            system = system.replace("- alpha\n- beta", "- beta\n- alpha")
        memory = [message("user", f"Relevant memory:\n- Item {n}")] * has_memory
        yield chat(system, [*memory, *messages], model, tools=rng.sample(tools, 3))


def entries(body):
    top = body.get("instructions") or body.get("system")
    return [message("system", top)] * bool(top) + (body.get("input") or body["messages"])


def texts(content):
    if isinstance(content, list):
        return [text for part in content for text in texts(part.get("text") or part.get("content"))]
    return [content] if content else []


def lines_by_origin(body):
    """Each line with the role that wrote it, and a check that moved text sits in a user turn."""
    found = Counter()
    for entry in entries(body):
        for text in texts(entry.get("content") or entry.get("output")):
            role = entry.get("role", "tool")
            for origin, moved in [*WRAPPER.findall(text), (role, WRAPPER.sub("", text))]:
                found.update((origin, line) for line in moved.split("\n") if line.strip())
            assert role == "user" or not WRAPPER.search(text)
    return found


def steps(body):
    """The conversation's shape: who speaks, and which call or result each entry is."""
    for entry in entries(body):
        blocks = entry["content"] if isinstance(entry.get("content"), list) else []
        kinds = [entry.get("type"), *(block["type"] for block in blocks[:1])]
        if entry.get("tool_calls") or {"function_call", "tool_use"} & {*kinds}:
            yield "call"
        elif entry.get("role") == "tool" or {"function_call_output", "tool_result"} & {*kinds}:
            yield "result"
        else:
            yield entry["role"]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("seed", range(40))
async def test_edits_keep_the_text_the_template_and_every_other_byte(seed, dialect):
    proxies = [Offline(mode="reorder", profile="openrouter") for _ in range(2)]
    spelling = {"ensure_ascii": seed % 2 == 0, "indent": (None, 1)[seed % 3 == 0]}
    envelope = ', "seed":123456789012345678901234567890 ,"top_p" : 0.10 }'
    edited = False
    for body in (in_dialect(dialect, each) for each in conversation(seed)):
        raw = (json.dumps(body, **spelling)[:-1] + envelope).encode()
        sent, twin = [await proxy.send(raw, dialect=dialect) for proxy in proxies]
        edited |= bool(sent.record.edits)
        assert sent.raw == twin.raw
        assert lines_by_origin(sent.body) == lines_by_origin(body)
        assert sent.raw.endswith(envelope.encode())
        for entry in entries(body):
            if entry.get("role") == "assistant" and isinstance(entry["content"], str):
                assert json.dumps(entry["content"], **spelling).encode() in sent.raw
        before, after = " ".join(steps(body)), " ".join(steps(sent.body))
        assert after.count("call result") == before.count("call")
        assert after.count("user user") <= before.count("user user")
        assert after.count("system") == 1 and after.startswith("system user")
        assert "mistral" not in body["model"] or after.count("result user") == before.count(
            "result user"
        )
        assert len(re.findall(rb"cache_control|prompt_cache_breakpoint", sent.raw)) <= 4
    assert edited
