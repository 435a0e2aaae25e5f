"""Where `reorder` has little to gain, it must not raise the simulated bill by much."""

import pytest

from tests.economics.billing import CLAUDE, GPT, Route, against_observe
from tests.economics.traffic import clock_line, steady
from tests.support.prompts import RULES, chat, history, message, prose

SHORT = prose("short", 100)


def timed(n, system, messages):
    return chat(f"{clock_line(n)}\n\n{system}", messages)


def dated(day, messages):
    return chat(f"Intro\n<env>\n{SHORT}\nToday's date: 2026-11-0{day}\n</env>\n{RULES}", messages)


# Each with its limit. The first marker is a bet, and two are lost before a tenant's chats are known
# to end early.
TRAFFIC = {
    "documents": (
        steady(timed(n, SHORT, [message("user", prose(n, 2000))]) for n in range(12)),
        1.03,
    ),
    "window": (steady(timed(n, SHORT, history(n + 6, "", 400)[-9:]) for n in range(12)), 1.03),
    "pauses": (steady((timed(n, RULES, history(n + 1)) for n in range(8)), 600), 1.02),
    "two-turn chats": (
        steady(timed(n, prose(a, 1500), history(n, a)) for a in range(8) for n in (1, 2)),
        1.05,
    ),
    "midnight": (
        steady(dated(1 + (a + n > 5), history(n, a, 30)) for a in (0, 6, 7) for n in range(1, 11)),
        1.02,
    ),
}


@pytest.mark.parametrize("route", [CLAUDE, GPT, Route("openai", "chat", "gpt-4.1")], ids=str)
@pytest.mark.parametrize("kind", TRAFFIC)
async def test_reorder_costs_little_more(route, kind):
    traffic, limit = TRAFFIC[kind]
    assert await against_observe(route, "reorder", traffic) <= limit
