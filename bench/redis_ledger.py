"""What the ledger costs in Redis, on made-up records: `python -m bench.redis_ledger`.

Sixty combinations of labels are busy in every three hours of 30 days, on every shard.
"""

import asyncio
import gc
import statistics
import time
from collections import Counter

from bench.ledger import BATCH, DAYS, made_up
from tests.support.redis import Server, cluster
from warmprefix.reports import listings, lookup
from warmprefix.reports.causes import causes
from warmprefix.reports.summary import summary
from warmprefix.settings import Settings
from warmprefix.store.ledger.buckets import DAY, STEPS, floor, widen
from warmprefix.store.ledger.protocol import Paging, Selection
from warmprefix.store.ledger.redis import RedisLedger

COMBINATIONS = 60
RECORD_KEYS = (b"by_time", b"by_conversation", b"blocks", b"by_name", b"names")


async def write(ledger, records, size=BATCH):
    """The CPU time that it took, in seconds."""
    before = time.process_time()
    for start in range(0, len(records), size):
        for record in records[start : start + size]:
            ledger.add(record)
        await ledger.flush()
    assert (ledger.state, ledger.dropped) == ("ok", 0), ledger.message
    return time.process_time() - before


def sizes(client):
    """Bytes in records, and in the sums of each step."""
    used = Counter()
    for key in client.scan_iter(count=1000):
        name, *rest = key.split(b":")[3:]
        kind = "records" if name in RECORD_KEYS else int(rest[0]) if len(rest) == 2 else "other"
        used[kind] += client.memory_usage(key, samples=0)
    return used


async def writing(server, size, count):
    client, ledger = server.client, RedisLedger(Settings(redis=server.url))
    client.flushall()
    await ledger.start()
    start = floor(time.time(), STEPS[-1])
    await write(ledger, list(made_up(1, start, 0, COMBINATIONS)))
    records = list(made_up(count, start, 59, COMBINATIONS))
    client.config_resetstat()
    spent = await write(ledger, records, size)
    await ledger.stop()
    stats = client.info("commandstats")
    script = stats.pop("cmdstat_eval")
    inner, used = sum(it["calls"] for it in stats.values()), sizes(client)
    daily = sum(used[step] * DAY / step for step in STEPS[1:]) / COMBINATIONS
    print(
        f"batches of {size}: {script['calls'] * size / count:.2f} calls each, running"
        f" {inner / script['calls']:.0f} commands;"
        f" a record takes {spent / count * 1e6:.0f} µs here,"
        f" {script['usec'] / count:.0f} µs and {used['records'] / count:.0f} bytes in Redis;"
        f" a combination takes {daily / 1000:.0f} kB a day, and"
        f" {used[STEPS[0]] * DAY / STEPS[0] / COMBINATIONS / 1000:.0f} kB a day in minutes"
    )


async def timed(ask):
    """Milliseconds that it takes, and the longest that it holds the event loop."""
    times, longest = [], 0
    for _ in range(3):
        began = last = time.perf_counter()
        task = asyncio.create_task(ask())
        while not task.done():
            await asyncio.sleep(0.001)
            longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
        task.result()
        times.append(last - began)
    return f"{statistics.median(times) * 1000:.0f} ms, longest stall {longest * 1000:.0f} ms"


async def reading(url, shards):
    ledger, now = RedisLedger(Settings(redis=url)), time.time()
    await ledger.start()
    for start in range(floor(now - DAYS * DAY, STEPS[-1]), int(now), STEPS[-1]):
        records = list(made_up(BATCH, start, 59, COMBINATIONS))
        for record in records:
            record.conversation += f"-{start}"
        await write(ledger, records * shards)
    # Else a full collection of the test libraries' objects would pass for a stall.
    gc.freeze()
    last, month, page = records[-1], Selection(*widen(now - DAYS * DAY, now, now)), Paging()
    for name, ask in {
        "summary": lambda: summary(ledger, month, now),
        "causes": lambda: causes(ledger, month, page),
        "filters": lambda: listings.filters(ledger, month),
        "requests": lambda: ledger.records(month, page),
        "conversations": lambda: ledger.conversations(month, page),
        "a request by its id": lambda: lookup.requests(ledger, {"id": last.id}, now),
        "a session": lambda: lookup.requests(ledger, {"session": last.session}, now),
        "an unknown id": lambda: lookup.requests(ledger, {"id": "Absent."}, now),
        "a cause that nothing has": lambda: ledger.records(month, page, "compaction"),
    }.items():
        print(f"{shards} shards, 30 days, {name}: {await timed(ask)}")
    await ledger.stop()


async def main():
    with Server() as server:
        print("Redis", server.client.info("server")["redis_version"])
        for size, count in ((BATCH, 20_000), (40, 8000), (1, 1000)):
            await writing(server, size, count)
        server.client.flushall()
        await reading(server.url, 1)
    with cluster() as group:
        await reading(group.url, len(group.servers))


if __name__ == "__main__":
    asyncio.run(main())
