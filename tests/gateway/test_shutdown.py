"""No request is lost on the way down."""

import asyncio
import json
import signal
import socket

import aiohttp
import pytest

from tests.gateway.serving import launched, origins
from tests.support.proxy import CHAT, QUESTION, STREAMED
from tests.support.upstream import CHAT_EVENTS, stream

BODY = json.dumps(QUESTION).encode()
REQUEST = f"POST {CHAT} HTTP/1.1\r\nHost: p\r\nContent-Length: {len(BODY)}\r\n\r\n".encode() + BODY


async def test_the_delay_serves_new_connections_while_not_ready(start_proxy):
    proxy, hurry = await start_proxy(limits={"shutdown_delay_s": 600}), asyncio.Event()
    stopping = asyncio.create_task(proxy.gateway.stop(hurry))
    async with proxy.client.get(proxy.admin_url + "/readyz") as response:
        assert response.status == 503
    for _ in range(2):
        answer = await proxy.send()
        assert (answer.status, answer.headers["connection"]) == (200, "close")
    hurry.set()
    await asyncio.wait_for(stopping, 10)


@pytest.mark.parametrize("sent", [0, 10, len(REQUEST) - 5], ids=["nothing", "head", "body"])
async def test_a_request_on_its_way_in_is_served(proxy, sent):
    # The loop gets no turn here, so most of these are still in the kernel's queue at the stop.
    clients = [socket.create_connection(("127.0.0.1", proxy.gateway.port)) for _ in range(5)]
    for client in clients:
        client.sendall(REQUEST[:sent])

    async def finish(client):
        await asyncio.sleep(0.1)
        reader, writer = await asyncio.open_connection(sock=client)
        writer.write(REQUEST[sent:])
        reply = await reader.read()
        writer.close()
        return reply.split()[1]

    _, *statuses = await asyncio.gather(proxy.gateway.stop(), *map(finish, clients))
    assert statuses == [b"200"] * 5
    assert [record.error for record in proxy.records] == [None] * 5


@pytest.mark.parametrize("second_signal", [False, True])
async def test_cut_requests_reach_the_ledger(upstream, tmp_path, second_signal):
    wait_s = "600" if second_signal else "0.1"
    limits = {"WARMPREFIX_LIMITS_SHUTDOWN_S": wait_s, "WARMPREFIX_LIMITS_SHUTDOWN_DELAY_S": wait_s}
    upstream.default = stream(CHAT_EVENTS[0], asyncio.Event())
    async with aiohttp.ClientSession() as client:
        async with launched(upstream.url, tmp_path, **limits) as process:
            url, _ = await origins(process)
            replies = [await client.post(url + CHAT, json=STREAMED) for _ in range(3)]
            process.send_signal(signal.SIGTERM)
            if second_signal:
                process.send_signal(signal.SIGINT)
            _, said = await process.communicate()
        assert (process.returncode, said) == (0, b"")
        async with launched(upstream.url, tmp_path) as process:
            _, admin = await origins(process)
            async with client.get(admin + "/api/requests") as response:
                kept = (await response.json())["items"]
        cut = {reply.headers["x-warmprefix-request-id"]: "shutdown" for reply in replies}
        assert {record["id"]: record["error"] for record in kept} == cut
