"""Runs the real `warmprefix` command in a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory, TemporaryFile, mkdtemp

WARMPREFIX = (sys.executable, "-m", "warmprefix")
FREE_PORTS = ("--port", "0", "--admin-port", "0")
# Generous, for a busy machine and a real engine.
TIMEOUT_S = 240

# No test may touch the developer's own ledger.
_SCRATCH = TemporaryDirectory()
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(**variables):
    """This process's environment, without the developer's own settings or import path."""
    ours = ("WARMPREFIX_", "PYTHONPATH")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    return inherited | {"WARMPREFIX_DATA_DIR": mkdtemp(dir=_SCRATCH.name)} | variables


def run(*arguments, **variables):
    return subprocess.run(
        [*WARMPREFIX, *map(str, arguments)],
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


@dataclass
class Serving:
    process: subprocess.Popen
    banner: str
    # These two are filled once the process has stopped.
    records: list = field(default_factory=list)
    stderr: str = ""

    @property
    def base_urls(self):
        return re.findall(r"base_url +(\S+)", self.banner)

    @property
    def admin_url(self):
        return re.search(r"admin +(\S+)", self.banner)[1]

    def chat(self, body, route=0):
        """Send a Chat Completions request, and return the open reply."""
        request = urllib.request.Request(
            f"{self.base_urls[route]}/chat/completions",
            data=json.dumps(body).encode(),
            headers={"content-type": "application/json", "authorization": "Bearer test"},
        )
        return _direct.open(request, timeout=TIMEOUT_S)


@contextmanager
def serving(*arguments, command=WARMPREFIX, cwd=None, stop=signal.SIGTERM, **variables):
    with (
        TemporaryFile() as stdout,
        subprocess.Popen(
            [*command, "serve", *FREE_PORTS, *map(str, arguments)],
            env=environment(**variables),
            cwd=cwd,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        try:
            proxy = Serving(process, _read_banner(process))
            yield proxy
            process.send_signal(stop)
            process.wait(TIMEOUT_S)
            proxy.stderr = process.stderr.read()
        finally:
            process.kill()
        stdout.seek(0)
        proxy.records = [json.loads(line) for line in stdout]


def _read_banner(process):
    banner = ""
    for line in process.stderr:
        banner += line
        if line.startswith("  admin "):
            return banner
    raise RuntimeError(f"warmprefix did not start:\n{banner}")
