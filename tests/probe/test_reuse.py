"""The reuse probe and calibration, against the simulated provider."""

import itertools
import tomllib

import pytest

from warmprefix.providers.profiles import Profiles
from warmprefix.settings import Settings
from warmprefix.simulator import Model, SimulatedProvider

CLAUDE = "anthropic/claude-sonnet-4.6"
THREE = ["first", "repeat", "changed_memory"]
EARLY, LATE = ([(layout, case) for case in THREE] for layout in ("early", "late"))
SKILL = [("late", "skill_added")]


def cached(rows, layout, case):
    return [row["cached_tokens"] for row in rows if (row["layout"], row["case"]) == (layout, case)]


async def test_three_rounds_of_seven_in_their_layouts(probe, simulate):
    url, bodies = await simulate()
    result = await probe("reuse", f"{url}/chat/completions", "--json")

    order = [(row["layout"], row["case"]) for row in result.rows]
    assert order == EARLY + LATE + SKILL + LATE + EARLY + SKILL + EARLY + LATE + SKILL
    assert (result.status, len(bodies)) == (0, 21)
    assert all(b["stream"] and b["temperature"] == 0 and len(b["tools"]) == 1 for b in bodies)
    first, repeat, changed, late, late_repeat, late_changed, skill = (
        body["messages"] for body in bodies[:7]
    )
    assert first == repeat and late == late_repeat
    assert first[1]["content"].startswith("<memory>")
    assert changed[1] != first[1] and changed == [first[0], changed[1], *first[2:]]
    assert late == [first[0], *first[2:-1], first[1], first[-1]]
    assert late_changed == [*late[:-2], changed[1], late[-1]]
    assert skill[1:] == late_changed[1:]
    assert skill[0]["content"].startswith(first[0]["content"] + "\n\nSkill")
    assert len({bodies[n]["messages"][0]["content"][:20] for n in (0, 7, 14)}) == 3
    assert result.err.startswith("Sending 21 requests") and "cost: unknown" in result.err


@pytest.mark.parametrize(
    ("profile", "model"),
    [
        ("openai", "gpt-4o"),
        ("openai", "gpt-5.6"),
        ("openrouter", CLAUDE),
        ("openrouter", "anthropic/claude-haiku-4.5"),
        ("mistral", "mistral-small-latest"),
    ],
)
async def test_late_memory_pays_on_each_kind_of_cache(probe, simulate, profile, model):
    url, bodies = await simulate()
    result = await probe(
        "reuse", url, "--json", "--with-reorder", "--profile", profile, model=model
    )

    assert len(bodies) == len(result.rows) == 30
    assert "<moved_context" in str(bodies[7]["messages"][-1])
    early = cached(result.rows, "early", "changed_memory")
    assert min(early) > 0
    for layout in ("late", "reorder"):
        assert min(cached(result.rows, layout, "changed_memory")) > max(early)
    assert result.err.count("more tokens cached") == 2
    assert "Estimated cost: up to $0." in result.err
    for row in result.rows:
        assert (
            abs(row["predicted_cached_tokens"] - (row["cached_tokens"] or 0))
            < row["input_tokens"] / 5
        )


async def test_an_unmarked_breakpoint_cache_is_explained(probe, simulate):
    url, _ = await simulate()
    result = await probe("reuse", url, "--profile", "openrouter", "--no-markers", model=CLAUDE)

    assert "caches at markers" in result.err
    assert "reuse: inconclusive, as nothing was read" in result.out


async def test_a_session_is_fresh_unless_given(probe, upstream):
    for flags in ((), (), ("--session-id", "mine")):
        await probe("reuse", upstream.url, "--profile", "xai", "--prompt-tokens", 100, *flags)

    sessions = [request.headers["x-grok-conv-id"] for request in upstream.requests]
    assert [len(list(run)) for _, run in itertools.groupby(sessions)] == [21, 21, 21]
    assert sessions[-1] == "mine"


@pytest.mark.parametrize(
    ("hidden", "flags", "found"),
    [
        (Model(minimum_tokens=1024, step_tokens=128), (), (1024, 128)),
        (Model(minimum_tokens=336, step_tokens=48), (), (336, 48)),
        (Model(minimum_tokens=777, step_tokens=1), (), (777, 1)),
        (Model(minimum_tokens=4096, step_tokens=2048), (), (4096, 2048)),
        (Model(minimum_tokens=0, step_tokens=4), (), (0, 4)),
        (Model(cache="units", minimum_tokens=192, step_tokens=64), (), (192, 64)),
        (Model(cache="claude", minimum_tokens=600), ("--markers",), (600, 1)),
    ],
)
async def test_calibration_recovers_hidden_rules(probe, simulate, hidden, flags, found):
    model = 'lab/odd["1"]'
    url, bodies = await simulate(models={model: hidden})
    result = await probe("reuse", url, "--calibrate", *flags, model=model)

    pasted = tomllib.loads(result.out.partition("configuration file:")[2])
    rules = Profiles(Settings(**pasted).profiles).rules("generic", model)
    assert (rules.minimum_tokens, rules.step_tokens) == found
    assert len(bodies) <= int(result.err.removeprefix("Sending at most ").split()[0])


@pytest.mark.parametrize("lost", [14, 18, 30])
async def test_a_chance_miss_gives_no_wrong_override(probe, simulate, monkeypatch, lost):
    handle, numbers = SimulatedProvider.handle, itertools.count(1)

    def sometimes_cold(self, *request):
        return handle(SimulatedProvider() if next(numbers) == lost else self, *request)

    monkeypatch.setattr(SimulatedProvider, "handle", sometimes_cold)
    url, _ = await simulate()
    result = await probe("reuse", url, "--calibrate")

    assert "inconclusive" in result.out or "= 1024\nstep_tokens = 128\n" in result.out


async def test_no_cache_is_inconclusive(probe, simulate):
    url, _ = await simulate(other_models=Model(minimum_tokens=10**6))
    result = await probe("reuse", url, "--calibrate")

    assert "inconclusive: no repeat" in result.out and "minimum_tokens" not in result.out
