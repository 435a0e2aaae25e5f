"""The floor, a relay that looks at nothing: `python -m bench.hop.floor PORT UPSTREAM`."""

import asyncio
import gc
import sys

import aiohttp
import uvloop
from aiohttp import web
from yarl import URL

_PER_HOP = ("Host", "Connection", "Keep-Alive", "Transfer-Encoding")


def _end_to_end(headers):
    kept = headers.copy()
    for name in _PER_HOP:
        kept.popall(name, None)
    return kept


async def _serve(port, upstream):
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
    )

    async def relay(request):
        async with session.request(
            request.method,
            URL(upstream + request.raw_path, encoded=True),
            headers=_end_to_end(request.headers),
            data=await request.content.read(),
            allow_redirects=False,
        ) as reply:
            response = web.StreamResponse(status=reply.status, headers=_end_to_end(reply.headers))
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            await response.write_eof()
            return response

    runner = web.ServerRunner(web.Server(relay, access_log=None, auto_decompress=False))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=2048).start()
    gc.freeze()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), sys.argv[2]))
