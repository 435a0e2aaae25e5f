"""An upstream that replays recorded replies, and fails as the request's header asks."""

import asyncio
import socket
import struct
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from tests.support.recordings import load

# More than the sockets between the proxy and a client that does not read can hold.
_PADDING, _PADDINGS = b": " + b"x" * 65_000 + b"\n\n", 128
_PIECES = 6


def reset(transport):
    """Close with an RST."""
    with suppress(OSError, AttributeError):
        linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()


async def _answer(request):
    await request.read()
    fault, exchange = request.headers["x-fault"], load("exchanges")[int(request.headers["x-reply"])]
    if fault == "rate_limit":
        error = {"error": {"type": "rate_limit_error", "message": "Slow down."}}
        return web.json_response(error, status=429, headers={"Retry-After": "1"})
    response = web.StreamResponse(status=exchange["status"])
    if exchange["content_type"]:
        response.headers["Content-Type"] = exchange["content_type"]
    body = exchange["response"].encode()
    if not exchange["stream"]:
        response.content_length = len(body)
    with suppress(ConnectionError):
        if not fault.endswith("_at_once"):
            await response.prepare(request)
            await _write(response, body, fault, exchange["stream"])
        if fault.startswith("upstream_resets"):
            reset(request.transport)
        elif fault.startswith("upstream_stalls") or fault == "client_leaves":
            await asyncio.Event().wait()
    return response


async def _write(response, body, fault, is_stream):
    if fault.startswith("upstream_") or fault == "client_leaves":
        body = body[: len(body) // 2]
    for _ in range(_PADDINGS if fault.startswith("reader_") else 0):
        await response.write(_PADDING)
    size = len(body) // (_PIECES if is_stream else 1) + 1
    for start in range(0, len(body), size):
        await response.write(body[start : start + size])
        await asyncio.sleep(0.01)


@asynccontextmanager
async def replaying_upstream():
    """Yields its base URL."""
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/{path:.*}", _answer)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
