"""What routing, bursts, lifetimes and replays add to the sums. Most records add nothing."""

from collections.abc import Iterable

from warmprefix.record import Record
from warmprefix.store.ledger.values import Figures, Share, count, label, money, succeeded


def routing(record: Record) -> Iterable[Share]:
    if record.routing is None or record.replayed:
        return ()
    total, cached = count(record.input_tokens), count(record.cached_tokens)
    # Like money, the estimate has a sign.
    figures: Figures = {
        "requests": 1,
        "input_tokens": total,
        "tokens": money(record.routing_tokens),
    }
    if not succeeded(record):
        figures["errors"] = 1
    if total and cached is not None:
        figures["reported_input"], figures["reported_cached"] = total, cached
    return (((label(record.served_by), record.routing), figures),)


def bursts(record: Record) -> Iterable[Share]:
    if record.burst is None or record.replayed:
        return ()
    figures: Figures = {
        "requests": 1,
        "tokens": count(record.burst_tokens),
        "usd": money(record.burst_saved_usd),
    }
    if record.burst != "leader" and (waited := count(record.burst_wait_ms)) is not None:
        figures["timed"], figures["total_ms"] = 1, waited
    return (((record.burst,), figures),)


def lifetimes(record: Record) -> Iterable[Share]:
    if record.lifetime is None or record.replayed:
        return ()
    saved = money(record.lifetime_saved_usd)
    figures: Figures = {"requests": 1, "tokens": count(record.lifetime_tokens), "usd": saved}
    if saved is not None:
        figures["cost_usd"] = money(record.cost_usd)
        figures["premium_usd"] = max(-saved, 0)
    return (((record.lifetime,), figures),)


def replays(record: Record) -> Iterable[Share]:
    if not record.replayed:
        return ()
    saved = money(record.replay_saved_usd)
    return (((), {"requests": 1, "priced_requests": int(saved is not None), "usd": saved}),)
