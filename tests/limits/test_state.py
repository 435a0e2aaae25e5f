"""Up to `max_state_bytes` everything is remembered. Past it, the least recently used is not."""

from tests.cli.serving import serving
from tests.cli.upstream import echoing_upstream
from tests.support.prompts import chat, history
from warmprefix.store.memory import MemoryState

SECRET = "one secret, so that every run has the same keys"


def turn(name, turns):
    return chat(f"You are {name}.", history(turns, name))


async def open_conversations(proxy, names):
    return [(await proxy.ask(turn(name, 2)))[1] for name in names]


async def test_state_is_kept_up_to_the_limit_and_the_oldest_goes_past_it(start_proxy):
    roomy = await start_proxy(secret=SECRET)
    await open_conversations(roomy, "abcdef")
    needed = roomy.state.used_bytes

    for limit, is_whole in ((needed, True), (needed - 1, False)):
        proxy = await start_proxy(secret=SECRET, state=MemoryState(limit))
        await open_conversations(proxy, "abcdef")
        assert proxy.state.used_bytes <= limit
        assert (proxy.state.used_bytes == needed) == is_whole


def test_a_forgotten_conversation_is_served_as_a_new_one():
    with (
        echoing_upstream() as origin,
        serving("--upstream", f"{origin}/v1", WARMPREFIX_LIMITS_MAX_STATE_BYTES="30000") as proxy,
    ):
        for body in [*(turn(f"n{n}", 2) for n in range(40)), turn("n39", 3), turn("n0", 3)]:
            proxy.chat(body).read()
    *_, newest, remembered, forgotten = proxy.records
    assert remembered["predecessor"] == newest["id"]
    assert [forgotten[key] for key in ("status", "unanalysed", "predecessor")] == [200, None, None]
