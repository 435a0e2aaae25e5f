"""Starting a server, and talking to the proxy from outside."""

import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

from tests.cli.upstream import QUESTION

TIMEOUT_S = 120
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def running(command, env=None):
    """Yield a process, which is killed with its children afterwards."""
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        ) as process,
    ):
        process.output = lambda: os.pread(log.fileno(), 1 << 24, 0).decode(errors="replace")
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(condition, process):
    deadline = time.monotonic() + TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting; the process said:\n{process.output()[-3000:]}")


def get(port, path, token="test", body=None):
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, headers)
    with _direct.open(request, timeout=TIMEOUT_S) as reply:
        return json.load(reply)


def chat(port):
    return get(port, "/v1/chat/completions", body=json.dumps(QUESTION).encode())
