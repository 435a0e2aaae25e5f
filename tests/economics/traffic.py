"""Kinds of traffic. Each is a list of (chat body, seconds since the request before)."""

from datetime import datetime, timedelta
from itertools import chain

from tests.support import recordings
from tests.support.prompts import RULES, chat, history, message, prose, tool_round

GAP_S = 5
# Longer than the default lifetime of any breakpoint cache.
LONG_PAUSE_S = 2 * 3600


def steady(bodies, gap_s=GAP_S):
    return [(body, gap_s) for body in bodies]


def system_of(name, shared):
    return RULES if shared else prose(f"system {name}", 1500)


def one_offs(count):
    return steady(chat(system_of(n, False), history(1, n)) for n in range(count))


def documents(count):
    """A short shared instruction, and a long text that is never seen again."""
    texts = (prose(f"document {n}", 1500) for n in range(count))
    return steady(chat("Summarise the text.", [message("user", text)]) for text in texts)


def chats(count, turns=2, *, shared, interleaved=False, gap_s=GAP_S):
    runs = [
        [chat(system_of(n, shared), history(turn + 1, n)) for turn in range(turns)]
        for n in range(count)
    ]
    return steady(chain(*(zip(*runs, strict=True) if interleaved else runs)), gap_s)


def questions(count, gap_s=GAP_S):
    return steady((chat(RULES, history(1, n)) for n in range(count)), gap_s)


def changing_end(count):
    systems = (f"{RULES}\n\n## Case\n{prose(f'case {n}', 60)}" for n in range(count))
    return steady(chat(system, history(1, n)) for n, system in enumerate(systems))


def long_jump(rounds=25):
    """Four ordinary turns, and then one that adds two blocks for each round."""
    turns = [history(turn + 1, words=300) for turn in range(4)]
    jump = chain(*(tool_round(f"call{n}") for n in range(rounds)))
    return steady(chat(RULES, messages) for messages in [*turns, [*turns[-1], *jump]])


def clock_line(index):
    moment = datetime(2026, 11, 3, 14) + timedelta(seconds=61 * index)
    return f"Current date and time: {moment:%Y-%m-%d %H:%M:%S}"


def clock_on_top(turns):
    return steady(chat(f"{clock_line(n)}\n\n{RULES}", history(n + 1)) for n in range(turns))


def trajectories(*, interleaved, pi):
    """The recorded conversations, each getting a turn about every five seconds to a minute."""
    chosen = [
        trajectory | {"messages": with_valid_results(trajectory["messages"])}
        for trajectory in recordings.load("trajectories")
        if pi or recordings.family(trajectory) != "pi"
    ]
    if interleaved:
        return steady((body for _, body in recordings.interleaved(chosen)), gap_s=1)
    return steady(body for t in chosen for body, _, _ in recordings.requests_of(t))


def with_valid_results(messages):
    """A few recorded results answer the user's own tools, which no provider would accept."""
    calls = {call["id"] for entry in messages for call in entry.get("tool_calls") or ()}
    return [
        message("user", entry["content"])
        if entry["role"] == "tool" and entry["tool_call_id"] not in calls
        else entry
        for entry in messages
    ]


def _little_to_gain():
    for count in (1, 3, 30):
        yield f"one-off prompts, {count}", one_offs(count)
        yield f"one-off documents, {count}", documents(count)
        for shared, system in ((True, "shared"), (False, "unique")):
            name = f"two-turn chats, {system} system, {count}"
            yield name, chats(count, shared=shared)
            if count > 1:
                yield f"{name} interleaved", chats(count, shared=shared, interleaved=True)
    for turns in (2, 12):
        yield f"long pauses, {turns} turns", chats(1, turns, shared=True, gap_s=LONG_PAUSE_S)
    yield "long pauses, 12 questions", questions(12, LONG_PAUSE_S)
    yield "ten-minute pauses, 12 turns", chats(1, 12, shared=True, gap_s=600)


# Where a marker is more likely to raise the bill than to cut it.
LITTLE_TO_GAIN = dict(_little_to_gain())
