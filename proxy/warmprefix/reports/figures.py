"""Arithmetic in which unknown stays unknown."""

from collections.abc import Iterable, Sequence
from typing import Any

from warmprefix.store.ledger.protocol import Row

Document = dict[str, Any]
MAX_ITEMS = 100
# The columns that `answered` needs.
OUTCOMES = ("requests", "errors", "replays", "failed_replays")
# Something has stopped once its application has sent this many requests without it, and this many
# times as many as used to pass between two of its own. They come in clumps, hence ten.
_LEAST_REQUESTS_WITHOUT, _USUAL_GAPS = 20, 10


def whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def counted(value: float | None) -> int:
    """For a number of requests, where none is truly zero."""
    return round(value or 0)


def answered(row: Row) -> int:
    """The requests that the upstream answered. A failure or a replay says nothing of the cache."""
    requests, errors, replays, both = (counted(row.get(name)) for name in OUTCOMES)
    return requests - errors - replays + both


def goes_on(requests_since: float, usual_gap: float) -> bool:
    """Of a finding or a release, by its application's requests since it was last seen."""
    return requests_since < max(_LEAST_REQUESTS_WITHOUT, _USUAL_GAPS * usual_gap)


def usd(value: float | None) -> float | None:
    """Without the noise of adding floats, or a negative zero."""
    return None if value is None else round(value, 10) + 0.0


def ratio(part: float | None, total: float | None) -> float | None:
    return None if part is None or not total else part / total


def share(part: float | None, total: float | None) -> float | None:
    """An estimate, or a provider's own count, can exceed the prompt that it is a part of."""
    value = ratio(part, total)
    return None if value is None else min(value, 1.0)


def added(rows: Sequence[Row], columns: Iterable[str]) -> Row:
    known = {name: [row[name] for row in rows if row[name] is not None] for name in columns}
    return {name: sum(values) if values else None for name, values in known.items()}


def grouped(rows: Iterable[Row], *names: str) -> dict[tuple[str, ...], list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return dict(sorted(groups.items()))
