"""Real Redis servers on loopback: one alone, a Cluster, or a master under Sentinel."""

import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.ports import free_port
from tests.support.programs import require

PATIENCE_S = 60


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        with suppress(redis.RedisError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "Redis did not get there in time"
        time.sleep(0.02)


class Server:
    """`with Server("maxmemory 1mb") as server`. Arguments are lines of its configuration."""

    def __init__(self, *lines, password=None, sentinel=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._lines = [*lines, *([f'requirepass "{password}"'] if password else [])]
        self._flags = ["--sentinel"] if sentinel else []
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, protocol=2, retry=Retry(NoBackoff(), 0)
        )

    def __enter__(self):
        self._folder = TemporaryDirectory()
        lines = ["bind 127.0.0.1", f"port {self.port}", 'save ""', *self._lines]
        Path(self._folder.name, "redis.conf").write_text("\n".join(lines))
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
        self._folder.cleanup()

    def start(self):
        command = [require("redis-server"), "./redis.conf", *self._flags]
        self.process = subprocess.Popen(command, cwd=self._folder.name, stdout=subprocess.DEVNULL)
        wait_until(self.client.ping)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Group:
    """Several servers, and the URL that reaches them."""

    def __init__(self, url, servers):
        self.url, self.servers = url, servers


@contextmanager
def cluster():
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3)]
        lines = ("cluster-enabled yes", "cluster-node-timeout 2000")
        nodes = [stack.enter_context(Server(*lines, f"cluster-port {bus}")) for bus in buses]
        for node, slots in zip(nodes, ((0, 5460), (5461, 10922), (10923, 16383)), strict=True):
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        for node in nodes:
            wait_until(
                lambda node=node: b"state:ok" in node.client.execute_command("CLUSTER", "INFO")
            )
        yield Group(nodes[0].url, nodes)


@contextmanager
def under_sentinel():
    """The servers are the master, its replica and the Sentinel."""
    with (
        Server("repl-diskless-sync-delay 0") as master,
        Server(f"replicaof 127.0.0.1 {master.port}") as replica,
    ):
        wait_until(lambda: replica.client.info("replication")["master_link_status"] == "up")
        watch = f"sentinel monitor main 127.0.0.1 {master.port} 1"
        quickly = (
            "sentinel down-after-milliseconds main 1000",
            "sentinel failover-timeout main 3000",
        )
        with Server(watch, *quickly, sentinel=True) as sentinel:
            wait_until(lambda: [r for r in sentinel.client.sentinel_slaves("main") if r["runid"]])
            url = f"redis+sentinel://127.0.0.1:{sentinel.port}/main"
            yield Group(url, [master, replica, sentinel])


@pytest.fixture
def redis_server():
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def _shared_cluster():
    with cluster() as group:
        yield group


@pytest.fixture
def redis_cluster(_shared_cluster):
    """Empty, and shared by the whole run, so not for breaking."""
    for node in _shared_cluster.servers:
        node.client.flushall()
    return _shared_cluster
