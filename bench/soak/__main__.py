"""Soak the real `serve` in recorded traffic, faults, reloads and pings. Linux only."""

import asyncio
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import click

from bench.soak import verdict
from bench.soak.disk import fillable_disk
from bench.soak.reloads import Reloads
from bench.soak.served import served
from bench.soak.traffic import Traffic
from bench.soak.upstream import replaying_upstream
from bench.soak.verdict import OUTAGE
from bench.soak.warming import Chats, billing_upstream
from tests.support.recordings import DATA

ROUNDS = 3
# Longer than an idle upstream connection is kept, twice over, since they are swept.
REST_S = 9
SAMPLE_EVERY_S = 1
LEARN_S = 12
# For the last ping to be recorded and paid for.
SETTLE_S = 3


def connect():
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())


async def run_round(proxy, disk, traffic, chats, reloads, bill, seconds, rate):
    sent_before, started, samples = traffic.sent.total(), time.monotonic(), []
    ledger_was_failing = log_was_behind = False
    pings_before = bill.pings
    load = asyncio.gather(
        traffic.run(seconds, rate),
        chats.run(seconds),
        reloads.run(seconds, connect, traffic, proxy),
    )
    while not (await asyncio.wait([load], timeout=SAMPLE_EVERY_S))[0]:
        samples.append(await proxy.sample())
        if OUTAGE[0] <= (time.monotonic() - started) / seconds < OUTAGE[1]:
            proxy.log_is_read.clear()
            disk.fill(proxy.process.pid)
            ledger_was_failing |= await proxy.ledger_is_failing()
        elif not proxy.log_is_read.is_set():
            lines_before = len(proxy.logged)
            proxy.log_is_read.set()
            disk.free(proxy.process.pid)
            await asyncio.sleep(SAMPLE_EVERY_S)
            # Far more than a second's worth comes at once if they were waiting.
            log_was_behind = len(proxy.logged) - lines_before > 3 * rate * SAMPLE_EVERY_S
    await load
    await proxy.summary()
    await chats.wait_until_let_go()
    await asyncio.sleep(REST_S)
    requests, at_rest = traffic.sent.total() - sent_before, await proxy.sample()
    pings = bill.pings - pings_before
    return verdict.Round(requests, samples, at_rest, ledger_was_failing, log_was_behind, pings)


async def soak(disk, folder, minutes, rate, seed):
    async with (
        replaying_upstream() as recorded,
        billing_upstream() as (simulated, bill),
        connect() as admin,
        served(
            admin, (reloads := Reloads(folder, recorded, simulated)).path, disk.folder / "data"
        ) as proxy,
    ):
        traffic, rounds = Traffic(connect, proxy.port, random.Random(seed)), []
        chats, seconds = Chats(connect, traffic, proxy), minutes * 60 / ROUNDS
        await traffic.fill_caches()
        await asyncio.gather(traffic.start_pools(), *(proxy.summary() for _ in range(4)))
        # Pings begin once the proxy has seen that these chats come back.
        await chats.run(LEARN_S)
        cpu_before = (await proxy.metrics())["process_cpu_seconds_total"]
        for number in range(1, ROUNDS + 1):
            click.echo(f"Round {number} of {ROUNDS}", err=True)
            rounds.append(
                await run_round(proxy, disk, traffic, chats, reloads, bill, seconds, rate)
            )
        cpu_s = (await proxy.metrics())["process_cpu_seconds_total"] - cpu_before
        click.echo("Spending the rest of the budget", err=True)
        met_budget = await chats.spend_the_budget()
        await chats.wait_until_let_go()
        await asyncio.sleep(SETTLE_S)
        metrics, summary = await proxy.metrics(), await proxy.summary()
        ledger_ids = await proxy.ledger_ids()
        errors = await proxy.stop()

    cores = cpu_s / (minutes * 60)
    click.echo(f"{minutes:g} minutes at {rate} requests a second, on {cores:.2f} of a core.")
    click.echo(f"The full disk: {disk.name}. Counts are at rest (and at their peak).\n")
    click.echo("\n".join(verdict.table(rounds)) + "\n")
    logged_ids, summed = (
        [record.id for record in proxy.logged],
        summary["requests"] + summary["pings"],
    )
    claims = [
        *verdict.flatness(rounds),
        *verdict.accounts("log", traffic, bill.pings, logged_ids, metrics["log_dropped_total"]),
        *verdict.accounts(
            "ledger", traffic, bill.pings, ledger_ids, metrics["ledger_dropped_total"]
        ),
        (f"the ledger's sums count {summed:,}", summed == len(ledger_ids)),
        *verdict.reloading(reloads, proxy.logged),
        *verdict.warming(rounds, bill, metrics["keep_warm_left_usd"], met_budget),
        *verdict.conduct(rounds, traffic, proxy.logged, errors),
        (f"exit status {proxy.process.returncode}", proxy.process.returncode == 0),
    ]
    for claim, holds in claims:
        click.echo(f"- {'ok' if holds else 'FAILED'}: {claim}")
    if all(holds for _, holds in claims):
        return True
    tracebacks = [line for line in errors.splitlines() if "Traceback" in line]
    click.echo("\n".join(tracebacks[:3]) or errors[-3000:], err=True)
    return False


@click.command(help=__doc__)
@click.option("--minutes", type=click.FloatRange(0.5), default=20, show_default=True)
@click.option("--rate", type=click.IntRange(1), default=100, help="Requests a second.")
@click.option("--seed", default=0)
def main(minutes, rate, seed):
    if not (DATA / "exchanges.jsonl").exists():
        raise click.UsageError(f"the recordings are not in {DATA}")
    # A kilobyte a request is ample.
    megabytes = 100 + int(minutes * 60 * rate / 1000)
    with fillable_disk(megabytes) as disk, TemporaryDirectory() as folder:
        passed = asyncio.run(soak(disk, Path(folder), minutes, rate, seed))
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
