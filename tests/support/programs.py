"""The programs and the model that tests need. Run as a module, this fetches what is missing.

A fetch that fails is not fatal: the tests concerned skip, with its reason and the remedy.
"""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache as once
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"
# The largest download, llama.cpp, is about 1 GB unpacked.
FETCH_TIMEOUT_S = 900
# A tool's last line is often a hint, with the cause some lines above it.
REASON_LINES = 6
CHECKPOINT_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")

# The running test, if it lacks the mark `programs`.
unmarked_test = None
# A second apt-get would fail, not wait.
_apt_in_use = threading.Lock()


class FetchError(Exception):
    pass


@dataclass(frozen=True)
class Program:
    """An executable, with its conda-forge and Debian packages where it has them."""

    name: str
    remedy: str
    conda: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()

    def find(self, cache):
        found = shutil.which(self.name) or shutil.which(self.name, path=self._prefix(cache) / "bin")
        return Path(found) if found else None

    def fetch(self, cache):
        """Prefer conda-forge, which installs into the project and needs no privileges."""
        routes = ((self.conda, self._from_conda), (self.apt, self._from_apt))
        reasons = []
        for install in (install for packages, install in routes if packages):
            try:
                return install(cache)
            except FetchError as error:
                reasons.append(str(error))
        raise FetchError("; ".join(reasons))

    def _prefix(self, cache):
        return cache / "programs" / self.name

    def _from_conda(self, cache):
        client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if client is None:
            raise FetchError("none of micromamba, mamba and conda is on PATH")
        prefix = self._prefix(cache)
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ("--override-channels", "--channel", "conda-forge")
        try:
            _run(client, "create", "--yes", "--quiet", "--prefix", prefix, *channel, *self.conda)
        except (FetchError, KeyboardInterrupt):
            shutil.rmtree(prefix, ignore_errors=True)
            raise

    def _from_apt(self, cache):
        if not shutil.which("apt-get") or os.geteuid() != 0:
            raise FetchError("apt-get is absent or needs root")
        with _apt_in_use:
            _update_apt()
            _run("apt-get", "install", "--yes", "--no-install-recommends", *self.apt)


class Unpacked(Program):
    """From the first Debian package that holds it. Not installed, which would start a service."""

    def find(self, cache):
        return super().find(cache) or self._unpacked(cache)

    def _unpacked(self, cache):
        path = self._prefix(cache) / "usr" / "bin" / self.name
        return path if path.is_file() else None

    def _from_apt(self, cache):
        if not shutil.which("apt-get"):
            raise FetchError("apt-get is absent")
        if os.geteuid() == 0:
            with _apt_in_use:
                _update_apt()
        self._prefix(cache).mkdir(parents=True, exist_ok=True)
        reason = "no Debian package holds it"
        for package in self.apt:
            with TemporaryDirectory() as scratch:
                try:
                    _run("apt-get", "download", package, cwd=scratch)
                except FetchError as error:
                    reason = str(error)
                for archive in Path(scratch).glob("*.deb"):
                    _run("dpkg-deb", "--extract", archive, self._prefix(cache))
            if self._unpacked(cache):
                return
        raise FetchError(reason)


@dataclass(frozen=True)
class Model:
    """A Hugging Face checkpoint, converted for llama.cpp."""

    name: str
    remedy: str
    repository: str

    def find(self, cache):
        path = cache / "models" / self.name
        return path if path.is_file() else None

    def fetch(self, cache):
        if NEEDS["llama-server"].find(cache) is None:
            raise FetchError("there is no llama-server to run it")
        with TemporaryDirectory(dir=cache) as checkpoint:
            self.download(checkpoint)
            converter = Path(__file__).with_name("make_gguf.py")
            _run(sys.executable, converter, checkpoint, cache / "models" / self.name)

    def download(self, folder):
        client = Path(sys.executable).with_name("hf")
        # Given several files, the client first lists the repository, which not every mirror can.
        for file in CHECKPOINT_FILES:
            _run(client, "download", self.repository, file, "--local-dir", folder)


NEEDS = {
    need.name: need
    for need in (
        Program(
            "llama-server",
            conda=("llama.cpp=9222=cpu*",),
            remedy="put llama.cpp's llama-server or micromamba on PATH",
        ),
        Program(
            "redis-server",
            conda=("redis-server",),
            apt=("redis-server",),
            remedy="put redis-server 7 or later, or micromamba, on PATH",
        ),
        Program("haproxy", apt=("haproxy",), remedy="put haproxy on PATH"),
        Program("curl", conda=("curl",), apt=("curl",), remedy="put curl on PATH"),
        Program("chromium", apt=("chromium",), remedy="put Chromium on PATH as `chromium`"),
        Unpacked("prometheus", apt=("prometheus",), remedy="put prometheus on PATH"),
        Unpacked("promtool", apt=("promtool", "prometheus"), remedy="put promtool on PATH"),
        Program("etcd", conda=("etcd",), remedy="put etcd or micromamba on PATH"),
        Program(
            "kube-apiserver",
            conda=("kubernetes-server=1.34",),
            remedy="put kube-apiserver or micromamba on PATH",
        ),
        Program(
            "kubectl", conda=("kubernetes-client=1.34",), remedy="put kubectl or micromamba on PATH"
        ),
        Program(
            "docker-compose",
            conda=("docker-compose",),
            remedy="put docker-compose or micromamba on PATH",
        ),
        Program("buildah", apt=("buildah",), remedy="install buildah"),
        Program("debootstrap", apt=("debootstrap",), remedy="install debootstrap"),
        Model(
            "smollm2.gguf",
            repository="HuggingFaceTB/SmolLM2-135M-Instruct",
            remedy="let this machine reach huggingface.co",
        ),
    )
}


def require(name, cache=CACHE):
    """Return the path of a program or model, or skip the calling test."""
    need = NEEDS[name]
    assert not (unmarked_test and cache == CACHE), f"mark {unmarked_test} with `programs`"
    if path := need.find(cache):
        return path
    note = _failure_note(need, cache)
    if note.is_file():
        pytest.skip(
            f"{name} is missing ({note.read_text()}): {need.remedy}, then run `make test-all`"
        )
    pytest.skip(f"{name} has not been fetched: run `make test-all`")


def fetch_missing(needs, cache=CACHE):
    """What only Debian has is fetched beside the rest. Each of the two goes in order."""
    cache.mkdir(exist_ok=True)
    missing = [need for need in needs if not need.find(cache)]
    debian = [need for need in missing if isinstance(need, Program) and not need.conda]
    beside = ThreadPoolExecutor(max_workers=1)
    try:
        fetches = [beside.submit(_fetch, need, cache) for need in debian]
        for need in missing:
            if need not in debian:
                _fetch(need, cache)
        for fetch in fetches:
            fetch.result()
    finally:
        beside.shutdown(cancel_futures=True)


def _fetch(need, cache):
    sys.stderr.write(f"Fetching {need.name}\n")
    note = _failure_note(need, cache)
    note.unlink(missing_ok=True)
    try:
        need.fetch(cache)
    except FetchError as error:
        note.write_text(str(error))
        sys.stderr.write(f"Could not fetch {need.name}: {error}\n")


@once
def _update_apt():
    _run("apt-get", "update")


def _failure_note(need, cache):
    return cache / f"{need.name}.failed"


def _run(*command, cwd=None):
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | {"DEBIAN_FRONTEND": "noninteractive", "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=FETCH_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FetchError(f"{name} failed: {error}") from None
    if done.returncode:
        lines = [line for line in done.stdout.splitlines() if line.strip()]
        raise FetchError(f"{name} failed: {' '.join(lines[-REASON_LINES:])}")


if __name__ == "__main__":
    fetch_missing(NEEDS.values())
