"""No proxy, the floor and warmprefix. Each starter leaves its servers on an ExitStack."""

import asyncio
import secrets
import subprocess
import sys
import time
from dataclasses import dataclass, field
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import msgspec

from bench.hop.process import ROOT, Failure, Process
from tests.support.ports import free_port

# Longer than warmprefix holds back any write: to the log, the ledger or the saved state.
DEFERRED_S = 2.2
_OFF = {"x-warmprefix-mode": "off"}


@dataclass
class Contestant:
    label: str
    port: int
    process: Process | None = None
    headers: dict[str, str] = field(default_factory=dict)
    redis: Process | None = None
    requests: int = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1/chat/completions"

    def cpu_s(self):
        """Its own, and its Redis's."""
        return [process.cpu_s() if process else 0 for process in (self.process, self.redis)]

    async def settled_cpu_s(self):
        """The same, once the work that follows a reply is done."""
        await asyncio.sleep(0.05)
        return self.cpu_s()

    def verify(self):
        """Raises Failure if it skipped work that a reply does not show."""


@dataclass
class Warmprefix(Contestant):
    admin_port: int = 0

    def admin(self, path):
        connection = HTTPConnection("127.0.0.1", self.admin_port, timeout=60)
        try:
            connection.request("GET", path)
            return connection.getresponse().read()
        finally:
            connection.close()

    def metric(self, name):
        lines = self.admin("/metrics").decode().splitlines()
        starts = (f"warmprefix_{name} ", f"warmprefix_{name}{{")
        values = [float(line.split()[-1]) for line in lines if line.startswith(starts)]
        if not values:
            raise Failure(f"there is no metric {name}")
        return sum(values)

    async def settled_cpu_s(self):
        for _ in range(60):
            await asyncio.sleep(DEFERRED_S)
            # Read first, since answering the question costs CPU too.
            spent = self.cpu_s()
            if not self.metric("ledger_pending"):
                return spent
        raise Failure("the ledger did not drain")

    def records(self):
        with self.process.stdout.open("rb") as log:
            yield from (msgspec.json.decode(line) for line in log if line.startswith(b"{"))

    def verify(self):
        for _ in range(600):
            time.sleep(0.1)
            if not self.metric("ledger_pending"):
                break
        counts = {
            "whole records in the log": sum(map(self._is_whole, self.records())),
            "in the metrics": int(self.metric("requests_total")),
            "in the ledger": msgspec.json.decode(self.admin("/api/summary"))["requests"],
        }
        if set(counts.values()) != {self.requests}:
            found = ", ".join(f"{count} {place}" for place, count in counts.items())
            raise Failure(f"{self.requests} requests, but {found}")
        if self.redis and (missed := self.metric("local_reads_total")):
            raise Failure(f"{missed:.0f} reads were made without Redis")

    def _is_whole(self, record):
        compared = record.get("conversation") and record.get("shared_tokens") is not None
        is_analysed = bool(compared and not record.get("unanalysed"))
        return bool(record.get("input_tokens")) and is_analysed == (self.headers != _OFF)


def new_folder(stack):
    return Path(stack.enter_context(TemporaryDirectory(prefix="warmprefix-bench-")))


def start_upstream(stack, folder):
    port = free_port()
    stack.enter_context(Process([sys.executable, "-m", "bench.hop.upstream", port], port, folder))
    return Contestant("no proxy", port)


def start_floor(stack, folder, upstream):
    port = free_port()
    command = [sys.executable, "-m", "bench.hop.floor", port, f"http://127.0.0.1:{upstream.port}"]
    return Contestant("floor", port, stack.enter_context(Process(command, port, folder)))


def start_warmprefix(stack, folder, upstream, flags=(), wrapper=(), env=None, redis=False):
    label, env, store = "warmprefix", dict(env or {}), None
    if redis:
        label, store = "warmprefix with Redis", _start_redis(stack, folder)
        flags = ["--redis", f"redis://127.0.0.1:{store.port}", *flags]
        env["WARMPREFIX_SECRET"] = secrets.token_hex(32)
    port, admin_port = free_port(), free_port()
    command = [*wrapper, Path(sys.executable).with_name("warmprefix"), "serve"]
    command += ["--upstream", f"http://127.0.0.1:{upstream.port}/v1", "--data-dir", folder / "data"]
    command += ["--port", port, "--admin-port", admin_port, *flags]
    process = stack.enter_context(Process(command, port, folder, env))
    return Warmprefix(label, port, process, redis=store, admin_port=admin_port)


def start_unanalysing(stack, folder, upstream, **options):
    """All but the pipeline: it relays, reads usage, logs, counts and keeps the ledger."""
    proxy = start_warmprefix(stack, folder, upstream, **options)
    proxy.label, proxy.headers = "warmprefix, analysis off", _OFF
    return proxy


def start_earlier(stack, folder, upstream, commit, env, **options):
    """The source of another commit, with today's packages."""
    git = ["git", "-C", ROOT, "archive", "--format=zip", commit, "proxy"]
    archive = subprocess.run(git, capture_output=True, check=False)
    if archive.returncode:
        raise Failure(archive.stderr.decode(errors="replace").strip())
    ZipFile(BytesIO(archive.stdout)).extractall(folder)
    env = env | {"PYTHONPATH": str(folder / "proxy")}
    proxy = start_warmprefix(stack, folder, upstream, env=env, **options)
    proxy.label = f"warmprefix at {commit}"
    return proxy


def _start_redis(stack, folder):
    from tests.support.programs import CACHE, NEEDS, fetch_missing

    need = NEEDS["redis-server"]
    fetch_missing([need])
    if not (program := need.find(CACHE)):
        raise Failure(f"redis-server is missing: {need.remedy}")
    port = free_port()
    command = [program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    return stack.enter_context(Process(command, port, folder))
