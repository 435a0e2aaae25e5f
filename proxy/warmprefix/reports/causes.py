"""What to fix first."""

import re
from collections import Counter

from warmprefix.advice import ADVICE
from warmprefix.advice.remedies import remedies
from warmprefix.measures import costly_change
from warmprefix.record import Record, iso_time
from warmprefix.reports.figures import Document, added, counted, grouped, usd, whole
from warmprefix.reports.releases.origins import origins
from warmprefix.reports.sightings import KEY, Key, Sighting, Sightings
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.protocol import CursorError, Paging, Row, Selection
from warmprefix.store.ledger.rollups import CAUSES

_MAX_HEALED = 50
# Each takes a few reads. A cheaper finding keeps its place in the ranking even if it has stopped.
_MAX_DEMOTED = 30


async def causes(ledger: Ledger, selection: Selection, paging: Paging) -> Document:
    if not re.fullmatch(r"[0-9]{1,9}", paging.cursor or "0"):
        raise CursorError
    start = int(paging.cursor or 0)
    end = start + paging.limit
    sightings = Sightings(ledger, selection)
    rows = await sightings.read_days()
    losses = [row for row in rows if row["kind"] != "healed"]
    healed = [*_ranked([row for row in rows if row["kind"] == "healed"]).values()]
    groups, totals = _ranked(losses), added(losses, CAUSES.columns)
    await sightings.find([*groups][:_MAX_DEMOTED])
    stopped = {key for key, sighting in sightings.found.items() if not sighting.is_live}
    page = sorted(groups, key=stopped.__contains__)[start:end]
    await sightings.find(page)
    began_in = await origins(ledger, selection) if page else {}
    return {
        "items": [
            _finding(groups[key], sightings.found[key], await sightings.examples(key))
            | {"began_in": began_in.get(key)}
            for key in page
        ],
        "next": str(end) if end < len(groups) else None,
        "total": len(groups),
        "lost_tokens": whole(totals["tokens"]),
        "lost_usd": usd(totals["usd"]),
        "stopped_usd": usd(added([row for key in stopped for row in groups[key]], ["usd"])["usd"]),
        "healed": [_item(it, "kept_tokens", "saved_usd") for it in healed[:_MAX_HEALED]],
    }


def _ranked(rows: list[Row]) -> dict[Key, list[Row]]:
    """Rows grouped into items, the costliest first."""
    groups = grouped(rows, *KEY)

    def rank(key: Key) -> tuple[object, ...]:
        sizes = (sum(row[it] or 0 for row in groups[key]) for it in ("usd", "tokens", "requests"))
        return *(-size for size in sizes), key

    return {key: groups[key] for key in sorted(groups, key=rank)}


def _finding(group: list[Row], sighting: Sighting, examples: list[Record]) -> Document:
    item, latest = _item(group, "lost_tokens", "lost_usd"), next(iter(examples), None)
    changes = [costly_change(it) for it in examples if item["kind"] == "change"]
    return item | {
        # A record may have more exact advice than its cause does.
        "advice": next((it.advice for it in changes if it and it.advice), item["advice"]),
        "first_seen": iso_time(sighting.first[0]),
        "last_seen": iso_time(sighting.last[0]),
        "requests_since": sighting.requests_since,
        "live": sighting.is_live,
        "client": latest and latest.client,
        "excerpt": next((it.excerpt for it in changes if it and it.excerpt), None),
        "examples": [
            {name: getattr(it, name) for name in ("id", "time", "conversation", "client")}
            for it in examples
        ],
        "remedies": remedies(item["cause"], item["fixed_by"], latest),
    }


def _item(group: list[Row], tokens_name: str, usd_name: str) -> Document:
    first, totals = group[0], added(group, CAUSES.columns)
    place, line = _most_frequent(group, "place", "line")
    (fixed_by,) = _most_frequent(group, "fixed_by")
    return {
        "kind": first["kind"],
        "cause": first["cause"],
        "app": first["app"] or None,
        "where": place or None,
        "line": int(line) if line else None,
        "section": first["section"] or None,
        "requests": counted(totals["requests"]),
        tokens_name: whole(totals["tokens"]),
        usd_name: usd(totals["usd"]),
        "fixed_by": fixed_by or None,
        "advice": ADVICE.get(first["cause"]),
    }


def _most_frequent(group: list[Row], *names: str) -> tuple[str, ...]:
    seen: Counter[tuple[str, ...]] = Counter()
    for row in group:
        seen[tuple(row[name] for name in names)] += row["requests"]
    return min(seen, key=lambda values: (-seen[values], values))
