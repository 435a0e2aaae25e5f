"""Traffic with pauses, and its bill under each choice of cache lifetime."""

import random

import msgspec

from tests.economics.billing import ROUTED_CLAUDE, Run
from tests.economics.traffic import system_of, with_valid_results
from tests.support import recordings
from tests.support.prompts import EPHEMERAL, chat, history


def in_time_order(timed):
    """From (time, body) to (body, seconds since the request before)."""
    timed = sorted(timed, key=lambda pair: pair[0])
    times = [timed[0][0], *(time for time, _ in timed)]
    return [(body, time - before) for (time, body), before in zip(timed, times, strict=False)]


def seeded(seed, pause_s=(300, 2400), *, count=100, shared=False, first=0):
    """One application's conversations of 6 to 14 turns, one starting about every half hour."""
    rng, timed, start = random.Random(seed), [], 0
    for number in range(first, first + count):
        time = start = start + rng.expovariate(1 / 1800)
        system = f"You are the help desk.\n{system_of(number, shared)}"
        for turn in range(rng.randint(6, 14)):
            timed.append((time, chat(system, history(turn + 1, number))))
            time += rng.uniform(*pause_s)
    return in_time_order(timed)


def recorded():
    """The `pi` conversations, with their real pauses."""
    timed = []
    for trajectory in recordings.load("trajectories"):
        if recordings.family(trajectory) == "pi":
            valid = trajectory | {"messages": with_valid_results(trajectory["messages"])}
            requests = recordings.requests_of(valid)
            time = 0
            for body, usage, _ in requests:
                # A request that failed has no usage, and so no time of its own.
                timed.append((time := (usage or {}).get("time", time + 1), body))
    return in_time_order(timed)


async def chosen(traffic, route=ROUTED_CLAUDE, **settings):
    run = Run(route, "repair", **settings)
    for body, after in traffic:
        await run.send(route.body(body), after)
    return run


def always(ttl, traffic, route=ROUTED_CLAUDE):
    """The bill of a client that marks its system text and its end, with no proxy."""
    run, now, marker = Run(route, "observe"), 0, EPHEMERAL | {"ttl": ttl}
    for body, after in traffic:
        first, *rest = body["messages"]
        if first["role"] == "system":
            part = {"type": "text", "text": first["content"], "cache_control": marker}
            body = body | {"messages": [first | {"content": [part]}, *rest]}
        body = route.body(body) | {"cache_control": marker}
        answer = run.provider.handle(
            route.dialect, msgspec.json.encode(body), {}, now := now + after
        )
        assert answer.status == 200
    return run.bill.units
