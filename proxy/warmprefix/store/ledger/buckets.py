"""Sums are kept at several steps, so that a long window is read from few rows. Unix seconds."""

from collections.abc import Iterator
from typing import NamedTuple

MINUTE, QUARTER, HOUR, DAY = 60, 900, 3600, 86_400
# Each divides the next.
STEPS = (MINUTE, QUARTER, 3 * HOUR)
MINUTES_KEPT_S = 2 * DAY


class Span(NamedTuple):
    """The buckets of one step from `start`, and before `end`."""

    step: int
    start: int
    end: int


def floor(moment: float, step: int) -> int:
    return int(moment // step) * step


def ceiling(moment: float, step: int) -> int:
    return -floor(-moment, step)


def finest_step(moment: float, now: float) -> int:
    return MINUTE if now - moment <= MINUTES_KEPT_S else QUARTER


def widen(since: float, until: float, now: float) -> tuple[int, int]:
    return floor(since, finest_step(since, now)), ceiling(until, finest_step(until, now))


def cover(since: int, until: int, series_step: int | None = None) -> list[Span]:
    """The fewest buckets that make up a widened window. None straddles a point of the series."""
    steps = [step for step in STEPS if series_step is None or series_step % step == 0]
    return list(_cover(since, until, steps))


def _cover(since: int, until: int, steps: list[int]) -> Iterator[Span]:
    if since >= until or not steps:
        return
    *finer, step = steps
    start, end = ceiling(since, step), floor(until, step)
    if start >= end:
        yield from _cover(since, until, finer)
    else:
        yield from _cover(since, start, finer)
        yield Span(step, start, end)
        yield from _cover(end, until, finer)


def expired_before(now: float, retention_days: int, step: int = STEPS[-1]) -> int:
    """On a boundary of every step, so that the sums and the records that remain agree."""
    cutoff = now - retention_days * DAY
    if step == MINUTE:
        cutoff = max(cutoff, now - MINUTES_KEPT_S - QUARTER)
    return floor(cutoff, STEPS[-1])
