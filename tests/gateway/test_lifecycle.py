"""Starting, admitting and stopping."""

import asyncio
import socket

import aiohttp
import pytest
from aiohttp import web

from tests.support.proxy import STREAMED, Proxy
from tests.support.upstream import CHAT_EVENTS, stream


async def admin_status(proxy, path):
    async with proxy.client.get(proxy.admin_url + path) as response:
        return response.status


@pytest.mark.parametrize("setting", ["port", "admin_port"])
async def test_a_busy_port_is_named(start_proxy, setting):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=rf"127\.0\.0\.1:{port} .*in use"):
            await start_proxy(**{setting: port})


async def test_the_admin_port_takes_more_routes_and_relays_nothing(upstream):
    async def page(request):
        return web.Response(text="page")

    proxy = Proxy(upstream=[upstream.url])
    proxy.gateway.admin_app.router.add_get("/", page)
    async with proxy:
        paths = ("/", "/healthz", "/readyz", "/v1/models")
        assert [await admin_status(proxy, path) for path in paths] == [200, 200, 200, 404]


async def test_one_request_too_many_gets_a_503(start_proxy, upstream):
    proxy = await start_proxy(limits={"max_open_requests": 1})
    gate = asyncio.Event()
    upstream.script(stream(gate, *CHAT_EVENTS))
    async with proxy.open(STREAMED) as held:
        answer, record = await proxy.ask()
        gate.set()
        await held.read()
    assert (answer.status, answer.headers["retry-after"], record.error) == (503, "1", "overloaded")
    assert (await proxy.send()).status == 200


async def test_stopping_fails_readiness_and_lets_a_stream_finish(proxy, upstream):
    gate = asyncio.Event()
    upstream.script(stream(gate, *CHAT_EVENTS))
    async with proxy.open(STREAMED) as response:
        stopping = asyncio.create_task(proxy.gateway.stop())
        assert await admin_status(proxy, "/readyz") == 503
        assert await admin_status(proxy, "/healthz") == 200
        gate.set()
        assert await response.read() == b"".join(CHAT_EVENTS)
    await asyncio.wait_for(stopping, 10)
    assert (await proxy.record()).error is None


async def test_a_stream_that_outlasts_the_shutdown_is_cut_and_recorded(start_proxy, upstream):
    proxy = await start_proxy(limits={"shutdown_s": 0.05})
    upstream.script(stream(CHAT_EVENTS[0], asyncio.Event()))
    async with proxy.open(STREAMED) as response:
        await proxy.gateway.stop()
        assert [record.error for record in proxy.records] == ["shutdown"]
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
