"""A pytest plugin that keeps both cores busy to the end of a run, and wastes little on garbage."""

import gc
from collections import Counter

import pytest

# A worker takes a whole file, so a long one that starts late leaves the other workers idle.
LONG_FILES = (
    "tests/deploy/test_image.py",
    "tests/engine/test_llama.py",
    "tests/probe/test_engine.py",
    "tests/cluster/test_as_one.py",
    "tests/cache/test_real_conversations.py",
    "tests/cluster/test_faults.py",
    "tests/routing/test_engines.py",
    "tests/whole/test_agreement.py",
    "tests/alerts/test_release.py",
)


def pytest_configure(config):
    # As in the `warmprefix` command.
    gc.set_threshold(20_000)
    # xdist would sort the files again, by their number of tests alone.
    config.option.loadscopereorder = False


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return
    sizes = Counter(item.path for item in items)
    ranks = {config.rootpath / name: rank for rank, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: (ranks.get(item.path, len(ranks)), -sizes[item.path]))


def pytest_collection_finish():
    # The SDKs' classes live for good, and each full collection would walk them all.
    gc.freeze()
