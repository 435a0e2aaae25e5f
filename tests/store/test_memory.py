from warmprefix.store.memory import MemoryState


async def test_the_least_recently_used_goes_first_when_it_is_full():
    state = MemoryState(max_bytes=5000)
    for number in range(100):
        state.put(b"%d" % number, b"x" * 500, 60)
        await state.get([b"0"])
    assert state.used_bytes <= 5000
    assert await state.get([b"0", b"1", b"99"]) == [b"x" * 500, None, b"x" * 500]
