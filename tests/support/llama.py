"""A real llama.cpp server on loopback, and the pytest plugin that shares one across a run."""

import subprocess
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.ports import free_port
from tests.support.programs import require

# It starts in about a second on an idle machine.
START_TIMEOUT_S = 120
# One slot and no second cache in RAM, so that the cache holds exactly the last request.
# Flash attention is off because on a CPU it makes short prefills slower than long ones.
ENGINE_FLAGS = "--offline -c 4096 -np 1 --cache-ram 0 -fa off -ctk f32 -ctv f32"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Llama:
    origin: str
    process: subprocess.Popen

    @property
    def base_url(self):
        return f"{self.origin}/v1"

    def forget(self):
        """Empty the engine's cache."""
        _direct.open(f"{self.origin}/slots/0?action=erase", data=b"").close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_ready(self):
        try:
            _direct.open(f"{self.origin}/health", timeout=START_TIMEOUT_S).close()
        except OSError:
            return False
        return True


@contextmanager
def run_llama(threads=1):
    """One thread by default: several spin on each other when the machine is busy."""
    server, model = require("llama-server"), require("smollm2.gguf")
    port = free_port()
    with TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [server, "-m", model, "--host", "127.0.0.1", "--port", str(port)]
        command += ["-t", str(threads), "--slot-save-path", folder, *ENGINE_FLAGS.split()]
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                llama = Llama(f"http://127.0.0.1:{port}", process)
                deadline = time.monotonic() + START_TIMEOUT_S
                while not llama.is_ready():
                    if process.poll() is not None or time.monotonic() > deadline:
                        output = Path(log.name).read_text(errors="replace")
                        raise RuntimeError(f"llama-server did not start:\n{output}")
                    time.sleep(0.1)
                yield llama
            finally:
                process.kill()


@pytest.fixture(scope="session")
def llama():
    with run_llama() as engine:
        yield engine
