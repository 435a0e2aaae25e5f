"""The simulator refuses what real providers refuse."""

import json

import pytest

from tests.simulator.client import BREAKPOINT, HOUR, Client, claude, marked
from tests.support.prompts import EPHEMERAL, RULES, chat, history, in_dialect, message, tool_round
from warmprefix.simulator import SimulatedProvider

ASK = history(1)
CALL, RESULT = tool_round("c1")
FOUR = [part for text in "abcd" for part in marked(text)]
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s", "cache_control": EPHEMERAL}
WITH_BREAKPOINT = [{"type": "text", "text": RULES, **BREAKPOINT}]
TEXT_FIRST = claude([*ASK, CALL, RESULT])
TEXT_FIRST["messages"][-1]["content"].insert(0, {"type": "text", "text": "Note."})
ROUTED = "anthropic/claude-sonnet-4.6"

REFUSED = [
    ("found 5", claude(ASK, FOUR + marked("e"))),
    ("found 5", claude(ASK, FOUR, cache_control=EPHEMERAL)),
    ("found 5", chat(FOUR + WITH_BREAKPOINT, ASK, ROUTED)),
    ("must not follow", claude(ASK, marked("a") + marked("b", HOUR))),
    ("must not follow", claude(ASK, marked("a"), cache_control=HOUR)),
    ("clashes", claude([message("user", marked("a", HOUR))], cache_control=EPHEMERAL)),
    ("ttl 5m or 1h", claude(ASK, marked("a", EPHEMERAL | {"ttl": "2h"}))),
    ("empty text", claude([message("user", marked(""))])),
    ("empty text", chat(RULES, [*ASK, CALL, RESULT | {"content": marked("")}], ROUTED)),
    ("thinking block", claude([*ASK, message("assistant", [THOUGHT]), *ASK])),
    ("not supported", chat(WITH_BREAKPOINT, ASK, "gpt-4.1")),
    ("not supported", chat(marked(RULES), ASK, "gpt-5.6")),
    ("not supported", claude(ASK, WITH_BREAKPOINT)),
    ("not supported", {"model": ROUTED, "input": [message("user", marked("a"))]}),
    ("stateless", {"model": ROUTED, "input": "Hi", "store": True}),
    ("argument: session_id", chat(RULES, ASK, session_id="s")),
    ("argument: prompt_cache_key", claude(ASK, prompt_cache_key="k")),
    ("argument: prompt_cache_key", chat(RULES, ASK, "gemini-3-pro", prompt_cache_key="k")),
    ("at most 64", chat(RULES, ASK, prompt_cache_key="k" * 65)),
    ("only when stream", chat(RULES, ASK, stream_options={"include_usage": True})),
    ("ahead of anything", chat(RULES, [*ASK, CALL, *ASK, RESULT])),
    ("ahead of anything", in_dialect("responses", chat(RULES, [*ASK, CALL, *ASK, RESULT]))),
    ("ahead of anything", TEXT_FIRST),
    ("follow its call", chat(RULES, [*ASK, RESULT])),
    ("has no result", chat(RULES, [*ASK, CALL])),
    ("after role 'user'", chat(RULES, ASK + ASK, "mistral-large")),
    ("after role 'tool'", chat(RULES, [*ASK, CALL, RESULT, *ASK], "ministral-3")),
    ("role 'system'", chat(RULES, [*ASK, message("system", "Late.")], "mistral-large")),
    ("system message", claude([*ASK, message("system", "Late.")])),
    ("messages.1 is malformed", chat(RULES, [message("user", 7)])),
    ("messages.1 is malformed", chat(RULES, [None])),
    ("tools", chat(RULES, ASK, tools=[1])),
    ("at least one", {"model": "m", "messages": []}),
]
ACCEPTED = [
    claude(ASK, FOUR),
    claude(ASK, marked("a", HOUR), cache_control=EPHEMERAL),
    claude([*ASK, message("system", "Late.")], model="claude-opus-5"),
    chat(RULES, ASK, prompt_cache_key="k" * 64),
    chat(RULES, [*ASK, CALL, RESULT, *ASK]),
    chat(marked(RULES), ASK, "openai/gpt-4.1", session_id="s"),
    chat(RULES, ASK, "deepseek-chat", unheard_of=1),
]


@pytest.mark.parametrize(("reason", "body"), REFUSED, ids=[reason for reason, _ in REFUSED])
def test_refused(reason, body):
    client = Client()
    answer = client.send(body)
    assert answer.status == 400
    assert reason in json.loads(answer.body)["error"]["message"]
    assert (client.provider.bill.refused, client.provider.bill.units) == (1, 0)


@pytest.mark.parametrize("body", ACCEPTED)
def test_accepted(body):
    assert Client().send(body).status == 200


def test_other_statuses():
    client = Client(keys={"one"}, other_models=None)
    assert client.send(chat(RULES, ASK), key="two").status == 401
    assert client.send(chat(RULES, ASK, "unheard-of")).status == 404
    assert client.send(chat(RULES, ASK, "mistral-large", user="u")).status == 422
    assert SimulatedProvider().handle("/v1/completions", b"{}", {}, 0).status == 404


@pytest.mark.parametrize("body", [b"", b"[]", b"{}", b'{"model": "\xff"}', b'{"a":' * 99_999])
def test_bytes_that_are_no_request(body):
    assert SimulatedProvider().handle("chat", body, {}, 0).status == 400


def test_thinking_is_bound_to_its_prefix_but_not_to_markers():
    client, model = Client(), "claude-fable-5-1"
    said = json.loads(client.send(claude(ASK, model=model)).body)["content"]
    turns = [*ASK, message("assistant", said), message("user", "Go on.")]
    assert client.send(claude(turns, marked(RULES), model)).status == 200
    assert b"invalid signature" in client.send(claude(turns, RULES + "!", model)).body
    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert client.send(claude(turns, RULES + "!", model, thinking=dropping)).status == 200
