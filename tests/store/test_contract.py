"""What every State does. `writer` and `reader` are two replicas, or one process twice."""

import asyncio

import pytest

from tests.support.proxy import until
from tests.support.skips import needing_programs
from warmprefix.store.memory import MemoryState

ODD_KEY = b"{tag}\0\xff \r\n"


@pytest.fixture(params=["memory", *map(needing_programs, ("redis_server", "redis_cluster"))])
def url(request):
    return None if request.param == "memory" else request.getfixturevalue(request.param).url


@pytest.fixture
async def pair(url, redis_state):
    pair = [await redis_state(url), await redis_state(url)] if url else [MemoryState()] * 2
    # On a busy machine, a start may stop waiting for Redis.
    await until(lambda: not any(state.problem for state in pair))
    return pair


async def test_a_write_is_read_here_at_once_and_elsewhere_after_a_flush(pair):
    writer, reader = pair
    writer.put(ODD_KEY, b"\0first", 60)
    writer.put(ODD_KEY, b"\0second", 60)
    writer.put(b"empty", b"", 60)
    keys, values = [b"missing", ODD_KEY, b"empty", ODD_KEY], [None, b"\0second", b"", b"\0second"]

    assert await writer.get(keys) == values
    await writer.flush()
    assert await reader.get(keys) == values
    assert await reader.get([]) == []
    assert writer.problem is reader.problem is None


async def test_the_latest_write_wins_over_a_replicas_own(pair):
    for number, state in enumerate(pair):
        state.put(b"key", b"%d" % number, 60)
        await state.flush()

    assert await pair[0].get([b"key"]) == [b"1"]


async def test_of_two_puts_if_absent_both_see_the_same_winner(pair):
    async def claim(state, name):
        state.put(b"key", name, 60, if_absent=True)
        return await state.get([b"key"])

    first, second = await asyncio.gather(claim(pair[0], b"a"), claim(pair[1], b"b"))

    assert first == second != [None]


async def test_counters_add_up(pair):
    for state, amount in zip(pair, (2, -5), strict=True):
        state.add(b"n", amount, 60)
        await state.flush()

    assert await pair[0].get([b"n"]) == await pair[1].get([b"n"]) == [b"-3"]


async def test_values_expire_and_so_do_counters_from_their_creation(pair):
    writer, reader = pair
    writer.put(b"brief", b"1", 0.05)
    writer.put(b"lasting", b"1", 60)
    writer.add(b"n", 1, 0.5)
    writer.add(b"n", 1, 60)
    await writer.flush()
    await asyncio.sleep(0.6)

    assert await reader.get([b"brief", b"n", b"lasting"]) == [None, None, b"1"]


async def test_parallel_reads_each_get_their_own_values(pair):
    writer, reader = pair
    for number in range(300):
        writer.put(b"%d" % number, b"value%d" % number, 60)
    await writer.flush()
    asked = [range(start, start + start % 7) for start in range(290)]

    answers = await asyncio.gather(*(reader.get([b"%d" % n for n in each]) for each in asked))

    assert answers == [[b"value%d" % n for n in each] for each in asked]
