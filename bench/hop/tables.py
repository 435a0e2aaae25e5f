"""Results as Markdown."""

import os
import platform
import re
from pathlib import Path
from statistics import median

from bench.hop.process import MB

# The most that a release may cost against an earlier one.
_SLOWER = 1.05
_COLUMNS = (
    "Contestant",
    "CPU a request",
    "Against the floor (range)",
    "Redis's CPU",
    "Added p50",
    "Added p99",
    "Timed",
    "Requests a second",
    "Memory",
)


def table(columns, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(columns), "|" + "---|" * len(columns), *map(line, rows)]) + "\n"


def _processor():
    name = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def machine():
    return (
        f"{len(os.sched_getaffinity(0))} cores of {_processor()}, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f} at the start.\n"
    )


def verdict(met):
    return "met" if met else "**missed**"


def _percentile(values, share):
    return sorted(values)[int(share * len(values))]


def _ratios(result, floor):
    return [own / bare for own, bare in zip(result.cpu_s, floor.cpu_s, strict=True)]


def _row(result, direct, floor):
    if result.failure:
        return [result.label, f"**failed**: {result.failure}", *[""] * (len(_COLUMNS) - 2)]
    cpu = ratio = redis = memory = ""
    rate, added = f"{median(result.rates):,.0f}", []
    for share in (0.5, 0.99):
        own = _percentile(result.latencies, share) * 1000
        if result is direct or direct.failure:
            added.append(f"({own:.2f} ms in all)")
        else:
            added.append(f"{own - _percentile(direct.latencies, share) * 1000:.2f} ms")
    if result is not direct:
        cpu, memory = f"{median(result.cpu_s) * 1e6:,.0f} µs", f"{result.memory / MB:.0f} MB"
        if floor:
            ratios = _ratios(result, floor)
            ratio = f"**{median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})"
            rate += f" ({median(result.rates) / median(floor.rates):.2f}x)"
            memory += f" ({result.memory / floor.memory:.1f}x)"
    if result.contestant.redis:
        redis = f"{median(result.redis_cpu_s) * 1e6:,.0f} µs"
    return [result.label, cpu, ratio, redis, *added, f"{len(result.latencies):,}", rate, memory]


def report(name, workload, results):
    sound = {key: result for key, result in results.items() if not result.failure}
    floor = sound.get("floor")
    rows = [_row(result, results["direct"], floor) for result in results.values()]
    parts = [f"### {name}: {workload.title}\n", table(_COLUMNS, rows)]
    if floor and "warmprefix" in sound:
        ratio = median(_ratios(sound["warmprefix"], floor))
        met = verdict(ratio <= workload.target)
        parts.append(f"Target: at most {workload.target}x the floor's CPU. {ratio:.2f}x, {met}.\n")
    if "earlier" in sound and "warmprefix" in sound:
        ratios = _ratios(sound["warmprefix"], sound["earlier"])
        spread, met = f"{min(ratios):.2f} to {max(ratios):.2f}", verdict(median(ratios) <= _SLOWER)
        parts.append(
            f"Target: at most {_SLOWER}x the CPU of {sound['earlier'].label}. "
            f"{median(ratios):.2f}x ({spread}), {met}.\n"
        )
    return "\n".join(parts)


def comparison(results, workloads):
    """Of warmprefix with itself, on prompts that take more work."""
    rows = []
    for name, result in results.items():
        workload, cells = workloads[name], ["", ""]
        yardstick = results.get(workload.against)
        if yardstick and not (result.failure or yardstick.failure):
            ratios = _ratios(result, yardstick)
            ratio, spread = median(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}"
            cells[0] = f"**{ratio:.2f}x** {workload.against} ({spread})"
            cells[1] = f"{workload.target}x, {verdict(ratio <= workload.target)}"
        cpu = result.failure and f"**failed**: {result.failure}"
        rows.append([f"{name}: {workload.title}", cpu or f"{median(result.cpu_s) * 1e6:,.0f} µs"])
        rows[-1] += cells
    columns = ("Workload", "CPU a request", "Against (range)", "Target")
    return "### Edited and changing prompts\n\n" + table(columns, rows)
