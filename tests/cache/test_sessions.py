"""Which requests share a conversation, and what affinity value goes upstream."""

import json

import pytest

from tests.support.offline import Offline
from tests.support.prompts import DIALECTS, RULES, chat, history, in_dialect, message, prose, tool
from warmprefix.providers.reply import Reply

SHORT = "You are terse."
DRIFTS = {
    "clock": lambda n: chat(f"It is 14:0{n}.\n{SHORT}", history(n)),
    "memory": lambda n: chat(SHORT, [message("user", f"Memory: fact {n}"), *history(n)]),
    "suffix": lambda n: chat(f"{SHORT}\n{prose(n, 30)}", history(n)),
    "window": lambda n: chat(SHORT, history(n)[-5:]),
    "window and clock": lambda n: chat(f"It is 14:0{n}.\n{SHORT}", history(n)[-5:]),
    "reminder": lambda n: chat(SHORT, [*history(n), message("system", f"Reminder {n}")]),
    "context on the newest turn": lambda n: chat(
        SHORT,
        [*history(n)[:-1], message("user", history(n)[-1]["content"] + f"<env>tab {n}</env>")],
    ),
    "tools": lambda n: chat(SHORT, history(n), tools=[tool(f"t{i}") for i in range(n)]),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("drift", DRIFTS)
async def test_a_conversation_keeps_one_session(drift, dialect):
    proxy = Offline(profile="openrouter")
    sent = [await proxy.send(in_dialect(dialect, DRIFTS[drift](n))) for n in range(1, 8)]
    assert len({each.headers["x-session-id"] for each in sent}) == 1
    assert len({each.record.conversation for each in sent}) == 1


async def test_a_window_of_one_exchange_is_followed_by_the_reply_that_was_seen():
    proxy, sessions = Offline(profile="openrouter"), set()
    for n in range(1, 6):
        reply = Reply(text=history(n + 1)[-2]["content"])
        sessions.add((await proxy.send(chat(SHORT, history(n)[-3:]), reply)).record.session)
    assert len(sessions) == 1


async def test_strangers_stay_apart_and_so_do_tenants():
    proxy = Offline(profile="openrouter")
    sent = [
        await proxy.send(chat(SHORT, history(1, "a"))),
        await proxy.send(chat(SHORT, history(1, "b"))),
        await proxy.send(chat(SHORT, history(2, "a")), key="another"),
    ]
    assert len({each.record.session for each in sent}) == 3
    assert sent[2].record.shared_tokens == 0


async def test_a_long_opening_shares_a_session_within_the_rate_but_not_on_a_router():
    async def sessions(count, model, after):
        proxy = Offline(profile="openrouter")
        bodies = (chat(RULES, history(1, n), model) for n in range(count))
        return {(await proxy.send(body, after=after)).record.session for body in bodies}

    assert len(await sessions(10, "openai/gpt-4.1", 10)) == 1
    assert 4 <= len(await sessions(100, "openai/gpt-4.1", 0.5)) <= 8
    assert len(await sessions(10, "openrouter/auto", 10)) == 10


CLAUDE_CODE = json.dumps({"device_id": "d" * 64, "session_id": "mine"})


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({"session_id": "mine"}, {}),
        ({"x-claude-code-session-id": "mine"}, {}),
        ({"x-client-request-id": "other"}, {"prompt_cache_key": "mine"}),
        ({"session-id": "other"}, {"prompt_cache_key": "mine"}),
        ({}, {"session_id": "mine", "prompt_cache_key": "other"}),
        ({}, {"metadata": {"user_id": CLAUDE_CODE}}),
    ],
)
async def test_the_injected_header_carries_the_clients_identifier(headers, fields):
    body = chat(SHORT, history(1), **fields)
    sent = await Offline(profile="openrouter").send(body, headers=headers)
    assert (sent.headers, sent.body) == ({"x-session-id": "mine"}, body)


async def test_the_clients_own_header_is_left_alone(start_proxy, upstream):
    proxy = await start_proxy(profile="openrouter", mode="repair")
    await proxy.ask(headers={"X-Session-Id": "mine"})
    _, record = await proxy.ask(chat(SHORT, history(1)))
    assert [r.headers.getall("x-session-id") for r in upstream.requests] == [
        ["mine"],
        [record.session],
    ]


@pytest.mark.parametrize("key", ["x" * 300, "line\r\nbreak: 1", "naïve"])
async def test_an_identifier_that_no_header_can_carry_goes_as_a_digest(key):
    body = chat(SHORT, history(1), prompt_cache_key=key)
    session = (await Offline(profile="openrouter").send(body)).headers["x-session-id"]
    assert session.replace("-", "").isalnum() and session.isascii() and len(session) <= 256


@pytest.mark.parametrize(
    ("profile", "header"), [("xai", "x-grok-conv-id"), ("fireworks", "x-session-affinity")]
)
async def test_other_providers_get_their_own_header(profile, header):
    sent = await Offline(profile=profile).send(chat(SHORT, history(1)))
    assert sent.headers == {header: sent.record.session}


async def test_the_cache_key_follows_the_prefix_and_goes_only_where_it_helps():
    proxy = Offline(profile="openai")
    sent = [await proxy.send(chat(RULES, history(1, name))) for name in "ab"]
    assert sent[0].body["prompt_cache_key"] == sent[1].body["prompt_cache_key"]
    for model in ("gpt-5.6", "unheard-of"):
        assert "prompt_cache_key" not in (await proxy.send(chat(RULES, history(1), model))).body
    assert (await proxy.send(chat(RULES, history(1), prompt_cache_key="k"))).record.edits == []


async def test_keys_too_long_for_the_provider_are_shortened_without_merging():
    proxy = Offline(profile="openai")
    bodies = [chat(SHORT, history(1), prompt_cache_key="d" * 70 + end) for end in "ab"]
    keys = {(await proxy.send(body)).body["prompt_cache_key"] for body in bodies}
    assert len(keys) == 2 and all(len(key) <= 64 for key in keys)


@pytest.mark.parametrize("was_seen", [True, False])
async def test_a_common_reply_does_not_join_strangers(was_seen):
    def body(topic, turns):
        pairs = ((message("user", f"{topic} {n}?"), message("assistant", "Yes")) for n in range(9))
        return chat(
            f"Help with {topic}.", [each for pair in pairs for each in pair][: 2 * turns - 1]
        )

    proxy, last = Offline(), {}
    for turns in (1, 2, 3):
        for topic in ("post", "zoo") if was_seen else ("zoo",):
            last[topic] = (await proxy.send(body(topic, turns), Reply(text="Yes"))).record
    # Its fourth request went around the proxy.
    record = (await proxy.send(body("post", 5))).record
    assert record.predecessor == (last["post"].id if was_seen else None)
    assert record.change is None
