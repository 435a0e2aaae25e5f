"""A scriptable stand-in upstream. It speaks HTTP/1.1 by hand, so it sees and sends exact bytes.

    upstream.script(plain(CHAT_REPLY), stream(*CHAT_EVENTS))  # the next two replies
    upstream.default = plain({"ok": True})                    # every later one
    upstream.requests[-1].json

A script is any `async def script(request, wire)`.
"""

import asyncio
import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from multidict import CIMultiDict

USAGE = {"prompt_tokens": 20, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 8}}
CHAT_REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}
    ],
    "usage": USAGE,
}


def event(data, name=None):
    """One server-sent event."""
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()


def chat_event(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return event({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]})


USAGE_EVENT = event(
    {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [], "usage": USAGE}
)
DONE = event("[DONE]")
CHAT_EVENTS = (
    chat_event({"role": "assistant", "content": "Hel"}),
    chat_event({"content": "lo"}),
    chat_event({}, "stop"),
    USAGE_EVENT,
    DONE,
)
SSE = {"Content-Type": "text/event-stream"}


@dataclass
class Received:
    method: str
    target: str
    headers: CIMultiDict
    body: bytearray = field(default_factory=bytearray)

    @property
    def json(self):
        return json.loads(self.body)


class Wire:
    """The connection that a script answers on."""

    def __init__(self, reader, writer):
        self._reader = reader
        self._writer = writer

    async def write(self, data):
        self._writer.write(data)
        await self._writer.drain()

    async def head(self, status=200, headers=SSE, chunked=True):
        await self.write(head(status, headers, {"Transfer-Encoding": "chunked"} if chunked else {}))

    async def chunk(self, data):
        await self.write(b"%x\r\n%b\r\n" % (len(data), data))

    async def end(self):
        await self.chunk(b"")

    def close(self):
        self._writer.close()

    async def hung_up(self):
        """Wait until the proxy closes this connection."""
        with suppress(ConnectionError):
            await self._reader.read()


def head(status, *header_sets):
    """A reply's head. Each set of headers is a mapping or a list of pairs."""
    pairs = [pair for headers in header_sets for pair in CIMultiDict(headers).items()]
    lines = [f"HTTP/1.1 {status} Scripted", *(f"{k}: {v}" for k, v in pairs if v is not None)]
    return "\r\n".join([*lines, "", ""]).encode()


def plain(body=CHAT_REPLY, status=200, headers=(), content_type="application/json"):
    """A whole reply with a length. `body` is bytes, or a value to send as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    async def script(request, wire):
        framing = {"Content-Type": content_type, "Content-Length": str(len(data))}
        sent = b"" if request.method == "HEAD" else data
        await wire.write(head(status, framing, headers) + sent)

    return script


def stream(*steps, status=200, headers=(), content_type="text/event-stream"):
    """A chunked reply. Each step is bytes to send, seconds to pause, or an Event to wait for."""

    async def script(request, wire):
        await wire.head(status, [("Content-Type", content_type), *CIMultiDict(headers).items()])
        for step in steps:
            if isinstance(step, asyncio.Event):
                await step.wait()
            elif isinstance(step, int | float):
                await asyncio.sleep(step)
            elif step:
                await wire.chunk(step)
        await wire.end()

    return script


class StandIn:
    def __init__(self):
        # A request is listed as soon as its head arrives, and its body grows.
        self.requests = []
        self.connections = 0
        self.default = plain()
        self._scripts = deque()
        self._tasks = set()

    def script(self, *scripts):
        self._scripts.extend(scripts)

    async def __aenter__(self):
        self._server = await asyncio.start_server(
            self._serve, "127.0.0.1", 0, limit=2**20, backlog=512
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while not writer.is_closing():
                    request = await self._read(reader)
                    script = self._scripts.popleft() if self._scripts else self.default
                    await script(request, Wire(reader, writer))
        finally:
            writer.close()

    async def _read(self, reader):
        head = await reader.readuntil(b"\r\n\r\n")
        first, *lines = head.decode(errors="surrogateescape").split("\r\n")[:-2]
        method, target, _ = first.split(" ")
        pairs = (line.partition(":") for line in lines)
        request = Received(method, target, CIMultiDict((k, v.strip()) for k, _, v in pairs))
        self.requests.append(request)
        if "transfer-encoding" in request.headers:
            while size := int(await reader.readuntil(b"\r\n"), 16):
                request.body += (await reader.readexactly(size + 2))[:-2]
            await reader.readexactly(2)
        else:
            request.body += await reader.readexactly(int(request.headers.get("content-length", 0)))
        return request
