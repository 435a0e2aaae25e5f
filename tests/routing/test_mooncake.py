"""The trace's first twenty minutes. `bench.routing_mooncake` runs the whole hour."""

from tests.routing import mooncake
from tests.support.recordings import load


async def test_eight_caches_hit_nearly_like_one_and_stay_balanced():
    trace = [r for r in load("mooncake_conversation") if r["timestamp"] < 20 * 60_000]
    chosen = await mooncake.by_prefix(trace)
    for size in mooncake.SIZES:
        best, outcome = mooncake.one_cache(trace, size), mooncake.measure(trace, chosen, size)
        assert outcome.hit_rate >= 0.95 * best
        assert outcome.token_skew <= 1.15
        assert outcome.request_skew <= 1.25
        assert mooncake.measure(trace, mooncake.round_robin(trace), size).hit_rate < best / 2
