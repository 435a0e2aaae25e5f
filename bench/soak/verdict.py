"""The rules that a soak must meet. Each yields a claim, with its figures, and whether it holds."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from bench.soak.served import Sample
from bench.soak.traffic import FAULTS
from bench.soak.warming import BUDGET_USD, today

# In a 20-minute run, this is a leak of about 130 bytes a request.
MEMORY_SLACK_MB = 5
# The part of each round in which the log is blocked and the disk is full. It must end before
# the last sixth, in which memory is measured.
OUTAGE = (0.1, 0.75)


@dataclass
class Round:
    requests: int
    samples: list[Sample]
    # Once the traffic has ended and idle connections have closed.
    at_rest: Sample
    ledger_was_failing: bool
    log_was_behind: bool
    pings: int

    @property
    def memory_mb(self):
        """After the outage. A ledger that is failing has let go of 15 MB, for a varying time."""
        return median(it.memory_mb for it in self.samples[-len(self.samples) // 6 :])


def table(rounds):
    names = [name.replace("_", " ").capitalize() for name in Sample._fields[1:]]
    yield f"| Round | Requests | Memory after the outage (peak) | {' | '.join(names)} |"
    yield "|---" * (3 + len(names)) + "|"
    for number, it in enumerate(rounds, 1):
        peak = Sample(*map(max, zip(*it.samples, strict=True)))
        counts = (f"{rest} ({most})" for rest, most in zip(it.at_rest[1:], peak[1:], strict=True))
        memory = f"{it.memory_mb:.1f} ({peak.memory_mb:.1f}) MB"
        yield f"| {number} | {it.requests:,} | {memory} | {' | '.join(counts)} |"


def flatness(rounds):
    first, before, last = rounds[0], rounds[-2], rounds[-1]
    growth = last.memory_mb - before.memory_mb
    yield f"memory moved {growth:+.1f} MB in the last round", growth <= MEMORY_SLACK_MB
    for name in ("sockets", "files", "threads", "tasks"):
        # Pools start their threads when they first need them.
        base = before if name == "threads" else first
        start, end = getattr(base.at_rest, name), getattr(last.at_rest, name)
        yield f"{name} at rest went from {start} to {end}", end <= start
    for name in ("held_prompts", "held_bytes", "body_bytes"):
        left = [getattr(it.at_rest, name) for it in rounds]
        most = max(getattr(sample, name) for it in rounds for sample in it.samples)
        yield f"{name.replace('_', ' ')} rose to {most:,}, and at rest were {left}", not any(left)


def accounts(place, traffic, pings, ids, dropped):
    sent, kept = traffic.sent.total() + pings, set(ids)
    claim = f"{place}: {sent:,} requests and pings, {len(ids):,} records, {dropped:,.0f} dropped"
    is_whole = len(kept) == len(ids) and len(traffic.ids - kept) <= dropped
    yield claim, is_whole and len(ids) + dropped == sent


def reloading(reloads, logged):
    made = ", ".join(f"{count} {kind}" for kind, count in sorted(reloads.made.items()))
    is_whole = len(reloads.made) == 4 and not reloads.unnoticed
    yield f"reloads: {made}; {reloads.unnoticed} went unnoticed", is_whole
    expected = reloads.expected_modes
    right = [it.mode == expected[it.id] for it in logged if it.id in expected]
    claim = f"{sum(right)} of {len(right)} requests after one had the last good file's mode"
    yield claim, bool(right) and all(right)


def warming(rounds, bill, left_usd, met_budget):
    pings = [it.pings for it in rounds]
    claim = f"pings in each round: {pings}; {bill.reads:,} of all {bill.pings:,} read their prompt"
    yield claim, any(pings) and bill.reads >= 0.9 * bill.pings
    billed = max(bill.usd_by_day.values(), default=0)
    claim = f"pings ran up to the budget: ${billed:.4f} was billed of ${BUDGET_USD}"
    yield claim, met_budget and billed <= BUDGET_USD
    # A ping that a full disk kept from being settled stays counted at its worst.
    counted = BUDGET_USD - left_usd
    yield f"the proxy counted ${counted:.4f}", counted >= bill.usd_by_day[today()] - 1e-5


def conduct(rounds, traffic, logged, errors):
    yield f"wrong answers: {dict(traffic.wrong) or 'none'}", not traffic.wrong
    bugs = sum(it.error == "proxy_error" or it.unanalysed == "internal_error" for it in logged)
    bugs += errors.count("Traceback")
    yield f"internal errors and tracebacks: {bugs}", not bugs
    recorded = Counter(it.error for it in logged)
    expected = {error for _, error in FAULTS.values() if error}
    seen = ", ".join(f"{error} {recorded[error]:,}" for error in sorted(expected))
    yield f"every fault was met: {seen}", all(recorded[error] for error in expected)
    yield "the full disk stopped the ledger", any(it.ledger_was_failing for it in rounds)
    yield "the blocked pipe stopped the log", all(it.log_was_behind for it in rounds)
