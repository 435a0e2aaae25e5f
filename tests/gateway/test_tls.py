"""Upstreams behind a private CA, and behind an outbound proxy."""

import asyncio
import ssl
from contextlib import suppress

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.gateway.serving import launched, origins
from tests.support.proxy import CHAT, QUESTION
from tests.support.upstream import CHAT_REPLY, StandIn


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def private(tmp_path):
    """A TLS upstream, with the file of its CA and the headers that it has seen."""

    async def answer(request):
        server.seen.append(request.headers)
        return web.json_response(CHAT_REPLY)

    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    (tmp_path / "ca.pem").write_bytes("\ufeff# Café\n".encode() + ca.cert_pem.bytes())
    server = RawTestServer(answer)
    await server.start_server(ssl=context)
    server.seen, server.ca_file = [], str(tmp_path / "ca.pem")
    server.tls, server.base = context, f"https://127.0.0.1:{server.port}/v1"
    yield server
    await server.close()


async def pump(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@pytest.fixture
async def tunnel(private, monkeypatch):
    async def connect(request, wire):
        reader, writer = await asyncio.open_connection("127.0.0.1", private.port)
        await wire.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(wire._reader, writer), pump(reader, wire._writer))

    async with StandIn() as stand_in:
        stand_in.default = connect
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:pass@127.0.0.1:{stand_in.port}")
        yield stand_in


async def test_a_ca_is_trusted_for_its_own_upstream_and_name(start_proxy, private):
    named = {
        "lab": {"url": private.base, "ca_file": private.ca_file},
        "alias": {
            "url": private.base.replace("127.0.0.1", "localhost"),
            "ca_file": private.ca_file,
        },
    }
    proxy = await start_proxy(upstream=[private.base], upstreams=named)
    assert (await proxy.send(path=f"/lab{CHAT}")).status == 200
    for path in (CHAT, f"/alias{CHAT}"):
        answer = await proxy.send(path=path)
        assert (answer.status, b"TLS failed" in answer.body) == (502, True)
    assert len(private.seen) == 1


async def test_ssl_cert_file_is_trusted_beside_a_ca_file(private, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    config = tmp_path / "w.toml"
    config.write_text(f"[upstreams.lab]\nurl = '{private.base}'\nca_file = '{tmp_path}/other.pem'")
    async with (
        launched(private.base, tmp_path, "--config", config, SSL_CERT_FILE=private.ca_file) as run,
        aiohttp.ClientSession() as client,
    ):
        url, _ = await origins(run)
        for path in (CHAT, f"/lab{CHAT}"):
            async with client.post(url + path, json=QUESTION) as response:
                assert response.status == 200


async def test_https_proxy_sees_only_the_host(start_proxy, private, tunnel):
    proxy = await start_proxy(upstream=[private.base], ca_file=private.ca_file)
    assert (await proxy.send(headers={"authorization": "Bearer own"})).status == 200
    (connect,), (seen,) = tunnel.requests, private.seen
    assert (connect.method, connect.target) == ("CONNECT", f"127.0.0.1:{private.port}")
    assert connect.headers["proxy-authorization"] == "Basic dXNlcjpwYXNz"
    assert "authorization" not in connect.headers
    assert (seen["authorization"], seen.get("proxy-authorization")) == ("Bearer own", None)


async def test_an_outbound_proxy_may_itself_speak_tls(private, tmp_path):
    asked = []

    async def connect(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", private.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(connect, "127.0.0.1", 0, ssl=private.tls) as outbound:
        variables = {
            "HTTPS_PROXY": f"https://127.0.0.1:{outbound.sockets[0].getsockname()[1]}",
            "WARMPREFIX_CA_FILE": private.ca_file,
        }
        async with (
            launched(private.base, tmp_path, **variables) as run,
            aiohttp.ClientSession() as client,
        ):
            url, _ = await origins(run)
            for _ in range(3):
                async with client.post(url + CHAT, json=QUESTION) as response:
                    assert await response.json() == CHAT_REPLY
    assert asked == [[b"CONNECT", b"127.0.0.1:%d" % private.port]]


@pytest.mark.parametrize("no_proxy", ["*", "127.0.0.1", "example.test, 127.0.0.0/8"])
async def test_no_proxy_goes_direct(start_proxy, private, tunnel, monkeypatch, no_proxy):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    proxy = await start_proxy(upstream=[private.base], ca_file=private.ca_file)
    assert ((await proxy.send()).status, tunnel.connections) == (200, 0)
