"""Conversations that a release began go on under today's code."""

import json

import pytest

from tests.compatibility.traffic import CONVERSATIONS, LEAPS, STORED_TURNS, chat, rules, with_tools

NEXT = STORED_TURNS + 1
# One step of OpenAI's cache: a better estimate of tokens is no change of format.
SLACK_TOKENS = 128


@pytest.mark.parametrize("name", CONVERSATIONS)
async def test_the_next_turn_is_recognised(stored, name):
    async with stored.open() as proxy:
        record = await proxy.say(name, CONVERSATIONS[name].body(NEXT))
    before = stored.latest[name]
    assert (record.status, record.predecessor) == (200, before["id"])
    for field in ("tenant", "app", "conversation", "session", "trial", "arm", "edits"):
        assert getattr(record, field) == before[field], field
    assert record.change is None or (name, record.change.cause) == ("clock", "clock")
    assert stored.predicted[name] > 1024
    assert record.predicted_cached_tokens == pytest.approx(stored.predicted[name], abs=SLACK_TOKENS)


@pytest.mark.parametrize(("name", "holdout"), [("held out", 1e-9), ("chat", 1)])
async def test_a_conversation_keeps_its_arm_whatever_the_share(stored, name, holdout):
    async with stored.open(holdout=holdout) as proxy:
        record = await proxy.say(name, CONVERSATIONS[name].body(NEXT))
    assert record.arm == stored.latest[name]["arm"]


async def test_moved_text_stays_moved_and_a_new_conversation_starts_so(stored):
    following = CONVERSATIONS["clock"].body(NEXT)
    system = CONVERSATIONS["clock"].body(STORED_TURNS)["messages"][0]
    opening = following | {"messages": [system, {"role": "user", "content": "Any rooms?"}]}
    async with stored.open() as proxy:
        new = await proxy.say("clock", opening)
    async with stored.open() as again:
        assert (await again.say("clock", following)).change.healed
    assert new.conversation != stored.latest["clock"]["conversation"]
    for sent in (*proxy.received, *again.received):
        assert "Current time" not in json.dumps(sent["messages"][:-1])
        assert "Current time: 2027-01-15 08:0" in json.dumps(sent["messages"][-1])


async def test_tools_go_back_into_their_stored_order(stored):
    async with stored.open() as proxy:
        record = await proxy.say("tools", with_tools(NEXT, ("weather", "trains")))
    assert (record.change.cause, record.change.healed) == ("tool_order", True)
    assert proxy.received[0]["tools"] == with_tools(NEXT)["tools"]


async def test_a_marker_stands_where_the_stored_write_ends(stored):
    async with stored.open() as proxy:
        await proxy.say("claude", CONVERSATIONS["claude"].body(NEXT))
    marked = ["cache_control" in json.dumps(it) for it in proxy.received[0]["messages"]]
    assert marked[-3:] == [True, False, True]


async def test_a_changed_line_is_found_against_the_stored_snapshot(stored):
    lines = rules("post").split("\n")
    lines[6] = "Parcels are weighed first."
    async with stored.open() as proxy:
        record = await proxy.say("chat", chat("post", NEXT, "\n".join(lines)))
    change = record.change
    assert record.predecessor == stored.latest["chat"]["id"]
    assert (change.cause, change.where, change.line) == ("section_changed", "messages[0]", 7)
    assert "Rules" in change.section


async def test_a_stored_reply_is_replayed(stored):
    async with stored.open() as proxy:
        record, reply = await proxy.repeat()
    first = stored.answers["requests"]["items"][1]
    assert (record.replayed, reply, proxy.received) == (True, stored.reply, [])
    assert (record.model, record.finish_reason) == (first["model"], first["finish_reason"])
    assert record.replay_saved_usd == pytest.approx(first["cost_usd"])


@pytest.mark.parametrize("name", LEAPS)
async def test_a_conversation_is_found_by_its_opening_or_its_last_response(stored, name):
    async with stored.open() as proxy:
        record = await proxy.say(name, LEAPS[name])
    before = stored.latest[name]
    assert (record.conversation, record.predecessor) == (before["conversation"], before["id"])
