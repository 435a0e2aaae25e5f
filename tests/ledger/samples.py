"""Records to put in a ledger, and short ways to ask it things."""

import itertools
import json
import random

from warmprefix.record import Change, Record, iso_time
from warmprefix.settings import Settings
from warmprefix.store.ledger.buckets import DAY, widen
from warmprefix.store.ledger.buffered import MAX_PENDING
from warmprefix.store.ledger.protocol import Paging, Selection, SumQuery
from warmprefix.store.ledger.redis import RedisLedger
from warmprefix.store.ledger.rollups import TRAFFIC

NOW = 1_798_200_007
HOSTILE = (
    "lone \ud800 surrogate",
    "nul\0inside",
    "\x1b[2J\x1b]0;title\x07\r\nnext\u202e",
    "x" * 100_000,
    "x" * 100_001,
    "'); DROP TABLE requests; --",
    "{rows} :app ? %",
    '=HYPERLINK("a")',
    "a;@SUM(1)",
    "<script>alert(1)</script>",
    "模型 🙂",
)
_ids = itertools.count()


def record(age=1, now=NOW, **fields):
    defaults = {
        "id": f"r{next(_ids)}",
        "time": iso_time(now - age),
        "upstream": "default",
        "model": "gpt-4o",
        "dialect": "chat",
        "app": "support",
        "tenant": "t1",
        "profile": "openai",
        "mode": "repair",
        "status": 200,
    }
    return Record(**defaults | fields)


def redis_ledger(url, retention_days=30, clock=lambda: NOW, max_pending=MAX_PENDING, **limits):
    settings = Settings(redis=url, retention_days=retention_days, limits=limits)
    return RedisLedger(settings, clock, max_pending)


def month(count=600):
    """Dense near the present, and thinning out over 29 days."""
    rng = random.Random(4)
    return [
        record(
            age=29 * DAY * rng.random() ** 4,
            app=rng.choice(("a", "b", None)),
            model=rng.choice(("m1", "m2")),
            conversation=f"c{rng.randrange(40)}",
            input_tokens=rng.randrange(1000, 9000),
            cached_tokens=rng.choice((None, 0, rng.randrange(1000))),
            change=rng.choice((None, Change("clock", "messages[0]"))),
        )
        for _ in range(count)
    ]


def window(age=30 * DAY, until_age=-1, **labels):
    return Selection(*widen(NOW - age, NOW - until_age, NOW), labels)


async def fill(ledger, records):
    for each in records:
        ledger.add(each)
    await ledger.flush()


async def totals(ledger, selection=None):
    (rows,) = await ledger.sums(SumQuery(TRAFFIC, selection or window(), TRAFFIC.columns))
    return rows[0] if rows else None


async def every_item(ask, limit=37):
    """Follows the cursors of `await ask(paging)` to the end."""
    items, cursor = [], None
    while True:
        page = await ask(Paging(limit, cursor))
        items += [json.loads(it) if isinstance(it, bytes) else it for it in page.items]
        if (cursor := page.next) is None:
            return items


async def held(ledger, selection=None, cause=None):
    return await every_item(lambda paging: ledger.records(selection or window(), paging, cause))


def won_back(now=NOW, app="support", replica="a:1", **shared):
    """Requests that each part acted on."""

    def one(**fields):
        return record(now=now, app=app, **shared | fields)

    def routed(server, why, cached, gained):
        counts = {"input_tokens": 1000, "cached_tokens": cached, "routing_tokens": gained}
        return one(served_by=server, routing=why, **counts)

    def lasting(kind, saved):
        return one(lifetime=kind, lifetime_tokens=100, lifetime_saved_usd=saved, cost_usd=1.0)

    return [
        routed(replica, "prefix", 900, 450),
        routed(replica, "prefix", 700, 350),
        routed(replica, "balance", None, 0),
        routed("b:1", "overload", 0, -300),
        one(burst="leader"),
        one(burst="follower", burst_wait_ms=500, burst_tokens=4000, burst_saved_usd=0.5),
        one(burst="timed_out", burst_wait_ms=1500),
        lasting("long", 1.0),
        lasting("long", -0.25),
        lasting("short", -2.0),
        *(lasting("client", 0.5) for _ in range(10)),
        one(replayed=True, cost_usd=0, replay_saved_usd=0.125, first_delta_ms=1, elapsed_ms=1),
    ]
