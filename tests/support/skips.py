"""A pytest plugin: with CI=true a skip is a failure, so that a missing program hides nothing."""

import os
from pathlib import Path

import pytest

# Third-party recordings are not part of the project, so even CI may lack them.
RECORDINGS = Path("..", "shared", "data")


def _fail_if_skipped(report, config):
    in_ci = os.environ.get("CI", "").lower() in ("true", "1")
    if not (in_ci and report.skipped) or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2]
    if RECORDINGS.parent.name in reason and not (config.rootpath / RECORDINGS).is_dir():
        return report
    report.outcome = "failed"
    report.longrepr = f"With CI=true a skip is a failure. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)
