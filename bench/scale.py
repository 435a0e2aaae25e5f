"""How `serve` copes with large bodies, crowds and open streams: `python -m bench.scale`."""

import argparse
import asyncio
import resource
import sys
import time
from contextlib import ExitStack
from statistics import median

import uvloop

from bench.hop.client import drive, open_session, send
from bench.hop.contestants import new_folder, start_upstream, start_warmprefix
from bench.hop.options import add_choice, add_serve_options, serve_options
from bench.hop.process import MB, Failure
from bench.hop.tables import machine, table, verdict
from bench.hop.workloads import agent, small
from bench.scale_bodies import marked, sizes, stall
from bench.scale_crowds import crowd, streams


class Bench:
    """What a check needs: the options, a client, and the means to start `serve`."""

    def __init__(self, options, session, upstream):
        self.options, self.session, self.upstream = options, session, upstream

    def start(self, stack, folder=None, flags=(), **limits):
        folder = folder or new_folder(stack)
        env = {f"WARMPREFIX_LIMITS_{name.upper()}": str(value) for name, value in limits.items()}
        options = serve_options(self.options)
        options["env"] = env | dict(options["env"])
        options["flags"] = [*flags, *options["flags"]]
        return start_warmprefix(stack, folder, self.upstream, **options)

    async def start_warm(self, stack, flags=(), **limits):
        proxy = self.start(stack, flags=flags, **limits)
        await drive(self.session, proxy, [small()], 0.2)
        await proxy.settled_cpu_s()
        return proxy


async def idle(bench):
    """Memory and CPU with no request under way."""
    rows = []
    with ExitStack() as stack:
        proxy = bench.start(stack)
        for state, clients in (("just started", 0), ("after 2 s of agent traffic", 8)):
            await drive(bench.session, proxy, [agent() for _ in range(clients)], 2)
            await proxy.settled_cpu_s()
            before = proxy.process.cpu_s()
            await asyncio.sleep(2)
            cpu, memory = (proxy.process.cpu_s() - before) / 2, proxy.process.memory() / MB
            target = f"under 150 MB: {verdict(memory < 150)}"
            rows.append([state, f"{memory:.0f} MB", f"{cpu:.2%}", target])
    return table(["State", "Memory", "Share of a core", "Target"], rows)


async def ready(bench):
    """From starting the process to the first reply relayed."""
    times = {"first start, with no data folder": [], "restart, after 1 s of agent traffic": []}
    for _ in range(bench.options.rounds):
        with ExitStack() as outer:
            folder = new_folder(outer)
            for taken, clients in zip(times.values(), (8, 0), strict=True):
                with ExitStack() as stack:
                    proxy = bench.start(stack, folder)
                    await send(bench.session, proxy, next(small()))
                    taken.append(time.perf_counter() - proxy.process.started)
                    await drive(bench.session, proxy, [agent() for _ in range(clients)], 1)
    rows = [
        [name, f"{median(s):.2f} s", f"{max(s):.2f} s", f"under 1 s: {verdict(max(s) < 1)}"]
        for name, s in times.items()
    ]
    return table(["Start", "Median", "Slowest", "Target"], rows)


CHECKS = {check.__name__: check for check in (sizes, stall, marked, crowd, streams, idle, ready)}


async def _run(options):
    failed = False
    for name in options.only:
        print(f"### {name}. {CHECKS[name].__doc__.rstrip('.')}\n")
        with ExitStack() as stack:
            upstream = start_upstream(stack, new_folder(stack))
            try:
                async with open_session() as session:
                    print(await CHECKS[name](Bench(options, session, upstream)), flush=True)
            except Failure as failure:
                print(f"**failed**: {failure}\n", flush=True)
                failed = True
    return failed


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    add_choice(parser, "--only", CHECKS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--conversations", type=int, default=100_000, help="in the large crowd")
    parser.add_argument("--streams", type=int, default=2000)
    add_serve_options(parser)
    options = parser.parse_args()
    if options.rounds < 1 or options.streams < 1 or options.conversations <= 100:
        parser.error("--rounds and --streams must be 1 or more, and --conversations over 100")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(machine(), flush=True)
    sys.exit(int(uvloop.run(_run(options))))


if __name__ == "__main__":
    main()
