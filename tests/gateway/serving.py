"""`warmprefix serve` in a process of its own."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tests.support.proxy import PATIENCE_S


@asynccontextmanager
async def launched(url, folder, *arguments, **variables):
    clean = {k: v for k, v in os.environ.items() if not re.search("^WARMPREFIX|_PROXY$", k.upper())}
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("warmprefix"),
        *("serve", "--upstream", url, "--data-dir", folder, "--port", "0", "--admin-port", "0"),
        *arguments,
        env=clean | variables,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(6 * PATIENCE_S):
            yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def origins(process):
    """Of the proxy and of its admin listener, from the banner."""
    banner = await process.stderr.readuntil(b"  admin ") + await process.stderr.readline()
    port = re.search(r"port (\d+)", banner.decode())[1]
    return f"http://127.0.0.1:{port}", banner.decode().split()[-1]
