import asyncio
import json
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from warmprefix.cli import main
from warmprefix.simulator import SimulatedProvider, make_app


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def complaints(self):
        return [line for line in self.err.splitlines() if line.startswith("warmprefix: ")]


@pytest.fixture
def probe(capsys, monkeypatch):
    """Runs the real command in a thread, while this loop serves its requests."""

    def run():
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0

    async def probe(name, url, *flags, model="local"):
        arguments = ["probe", name, "--base-url", url, "--model", model, *map(str, flags)]
        monkeypatch.setattr(sys, "argv", ["warmprefix", *arguments])
        return Result(await asyncio.to_thread(run), *capsys.readouterr())

    # It would leave the log writing to this test's captured streams.
    monkeypatch.setattr("warmprefix.cli.probe.command.configure_logging", lambda: None)
    return probe


@pytest.fixture
async def simulate():
    """`await simulate(...)` gives a simulated provider's URL and the bodies that it receives."""
    async with AsyncExitStack() as running:

        async def simulate(tls=None, **options):
            bodies = []

            @web.middleware
            async def keep(request, handler):
                bodies.append(await request.json())
                return await handler(request)

            app = make_app(SimulatedProvider(**options))
            app.middlewares.append(keep)
            server = TestServer(app, host="127.0.0.1")
            await server.start_server(ssl=tls)
            running.push_async_callback(server.close)
            return str(server.make_url("/v1")), bodies

        yield simulate
