"""Real `serve` processes behind a real load balancer, and clients that stream without pause."""

import asyncio
import json
import signal
import subprocess
from contextlib import asynccontextmanager, suppress
from itertools import count

import aiohttp

from tests.cli.serving import WARMPREFIX, environment
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.upstream import CHAT_EVENTS, stream

PATIENCE_S = 90
REPLY = stream(*(step for event in CHAT_EVENTS for step in (0.03, event)))
TURNS = 8


async def eventually(condition):
    async with asyncio.timeout(PATIENCE_S):
        while True:
            with suppress(aiohttp.ClientError):
                if await condition():
                    return
            await asyncio.sleep(0.05)


async def get_json(url):
    async with aiohttp.request("GET", url, raise_for_status=True) as reply:
        return await reply.json()


class Replica:
    def __init__(self, upstream, redis_url, folder):
        self.port, self.admin_port = free_port(), free_port()
        self.admin_url = f"http://127.0.0.1:{self.admin_port}"
        self._log = folder / f"{self.port}.log"
        self._command = [*WARMPREFIX, "serve", "--upstream", upstream.url, "--redis", redis_url]
        self._command += ["--port", str(self.port), "--admin-port", str(self.admin_port)]

    def launch(self):
        settings = environment(WARMPREFIX_SECRET="one", WARMPREFIX_LIMITS_SHUTDOWN_DELAY_S="1.5")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=settings, stdout=log)

    async def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(self.process.wait, PATIENCE_S) == 0

    async def becomes(self, status):
        async def has_it():
            return (await get_json(f"{self.admin_url}/readyz"))["status"] == status

        await eventually(has_it)

    @property
    def records(self):
        return [json.loads(line) for line in self._log.read_bytes().splitlines()]


@asynccontextmanager
async def balanced(upstream, redis_url, folder, size=2):
    """Yields the replicas and the balancer's URL. It goes round, and never tries again."""
    upstream.default = REPLY
    replicas, port = [Replica(upstream, redis_url, folder) for _ in range(size)], free_port()
    servers = "".join(
        f"  server r{each.port} 127.0.0.1:{each.port} check port {each.admin_port}\n"
        for each in replicas
    )
    (folder / "haproxy.cfg").write_text(
        "global\n  maxconn 200\n"
        f"listen proxy\n  mode http\n  bind 127.0.0.1:{port}\n  balance roundrobin\n  retries 0\n"
        "  timeout connect 30s\n  timeout client 60s\n  timeout server 60s\n  timeout check 30s\n"
        "  option httpchk GET /readyz\n  default-server inter 200ms fall 2 rise 1\n" + servers
    )
    processes = []
    try:
        for replica in replicas:
            replica.launch()
            processes.append(replica.process)
        for replica in replicas:
            await replica.becomes("ready")
        command = [require("haproxy"), "-db", "-f", folder / "haproxy.cfg"]
        processes.append(subprocess.Popen(command))

        async def relays():
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/") as reply:
                return reply.status == 404

        await eventually(relays)
        yield replicas, f"http://127.0.0.1:{port}/v1/chat/completions"
    finally:
        for process in {*processes, *(replica.process for replica in replicas)}:
            process.kill()
            process.wait()


class Load:
    """Leaving the block waits for the open requests, and raises if any request failed."""

    def __init__(self, url, clients=6):
        self.ids, self._url, self._clients, self._is_over = [], url, clients, False

    async def __aenter__(self):
        self._session, self._names = aiohttp.ClientSession(raise_for_status=True), count()
        self._tasks = [asyncio.create_task(self._converse()) for _ in range(self._clients)]
        await self.goes_on()
        return self

    async def __aexit__(self, *_):
        self._is_over = True
        async with self._session:
            await asyncio.gather(*self._tasks)

    async def goes_on(self, requests=20):
        goal = len(self.ids) + requests

        async def has_come():
            return len(self.ids) >= goal or any(task.done() for task in self._tasks)

        await eventually(has_come)

    async def _converse(self):
        for name in self._names:
            messages = []
            for turn in range(TURNS):
                if self._is_over:
                    return
                messages.append({"role": "user", "content": f"Question {turn} of {name}"})
                body = {"model": "gpt-4o", "stream": True, "messages": messages}
                body["stream_options"] = {"include_usage": True}
                async with self._session.post(self._url, json=body) as reply:
                    assert await reply.read() == b"".join(CHAT_EVENTS)
                self.ids.append(reply.headers["x-warmprefix-request-id"])
                messages.append({"role": "assistant", "content": "Hello"})
