"""The overview: totals, reuse over time, time to first token, failures and what is unknown."""

import math

from warmprefix.measures import AMOUNTS, TOKENS
from warmprefix.record import iso_time
from warmprefix.reports.coverage import coverage, is_thin, telling, unpriced_reasons
from warmprefix.reports.figures import (
    Document,
    added,
    answered,
    counted,
    grouped,
    share,
    usd,
    whole,
)
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.buckets import DAY, HOUR, MINUTE, QUARTER, finest_step, floor
from warmprefix.store.ledger.protocol import Row, Selection, SumQuery
from warmprefix.store.ledger.rollups import (
    COMPARED,
    COUNTS,
    ESTIMATED,
    FAILURES,
    FIRST_TOKEN,
    FIRST_TOKEN_BINS,
    FIRST_TOKEN_EDGES,
    GAPS,
    REPORTED,
    SILENCES,
    TRAFFIC,
)

MAX_POINTS, _MAX_FAILURES, _MAX_FAILING_APPS = 125, 20, 3
_SERIES_STEPS = (MINUTE, 5 * MINUTE, QUARTER, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR)
_COLUMNS = (*COUNTS, *TOKENS, *AMOUNTS, *REPORTED, *COMPARED, *ESTIMATED, "pings")
_REPLIES = ("requests", "errors", *SILENCES)
_POINT_TOKENS = ("input_tokens", "shared_tokens", "predicted_cached_tokens", "cached_tokens")
_REPORTING_FLAGS = {"vllm": "--enable-prompt-tokens-details", "sglang": "--enable-cache-report"}


async def summary(ledger: Ledger, selection: Selection, now: float) -> Document:
    step = series_step(selection, finest_step(selection.since, now), MAX_POINTS)
    points, waits, upstreams, gaps, failures = await ledger.sums(
        SumQuery(TRAFFIC, selection, _COLUMNS, step=step),
        SumQuery(FIRST_TOKEN, selection, FIRST_TOKEN.columns, ("outcome",)),
        SumQuery(TRAFFIC, selection, _REPLIES, ("upstream", "profile")),
        SumQuery(GAPS, selection, GAPS.columns, ("model", *GAPS.details)),
        SumQuery(FAILURES, selection, FAILURES.columns, ("app", *FAILURES.details)),
    )
    totals, point_at = added(points, _COLUMNS), {row["time"]: row for row in points}
    waits_of = {row["outcome"]: row for row in waits}
    times = range(floor(selection.since, step), selection.until, step)
    is_empty = not points and await ledger.oldest() is None
    replies = added(upstreams, _REPLIES)
    cut_short = sum(counted(row["requests"]) for row in failures if row["status"].startswith("2"))
    covered = coverage(totals | replies, answered(replies) + cut_short, gaps)
    totals = telling(totals, covered)
    return {
        "since": iso_time(selection.since),
        "until": iso_time(selection.until),
        **{name: counted(totals[name]) for name in COUNTS},
        "replays": sum(counted(row["replays"]) for row in upstreams),
        "pings": counted(totals["pings"]),
        **{name: whole(totals[name]) for name in TOKENS},
        **{name: usd(totals[name]) for name in AMOUNTS},
        "reuse": reuse_of(totals),
        "prediction_error": share(totals["compared_error"], totals["compared_input"]),
        "coverage": covered | {"unpriced": unpriced_reasons(gaps, covered)},
        "failures": _failures(failures),
        "step_s": step,
        "series": [_point(time, point_at.get(time, {})) for time in times],
        "first_token": {it: _first_token(waits_of.get(it)) for it in ("hit", "miss")},
        "unreported": _unreported(upstreams),
        "ledger": status(ledger, is_empty, await ledger.records_since()),
    }


def status(ledger: Ledger, empty: bool | None, records_since: int | None = None) -> Document:
    return {
        "state": ledger.state,
        "message": ledger.message,
        "dropped": ledger.dropped,
        "pending": ledger.pending,
        "retention_days": ledger.retention_days,
        "empty": empty,
        "records_since": None if records_since is None else iso_time(records_since),
    }


def series_step(selection: Selection, finest: int, most_points: int) -> int:
    least = max((selection.until - selection.since) / most_points, finest)
    return next((step for step in _SERIES_STEPS if step >= least), math.ceil(least / DAY) * DAY)


def _point(time: int, row: Row) -> Document:
    return {
        "time": iso_time(time),
        **{name: counted(row.get(name)) for name in ("requests", "errors")},
        **{name: whole(row.get(name)) for name in _POINT_TOKENS},
        "reuse": reuse_of(row),
        **{name: usd(row.get(name)) for name in AMOUNTS},
    }


def _failures(rows: list[Row]) -> list[Document]:
    rows = sorted(rows, key=lambda row: (-row["requests"], row["app"]))
    kinds: list[Document] = [
        {
            "status": int(status) if status else None,
            "error": error or None,
            "requests": sum(counted(row["requests"]) for row in its),
            "apps": [row["app"] for row in its if row["app"]][:_MAX_FAILING_APPS],
        }
        for (status, error), its in grouped(rows, "status", "error").items()
    ]
    return sorted(kinds, key=lambda kind: -kind["requests"])[:_MAX_FAILURES]


def reuse_of(row: Row) -> Document:
    reported = row.get("reported_input")
    if reported and not is_thin(reported / row["input_tokens"]):
        basis, over = "reported", "compared"
    else:
        basis, over, reported = "unreported", "estimated", None
    return {
        "shared": share(row.get(f"{over}_shared"), row.get(f"{over}_input")),
        "predicted": share(row.get(f"{over}_predicted"), row.get(f"{over}_input")),
        "reported": share(row.get("reported_cached"), reported),
        "basis": basis if row.get("input_tokens") else None,
    }


def _first_token(row: Row | None) -> Document:
    if row is None:
        return {"requests": 0, "mean_ms": None, "p50_ms": None, "p90_ms": None}
    bins = [row[name] or 0 for name in FIRST_TOKEN_BINS]
    return {
        "requests": counted(row["requests"]),
        "mean_ms": round(row["total_ms"] / row["requests"], 3),
        "p50_ms": _percentile(bins, 0.5),
        "p90_ms": _percentile(bins, 0.9),
    }


def _percentile(bins: list[float], fraction: float) -> float:
    rank, low = fraction * sum(bins), 0.0
    for held, high in zip(bins, FIRST_TOKEN_EDGES, strict=False):
        if held and rank <= held:
            return round(low + (high - low) * rank / held, 1)
        rank, low = rank - held, high
    return round(low, 1)


def _unreported(rows: list[Row]) -> Document:
    silent = [row for row in rows if row["unreported"]]
    silent.sort(key=lambda row: (-row["unreported"], row["upstream"], row["profile"]))
    return {
        **_silence(added(rows, _REPLIES)),
        "upstreams": [
            {
                "upstream": row["upstream"],
                "profile": row["profile"] or None,
                **_silence(row),
                "flag": _REPORTING_FLAGS.get(row["profile"]),
                "advice": _reporting_advice(row["profile"]),
            }
            for row in silent
        ],
    }


def _silence(row: Row) -> Document:
    silent = counted(row["unreported"])
    return {"requests": silent, "share": share(silent, answered(row))}


def _reporting_advice(profile: str) -> str:
    if flag := _REPORTING_FLAGS.get(profile):
        return f"Start the server with `{flag}`."
    streams = "A Chat Completions stream reports usage only if asked, which `repair` mode does."
    if profile == "generic":
        return f"If this is vLLM or SGLang, set its `profile` to see the flag it needs. {streams}"
    return f"These replies had no cached count. {streams}"
