"""Proxies side by side, on loopback against one fixed-reply upstream: `python -m bench.hop`."""

import argparse
import sys
from contextlib import ExitStack
from functools import partial

import uvloop

from bench.hop.client import drive, open_session
from bench.hop.contestants import (
    new_folder,
    start_earlier,
    start_floor,
    start_unanalysing,
    start_upstream,
    start_warmprefix,
)
from bench.hop.options import add_choice, add_serve_options, serve_options
from bench.hop.process import Failure
from bench.hop.rivals import start_litellm, start_nginx, start_portkey
from bench.hop.rounds import CLIENTS, Result, measure
from bench.hop.tables import comparison, machine, report
from bench.hop.workloads import WORKLOADS

OURS = {
    "warmprefix": start_warmprefix,
    "redis": partial(start_warmprefix, redis=True),
    "off": start_unanalysing,
}
RIVALS = {"nginx": start_nginx, "portkey": start_portkey, "litellm": start_litellm}
STARTERS = {"floor": start_floor, **OURS, **RIVALS}


def _parse():
    parser = argparse.ArgumentParser(prog="python -m bench.hop", description=__doc__)
    add_choice(parser, "--only", STARTERS)
    add_choice(parser, "--workloads", WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.7, help="of load in each turn")
    parser.add_argument("--against", metavar="COMMIT", help="let that warmprefix take turns too")
    add_serve_options(parser)
    parser.add_argument(
        "--hold",
        type=float,
        metavar="SECONDS",
        help="for a profiler: print each contestant's process id and load it, measuring nothing",
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return options


def _start(stack, options, workload):
    upstream = start_upstream(stack, new_folder(stack))
    results = {"direct": Result(upstream.label, upstream)}
    for name in options.only:
        extras = _extras(options, workload) if name in OURS else {}
        results[name] = _entered(STARTERS[name], name, stack, upstream, extras)
    if options.against:
        extras = _extras(options, workload) | {"commit": options.against}
        results["earlier"] = _entered(start_earlier, options.against, stack, upstream, extras)
    return results


def _extras(options, workload):
    extras = serve_options(options)
    return extras | {"flags": [*workload.flags, *extras["flags"]]}


def _entered(start, name, stack, upstream, extras):
    try:
        contestant = start(stack, new_folder(stack), upstream, **extras)
        return Result(contestant.label, contestant)
    except Failure as failure:
        return Result(name, failure=str(failure))


def _compare(names, options):
    """Each has a warmprefix of its own, and takes turns with its yardstick."""
    for name in reversed(WORKLOADS):
        if name in names and (against := WORKLOADS[name].against) and against not in names:
            names = [against, *names]
    with ExitStack() as stack:
        upstream, results = start_upstream(stack, new_folder(stack)), {}
        for name in names:
            extras = _extras(options, WORKLOADS[name])
            results[name] = _entered(start_warmprefix, name, stack, upstream, extras)
        entries = [(results[name], WORKLOADS[name]) for name in names]
        uvloop.run(measure(entries, options.rounds, options.seconds, is_timed=False))
    print(comparison(results, WORKLOADS), flush=True)
    return any(result.failure for result in results.values())


async def _hold(result, workload, seconds):
    if result.failure:
        sys.exit(f"{result.label}: {result.failure}")
    print(f"{result.label} is process {result.contestant.process.pid}", flush=True)
    sources = [workload.bodies() for _ in range(CLIENTS)]
    async with open_session() as session:
        sent = await drive(session, result.contestant, sources, seconds, workload.streamed)
    print(f"{len(sent):,} requests", flush=True)


def main():
    options, failed = _parse(), False
    print(f"{options.rounds} rounds of {options.seconds} s. {machine()}", flush=True)
    compared = [name for name in options.workloads if WORKLOADS[name].against and not options.hold]
    for name in options.workloads:
        if name in compared:
            continue
        workload = WORKLOADS[name]
        # Fresh processes, so that one workload's memory is not charged to the next.
        with ExitStack() as stack:
            results = _start(stack, options, workload)
            if options.hold:
                for key in options.only:
                    uvloop.run(_hold(results[key], workload, options.hold))
                continue
            entries = [(result, workload) for result in results.values()]
            uvloop.run(measure(entries, options.rounds, options.seconds))
        print(report(name, workload, results), flush=True)
        failed |= any(result.failure for key, result in results.items() if key not in RIVALS)
    if compared and "warmprefix" in options.only:
        failed |= _compare(compared, options)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
