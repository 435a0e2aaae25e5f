"""Interleaved conversations with two real engines, each of which caches only its last request."""

import json
import time
from dataclasses import dataclass

from tests.support.proxy import Proxy

SYSTEM = {"role": "system", "content": "You are the booking assistant of a regional railway."}
TOWNS = ("Leeds", "Whitby")
# Whose turn it is. In strict alternation, round robin would be right by luck.
ORDER = (0, 1, 1, 0, 0, 1, 0, 0, 1, 1, 0, 1)


@dataclass
class Turn:
    is_first: bool
    first_token_ms: float
    # The engine's own counts.
    prompt_tokens: int
    cached_tokens: int
    record: object


class Traveller:
    def __init__(self, town, stops):
        notes = " ".join(
            f"{town} trip {n} leaves at {6 + n}:{10 + 3 * n % 50}." for n in range(stops)
        )
        self._messages, self._next = [SYSTEM], f"{notes} Which is the first?"

    async def ask(self, proxy):
        self._messages.append({"role": "user", "content": self._next})
        body = {"model": "smollm2", "messages": self._messages, "stream": True}
        body["stream_options"] = {"include_usage": True}
        started, reply, waited_ms, timings = time.perf_counter(), "", None, None
        async with proxy.open(body | {"temperature": 0, "max_tokens": 4}) as response:
            assert response.status == 200, await response.text()
            async for line in response.content:
                if line.startswith(b"data: {"):
                    chunk = json.loads(line.removeprefix(b"data: "))
                    timings = chunk.get("timings", timings)
                    reply += "".join(c["delta"].get("content") or "" for c in chunk["choices"])
                    if reply and waited_ms is None:
                        waited_ms = (time.perf_counter() - started) * 1000
        record = await proxy.record(response.headers["x-warmprefix-request-id"])
        is_first, self._next = len(self._messages) == 2, "And the next?"
        self._messages.append({"role": "assistant", "content": reply})
        cached = timings["cache_n"]
        return Turn(is_first, waited_ms, cached + timings["prompt_n"], cached, record)


def proxy_for(engines, routing="prefix"):
    for engine in engines:
        engine.forget()
    urls = [engine.base_url for engine in engines]
    return Proxy(upstream=urls, profile="llamacpp", mode="repair", routing=routing)


async def later_turns(engines, routing, stops, order=ORDER):
    travellers = [Traveller(town, stops) for town in TOWNS]
    async with proxy_for(engines, routing) as proxy:
        turns = [await travellers[who].ask(proxy) for who in order]
    return [turn for turn in turns if not turn.is_first]


def cached_share(turns):
    return sum(turn.cached_tokens for turn in turns) / sum(turn.prompt_tokens for turn in turns)
