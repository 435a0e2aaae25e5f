"""A server that the benchmark started, and the kernel's counters for its whole tree. Linux only."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
MB = 1_000_000
_START_S = 120


class Failure(Exception):
    """A contestant cannot be had, or did not do its job."""


def _kilobytes(path, name):
    lines = Path(path).read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(name)), 0)


class Process:
    """Listens on `port` once entered. It inherits no key and no setting from the environment."""

    def __init__(self, command, port, folder, env=None):
        self._command, self.port = [str(part) for part in command], port
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), **(env or {})}
        self.stdout, self.stderr = folder / f"{port}.out", folder / f"{port}.err"

    def __enter__(self):
        with self.stdout.open("wb") as out, self.stderr.open("wb") as err:
            self.started = time.perf_counter()
            self._child = subprocess.Popen(
                self._command,
                cwd=ROOT,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                process_group=0,
            )
        self.pid = self._child.pid
        try:
            self._wait_for_port()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self.pid, signal.SIGTERM)
            self._child.wait(30)
        if self._child.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()

    def _wait_for_port(self):
        while self._child.poll() is None and time.perf_counter() < self.started + _START_S:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.005)
        raise Failure(f"did not start: {self.last_error() or 'it said nothing'}")

    def last_error(self):
        return self.stderr.read_text(errors="replace").strip().rpartition("\n")[2][:200]

    def _total(self, read):
        if self._child.poll() is not None:
            raise Failure(f"exited with {self._child.returncode}: {self.last_error()}")
        total, tree = 0, [self.pid]
        for pid in tree:
            with suppress(OSError):
                total += read(pid)
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    tree += map(int, children.read_text().split())
        return total

    def cpu_s(self):
        """User and system time of every thread, living or not, and of children that have ended."""

        def read(pid):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            reaped = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            # The clock that clock_getcpuclockid(3) names. It counts nanoseconds, not ticks.
            return time.clock_gettime(~pid << 3 | 2) + reaped

        return self._total(read)

    def memory(self):
        return 1024 * self._total(lambda pid: _kilobytes(f"/proc/{pid}/status", "VmRSS"))

    def peak_memory(self):
        return 1024 * self._total(lambda pid: _kilobytes(f"/proc/{pid}/status", "VmHWM"))

    def reset_peak(self):
        self._total(lambda pid: Path(f"/proc/{pid}/clear_refs").write_text("5"))
