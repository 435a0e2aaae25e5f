"""Reported ways to lose a cache: each is named, and healed where it can be."""

import pytest

from tests.support.cases import CASES, extends
from tests.support.offline import Offline


async def replay(case, **settings):
    proxy = Offline(**settings)
    options = {"dialect": case["dialect"], "headers": case.get("headers")}
    return [await proxy.send(body, **options) for body in case["requests"]]


@pytest.mark.parametrize("mode", ["observe", "repair", "reorder"])
@pytest.mark.parametrize("name", CASES)
async def test_the_cause_and_place_are_named(name, mode):
    change = (await replay(CASES[name], mode=mode, profile="openrouter"))[-1].record.change
    expect = CASES[name]["expect"]
    assert ((change.cause, change.where) if change else ("none", None)) == (
        expect["cause"],
        expect["where"],
    )
    if change:
        assert change.lost_tokens > 0 and change.advice
        assert mode != "observe" or not change.healed


@pytest.mark.parametrize("profile", ["openrouter", "generic", "openai", "anthropic"])
@pytest.mark.parametrize("name", [n for n, case in CASES.items() if case["expect"]["restored_by"]])
async def test_what_can_be_restored_reaches_the_upstream_as_an_extension(name, profile):
    mode = CASES[name]["expect"]["restored_by"]
    *_, before, last = await replay(CASES[name], mode=mode, profile=profile)
    assert not extends(*CASES[name]["requests"][:-3:-1])
    assert extends(last.body, before.body)
    assert (last.record.change.fixed_by, last.record.change.healed) == (mode, True)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("trap")])
async def test_a_stable_client_keeps_its_prompt(name):
    sent = await replay(CASES[name], mode="reorder", profile="openrouter")
    assert [each.body for each in sent] == CASES[name]["requests"]
