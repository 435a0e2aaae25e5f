"""What each record adds to the sums. Every figure is additive, so any store can keep them.

A new column or roll-up needs no migration: older requests simply have no value for it.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from warmprefix.record import Change, Record
from warmprefix.store.ledger import won_back
from warmprefix.store.ledger.values import Figures, Share, count, label, money, succeeded

# Every roll-up is keyed by these, and so can be filtered by them.
LABELS = ("upstream", "model", "app", "tenant")


@dataclass(frozen=True, eq=False)
class Rollup:
    name: str
    # What its rows are keyed by besides LABELS.
    details: tuple[str, ...]
    columns: tuple[str, ...]
    # A record's values for those details and columns.
    shares: Callable[[Record], Iterable[Share]]


# A prediction counts as wrong if it is off by more than both.
_TOLERATED_SHARE, _TOLERATED_TOKENS = 0.1, 128

# Upper edges in milliseconds, to two minutes. One more bin holds the rest.
FIRST_TOKEN_EDGES = tuple(10 * 1.5**index for index in range(24))
FIRST_TOKEN_BINS = tuple(f"bin{index}" for index in range(len(FIRST_TOKEN_EDGES) + 1))

_HISTORY_CAUSES = frozenset(
    ("history_edited", "history_truncated", "compaction", "reserialized", "reasoning_dropped")
)
_MESSAGE = re.compile(r"(messages|input)\[(\d{1,9})\]")
# System text and standing context lie in the first few messages.
_HEAD_MESSAGES = 4


def _is_hit(total: float, cached: float) -> bool:
    return 2 * cached >= total


def _traffic(record: Record) -> Iterable[Share]:
    if record.replayed:
        return (((label(record.profile), label(record.served_by)), _replay(record)),)
    total, cached = count(record.input_tokens), count(record.cached_tokens)
    shared, predicted = count(record.shared_tokens), count(record.predicted_cached_tokens)
    cost = money(record.cost_usd)
    figures: Figures = {
        "requests": 1,
        "input_tokens": total,
        "cached_tokens": cached,
        "cache_write_tokens": count(record.cache_write_tokens),
        "output_tokens": count(record.output_tokens),
        "shared_tokens": shared,
        "predicted_cached_tokens": predicted,
        "cost_usd": cost,
        "saved_usd": money(record.saved_usd),
        "proxy_saved_usd": money(record.proxy_saved_usd),
        "lost_usd": money(record.lost_usd),
    }
    if cost is not None:
        figures["priced_requests"] = 1
    if not succeeded(record):
        figures["errors"] = 1
    elif cached is None:
        figures["unreported"] = 1
    if total and cached is not None:
        figures["hits" if _is_hit(total, cached) else "misses"] = 1
        figures["reported_input"], figures["reported_cached"] = total, cached
        if predicted is not None:
            error = abs(predicted - cached)
            figures["compared"], figures["compared_error"] = 1, error
            figures["compared_input"], figures["compared_cached"] = total, cached
            figures["compared_shared"], figures["compared_predicted"] = shared, predicted
            if error > _TOLERATED_TOKENS and error > _TOLERATED_SHARE * total:
                figures["read_less" if cached < predicted else "read_more"] = 1
    elif total and predicted is not None:
        figures["estimated_input"] = total
        figures["estimated_shared"], figures["estimated_predicted"] = shared, predicted
    return (((label(record.profile), label(record.served_by)), figures),)


def _replay(record: Record) -> Figures:
    """A request that cost nothing, and tells nothing about the provider's cache."""
    figures: Figures = {"requests": 1, "replays": 1, "priced_requests": 1, "cost_usd": 0}
    return figures if succeeded(record) else figures | {"errors": 1, "failed_replays": 1}


def _first_token(record: Record) -> Iterable[Share]:
    waited = count(record.first_delta_ms)
    total, cached = count(record.input_tokens), count(record.cached_tokens)
    if waited is None or cached is None or not total or record.replayed:
        return ()
    its_bin = FIRST_TOKEN_BINS[bisect_right(FIRST_TOKEN_EDGES, waited)]
    outcome = "hit" if _is_hit(total, cached) else "miss"
    return (((outcome,), {"requests": 1, "total_ms": waited, its_bin: 1}),)


def _causes(record: Record) -> Iterable[Share]:
    if record.replayed:
        return
    change, shortfall = record.change, record.shortfall
    if change and change.healed and succeeded(record):
        yield _described("healed", change), _loss(change.lost_tokens, record.proxy_saved_usd)
    if change and shortfall == "prompt_changed":
        yield _described("change", change), _loss(record.shortfall_tokens, record.lost_usd)
    elif shortfall and shortfall != "cold":
        fixed_by = "repair" if shortfall == "unmarked" and record.mode == "observe" else ""
        details = ("shortfall", label(shortfall), "", "", "", fixed_by)
        yield details, _loss(record.shortfall_tokens, record.lost_usd)
    elif change and not change.healed and record.cached_tokens is None and succeeded(record):
        yield _described("change", change), _loss(change.lost_tokens, record.lost_usd)


def _loss(tokens: int | None, usd: float | None) -> Figures:
    return {"requests": 1, "tokens": count(tokens), "usd": money(usd)}


def _described(kind: str, change: Change) -> tuple[str, ...]:
    place, line = change.where, "" if change.line is None else str(change.line)
    message = _MESSAGE.match(place)
    if message and (change.cause in _HISTORY_CAUSES or int(message[2]) >= _HEAD_MESSAGES):
        place, line = f"{message[1]}[*]", ""
    fixed_by = change.fixed_by or ""
    return kind, label(change.cause), label(change.section), label(place), line, fixed_by


COUNTS = ("requests", "errors", "hits", "misses", "priced_requests")
TOKENS = (
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "shared_tokens",
    "predicted_cached_tokens",
)
AMOUNTS = ("cost_usd", "saved_usd", "proxy_saved_usd", "lost_usd")
# Over the requests with a reported count, those with a prediction too, and those with only that.
REPORTED = ("reported_input", "reported_cached")
COMPARED = (
    "compared_input",
    "compared_cached",
    "compared_shared",
    "compared_predicted",
    "compared_error",
)
ESTIMATED = ("estimated_input", "estimated_shared", "estimated_predicted")
VERDICTS = ("compared", "read_less", "read_more")
# What tells the replies that had no cached count from those that could not have had one.
SILENCES = ("unreported", "replays", "failed_replays")

TRAFFIC = Rollup(
    "traffic",
    ("profile", "provider"),
    (*COUNTS, *TOKENS, *AMOUNTS, *REPORTED, *COMPARED, *ESTIMATED, *VERDICTS, *SILENCES),
    _traffic,
)
FIRST_TOKEN = Rollup(
    "first_token", ("outcome",), ("requests", "total_ms", *FIRST_TOKEN_BINS), _first_token
)
CAUSES = Rollup(
    "causes",
    ("kind", "cause", "section", "place", "line", "fixed_by"),
    ("requests", "tokens", "usd"),
    _causes,
)
ROUTING = Rollup(
    "routing",
    ("provider", "kind"),
    ("requests", "errors", "input_tokens", *REPORTED, "tokens"),
    won_back.routing,
)
BURSTS = Rollup(
    "bursts", ("kind",), ("requests", "timed", "total_ms", "tokens", "usd"), won_back.bursts
)
LIFETIMES = Rollup(
    "lifetimes",
    ("kind",),
    ("requests", "tokens", "usd", "premium_usd", "cost_usd"),
    won_back.lifetimes,
)
REPLAYS = Rollup("replays", (), ("requests", "priced_requests", "usd"), won_back.replays)
ROLLUPS = (TRAFFIC, FIRST_TOKEN, CAUSES, ROUTING, BURSTS, LIFETIMES, REPLAYS)


def rollups_for(record: Record) -> tuple[Rollup, ...]:
    """Those that it may add to."""
    is_special = record.routing or record.burst or record.lifetime or record.replayed
    return ROLLUPS if is_special else (TRAFFIC, FIRST_TOKEN, CAUSES)


CONVERSATION_SUMS = (
    "requests",
    "changes",
    "healed",
    "input_tokens",
    "cached_tokens",
    "reported_input",
    "cost_usd",
    "saved_usd",
    "lost_usd",
)


def conversation_figures(record: Record) -> tuple[float | None, ...]:
    """In the order of CONVERSATION_SUMS."""
    change, total, cached = record.change, count(record.input_tokens), count(record.cached_tokens)
    return (
        1,
        1 if change and not change.healed else 0,
        1 if change and change.healed else 0,
        total,
        cached,
        None if cached is None else total,
        money(record.cost_usd),
        money(record.saved_usd),
        money(record.lost_usd),
    )
