"""Routing over Mooncake's conversation trace, against eight simulated caches.

`.venv/bin/python -m bench.routing_mooncake` needs the trace in ../shared/data, and about two
minutes. The figures repeat exactly.
"""

import asyncio

from tests.routing import mooncake
from tests.support.recordings import load


def show(name, trace, chosen):
    cells = []
    for size in mooncake.SIZES:
        outcome = mooncake.measure(trace, chosen, size)
        share = outcome.hit_rate / mooncake.one_cache(trace, size)
        cells.append(f"{outcome.hit_rate:.1%} ({share:.1%})")
    skews = f"{outcome.token_skew:.2f} | {outcome.request_skew:.2f}"
    print(f"| {name} | {' | '.join(cells)} | {skews} |", flush=True)


def main():
    trace = load("mooncake_conversation")
    other = mooncake.retimed(trace, seed=1)
    print("| | 1,000 blocks | 4,000 | 16,000 | Tokens | Requests |\n|---|---|---|---|---|---|")
    best = " | ".join(f"{mooncake.one_cache(trace, size):.1%}" for size in mooncake.SIZES)
    print(f"| One cache of the total size | {best} | | |")
    show("Round robin", trace, mooncake.round_robin(trace))
    show("Hash of the first two blocks", trace, mooncake.first_two_blocks(trace))
    show("By prefix", trace, asyncio.run(mooncake.by_prefix(trace)))
    show("By prefix, two proxies", trace, asyncio.run(mooncake.by_prefix(trace, proxies=2)))
    show("By prefix, re-timed trace", other, asyncio.run(mooncake.by_prefix(other)))


if __name__ == "__main__":
    main()
