"""Chats that pause for longer than their cache lives, and the simulator that bills their pings."""

import asyncio
import json
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from itertools import count

from aiohttp import web
from aiohttp.test_utils import TestServer

from warmprefix.simulator import SimulatedProvider, make_app
from warmprefix.simulator.models import published_model

BUDGET_USD = 5
LIFETIME_S = 3
# A ping then has a fifth of a second to spare, where a real one has twenty, and one that misses
# stops its account for an hour. So the simulator keeps a prompt longer, but not for a whole pause.
_KEPT_S, _PAUSE_S = 3.8, 4
# Dollars a million tokens. The budget lasts for hours on the first, and seconds on the second.
CHEAP, DEAR = "claude-sonnet-4-5", "claude-opus-4-1"
PRICES = {CHEAP: 0.1, DEAR: 50}
_WEIGHTS = {"input_tokens": 1, "cache_read_input_tokens": 0.1, "cache_creation_input_tokens": 1.25}
_CHATS, _TURNS = 8, 8
# By then every held prompt has had its last ping.
_LET_GO_S = 90


def today():
    return int(time.time() // 86_400)


class Bill:
    """Of the pings, as the upstream saw them."""

    def __init__(self):
        self.pings = self.reads = 0
        self.usd_by_day = Counter()

    @web.middleware
    async def count(self, request, handler):
        asked, response = await request.json(), await handler(request)
        if asked.get("max_tokens") == 0:
            usage = json.loads(response.body)["usage"]
            tokens = sum(usage[name] * weight for name, weight in _WEIGHTS.items())
            self.pings += 1
            self.reads += usage["cache_read_input_tokens"] > 0
            self.usd_by_day[today()] += tokens * PRICES[asked["model"]] / 1e6
        return response


@asynccontextmanager
async def billing_upstream():
    """Yields its base URL and its bill."""
    models = {name: replace(published_model(name), lifetime_s=_KEPT_S) for name in PRICES}
    app, bill = make_app(SimulatedProvider(models=models)), Bill()
    app.middlewares.append(bill.count)
    async with TestServer(app) as server:
        yield str(server.make_url("/v1")), bill


class Chats:
    def __init__(self, connect, traffic, proxy):
        self._connect, self._traffic, self._proxy = connect, traffic, proxy
        self._names = count()

    async def run(self, seconds, model=CHEAP, people=_CHATS):
        """Each is then left for good, with its prompt still held."""
        ends = time.monotonic() + seconds
        async with self._connect() as client:
            await asyncio.gather(*(self._person(client, model, ends) for _ in range(people)))

    async def spend_the_budget(self):
        """Returns whether it ran so low that a prompt was not held."""
        for _ in range(6):
            await self.run(_TURNS * LIFETIME_S, DEAR, 4 * _CHATS)
            if any(it.met_budget for it in self._proxy.logged):
                return True
        return False

    async def wait_until_let_go(self):
        with suppress(TimeoutError):
            async with asyncio.timeout(_LET_GO_S):
                while (await self._proxy.sample()).held_prompts:
                    await asyncio.sleep(1)

    async def _person(self, client, model, ends):
        while True:
            name = next(self._names)
            text = "".join(f"Line {number} of the file {name}.\n" for number in range(600))
            messages = [{"role": "user", "content": text}]
            for turn in range(_TURNS):
                if time.monotonic() >= ends:
                    return
                body = {"model": model, "max_tokens": 99, "messages": messages}
                body["cache_control"] = {"type": "ephemeral"}
                _, reply = await self._traffic.ask(client, "/warm/v1/messages", body, "chats")
                messages.append({"role": "assistant", "content": reply.get("content")})
                messages.append({"role": "user", "content": f"And point {turn}?"})
                await asyncio.sleep(_PAUSE_S)
