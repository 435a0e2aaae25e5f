"""Builds the Dockerfile with buildah, on a stand-in for its base: Debian with its own Python."""

import ast
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.programs import CACHE, ROOT, require

RELEASE = "bookworm"
BASE = f"localhost/stand-in:{RELEASE}"
STORE = CACHE / "images"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def output_of(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.strip()


class Buildah:
    """Its own store, and the driver and isolation that also work inside a container."""

    def __init__(self):
        store = [f"--root={STORE / 'store'}", f"--runroot={STORE / 'run'}"]
        self.command = [require("buildah"), *store, "--storage-driver=vfs"]

    def __call__(self, *arguments):
        return output_of(*self.command, *arguments)

    def build(self, tag):
        if BASE not in self("images", "--format={{.Name}}:{{.Tag}}").split():
            self._make_base()
        options = [
            "--pull-never",
            "--isolation=chroot",
            "--no-cache",
            "--force-rm",
            f"--build-arg=BASE={BASE}",
        ]
        # The OCI format has no place for a health check.
        self("bud", "--format=docker", *options, *_pip_options(), f"--tag={tag}", ROOT)

    def _make_base(self):
        packages = "--include=python3,python3-venv,python-is-python3,ca-certificates"
        with TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree")
            output_of(
                require("debootstrap"), "--variant=minbase", packages, RELEASE, tree, *_mirror()
            )
            # Every step copies the whole tree.
            for unused in ("var/cache/apt", "var/lib/apt", "usr/share/doc", "usr/share/locale"):
                shutil.rmtree(tree / unused)
            container = self("from", "scratch")
            self("add", container, tree, "/")
        self("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
        self("commit", "--rm", container, BASE)


def _mirror():
    """Where this machine's apt gets the release. With none, debootstrap has a default."""
    if not shutil.which("apt-get"):
        return []
    where = ("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {RELEASE}")
    return [uri for uri in output_of(*where).split() if uri.startswith("http")][:1]


def _pip_options():
    """This machine's index and certificates. buildah passes proxy variables on by itself."""
    pip = {}
    for line in output_of(sys.executable, "-m", "pip", "config", "list").splitlines():
        key, _, value = line.partition("=")
        # A variable overrules a file.
        if key.startswith(":env:") or key.rpartition(".")[2] not in pip:
            pip[key.rpartition(".")[2]] = ast.literal_eval(value)
    options = [f"--build-arg=PIP_INDEX_URL={pip['index-url']}"] if "index-url" in pip else []
    bundle = pip.get("cert") or ssl.get_default_verify_paths().cafile
    if bundle:
        options.append(f"--volume={os.path.realpath(bundle)}:{CA_BUNDLE}:ro")
    return options
