"""Simulated bills under each cache lifetime, at Claude's prices: `python -m bench.lifetime`."""

import asyncio

from tests.economics import pauses


async def main() -> None:
    kinds = {"Both recorded `pi` conversations, with their pauses": pauses.recorded()}
    for seed in range(3):
        kinds[f"100 conversations, pauses of 5 to 40 minutes, seed {seed}"] = pauses.seeded(seed)
    kinds["30 of them"] = pauses.seeded(0, count=30)
    kinds["100 on one system prompt"] = pauses.seeded(0, shared=True)
    kinds["100 with pauses of 10 seconds to 6 minutes"] = pauses.seeded(0, (10, 360))
    print("| Traffic | Always short | Always long | Chosen | Requests marked long |")
    print("|---|---:|---:|---:|---:|")
    for name, traffic in kinds.items():
        short, long = (pauses.always(ttl, traffic) for ttl in ("5m", "1h"))
        run = await pauses.chosen(traffic)
        bills = " | ".join(
            f"{bill / min(short, long):.3f}" for bill in (short, long, run.bill.units)
        )
        share = sum(record.lifetime == "long" for record in run.records) / len(run.records)
        print(f"| {name} | {bills} | {share:.0%} |")


if __name__ == "__main__":
    asyncio.run(main())
