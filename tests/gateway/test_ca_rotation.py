"""A `ca_file` that changes under a running proxy."""

import asyncio
import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.proxy import PATIENCE_S
from tests.support.upstream import CHAT_REPLY


@pytest.fixture
def ca():
    return trustme.CA()


@pytest.fixture
async def url(ca, monkeypatch):
    """Of an upstream whose certificate is from `ca`. It keeps connections alive."""

    async def answer(request):
        return web.json_response(CHAT_REPLY)

    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    server = RawTestServer(answer)
    await server.start_server(ssl=context)
    yield f"https://127.0.0.1:{server.port}/v1"
    await server.close()


def swap_in(path, data):
    """As Kubernetes does: the name becomes a link to a new file."""
    target, link = path.with_name(f"{len(list(path.parent.iterdir()))}.pem"), path.with_name("new")
    target.write_bytes(data)
    link.symlink_to(target)
    link.replace(path)


async def answers(proxy, status):
    async with asyncio.timeout(PATIENCE_S):
        while (answer := await proxy.send()).status != status:
            await asyncio.sleep(0.05)
    return answer


async def test_a_new_ca_is_trusted_and_a_withdrawn_one_is_not(start_proxy, ca, url, tmp_path):
    path, other = tmp_path / "ca.pem", trustme.CA().cert_pem.bytes()
    path.write_bytes(other)
    proxy = await start_proxy(upstream=[url], ca_file=str(path))
    assert (await proxy.send()).status == 502
    path.write_bytes(ca.cert_pem.bytes())
    await answers(proxy, 200)
    # The connection that is kept alive must not outlast the trust in it.
    swap_in(path, other)
    assert b"TLS failed" in (await answers(proxy, 502)).body


async def test_a_half_written_file_is_reported_and_the_old_ca_serves(
    start_proxy, ca, url, tmp_path
):
    async def problems_once(are_expected):
        async with asyncio.timeout(PATIENCE_S):
            while True:
                async with proxy.client.get(f"{proxy.admin_url}/readyz") as reply:
                    problems = (await reply.json()).get("problems")
                if bool(problems) == are_expected:
                    return problems
                await asyncio.sleep(0.05)

    path, whole = tmp_path / "ca.pem", ca.cert_pem.bytes()
    path.write_bytes(whole)
    proxy = await start_proxy(upstream=[url], ca_file=str(path))
    path.write_bytes(whole[:100])
    (problem,) = await problems_once(True)
    assert f"ca_file: {path} holds no valid PEM certificate" in problem
    assert (await proxy.send()).status == 200
    path.write_bytes(whole)
    await problems_once(False)
