"""What reaches the client, and what the record says of it."""

import asyncio
import json

import aiohttp
import pytest

from tests.support.proxy import CHAT, QUESTION, STREAMED, until
from tests.support.upstream import (
    CHAT_EVENTS,
    CHAT_REPLY,
    DONE,
    chat_event,
    event,
    head,
    plain,
    stream,
)
from warmprefix.store.memory import MemoryState

FIRST = CHAT_EVENTS[0]


async def test_the_head_and_each_chunk_arrive_before_the_next_is_sent(proxy, upstream):
    gates = [asyncio.Event() for _ in CHAT_EVENTS]
    upstream.script(stream(*(s for pair in zip(gates, CHAT_EVENTS, strict=True) for s in pair)))
    async with asyncio.timeout(10), proxy.open(STREAMED) as response:
        for gate, chunk in zip(gates, CHAT_EVENTS, strict=True):
            gate.set()
            assert await response.content.readexactly(len(chunk)) == chunk
        assert await response.read() == b""
    record = await proxy.record()
    assert (record.status, record.error, record.finish_reason) == (200, None, "stop")
    assert (record.input_tokens, record.cached_tokens, record.output_tokens) == (20, 8, 2)


async def test_the_first_delta_is_the_first_text_not_the_first_chunk(proxy, upstream):
    opening = chat_event({"role": "assistant", "content": ""})
    upstream.script(stream(opening, 0.1, FIRST, 0.1, *CHAT_EVENTS[1:]))
    _, record = await proxy.ask(STREAMED)
    assert 95 <= record.first_delta_ms < record.elapsed_ms


async def test_split_characters_and_huge_lines_pass_whole(proxy, upstream):
    text = chat_event({"content": "é\u2028😀"})
    bytewise = [step for byte in text for step in (bytes([byte]), 0.001)]
    rest = (chat_event({"content": "x" * 2**20}), *CHAT_EVENTS[2:])
    upstream.script(stream(*bytewise, *rest))
    answer, record = await proxy.ask(STREAMED)
    assert answer.body == text + b"".join(rest)
    assert (record.error, record.cached_tokens) == (None, 8)


@pytest.mark.parametrize("content_type", [None, "application/json", "text/plain"])
async def test_a_mislabelled_stream_is_still_read(proxy, upstream, content_type):
    upstream.script(stream(*CHAT_EVENTS, content_type=content_type))
    _, record = await proxy.ask(STREAMED)
    assert record.cached_tokens == 8
    assert record.first_delta_ms is not None


async def test_an_error_and_its_rate_limit_headers_pass_unchanged(proxy, upstream):
    body = b'{ "error": {"code": "rate_limit_exceeded", "message": "your secret prompt"} }'
    limits = {"retry-after": "7", "x-ratelimit-remaining-tokens": "0", "x-request-id": "req_1"}
    local = {"Connection": "x-hop", "x-hop": "1", "Keep-Alive": "timeout=5"}
    upstream.script(plain(body, 429, limits | local))
    answer, record = await proxy.ask()
    assert (answer.status, answer.body) == (429, body)
    assert {name: answer.headers[name] for name in limits} == limits
    assert not any(name in answer.headers for name in local)
    assert (record.status, record.error, record.input_tokens) == (429, "rate_limit_exceeded", None)
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("status", [302, 307])
async def test_a_redirect_is_relayed_not_followed(proxy, upstream, status):
    upstream.script(plain(b"", status, {"Location": f"{upstream.url}/moved"}))
    answer, record = await proxy.ask()
    assert (answer.status, answer.headers["location"]) == (status, f"{upstream.url}/moved")
    assert (record.error, len(upstream.requests)) == (f"http_{status}", 1)


async def test_reply_headers_repeat_the_record(proxy):
    answer, record = await proxy.ask(headers={"x-session-id": "mine"})
    assert answer.headers["x-warmprefix-session"] == record.session == "mine"
    predicted = answer.headers["x-warmprefix-predicted-cached-tokens"]
    assert int(predicted) == record.predicted_cached_tokens


@pytest.mark.parametrize("session", ["a\r\nSet-Cookie: x=1", "会话\x00", "x" * 20_000])
async def test_a_clients_session_stays_text_in_a_header(start_proxy, upstream, session):
    proxy = await start_proxy(profile="openrouter")
    answer = await proxy.send({**QUESTION, "session_id": session})
    echoed = answer.headers.get("x-warmprefix-session", "")
    assert answer.status == 200
    assert echoed.isascii() and echoed.isprintable() and len(echoed) < 4096
    assert "set-cookie" not in answer.headers
    assert "set-cookie" not in upstream.requests[0].headers


async def test_a_failure_inside_a_200_is_recorded(proxy, upstream):
    upstream.script(stream(FIRST, event({"error": {"code": "server_error", "message": "no"}})))
    _, record = await proxy.ask(STREAMED)
    assert (record.status, record.error) == (200, "server_error")


@pytest.mark.parametrize("events", [CHAT_EVENTS[:2], ()])
async def test_a_clean_end_without_the_end_event_is_recorded_as_cut(proxy, upstream, events):
    upstream.script(stream(*events))
    answer, record = await proxy.ask(STREAMED)
    assert answer.body == b"".join(events)
    assert (record.status, record.error, record.output_tokens) == (200, "stream_cut", None)


def dying(framing, when):
    async def script(request, wire):
        await wire.write(head(200, {"Content-Type": "text/event-stream"}, framing))
        await (wire.chunk if "Transfer-Encoding" in framing else wire.write)(FIRST)
        await when.wait()
        wire.close()

    return script


@pytest.mark.parametrize(
    "framing", [{"Transfer-Encoding": "chunked"}, {"Content-Length": "9999"}, {}], ids=str
)
async def test_an_upstream_that_dies_looks_dead(proxy, upstream, framing):
    seen = asyncio.Event()
    upstream.script(dying(framing, seen))
    async with proxy.open(STREAMED) as response:
        assert await response.content.readexactly(len(FIRST)) == FIRST
        seen.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    assert (await proxy.record()).error == "stream_cut"
    assert len(upstream.requests) == 1


async def test_a_dead_upstream_looks_dead_over_http_1_0(proxy, upstream):
    seen = asyncio.Event()
    upstream.script(dying({"Transfer-Encoding": "chunked"}, seen))
    async with proxy.raw(f"POST {CHAT} HTTP/1.0", body=json.dumps(STREAMED).encode()) as (read, _):
        await read.readuntil(FIRST)
        seen.set()
        with pytest.raises(ConnectionResetError):
            await read.read()


async def test_a_whole_stream_that_ends_by_closing_is_whole(proxy, upstream):
    async def script(request, wire):
        await wire.head(chunked=False)
        await wire.write(b"".join(CHAT_EVENTS))
        wire.close()

    upstream.script(script)
    answer, record = await proxy.ask(STREAMED)
    assert (answer.body, record.error) == (b"".join(CHAT_EVENTS), None)


@pytest.mark.parametrize("mid_stream", [False, True])
async def test_a_client_that_leaves_cancels_the_upstream_call(proxy, upstream, mid_stream):
    cancelled = asyncio.Event()

    async def script(request, wire):
        if mid_stream:
            await wire.head()
            await wire.chunk(FIRST)
        await wire.hung_up()
        cancelled.set()

    upstream.script(script)
    async with proxy.raw(body=json.dumps(STREAMED).encode()) as (reader, _):
        await (reader.readuntil(FIRST) if mid_stream else until(lambda: upstream.requests))
    await until(cancelled.is_set)
    record = await proxy.record()
    assert (record.status, record.error) == (200 if mid_stream else None, "client_left")


async def test_a_client_that_leaves_after_the_end_event_is_no_error(proxy, upstream):
    upstream.script(stream(*CHAT_EVENTS, asyncio.Event()))
    async with proxy.raw(body=json.dumps(STREAMED).encode()) as (reader, _):
        await reader.readuntil(DONE)
    record = await proxy.record()
    assert (record.error, record.cached_tokens) == (None, 8)


async def test_a_stalled_reader_stops_the_upstream_and_is_dropped(start_proxy, upstream):
    proxy = await start_proxy(limits={"client_stall_s": 0.3})
    comment = b":" + b"x" * 2**18 + b"\n\n"
    sent = []

    async def flood(request, wire):
        await wire.head()
        for _ in range(1024):
            await wire.chunk(comment)
            sent.append(len(comment))

    upstream.script(flood)
    async with proxy.raw(body=json.dumps(STREAMED).encode()):
        assert (await proxy.record()).error == "client_stalled"
    assert sum(sent) < 64 * 2**20


async def test_silence_is_timed_but_a_streams_length_is_not(start_proxy, upstream):
    proxy = await start_proxy(limits={"read_timeout_s": 0.3, "client_stall_s": 0.3})
    upstream.script(stream(*[FIRST, 0.05] * 14, *CHAT_EVENTS), stream(FIRST, asyncio.Event()))
    assert (await proxy.ask(STREAMED))[1].error is None
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.send(STREAMED)
    assert proxy.records[1].error == "upstream_timeout"


class SlowState(MemoryState):
    def __init__(self):
        super().__init__()
        self.flushing, self.flushed = asyncio.Event(), asyncio.Event()

    async def flush(self):
        self.flushing.set()
        await self.flushed.wait()


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        (stream(*CHAT_EVENTS[:-1], 0.02, DONE, 0.02), DONE),
        (plain(), json.dumps(CHAT_REPLY).encode()),
        (plain({**CHAT_REPLY, "pad": "x" * 2**20 + "END"}), b'END"}'),
    ],
    ids=["stream", "plain", "long"],
)
async def test_counts_are_stored_before_the_end_is_released(start_proxy, upstream, script, ending):
    state = SlowState()
    proxy = await start_proxy(state=state)
    upstream.script(script)
    received = bytearray()

    async def receive():
        async with proxy.open() as response:
            async for chunk in response.content.iter_any():
                received.extend(chunk)

    receiving = asyncio.create_task(receive())
    await until(state.flushing.is_set)
    await asyncio.sleep(0.05)
    assert not received.endswith(ending)
    state.flushed.set()
    await receiving
    assert received.endswith(ending)


async def test_a_failing_store_does_not_fail_the_reply(start_proxy):
    class BrokenState(MemoryState):
        async def flush(self):
            raise ConnectionError

    answer, record = await (await start_proxy(state=BrokenState())).ask()
    assert (answer.json, record.error) == (CHAT_REPLY, None)


async def test_a_reply_too_large_to_read_passes_with_a_note(start_proxy):
    answer, record = await (await start_proxy(limits={"max_event_bytes": 50})).ask()
    assert (answer.json, record.error, record.input_tokens) == (CHAT_REPLY, None, None)
    assert record.notes == ["reply_oversize"]


async def test_a_reply_gains_only_the_standard_headers_that_it_lacks(proxy, upstream):
    own = {"Server": "theirs", "Date": "Thu, 01 Jan 2026 00:00:00 GMT"}
    upstream.script(plain(content_type=None), plain(headers=own))
    bare, full = await proxy.send(), await proxy.send()
    assert bare.headers["content-type"] == "application/octet-stream"
    assert "aiohttp" in bare.headers["server"] and bare.headers["date"].endswith(" GMT")
    for name, value in (own | {"Content-Type": "application/json"}).items():
        assert full.headers.getall(name) == [value]
