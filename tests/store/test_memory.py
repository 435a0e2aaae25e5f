from warmprefix.store.memory import MemoryState


async def test_values_and_counters_expire():
    now = [0.0]
    state = MemoryState(clock=lambda: now[0])
    state.put(b"a", b"1", 10)
    state.put(b"a", b"2", 10, if_absent=True)
    state.add(b"n", 2, 10)
    now[0] = 9
    state.add(b"n", -5, 10)
    assert await state.get([b"a", b"n", b"missing"]) == [b"1", b"-3", None]
    now[0] = 10
    assert await state.get([b"a", b"n"]) == [None, None]


async def test_the_least_recently_used_goes_first_when_it_is_full():
    state = MemoryState(max_bytes=5000)
    for number in range(100):
        state.put(b"%d" % number, b"x" * 500, 60)
        await state.get([b"0"])
    assert state.used_bytes <= 5000
    assert await state.get([b"0", b"1", b"99"]) == [b"x" * 500, None, b"x" * 500]
