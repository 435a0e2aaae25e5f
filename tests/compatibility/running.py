"""The whole proxy on a fixed secret and clock, in front of the simulated provider."""

import asyncio
import json
import os
import re
from contextlib import AsyncExitStack
from unittest.mock import patch

import aiohttp
from aiohttp.test_utils import TestServer

from tests.compatibility.traffic import CONVERSATIONS, REPEATED
from tests.support.proxy import PATIENCE_S, until
from warmprefix.cli.service import Service
from warmprefix.settings import Settings
from warmprefix.simulator import SimulatedProvider, make_app

START = 1_800_000_000.0
# A stored reply's key holds the upstream's URL, which therefore cannot have a free port in it.
# The simulator is reached as the outbound proxy for this name.
UPSTREAM = "http://provider.invalid/v1"
SETTINGS = {
    "upstream": UPSTREAM,
    "profile": "openai",
    "upstreams": {"claude": {"url": UPSTREAM, "profile": "anthropic"}},
    "secret": "made up",
    "holdout": 0.1,
    "response_cache": 3600,
    "port": 0,
    "admin_port": 0,
    "limits": {"redis_deadline_s": PATIENCE_S},
}


class Running:
    """An async context manager. Keywords are settings, and must name a folder or a Redis."""

    def __init__(self, now=START, **settings):
        self.now, self._settings = now, Settings(**SETTINGS | settings)
        self._records = []
        # The bodies that reached the provider.
        self.received = []

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            app = make_app(SimulatedProvider(reply=self._answer), clock=lambda: self.now)
            provider = await stack.enter_async_context(TestServer(app))
            variables = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
            variables["HTTP_PROXY"] = f"http://127.0.0.1:{provider.port}"
            stack.enter_context(patch.dict(os.environ, variables, clear=True))
            self._service = await stack.enter_async_context(
                Service(self._settings, emit=self._records.append, clock=lambda: self.now)
            )
            self._client = await stack.enter_async_context(
                aiohttp.ClientSession(raise_for_status=True)
            )
            self._admin = f"http://127.0.0.1:{self._service.admin_port}"
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._running.aclose()

    def _answer(self, body):
        self.received.append(body)
        return "Yes"

    async def has_its_state(self):
        """Serving starts whether or not the file has been read, or Redis has answered."""
        sign = "degraded 0" if self._settings.redis else "state_bytes [1-9]"
        async with asyncio.timeout(PATIENCE_S):
            while True:
                async with self._client.get(f"{self._admin}/metrics") as reply:
                    if re.search(f"^warmprefix_{sign}", await reply.text(), re.MULTILINE):
                        return
                await asyncio.sleep(0.01)

    async def say(self, name, body):
        """Send a request of this conversation, and return its record."""
        conversation = CONVERSATIONS[name]
        headers = conversation.headers | {"cache-control": "no-store"}
        return (await self._send(conversation.path, body, headers))[0]

    async def repeat(self):
        """Send the request whose reply is stored, and return its record and the reply."""
        return await self._send("/v1/chat/completions", REPEATED, {})

    async def _send(self, path, body, headers):
        self.now += 5
        count = len(self._records)
        # Every header counts in a stored reply's key, so none is left to the client library.
        async with self._client.post(
            f"http://127.0.0.1:{self._service.port}{path}",
            data=json.dumps(body).encode(),
            headers=headers | {"authorization": "Bearer k", "content-type": "application/json"},
            skip_auto_headers=("Accept", "Accept-Encoding"),
            # The simulator keeps no responses, so it refuses to continue one.
            raise_for_status="previous_response_id" not in body,
        ) as reply:
            text = await reply.text()
        await until(lambda: len(self._records) > count)
        return self._records[count], text

    async def post_outcome(self, **outcome):
        async with self._client.post(f"{self._admin}/api/outcomes", json=outcome):
            pass

    async def get(self, path, **query):
        await self._service.ledger.flush()
        url = f"{self._admin}/api/{path}"
        async with self._client.get(url, params={"since": "all"} | query) as reply:
            return await reply.json()
