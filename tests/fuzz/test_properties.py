"""The fuzz targets, on fixed seeds. `python -m tests.fuzz` tries fresh ones."""

import random
import re

import pytest

from tests.fuzz import patterns, shortcuts
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_the_property_holds(target):
    for seed in range(TARGETS[target]):
        try:
            target(random.Random(seed))
        except Exception as error:
            error.add_note(f"To repeat: python -m tests.fuzz {target.__name__} --seed {seed}")
            raise


def test_the_sources_patterns_are_found():
    names = {name for name, _, _ in patterns.uses()}
    assert names >= {*patterns.BOUNDED, "prompt.masks._CLOCK", "prompt.lines.HEADING"}


def test_a_quadratic_pattern_is_caught():
    with pytest.raises(AssertionError, match="times the size"):
        for seed in range(25):
            slow = re.compile(r"\s*(UTC|GMT)$")
            patterns.assert_pattern_is_linear(random.Random(seed), "slow", slow, "search")


def test_the_shortcuts_are_taken():
    assert sum(shortcuts.shortcuts_change_nothing(random.Random(seed)) for seed in range(5)) > 15
