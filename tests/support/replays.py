"""Measures diagnosis and reordering on the recorded conversations."""

import random
from collections import Counter
from datetime import datetime, timedelta

from tests.support import recordings
from tests.support.faults import FAULTS, with_system
from tests.support.offline import Offline
from tests.support.prompts import message

# Later turns of the longest conversations cost much time and show nothing new.
MAX_FAULT_TURN = 40


async def name_faults(seed):
    """Each fault once in each conversation, as (kind, expected, named)."""
    rng, results = random.Random(seed), []
    for trajectory in recordings.load("trajectories"):
        bodies = [body for body, _, _ in recordings.requests_of(trajectory)][:MAX_FAULT_TURN]
        for kind, inject in FAULTS.items():
            turn = rng.randrange(min(2, len(bodies) - 1), len(bodies))
            before, after = with_system(bodies[turn - 1]), with_system(bodies[turn])
            if expected := inject(before, after, rng):
                proxy = Offline(mode="observe")
                if turn > 1 and kind.startswith(("history", "compaction")):
                    await proxy.send(with_system(bodies[turn - 2]))
                await proxy.send(before)
                change = (await proxy.send(after)).record.change
                results.append((kind, expected, change and (change.cause, change.where)))
    return results


def with_clock(body, second):
    moment = datetime(2026, 11, 3, 14) + timedelta(seconds=second)
    clock, (first, *rest) = f"Current time: {moment:%Y-%m-%d %H:%M:%S}", body["messages"]
    if first["role"] == "system" and isinstance(first["content"], str):
        return body | {"messages": [message("system", f"{clock}\n{first['content']}"), *rest]}
    return body | {"messages": [message("system", clock), first, *rest]}


async def shared_by_family(mode, clock):
    """The weight that requests share with earlier ones, as the estimate of its tokens."""
    proxy, shared = Offline(mode=mode, profile="llamacpp"), Counter()
    pairs = recordings.interleaved(recordings.load("trajectories"), "m")
    for second, (trajectory, body) in enumerate(pairs):
        sent = await proxy.send(
            with_clock(body, second) if clock else body, dialect="chat", after=1
        )
        shared[recordings.family(trajectory)] += sent.record.shared_tokens
    return shared
