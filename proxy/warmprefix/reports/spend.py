"""Which application spent the money and when, against the period before."""

from itertools import accumulate, combinations
from math import sqrt
from statistics import fmean

from warmprefix.record import iso_time
from warmprefix.reports.coverage import COVERAGE_COLUMNS, coverage, telling
from warmprefix.reports.figures import Document, added, answered, counted, grouped, usd, whole
from warmprefix.reports.summary import reuse_of, series_step
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.buckets import MINUTE, finest_step, floor
from warmprefix.store.ledger.protocol import Row, Selection, SumQuery
from warmprefix.store.ledger.rollups import GAPS, REPORTED, TRAFFIC

_MAX_BARS, _MAX_APPS = 50, 50
_COLUMNS = (*COVERAGE_COLUMNS, *REPORTED, "replays", "failed_replays", "cost_usd", "lost_usd")
# Less than this is the ordinary swing from one period to the next.
_NOTABLE_RISE, _NOTABLE_USD = 1.25, 0.01


async def spend(ledger: Ledger, selection: Selection, now: float) -> Document:
    start = 2 * selection.since - selection.until
    # Minutes outlive their two days a little, so a day is compared with exactly a day.
    finest = finest_step(start + 5 * MINUTE, now)
    step = series_step(selection, max(finest, finest_step(selection.since, now)), _MAX_BARS)
    earlier = Selection(floor(start, finest), selection.since, selection.labels)
    oldest = await ledger.oldest()
    # A period that the ledger holds only a part of would make any traffic look like a rise.
    # So would a release, which has only just taken over the traffic of another.
    compares = oldest is not None and oldest < start + step and "release" not in selection.labels
    rows = await _rows(ledger, selection, step)
    before = await _rows(ledger, earlier, step) if compares else []
    times = range(floor(selection.since, step), selection.until, step)
    now_of, before_of = grouped(rows, "app"), grouped(before, "app")
    apps = [
        {
            "app": key[0] or None,
            **_figures(its),
            "previous": _figures(before_of.get(key, [])) if compares else None,
            "series": {name: _series(its, name, times) for name in ("cost_usd", "input_tokens")},
        }
        for key, its in now_of.items()
    ]
    apps.sort(key=lambda it: (-(it["cost_usd"] or 0), -(it["input_tokens"] or 0), -it["requests"]))
    previous = {"since": iso_time(earlier.since), **_figures(before)} if compares else None
    rise = None
    if previous and _has_risen(_figures(rows)["cost_usd"], previous["cost_usd"]):
        app = max(apps, key=_growth)
        key, shift = (app["app"] or "",), round((selection.since - start) / step) * step
        since = _onset(now_of[key] + before_of.get(key, []), times, shift)
        rise = {"app": app["app"], "usd": usd(_growth(app)), "since": since and iso_time(since)}
    return {
        "step_s": step,
        "times": [iso_time(time) for time in times],
        "series": {name: _series(rows, name, times) for name in ("cost_usd", "input_tokens")},
        "apps": apps[:_MAX_APPS],
        "total": len(apps),
        "previous": previous,
        "rise": rise,
    }


async def _rows(ledger: Ledger, selection: Selection, step: int) -> list[Row]:
    """One for each app and time. An app's first row also holds its gaps."""
    rows, gaps = await ledger.sums(
        SumQuery(TRAFFIC, selection, _COLUMNS, ("app",), step),
        SumQuery(GAPS, selection, GAPS.columns, ("app", "unknowns")),
    )
    gaps_of = grouped(gaps, "app")
    return [row | {"gaps": gaps_of.pop((row["app"],), [])} for row in rows]


def _figures(rows: list[Row]) -> Document:
    totals = added(rows, _COLUMNS)
    covered = coverage(totals, answered(totals), [gap for row in rows for gap in row["gaps"]])
    totals = telling(totals, covered)
    return {
        "requests": counted(totals["requests"]),
        "errors": counted(totals["errors"]),
        "input_tokens": whole(totals["input_tokens"]),
        "reuse": reuse_of(totals)["reported"],
        "cost_usd": usd(totals["cost_usd"]),
        "lost_usd": usd(totals["lost_usd"]),
        "coverage": covered,
    }


def _series(rows: list[Row], name: str, times: range) -> list[float | None]:
    sums: dict[int, float] = {}
    for row in rows:
        if row[name] is not None:
            sums[row["time"]] = sums.get(row["time"], 0) + row[name]
    return [usd(sums.get(time)) for time in times]


def _has_risen(cost: float | None, before: float | None) -> bool:
    return bool(cost and before and cost >= max(before * _NOTABLE_RISE, before + _NOTABLE_USD))


def _growth(app: Document) -> float:
    return float((app["cost_usd"] or 0) - (app["previous"]["cost_usd"] or 0))


def _onset(rows: list[Row], times: range, shift: int) -> int | None:
    """When the spend first exceeded that of `shift` before, which has the day's rhythm too."""
    costs, usual = (
        [it or 0 for it in _series(rows, "cost_usd", its)]
        for its in (times, range(times.start - shift, times.stop - shift, times.step))
    )
    excess = [0, *accumulate(cost - before for cost, before in zip(costs, usual, strict=True))]
    first, end = max(
        combinations(range(len(excess)), 2),
        key=lambda span: (excess[span[1]] - excess[span[0]]) / sqrt(span[1] - span[0]),
    )
    if first:
        return times[first]
    # The excess ends but the spend stays up where it had already risen in the period before.
    stays_up = end < len(times) and 2 * fmean(costs[end:]) > fmean(costs[:end]) + fmean(usual[:end])
    return times[end] - shift if stays_up else None
