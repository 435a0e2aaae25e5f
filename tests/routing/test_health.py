"""Replicas that die, sicken, come back, or are found in DNS."""

import asyncio
import socket
import ssl
import threading

import aiohttp
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.support.proxy import until
from tests.support.upstream import plain
from warmprefix.gateway.upstreams import roster
from warmprefix.gateway.upstreams.connector import Connector
from warmprefix.routing.fleet import Fleet
from warmprefix.settings import Settings

QUICK = {"health_interval_s": 0.02, "discover_interval_s": 0.02}


def problems(proxy):
    return " ".join(filter(None, (ask() for ask in proxy.gateway.problems)))


async def served(proxy, count=6):
    off = {"x-warmprefix-mode": "off"}
    return [(await proxy.ask(headers=off))[1].served_by for _ in range(count)]


async def test_a_sick_replica_gets_nothing_until_it_is_well(start_proxy, replicas):
    sick, unaware, _ = replicas.values()
    sick.default = plain({}, 503)
    unaware.script(plain({}, 404))
    proxy = await start_proxy(upstream=[*replicas], limits=QUICK)
    await until(lambda: sick.url in problems(proxy) and unaware.requests)
    assert set(await served(proxy)) == replicas.keys() - {sick.url}
    assert {(r.method, r.target) for r in sick.requests} == {("GET", "/health")}
    sick.default = plain()
    await until(lambda: not problems(proxy))
    # It takes its share, and not everything until it has caught up.
    assert sorted(await served(proxy)) == sorted([*replicas] * 2)


async def test_checks_begin_when_a_reload_corrects_the_profile(start_proxy, replicas):
    sick, *_ = replicas.values()
    sick.default = plain({}, 503)
    proxy = await start_proxy(upstream=[*replicas], profile="openai", limits=QUICK)
    await asyncio.sleep(5 * QUICK["health_interval_s"])
    assert not sick.requests
    proxy.gateway.swap(Settings(upstream=[*replicas], profile="vllm"))
    await until(lambda: sick.url in problems(proxy))


async def test_replicas_that_all_look_down_are_tried_anyway(start_proxy, replicas):
    async def sick_but_serving(request, wire):
        await (plain({}, 503) if request.target == "/health" else plain())(request, wire)

    for replica in replicas.values():
        replica.default = sick_but_serving
    proxy = await start_proxy(upstream=[*replicas], limits=QUICK)
    await until(lambda: all(url in problems(proxy) for url in replicas))
    assert (await proxy.send()).status == 200


async def test_a_request_that_was_sent_goes_to_no_other_replica(start_proxy, replicas):
    async def hang_up(request, wire):
        wire.close()

    for replica in replicas.values():
        replica.default = hang_up
    proxy = await start_proxy(upstream=[*replicas], limits={"health_interval_s": 0})
    assert (await proxy.send()).json["error"]["code"] == "upstream_failed"
    assert sum(len(replica.requests) for replica in replicas.values()) == 1


async def test_a_connection_closed_behind_the_loops_back_is_not_used():
    accepted = []

    def answer_twice(server):
        for _ in range(2):
            connection, _ = server.accept()
            accepted.append(connection)
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        thread = threading.Thread(target=answer_twice, args=[server])
        thread.start()
        async with aiohttp.ClientSession(connector=Connector()) as session:
            for _ in range(2):
                async with session.post(f"http://127.0.0.1:{server.getsockname()[1]}") as response:
                    assert response.status == 204
                accepted.pop().close()
        await asyncio.to_thread(thread.join)


def test_a_failing_replica_rests_for_longer_each_time():
    now = 0
    fleet = Fleet("ab", monotonic=lambda: now)
    failing = fleet.members["a"]
    for rest in (1, 2, 4, 8, 16, 30, 30):
        fleet.failed(failing)
        fleet.failed(failing)
        now += rest - 0.5
        assert failing not in fleet.candidates(now)
        now += 0.5
        assert failing in fleet.candidates(now)


async def test_a_name_is_resolved_and_called_in_its_own_name(start_proxy, upstream):
    proxy = await start_proxy(upstream=[f"http://localhost:{upstream.port}/v1"], discover=True)
    assert await served(proxy, 1) == [upstream.url]
    assert upstream.requests[0].headers["host"] == f"localhost:{upstream.port}"


async def test_discovery_follows_dns_and_keeps_its_last_answer(start_proxy, upstream, monkeypatch):
    answer, asked = [], []

    async def addresses_of(host):
        asked.append(host)
        if not answer:
            raise socket.gaierror
        return answer

    async def dns_says(*addresses):
        answer[:], before = addresses, len(asked)
        await until(lambda: len(asked) > before + 1)

    monkeypatch.setattr(roster, "addresses_of", addresses_of)
    port, limits = upstream.port, QUICK | {"health_interval_s": 0}
    # A second spelling of the same address stands for another replica.
    twin = "::ffff:127.0.0.1"
    twin_url = str(URL(upstream.url).with_host(twin))
    proxy = await start_proxy(
        upstream=[f"http://localhost:{port}/v1"], discover=True, limits=limits
    )
    refused = await proxy.send()
    assert refused.status == 502
    assert "did not resolve" in refused.json["error"]["message"]
    await dns_says("127.0.0.1", twin)
    assert set(await served(proxy)) == {upstream.url, twin_url}
    await dns_says(twin)
    assert set(await served(proxy)) == {twin_url}
    await dns_says()
    assert set(await served(proxy)) == {twin_url}
    assert "did not resolve" in problems(proxy)


async def test_a_discovered_address_is_verified_by_its_name(start_proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")

    async def answer(request):
        return web.json_response({})

    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("localhost").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = RawTestServer(answer)
    await server.start_server(ssl=context)
    async with server:
        url = f"https://localhost:{server.port}/v1"
        proxy = await start_proxy(upstream=[url], discover=True, ca_file=str(tmp_path / "ca.pem"))
        assert await served(proxy, 1) == [f"https://127.0.0.1:{server.port}/v1"]
