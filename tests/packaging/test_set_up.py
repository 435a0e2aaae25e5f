"""Fetching programs, and what becomes of the tests whose program is missing."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import programs
from tests.support.programs import NEEDS, ROOT, Program, fetch_missing, require


@pytest.fixture
def stub(tmp_path, monkeypatch):
    """Leave nothing on PATH but the shell scripts that the test writes."""
    folder = tmp_path / "bin"
    folder.mkdir()
    real_path = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(folder))

    def stub(name, script):
        (folder / name).write_text(f"#!/bin/sh\nPATH='{real_path}'\n{script}\n")
        (folder / name).chmod(0o755)
        return folder / name

    return stub


def test_a_program_on_path_is_not_fetched(stub, tmp_path):
    own = stub("llama-server", "")
    fetch_missing([NEEDS["llama-server"]], tmp_path / "cache")

    assert require("llama-server", tmp_path / "cache") == own
    assert not any((tmp_path / "cache").iterdir())


def test_a_failed_fetch_skips_with_the_reason_and_the_remedy(stub, tmp_path):
    stub("micromamba", "echo solving; echo no such package; exit 1")
    fetch_missing(NEEDS.values(), tmp_path / "cache")

    with pytest.raises(pytest.skip.Exception, match=r"no such package.*on PATH.*make test"):
        require("llama-server", tmp_path / "cache")


def test_apt_is_tried_where_conda_is_absent(stub, tmp_path, monkeypatch):
    monkeypatch.setattr(programs.os, "geteuid", lambda: 0)
    stub("apt-get", 'case "$*" in install*tool-package) cp "$0" "${0%/*}/tool";; esac')
    tool = Program("tool", remedy="", conda=("tool",), apt=("tool-package",))
    fetch_missing([tool], tmp_path / "cache")

    assert shutil.which("tool") == str(tmp_path / "bin" / "tool")


IN_TEST = "def test_it(): pytest.skip({!r})"
IN_MODULE = "pytest.skip({!r}, allow_module_level=True)"


@pytest.mark.parametrize(
    ("ci", "source", "recordings_exist", "passes"),
    [
        ("", IN_TEST.format("no engine"), False, True),
        ("true", IN_TEST.format("no engine"), False, False),
        ("true", IN_MODULE.format("no engine"), False, False),
        ("true", IN_TEST.format("../shared/data is absent"), False, True),
        ("true", IN_TEST.format("../shared/data is absent"), True, False),
    ],
)
def test_in_ci_only_absent_recordings_excuse_a_skip(tmp_path, ci, source, recordings_exist, passes):
    project = tmp_path / "project"
    project.mkdir()
    (project / "test_it.py").write_text(f"import pytest\n{source}\n")
    if recordings_exist:
        (tmp_path / "shared" / "data").mkdir(parents=True)

    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.support.skips"],
        cwd=project,
        env=os.environ | {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )

    assert (done.returncode == 0) is passes
    assert ("1 skipped" if passes else "a skip is a failure") in done.stdout
