"""The relay's part in an edit: its framing, the hidden usage chunk and the fall back."""

import gzip
import json

import pytest

from tests.support.proxy import STREAMED
from tests.support.upstream import CHAT_EVENTS, USAGE_EVENT, plain, stream

BODY = json.dumps(STREAMED).encode()
WITH_USAGE = b"".join(CHAT_EVENTS)
WITHOUT_USAGE = WITH_USAGE.replace(USAGE_EVENT, b"")


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(mode="repair", profile="openai")


@pytest.mark.parametrize(
    "script",
    [
        stream(*(step for chunk in CHAT_EVENTS for step in (chunk[:20], 0.002, chunk[20:]))),
        plain(WITH_USAGE, content_type="text/event-stream"),
        stream(gzip.compress(WITH_USAGE), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["chunked", "with-a-length", "compressed-anyway"],
)
async def test_usage_that_the_client_did_not_ask_for_is_hidden(proxy, upstream, script):
    upstream.script(script)
    answer, record = await proxy.ask(STREAMED, headers={"Accept-Encoding": "gzip"})
    assert upstream.requests[0].json["stream_options"] == {"include_usage": True}
    assert upstream.requests[0].headers["accept-encoding"] == "identity"
    assert answer.body == WITHOUT_USAGE
    assert "content-encoding" not in answer.headers
    assert (record.cached_tokens, record.error) == (8, None)


async def test_usage_that_the_client_asked_for_is_shown(proxy, upstream):
    upstream.script(stream(*CHAT_EVENTS))
    answer = await proxy.send({**STREAMED, "stream_options": {"include_usage": True}})
    assert answer.body == WITH_USAGE


async def test_an_edit_keeps_numbers_and_key_order(proxy, upstream):
    kept = (
        b'"seed":123456789012345678901234567890',
        b'"temperature":0.10',
        b'"response_format":{"json_schema":{"schema":{"properties":{"z":{},"a":{}}}}}',
    )
    _, record = await proxy.ask(b",".join((BODY[:-1], *kept)) + b"}")
    assert record.edits
    assert all(field in upstream.requests[0].body for field in kept)


@pytest.mark.parametrize("status", [400, 422])
async def test_a_refused_edit_is_followed_by_the_original(proxy, upstream, status):
    original = gzip.compress(BODY)
    upstream.script(plain({"error": {"code": "unknown_field"}}, status), stream(WITHOUT_USAGE))
    answer, record = await proxy.ask(original, headers={"Content-Encoding": "gzip"})
    edited, resent = upstream.requests
    assert "stream_options" in edited.json and "content-encoding" not in edited.headers
    assert (resent.body, resent.headers["content-encoding"]) == (original, "gzip")
    assert (answer.body, record.status, record.error) == (WITHOUT_USAGE, 200, None)
    assert record.edits == []


@pytest.mark.parametrize(
    ("mode", "status", "sends"),
    [("repair", 400, 2), ("repair", 429, 1), ("repair", 500, 1), ("observe", 400, 1)],
)
async def test_nothing_else_is_sent_again(proxy, upstream, mode, status, sends):
    upstream.default = plain(b"no", status)
    answer = await proxy.send(STREAMED, headers={"x-warmprefix-mode": mode})
    assert (answer.status, answer.body, len(upstream.requests)) == (status, b"no", sends)


@pytest.mark.parametrize("mode", ["off", "Observe"])
async def test_a_header_sets_the_mode_of_one_request(proxy, upstream, mode):
    _, record = await proxy.ask(BODY, headers={"x-warmprefix-mode": mode})
    assert (record.mode, upstream.requests[0].body) == (mode.lower(), BODY)


async def test_a_refusal_is_a_400_and_nothing_is_sent(proxy, upstream, monkeypatch):
    prepare = proxy.pipeline.prepare

    async def refuse(call):
        plan = await prepare(call)
        plan.refusal = "the prefix changed."
        return plan

    monkeypatch.setattr(proxy.pipeline, "prepare", refuse)
    answer, record = await proxy.ask()
    assert (answer.status, record.error, upstream.requests) == (400, "rejected", [])
    assert answer.json["error"]["message"] == "warmprefix: the prefix changed."
