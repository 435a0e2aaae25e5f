"""`.ci/run` with a stand-in for make, and the order in which a run takes its files."""

import os
import subprocess
import sys

import pytest

from tests.support.pace import LONG_FILES
from tests.support.programs import ROOT

STEPS = (".venv/dev.installed", "lint", "test", "test-all")


@pytest.mark.parametrize("failing", ["nothing", *STEPS])
def test_any_step_that_fails_fails_the_run(failing, tmp_path):
    (make := tmp_path / "make").write_text(f'#!/bin/sh\necho "$1"\ntest "$1" != {failing}\n')
    make.chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    done = subprocess.run(["bash", ROOT / ".ci/run"], env=variables, capture_output=True, text=True)

    assert (done.returncode == 0) == (failing == "nothing")
    assert set(done.stdout.split()) >= ({failing} & {*STEPS} or {*STEPS})


def test_a_long_file_starts_ahead_of_one_with_more_tests(tmp_path):
    (long := tmp_path / LONG_FILES[0]).parent.mkdir(parents=True)
    long.write_text("def test_long(): pass")
    (tmp_path / "test_a.py").write_text("def test_one(): pass\ndef test_two(): pass")
    flags = "-v -p xdist -p tests.support.pace --numprocesses 1 --dist loadfile"

    said = subprocess.check_output(
        [sys.executable, "-m", "pytest", *flags.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        text=True,
    )

    assert said.index("test_long") < said.index("test_one")


def test_the_long_files_exist():
    assert [name for name in LONG_FILES if not (ROOT / name).is_file()] == []
