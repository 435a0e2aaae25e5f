"""What every ledger must do."""

import asyncio
import math
from collections import Counter
from dataclasses import replace
from datetime import datetime

import msgspec
import pytest

from tests.ledger.samples import HOSTILE, NOW, every_item, fill, held, month, record, totals, window
from tests.support.proxy import until
from warmprefix.record import Change, Record, Stretch
from warmprefix.store.ledger.buckets import DAY, HOUR
from warmprefix.store.ledger.protocol import CursorError, Paging, SumQuery
from warmprefix.store.ledger.rollups import TRAFFIC


def seconds(each):
    return datetime.fromisoformat(each.time).timestamp()


def selected(records, selection):
    return [
        each
        for each in records
        if selection.since <= seconds(each) < selection.until
        and all(getattr(each, name) == value for name, value in selection.labels.items())
    ]


SELECTIONS = [
    window(),
    window(600),
    window(DAY + 7, 95),
    window(9 * DAY + 77, 3 * DAY + 5),
    window(3 * DAY, app="a"),
    window(app="b", model="m2"),
]


async def test_an_empty_ledger_has_nothing(ledger):
    assert (await ledger.oldest(), await totals(ledger), await held(ledger)) == (None, None, [])
    assert await ledger.conversation("c", window(), Paging()) is None
    assert (ledger.state, ledger.pending, ledger.dropped) == ("ok", 0, 0)


async def test_a_record_comes_back_whole_even_with_a_field_added_later(ledger):
    class Later(Record, kw_only=True):
        some_new_field: str = "kept"

    plain = record(layout=[Stretch("system", "Rules", 7)], change=Change("clock", "system[0]", 3))
    later = Later(**msgspec.structs.asdict(plain))
    await fill(ledger, [later])
    assert await held(ledger) == [msgspec.json.decode(msgspec.json.encode(later))]


async def test_sums_and_lists_agree_with_the_records_in_any_window(ledger):
    records = month()
    for start in range(0, len(records), 250):
        await fill(ledger, records[start : start + 250])
    assert await ledger.oldest() == int(min(map(seconds, records)))
    for selection in SELECTIONS:
        expected, found = selected(records, selection), await totals(ledger, selection)
        assert found["requests"] == len(expected)
        assert found["input_tokens"] == sum(each.input_tokens for each in expected)
        assert found["cached_tokens"] == sum(each.cached_tokens or 0 for each in expected)
        assert found["cost_usd"] is None
        listed = await held(ledger, selection)
        assert sorted(it["id"] for it in listed) == sorted(each.id for each in expected)
        assert [it["time"] for it in listed] == sorted((it.time for it in expected), reverse=True)
    assert len(await held(ledger, cause="clock")) == sum(bool(each.change) for each in records)
    assert await held(ledger, window(app="absent")) == []


@pytest.mark.parametrize(("age", "step"), [(DAY, 300), (5 * DAY, HOUR), (30 * DAY, 6 * HOUR)])
async def test_a_series_puts_each_request_in_its_own_point(ledger, age, step):
    records = month()
    await fill(ledger, records)
    (rows,) = await ledger.sums(SumQuery(TRAFFIC, window(age), ("requests",), ("app",), step))
    assert {(row["time"], row["app"]): row["requests"] for row in rows} == Counter(
        (seconds(it) // step * step, it.app or "") for it in selected(records, window(age))
    )


async def test_conversations_are_listed_once_with_their_whole_figures(ledger):
    records = sorted(month(), key=seconds)
    await fill(ledger, [*records, record()])
    for selection in SELECTIONS:
        latest = {each.conversation: each for each in selected(records, selection)}
        rows = await every_item(lambda paging, it=selection: ledger.conversations(it, paging), 7)
        assert sorted(row["conversation"] for row in rows) == sorted(latest)
        times = [latest[row["conversation"]].time for row in rows]
        assert times == sorted(times, reverse=True)
        for row in rows:
            own = [each for each in records if each.conversation == row["conversation"]]
            assert row["model"] == latest[row["conversation"]].model
            assert (row["requests"], row["last"]) == (len(own), round(seconds(own[-1]) * 1000))
            assert row["changes"] == sum(bool(each.change) for each in own)
    turns = await every_item(lambda paging: ledger.conversation("c1", window(), paging), 4)
    assert [it["id"] for it in turns] == [it.id for it in records if it.conversation == "c1"]


async def test_paging_keeps_its_place_among_equal_times_and_new_arrivals(ledger):
    records = [record(age=5) for _ in range(10)]
    await fill(ledger, records)

    async def ask(paging):
        page = await ledger.records(window(), paging)
        await fill(ledger, [record(age=0)])
        return page

    assert sorted(it["id"] for it in await every_item(ask, 3)) == sorted(it.id for it in records)
    with pytest.raises(CursorError):
        await ledger.records(window(), Paging(cursor="1) OR (1"))


async def test_hostile_labels_stay_text_and_stay_apart(ledger):
    await fill(ledger, [record(app=text, model=text, served_by=text) for text in HOSTILE])
    (rows,) = await ledger.sums(SumQuery(TRAFFIC, window(), ("requests",), ("app",)))
    assert len(rows) == len(HOSTILE)
    for text in HOSTILE:
        assert [it["app"] for it in await held(ledger, window(app=text))] == [text]
    for row in rows:
        assert len(await held(ledger, replace(window(), labels={"app": row["app"]}))) == 1


async def test_absurd_figures_are_unknown_and_cost_no_other_record(ledger):
    absurd = [
        record(input_tokens=2**70, cached_tokens=-5, cost_usd=math.nan, first_delta_ms=math.inf),
        record(input_tokens=10**400, saved_usd=-math.inf, app="\udc80", cost_usd=math.nan),
    ]
    await fill(ledger, [*absurd, record(time="never"), record(input_tokens=7, saved_usd=-0.5)])
    found = await totals(ledger)
    assert (found["requests"], found["input_tokens"], found["saved_usd"]) == (3, 7, -0.5)
    assert (found["cached_tokens"], found["cost_usd"], ledger.dropped) == (None, None, 1)
    listed = await held(ledger)
    assert {it["input_tokens"] for it in listed} == {2**70, 10**400, 7}
    assert {it["cost_usd"] for it in listed} == {None}


async def test_records_are_written_unasked_and_at_the_stop(open_ledger):
    first = await open_ledger()
    first.add(record())
    assert first.pending == 1
    await until(lambda: not first.pending)
    first.add(record())
    await first.stop()
    assert (await totals(await open_ledger()))["requests"] == 2


async def test_a_cancelled_flush_writes_each_record_once(ledger):
    for _ in range(4500):
        ledger.add(record())
    flushing = asyncio.create_task(ledger.flush())
    await asyncio.sleep(0.001)
    flushing.cancel()
    await ledger.flush()
    assert (await totals(ledger))["requests"] == 4500


async def test_a_full_queue_counts_what_it_drops(open_ledger):
    ledger = await open_ledger(max_pending=3)
    await fill(ledger, [record() for _ in range(5)])
    assert (ledger.dropped, (await totals(ledger))["requests"]) == (2, 3)


async def test_two_writers_add_up(open_ledger):
    ledgers = await asyncio.gather(open_ledger(), open_ledger())
    for _ in range(10):
        await asyncio.gather(*(fill(it, [record(input_tokens=3)] * 5) for it in ledgers))
    await until(lambda: not any(it.pending for it in ledgers))
    assert (await totals(ledgers[0]))["input_tokens"] == 300
    assert len(await held(ledgers[1])) == 100


async def test_what_has_expired_leaves_both_the_sums_and_the_lists(open_ledger):
    now = NOW - 9 * DAY
    ledger = await open_ledger(retention_days=7, clock=lambda: now)
    await fill(ledger, [record(age=9 * DAY, conversation="old") for _ in range(5200)])
    assert (await totals(ledger))["requests"] == 5200
    now = NOW
    await fill(ledger, [record(age=7 * DAY - 1), record()])
    async with asyncio.timeout(10):
        while await ledger.conversation("old", window(), Paging()):
            await asyncio.sleep(0.05)
    assert (await totals(ledger))["requests"] == len(await held(ledger)) == 2
