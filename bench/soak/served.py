"""The real `serve`, and what can be seen of it from outside."""

import asyncio
import json
import os
import re
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bench.soak.traffic import STALL_S
from tests.cli.serving import FREE_PORTS, WARMPREFIX, environment
from warmprefix.reports.parameters import MAX_LIMIT

LIMITS = {
    "MAX_STATE_BYTES": 4 * 2**20,
    # It fills and is halved, over and over. At its usual size that takes minutes, and which round
    # had it full together with the queues would be chance.
    "MAX_MEMO_BYTES": 8 * 2**20,
    "READ_TIMEOUT_S": STALL_S,
    "CLIENT_STALL_S": STALL_S,
}
_GAUGES = ("tasks", "idle_prompts", "idle_bytes", "in_flight_bytes")


class Sample(NamedTuple):
    memory_mb: float
    sockets: int
    files: int
    threads: int
    tasks: int
    held_prompts: int
    held_bytes: int
    body_bytes: int


class Logged(NamedTuple):
    id: str
    error: str | None
    unanalysed: str | None
    mode: str
    met_budget: bool


class Served:
    def __init__(self, process, client, banner):
        self.process, self._client = process, client
        self._proc = Path(f"/proc/{process.pid}")
        self.port = int(re.search(r"port (\d+)", banner)[1])
        self._admin = re.search(r"admin +(\S+)", banner)[1]
        self.logged = []
        # While this is clear nobody reads the log, and its pipe fills.
        self.log_is_read = asyncio.Event()
        self.log_is_read.set()
        self._log = asyncio.create_task(self._read_log())
        self._errors = asyncio.create_task(process.stderr.read())

    async def _read_log(self):
        while await self.log_is_read.wait() and (line := await self.process.stdout.readline()):
            record = json.loads(line)
            record["met_budget"] = any("today's budget" in note for note in record["notes"])
            self.logged.append(Logged(*(record[name] for name in Logged._fields)))

    async def _get(self, path, **query):
        async with self._client.get(self._admin + path, params=query) as response:
            response.raise_for_status()
            return await response.text()

    async def metrics(self):
        """Each metric, summed over its labels."""
        sums, text = Counter(), await self._get("/metrics")
        for name, value in re.findall(r"^(?:warmprefix_)?(\w+).* (\S+)$", text, re.MULTILINE):
            sums[name] += float(value)
        return dict(sums)

    async def sample(self):
        metrics, targets = await self.metrics(), []
        for descriptor in (self._proc / "fd").iterdir():
            with suppress(FileNotFoundError):
                targets.append(os.readlink(descriptor))
        sockets = sum(target.startswith("socket:") for target in targets)
        threads = len(os.listdir(self._proc / "task"))
        memory_mb = metrics["process_resident_memory_bytes"] / 2**20
        gauges = (int(metrics[name]) for name in _GAUGES)
        return Sample(memory_mb, sockets, len(targets) - sockets, threads, *gauges)

    async def ledger_is_failing(self):
        return "ledger:" in await self._get("/healthz")

    async def summary(self):
        return json.loads(await self._get("/api/summary", since="all"))

    async def ledger_ids(self):
        ids, paging = [], {"since": "all", "limit": MAX_LIMIT}
        while paging.get("cursor", True):
            page = json.loads(await self._get("/api/requests", **paging))
            ids += [record["id"] for record in page["items"]]
            paging["cursor"] = page["next"]
        return ids

    async def stop(self):
        """Returns all that it wrote to standard error."""
        self.process.terminate()
        async with asyncio.timeout(60):
            await asyncio.gather(self._log, self.process.wait())
            return (await self._errors).decode()


@asynccontextmanager
async def served(client, config, folder):
    process = await asyncio.create_subprocess_exec(
        *(*WARMPREFIX, "serve", *FREE_PORTS, "--config", config, "--data-dir", folder),
        env=environment(**{f"WARMPREFIX_LIMITS_{k}": str(v) for k, v in LIMITS.items()}),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        banner = await process.stderr.readuntil(b"  admin ") + await process.stderr.readline()
        yield Served(process, client, banner.decode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()
