"""Why less was read than could have been, and the checks that run before a request is sent."""

import pytest

from tests.support.layouts import mantle
from tests.support.offline import Offline
from tests.support.prompts import EPHEMERAL, RULES, chat, history, message, tool
from warmprefix.providers.reply import Reply


def read(cached, total=2100, **fields):
    return Reply(input_tokens=total, cached_tokens=cached, **fields)


def claude(turns, **fields):
    return chat(RULES, history(turns, words=2), "anthropic/claude-sonnet-4.6", **fields)


GPT = [chat(RULES, history(n), "openai/gpt-4.1") for n in (1, 2)]
TICKING = [chat(f"Now: 14:0{n}\n{RULES}", history(n), "openai/gpt-4.1") for n in (1, 2)]
MARKED = {"cache_control": EPHEMERAL}


@pytest.mark.parametrize(
    ("expected", "bodies", "reply", "after"),
    [
        (None, GPT, read(1920), 5),
        (None, GPT, read(None), 5),
        ("cold", [GPT[0], chat("Other.", history(1, "b"))], read(0), 5),
        ("too_short", [chat("Hi.", history(n)) for n in (1, 2)], read(0, 200), 5),
        ("prompt_changed", TICKING, read(0), 5),
        ("expired", GPT, read(0), 4000),
        ("unmarked", [claude(1), claude(2)], read(0), 5),
        ("lookback", [claude(1, **MARKED), claude(14, **MARKED)], read(0), 5),
        ("provider_switched", GPT, read(0, served_by="Azure"), 5),
        ("unexplained", GPT, read(0, served_by="openai"), 5),
    ],
)
async def test_a_shortfall_is_told_from_the_others(expected, bodies, reply, after):
    proxy = Offline(mode="observe", profile="openrouter")
    await proxy.send(bodies[0], read(0, 2000, served_by="OpenAI"))
    assert (await proxy.send(bodies[1], reply, after=after)).record.shortfall == expected


async def test_a_parallel_cold_start():
    proxy = Offline()
    await proxy.start(chat(RULES, history(1, "a")))
    assert (
        await proxy.send(chat(RULES, history(1, "b")), read(0), after=0)
    ).record.shortfall == "concurrent"


async def test_the_proxys_own_edit_is_blamed_on_the_proxy():
    rules = [{"line": "^Now", "tier": "clock"}]
    before = Offline(mode="observe", sections=rules)
    await before.send(chat(f"Now: 1\n{RULES}", history(1)), read(0, 2000))
    after = Offline(before.state, mode="reorder", sections=rules)
    record = (await after.send(chat(f"Now: 1\n{RULES}", history(2)), read(0))).record
    assert (record.change, record.shortfall) == (None, "proxy_edit")


async def test_provider_order_is_warned_of_once():
    proxy = Offline(profile="openrouter")
    sent = [await proxy.send(body | {"provider": {"order": ["azure"]}}) for body in GPT]
    assert ["provider.order" in "".join(each.record.notes) for each in sent] == [True, False]


@pytest.mark.parametrize("headers", [{}, {"x-session-id": "one"}])
async def test_side_calls_branches_and_regenerations_are_no_change(headers):
    def main(messages):
        return chat(RULES, messages, tools=[tool("read")])

    proxy = Offline(mode="observe")
    title = chat("Write a title.", [*history(3)[:4], message("user", "Title?")])
    branch = main([*history(2)[:2], message("user", "No, the other one.")])
    for body in (
        *map(main, map(history, (1, 2))),
        title,
        main(history(3)),
        branch,
        main(history(4)),
        main(history(2)),
        main(history(1, "new")),
    ):
        assert (await proxy.send(body, headers=headers)).record.change is None


async def test_a_section_ahead_of_a_more_stable_one_is_reported_on_the_first_request():
    good = mantle(0, history(1))
    bad = [message("system", "Current date and time: 14:02\n" + good[0]["content"]), good[1]]
    record = (await Offline(preset="mantle").send({"model": "m", "messages": good})).record
    assert (record.change, record.misplaced) == (None, [])
    record = (await Offline(preset="mantle").send({"model": "m", "messages": bad})).record
    [found] = record.misplaced
    assert (found.where, found.line, found.tier, found.ahead_of) == (
        "messages[0]",
        1,
        "clock",
        "Rules",
    )
    assert (record.change.cause, record.change.fixed_by) == ("clock", "reorder")


async def test_reject_answers_400_with_the_cause_and_place_unless_it_is_allowed(
    start_proxy, upstream
):
    proxy = await start_proxy(on_change="reject", allow_changes=["model_changed"])
    await proxy.ask(TICKING[0])
    for _ in range(2):
        answer, record = await proxy.ask(TICKING[1])
        assert (answer.status, record.status, record.change.cause) == (400, 400, "clock")
        assert "clock at messages[0], line 1" in answer.json["error"]["message"]
    assert len(upstream.requests) == 1
    switched = chat(TICKING[0]["messages"][0]["content"], history(2), "another")
    answer, record = await proxy.ask(switched)
    assert (answer.status, record.change.cause) == (200, "model_changed")
