"""The fixed-reply upstream: `python -m bench.hop.upstream PORT`. It parses no request."""

import asyncio
import json
import sys
import time

import uvloop
from aiohttp import web

MODEL = "gpt-4.1"
EVENTS = 200
EVENT_GAP_S = 0.002
BYTES_PER_TOKEN = 4
# A stream with this header pauses after its first events, until that path is asked for.
HOLD_HEADER, RELEASE_PATH = "x-bench-hold", "/release"
_released = asyncio.Event()
ANSWER = (
    "The order left our warehouse on Monday and should reach you within three working days. "
    "You can follow it from the link in your confirmation."
)
PIECES = [f"{word} " for word in (ANSWER.split() * EVENTS)[:EVENTS]]
STREAMED_ANSWER = "".join(PIECES)
_HEAD = {"id": "chatcmpl-bench", "created": 1_700_000_000, "model": MODEL}


def _json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def _event(choices, usage=None):
    chunk = _HEAD | {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
    return b"data: %b\n\n" % _json(chunk)


def _delta(delta, finish_reason=None):
    return _event([{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}])


_OPENING = _delta({"role": "assistant", "content": ""})
_DELTAS = [_delta({"content": piece}) for piece in PIECES]
_STOP = _delta({}, "stop")


def _usage(size, output_tokens):
    """Counts follow the body's size, which lets the client see that all of it arrived."""
    prompt = size // BYTES_PER_TOKEN
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output_tokens,
        "total_tokens": prompt + output_tokens,
        "prompt_tokens_details": {"cached_tokens": max(0, prompt - 1024) // 128 * 128},
    }


async def _handle(request):
    if request.path == RELEASE_PATH:
        _released.set()
        _released.clear()
        return web.Response()
    size, tail = 0, b""
    async for chunk in request.content.iter_any():
        size += len(chunk)
        tail = (tail + chunk[-200:])[-200:]
    if b'"stream":true' in tail.replace(b" ", b""):
        return await _stream(request, size)
    message = {"role": "assistant", "content": ANSWER}
    reply = _HEAD | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": _usage(size, 32),
    }
    return web.Response(body=_json(reply), content_type="application/json")


async def _stream(request, size):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(_OPENING)
    if HOLD_HEADER in request.headers:
        await response.write(b"".join(_DELTAS[:10]))
        await _released.wait()
        await response.write(b"".join(_DELTAS[10:]))
    else:
        # To a timetable, or 200 late wake-ups would add up to more than any proxy's latency.
        started = time.perf_counter()
        for number, event in enumerate(_DELTAS, 1):
            await response.write(event)
            await asyncio.sleep(started + number * EVENT_GAP_S - time.perf_counter())
    await response.write_eof(_STOP + _event([], _usage(size, EVENTS)) + b"data: [DONE]\n\n")
    return response


async def _serve(port):
    runner = web.ServerRunner(web.Server(_handle, access_log=None, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
