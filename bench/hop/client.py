"""Sends requests, times them, and checks every reply."""

import asyncio
import time
from itertools import starmap

import aiohttp
import msgspec

from bench.hop.process import Failure
from bench.hop.upstream import ANSWER, BYTES_PER_TOKEN, STREAMED_ANSWER

HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer sk-bench"}


def open_session():
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_read=120),
        headers=HEADERS,
    )


def _read_plain(reply):
    whole = msgspec.json.decode(reply)
    return whole["choices"][0]["message"]["content"] == ANSWER, whole["usage"]


def _read_stream(reply):
    *events, last = (line[5:] for line in reply.splitlines() if line.startswith(b"data:"))
    chunks = [msgspec.json.decode(event) for event in events]
    text = "".join(c["delta"].get("content") or "" for chunk in chunks for c in chunk["choices"])
    return text == STREAMED_ANSWER and last.strip() == b"[DONE]", chunks[-1]["usage"]


def check(status, reply, sent_bytes, streamed):
    try:
        right, usage = (_read_stream if streamed else _read_plain)(reply)
        # A proxy that spells the JSON anew changes its size a little.
        arrived = 0.9 < usage["prompt_tokens"] * BYTES_PER_TOKEN / sent_bytes < 1.2
    except (ValueError, LookupError, TypeError, msgspec.DecodeError):
        right = arrived = False
    if status != 200 or not (right and arrived):
        raise Failure(f"wrong reply, status {status}: {reply[-160:].decode(errors='replace')!r}")


async def send(session, contestant, body, streamed=False, headers=None):
    """Returns the seconds until the reply's last byte."""
    headers = contestant.headers | (headers or {})
    started = time.perf_counter()
    try:
        async with session.post(contestant.url, data=body, headers=headers) as response:
            reply = await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Failure(f"{type(error).__name__}: {error}") from None
    elapsed = time.perf_counter() - started
    contestant.requests += 1
    check(response.status, reply, len(body), streamed)
    return elapsed


async def drive(session, contestant, sources, seconds, streamed=False, headers=None):
    """One client for each source of bodies, until it or the time ends. Returns the latencies."""
    latencies, deadline = [], time.perf_counter() + seconds

    async def client(number, bodies):
        if streamed:
            # Streams last equally long, so clients that began together would always collide.
            await asyncio.sleep(number * 0.01)
        for body in bodies:
            latencies.append(await send(session, contestant, body, streamed, headers))
            if time.perf_counter() > deadline:
                return

    clients = starmap(client, enumerate(sources))
    for outcome in await asyncio.gather(*clients, return_exceptions=True):
        if outcome is not None:
            raise outcome
    return latencies
