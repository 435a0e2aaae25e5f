"""What the proxy's edits do to a simulated bill. In every test, a refused request is a failure."""

import json

import pytest

from tests.economics import traffic
from tests.economics.billing import (
    CLAUDE,
    MAIN_ROUTES,
    ROUTED_CLAUDE,
    ROUTES,
    Route,
    Run,
    against_observe,
    is_predicted,
    replay,
)
from tests.support.prompts import EPHEMERAL, RULES, chat, history, message, tool_round

on_every_route = pytest.mark.parametrize("route", ROUTES, ids=str)


def share_read(record):
    return record.cached_tokens / record.input_tokens


@pytest.mark.parametrize("route", MAIN_ROUTES, ids=str)
@pytest.mark.parametrize("kind", traffic.LITTLE_TO_GAIN)
async def test_repair_costs_at_most_two_percent_more(route, kind):
    assert await against_observe(route, "repair", traffic.LITTLE_TO_GAIN[kind]) <= 1.02


@pytest.mark.parametrize("interleaved", [False, True], ids=["in turn", "interleaved"])
@pytest.mark.parametrize(
    ("route", "pi", "cut"),
    [(ROUTED_CLAUDE, True, 0.85), (ROUTED_CLAUDE, False, 0.8), (CLAUDE, False, 0.8)],
    ids=["routed", "routed without pi", "direct without pi"],
)
async def test_repair_cuts_the_bill_of_real_conversations(route, pi, cut, interleaved):
    run = await replay(route, "repair", traffic.trajectories(interleaved=interleaved, pi=pi))
    # Unmarked, Claude bills every token in full.
    assert 1 - run.bill.units / run.bill.input_tokens >= cut
    assert sum(map(is_predicted, run.records)) >= 0.95 * len(run.records)


@on_every_route
@pytest.mark.parametrize("kind", [traffic.questions, traffic.changing_end])
async def test_a_stable_opening_comes_to_hit(route, kind):
    observed, repaired = [await replay(route, mode, kind(10)) for mode in ("observe", "repair")]
    assert observed.bill.cached_tokens == 0
    assert min(map(share_read, repaired.records[4:])) > 0.9
    assert all(map(is_predicted, repaired.records))


@on_every_route
async def test_a_jump_beyond_the_lookback_still_reads(route):
    *_, before, after = (await replay(route, "repair", traffic.long_jump())).records
    assert after.cached_tokens == before.input_tokens
    assert is_predicted(after)


@on_every_route
async def test_reorder_beats_observe_under_a_clock(route):
    assert await against_observe(route, "reorder", traffic.clock_on_top(16)) < 0.6


@on_every_route
@pytest.mark.parametrize("mode", ["observe", "repair", "reorder"])
async def test_predictions_follow_a_chat_across_a_long_pause(route, mode):
    turns = traffic.chats(1, 10, shared=True)
    turns[5] = (turns[5][0], traffic.LONG_PAUSE_S)
    run = await replay(route, mode, turns)
    assert run.records[5].cached_tokens == 0
    assert [n for n, record in enumerate(run.records) if not is_predicted(record)] == []


@pytest.mark.parametrize("mode", ["repair", "reorder"])
@pytest.mark.parametrize(
    "route",
    [
        *ROUTES,
        Route("openai", "chat", "gpt-4.1"),
        Route("openai", "responses", "gpt-5.5"),
        Route("mistral", "chat", "mistral-large-latest"),
        Route("openrouter", "chat", "mistralai/ministral-3"),
        Route("gemini", "chat", "gemini-2.5-pro"),
        Route("groq", "chat", "gpt-oss-120b"),
        Route("deepseek", "chat", "deepseek-chat"),
        Route("qwen", "chat", "qwen3-max"),
    ],
    ids=str,
)
async def test_a_streamed_tool_loop_under_a_clock_is_never_refused(route, mode):
    messages, bodies = [], []
    for turn in range(3):
        steps = [history(1, turn), tool_round(f"a{turn}"), tool_round(f"b{turn}", result="")]
        for step in steps:
            messages = messages + step
            system = f"{traffic.clock_line(len(bodies))}\n\n{RULES}"
            bodies.append(chat(system, messages, stream=True))
        messages = [*messages, message("assistant", "That is done.")]
    run = await replay(route, mode, traffic.steady(bodies))
    assert sum(record.input_tokens for record in run.records) == run.bill.input_tokens


@pytest.mark.parametrize("mode", ["repair", "reorder"])
@pytest.mark.parametrize("ttl", ["5m", "1h"])
@pytest.mark.parametrize("count", [1, 4])
async def test_a_clients_own_markers_are_never_made_invalid(mode, ttl, count):
    run = Run(CLAUDE, mode)
    for turn in range(6):
        texts = [f"{traffic.clock_line(turn)}\n\n{RULES}", "Two.", "Three.", "Four."][:count]
        marker = {"cache_control": EPHEMERAL | {"ttl": ttl}}
        system = [{"type": "text", "text": text, **marker} for text in texts]
        await run.send(CLAUDE.body(chat(system, history(turn + 1))))
    assert (run.bill.requests, run.bill.refused) == (6, 0)


@pytest.mark.parametrize("mode", ["repair", "reorder"])
@pytest.mark.parametrize("loses_state", [False, True], ids=["state kept", "state lost"])
@pytest.mark.parametrize(
    "route",
    [CLAUDE.on("claude-fable-5-1"), ROUTED_CLAUDE.on("anthropic/claude-fable-5.1")],
    ids=str,
)
async def test_bound_thinking_is_never_refused(route, loses_state, mode):
    """Each conversation has its own clock and case, so there is every reason to edit."""
    run = Run(route, mode)
    for number in range(6):
        system = f"{traffic.clock_line(number)}\n\n{RULES}\n\n## Case\nNumber {number}."
        if number >= 3:
            system = system.partition("\n\n")[2]
        messages = []
        for turn in range(5):
            if loses_state and number in (2, 5) and turn == 2:
                restarted = Run(route, mode).proxy
                restarted.now, run.proxy = run.proxy.now, restarted
            messages += history(1, f"{number} {turn}")
            said = json.loads((await run.send(route.body(chat(system, messages)))).body)
            if route.dialect == "chat":
                messages.append(said["choices"][0]["message"])
            else:
                messages.append(message("assistant", said["content"]))
        assert share_read(run.records[-1]) > 0.9
