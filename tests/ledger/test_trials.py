"""What every ledger does for a holdout."""

import asyncio

from tests.ledger.samples import HOSTILE, NOW, fill, record, window
from warmprefix.store.ledger import buffered
from warmprefix.store.ledger.buckets import DAY, HOUR
from warmprefix.store.ledger.trials import TRIAL_SUMS, Outcome, name_of


def drawn(trial, arm="treated", **fields):
    return record(**{"arm": arm, "trial": trial, "conversation": trial} | fields)


def outcome(text, success=True, age=0, kind="conversation"):
    return Outcome(name_of(kind, text), success, (NOW - age) * 1000)


async def test_a_trial_is_summed_across_writers_and_only_if_it_has_an_arm(open_ledger):
    one, other = await open_ledger(), await open_ledger()
    await fill(one, [drawn("a", age=5, cost_usd=2), drawn("a", age=3, status=500), record()])
    await fill(other, [drawn("a", age=9, cost_usd=1, finish_reason="max_tokens", tool_calls=2)])
    (part,) = (await one.trials(window(), 10)).parts
    assert (part.first_ms, part.last_ms) == ((NOW - 9) * 1000, (NOW - 3) * 1000)
    sums = {name: value for name, value in zip(TRIAL_SUMS, part.sums, strict=True) if value}
    once = dict.fromkeys(("errors", "finished", "truncated", "answered", "calling"), 1)
    assert sums == {"requests": 3, "cost_usd": 3, "priced_requests": 2, **once}


async def test_the_latest_trials_come_whole(ledger):
    await fill(ledger, [drawn(f"t{age}", age=age) for age in range(1, 6)])
    await fill(ledger, [drawn("t1", "holdout", app="other", age=DAY)])
    found = await ledger.trials(window(HOUR, app="support"), 2)
    parts = sorted((part.trial, part.arm) for part in found.parts)
    assert parts == [("t1", "holdout"), ("t1", "treated"), ("t2", "treated")]
    assert found.capped
    assert not (await ledger.trials(window(HOUR), 5)).capped


async def test_the_last_outcome_wins_wherever_and_whenever_it_arrives(open_ledger):
    one, other = await open_ledger(), await open_ledger()
    await other.put_outcome(outcome("a", True))
    await one.put_outcome(outcome("a", False))
    await other.put_outcome(outcome("a", True, age=5))
    assert (await one.trials(window(), 10)).outcomes == [(outcome("a", False), ())]
    await fill(one, [drawn("a")])
    assert (await one.trials(window(), 10)).outcomes == [(outcome("a", False), ("a",))]


async def test_any_text_names_a_session(ledger):
    texts = [text for text in HOSTILE if len(text) < 100]
    await fill(ledger, [drawn(f"t{at}", session=text) for at, text in enumerate(texts)])
    for text in texts:
        await ledger.put_outcome(outcome(text, kind="session"))
    named = [trials for _, trials in (await ledger.trials(window(), 50)).outcomes]
    assert named == [(f"t{at}",) for at in range(len(texts))]


async def test_a_burst_of_outcomes_is_all_stored(ledger):
    await asyncio.gather(*(ledger.put_outcome(outcome(f"c{at}")) for at in range(150)))
    assert len((await ledger.trials(window(), 200)).outcomes) == 150


async def test_only_the_latest_outcomes_are_kept(ledger, monkeypatch):
    monkeypatch.setattr("warmprefix.store.ledger.trials.MAX_OUTCOMES", 2)
    for text, age in (("a", 9), ("b", 8), ("c", 7), ("c", 6), ("c", 5)):
        await ledger.put_outcome(outcome(text, age=age))
    kept = [it for it, _ in (await ledger.trials(window(), 10)).outcomes]
    assert kept == [outcome("b", age=8), outcome("c", age=5)]


async def test_an_idle_ledger_still_forgets(open_ledger, monkeypatch):
    monkeypatch.setattr(buffered, "_IDLE_TIDY_EVERY_S", 0.01)
    now = NOW
    ledger = await open_ledger(retention_days=1, clock=lambda: now)
    await ledger.put_outcome(outcome("a"))
    await fill(ledger, [drawn("a")])
    # The write that adding a record asked for passes first.
    await asyncio.sleep(0.6)
    now += 2 * DAY
    async with asyncio.timeout(10):
        while await ledger.oldest() is not None:
            await asyncio.sleep(0.05)
    assert await ledger.trials(window(), 10) == ([], [], False)
