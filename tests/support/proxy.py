"""The real proxy, started in this process on loopback, with its records collected."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from multidict import CIMultiDictProxy

from warmprefix.gateway import Gateway
from warmprefix.pipeline import Pipeline
from warmprefix.settings import Settings
from warmprefix.store.memory import MemoryState

CHAT = "/v1/chat/completions"
QUESTION = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
STREAMED = {**QUESTION, "stream": True}
PATHS = {"chat": CHAT, "responses": "/v1/responses", "messages": "/v1/messages"}
PATIENCE_S = 10


async def until(condition):
    """Wait for something that another task is about to do."""
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.002)


@dataclass
class Answer:
    status: int
    headers: CIMultiDictProxy
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Proxy:
    """`async with Proxy(upstream=[url], mode="repair") as proxy`. Keywords are settings."""

    def __init__(self, *, upstream, state=None, **settings):
        defaults = {"mode": "observe", "port": 0, "admin_port": 0}
        self.settings = Settings(upstream=upstream, **defaults | settings)
        self.state = state or MemoryState()
        self.records = []
        self.pipeline = Pipeline(self.settings, self.state)
        self.gateway = Gateway(self.settings, self.pipeline, self.state, self.records.append)

    async def __aenter__(self):
        await self.gateway.start()
        self.url = f"http://127.0.0.1:{self.gateway.port}"
        self.admin_url = f"http://127.0.0.1:{self.gateway.admin_port}"
        # A client that adds and undoes nothing.
        self.client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=2**20,
        )
        return self

    async def __aexit__(self, *_):
        await self.client.close()
        await self.gateway.stop()

    def open(self, body=QUESTION, path=CHAT, headers=None, method="POST"):
        """Send a request, for `async with`. A dict goes as JSON, and anything else as it is."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        return self.client.request(
            method, self.url + path, data=data, headers=headers, allow_redirects=False
        )

    async def send(self, body=QUESTION, path=CHAT, headers=None, method="POST"):
        async with self.open(body, path, headers, method) as response:
            return Answer(response.status, response.headers, await response.read())

    async def ask(self, body=QUESTION, path=CHAT, headers=None):
        """Send an analysed request, and return its answer and its record."""
        answer = await self.send(body, path, headers)
        return answer, await self.record(answer.headers["x-warmprefix-request-id"])

    async def record(self, request_id=None):
        """Wait for a request's record. Without an id, there must be just the one."""

        def matches():
            return [record for record in self.records if request_id in (None, record.id)]

        await until(matches)
        (record,) = matches()
        return record

    @asynccontextmanager
    async def raw(self, start=f"POST {CHAT} HTTP/1.1", *headers, body=b""):
        """Send exact bytes on a connection of their own, and yield its reader and writer."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.gateway.port)
        length = [f"Content-Length: {len(body)}"] if body else []
        lines = [start, "Host: proxy", *headers, *length, "", ""]
        writer.write("\r\n".join(lines).encode(errors="surrogateescape") + body)
        try:
            async with asyncio.timeout(PATIENCE_S):
                yield reader, writer
        finally:
            writer.transport.abort()
