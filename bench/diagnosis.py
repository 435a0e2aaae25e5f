"""Prints how well faults are named and undone in real conversations: python -m bench.diagnosis"""

import asyncio

from tests.support.replays import name_faults, shared_by_family

SEEDS = 3


async def main() -> None:
    results = [result for seed in range(SEEDS) for result in await name_faults(seed)]
    wrong = [result for result in results if result[1] != result[2]]
    print(f"Named rightly: {len(results) - len(wrong)} of {len(results)}")
    for kind, expected, named in wrong:
        print(f"  {kind}: {named} for {expected}")
    without = await shared_by_family("observe", clock=False)
    print("\n| Family | With a clock, `observe` | With a clock, `reorder` |\n|---|---:|---:|")
    runs = [await shared_by_family(mode, clock=True) for mode in ("observe", "reorder")]
    for family in sorted(without):
        print(
            f"| {family} | "
            + " | ".join(f"{run[family] / without[family]:.1%}" for run in runs)
            + " |"
        )


if __name__ == "__main__":
    asyncio.run(main())
