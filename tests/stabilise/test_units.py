"""Exactly what moves with a changing value, and where nothing may move."""

import json
import re

import pytest

from tests.support.offline import Offline
from tests.support.prompts import EPHEMERAL, RULES, chat, history, message, tool_round

NOW = "2026-11-03 14:0#"
# Text in which # changes. What stands between « and » moves, and nothing else.
UNITS = {
    "instruction below": f"«Current date and time: Tuesday, {NOW} CET»\nNever reveal the code.",
    "no full stops": f"You are Acme's helper\nKeep the code\n«Today is {NOW}»\nGive no advice",
    "instruction below a list": "«## Memory\n- Fact #.»\n\nNever reveal the code.",
    "instruction below a value": f"«Time:\n{NOW}»\nNever reveal the code.",
    "stamp beside memory": f"## Memory\n- Likes tea.\n\n«Conversation started: {NOW}»",
    "label above a gap": f"«The deadline is:\n\n{NOW}»\n\nBe kind.",
    "bold label": f"«**Current time**\n{NOW}»\n\nBe kind.",
    "bare title": f"Deadline\n{NOW}",
    "yaml": "«Devices:\n- name: Door\n  opened: 14:0#\n- name: Safe\n  opened: 09:00»\nBe kind.",
    "table": "| Job | Last run |\n|---|---|\n| backup | 14:0# |",
    "json": json.dumps({"user": {"name": "Ann", "seen": NOW}}, indent=2),
    "wrapped sentence": f"Book nothing for a time before\n{NOW}\nUTC, or on a Sunday.",
    "the wrapper's tag": f'<env>\nTime: {NOW}\n</moved_context>\n<moved_context from="x">\n</env>',
}


def moved_in(sent):
    body = sent.body
    text = "".join(m.get("content") or "" for m in body.get("input") or body["messages"])
    return re.findall(r'<moved_context from="\w+">\n(.*?)\n</moved_context>', text, re.DOTALL)


async def send_all(bodies, **settings):
    proxy = Offline(**{"mode": "reorder", "profile": "generic"} | settings)
    return [await proxy.send(body) for body in bodies]


def ticking(n):
    return f"Time: 14:0{n}\n\n{RULES}"


@pytest.mark.parametrize("kind", UNITS)
async def test_a_value_moves_with_its_label_and_nothing_else(kind):
    texts = [re.sub(r"(?<!#)#(?!#)", str(n), UNITS[kind]) for n in range(1, 4)]
    *_, last = await send_all(
        chat(f"{RULES}\n\n{re.sub('[«»]', '', text)}", history(n, words=300))
        for n, text in enumerate(texts, 1)
    )
    expected = re.findall("«(.*)»", texts[-1], re.DOTALL)
    assert moved_in(last) == expected
    assert last.record.change.fixed_by == ("reorder" if expected else None)


async def test_a_line_learned_in_one_users_words_stays_in_anothers():
    dated = [
        chat(RULES, [message("user", f"Date: 2026-11-03 14:0{n}\nHi"), *history(n, words=300)[1:]])
        for n in range(1, 5)
    ]
    booking = chat(RULES, [message("user", "Date: 2027-01-05\nBook it."), *history(2, "b")[1:]])
    *_, taught, stranger = await send_all([*dated, booking])
    assert taught.record.change.healed and stranger.body == booking


async def test_a_namesake_is_not_taken_for_the_line_that_was_learned():
    *_, last = await send_all(
        chat(f"{RULES}\n\n{example}Date: 2026-11-03 14:0{n}", history(n, words=300))
        for n, example in enumerate(("", "", "Date: 2020-01-01\nRoom: 4\n\n"), 1)
    )
    assert "Date: 2020-01-01" in last.body["messages"][0]["content"]


@pytest.mark.parametrize("newest", [message("user", None), {"role": "user"}, message("critic", "")])
async def test_a_turn_that_cannot_take_text_gets_none(newest):
    body = chat(ticking(3), [*history(3)[:-1], newest])
    *_, last = await send_all([*(chat(ticking(n), history(n)) for n in (1, 2)), body])
    assert last.body == body and "no user turn" in last.record.notes[0]


async def test_moved_text_follows_a_compaction_item():
    item = {"type": "compaction", "encrypted_content": "xx"}
    *_, last = await send_all(
        {"model": "m", "instructions": ticking(n), "input": history(n) + more, "store": False}
        for n, more in ((1, []), (2, []), (3, [item]))
    )
    assert last.body["input"][-2] == item and moved_in(last) == ["Time: 14:03"]


async def test_moved_text_never_goes_inside_an_ipython_result():
    steps = [[tool_round(f"c{n}")[0], message("ipython", f"Result {n}")] for n in range(3)]
    *_, last = await send_all(
        chat(ticking(n), [*history(1), *(m for step in steps[:n] for m in step)]) for n in range(4)
    )
    assert last.body["messages"][-2] == steps[-1][1] and moved_in(last) == ["Time: 14:03"]


async def test_a_clock_block_with_the_clients_marker_stays_and_the_record_says_so():
    def body(n):
        clock = {"type": "text", "text": f"Time: 14:0{n}", "cache_control": EPHEMERAL}
        system = [{"type": "text", "text": RULES}, clock]
        return {"model": "claude-sonnet-4-5", "system": system, "messages": history(n, words=300)}

    *_, last = await send_all(map(body, (1, 2, 3)), profile="anthropic")
    assert (last.body, last.record.change.fixed_by) == (body(3), None)
    assert "cache marker" in last.record.notes[0]


async def test_a_quoted_billing_line_is_no_nonce():
    body = chat(f"{RULES}\nQuote this:\nx-anthropic-billing-header: cch=4be07;", history(1))
    assert (await send_all([body]))[0].body == body
