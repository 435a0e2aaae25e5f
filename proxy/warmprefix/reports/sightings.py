"""When a finding was seen, in which requests, and whether its application still has it.

Nothing is stored for this. The sums are narrowed from the day to the minute, and only the records
of such a minute are read.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from warmprefix.measures import traffic
from warmprefix.record import Record
from warmprefix.reports.figures import OUTCOMES, answered, goes_on, grouped
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.buckets import DAY, STEPS, floor
from warmprefix.store.ledger.protocol import ALL_TIME, Page, Paging, Row, Selection, SumQuery
from warmprefix.store.ledger.rollups import CAUSES, TRAFFIC

# What makes one finding.
KEY = ("kind", "cause", "app", "section")
Key = tuple[str, ...]
Window = tuple[int, int]

_MAX_EXAMPLES = 3
# What is looked for is mostly among the first few records, and each may be in a block of its own.
_PAGES = (4, 28, 68)
_END_OF_TIME = floor(ALL_TIME.until, DAY)


class Sighting(NamedTuple):
    # The buckets in which it was first and last seen.
    first: Window
    last: Window
    requests_since: int
    is_live: bool


@dataclass
class _Edge:
    """A finding's first or last occurrence, as far as it has been narrowed down."""

    key: Key
    pick: Callable[[Iterable[int]], int]
    window: Window
    # The application's requests on the far side of that window.
    beyond: float = 0


@dataclass
class _Series:
    """One window's sums, by the bucket."""

    step: int
    seen: dict[Key, list[Row]]
    sent: dict[Key, list[Row]] = field(default_factory=dict)

    def narrow(self, edge: _Edge) -> None:
        # Old minutes are not kept, and then the quarter hour stands.
        if rows := self.seen.get(edge.key):
            time = edge.pick(row["time"] for row in rows)
            outside = (it for it in self.sent_by(edge.key) if edge.pick((it["time"], time)) != time)
            edge.beyond += sum(map(answered, outside))
            edge.window = max(time, edge.window[0]), min(time + self.step, edge.window[1])

    def sent_by(self, key: Key) -> list[Row]:
        return self.sent.get((key[KEY.index("app")],), [])


class Sightings:
    """Looks past the selection's end, since what was lost yesterday may have been fixed today."""

    def __init__(self, ledger: Ledger, selection: Selection) -> None:
        self._ledger, self._selection = ledger, selection
        self._whole = selection.since, _END_OF_TIME
        self._days = _Series(DAY, {})
        self._pages: dict[object, Page[bytes]] = {}
        self.found: dict[Key, Sighting] = {}

    async def read_days(self) -> list[Row]:
        """Call this first. It returns the selection's own rows, which one scan serves as well."""
        own = SumQuery(CAUSES, self._selection, CAUSES.columns, ("app", *CAUSES.details), DAY)
        seen_later, _ = self._queries((self._selection.until, _END_OF_TIME), DAY)
        _, sent = self._queries(self._whole, DAY)
        (rows,), (later, requests) = await asyncio.gather(
            self._ledger.sums(own), self._ledger.sums(seen_later, sent)
        )
        self._days = _Series(DAY, grouped([*rows, *later], *KEY), grouped(requests, "app"))
        return rows

    async def find(self, keys: Collection[Key]) -> None:
        pairs = {
            key: (_Edge(key, min, self._whole), _Edge(key, max, self._whole))
            for key in keys
            if key not in self.found
        }
        edges = [edge for pair in pairs.values() for edge in pair]
        for edge in edges:
            self._days.narrow(edge)
        for step in reversed(STEPS) if edges else ():
            windows = list({edge.window for edge in edges})
            queries = (query for window in windows for query in self._queries(window, step))
            rows = iter(await self._ledger.sums(*queries))
            series = {
                window: _Series(step, grouped(next(rows), *KEY), grouped(next(rows), "app"))
                for window in windows
            }
            for edge in edges:
                series[edge.window].narrow(edge)
        for key, (first, last) in pairs.items():
            since = last.beyond + await self._clean_at_end(key, last.window)
            meanwhile = sum(map(answered, self._days.sent_by(key))) - first.beyond - since
            occurrences = sum(row["requests"] for row in self._days.seen[key])
            gap = meanwhile / occurrences if occurrences > 1 else 0
            self.found[key] = Sighting(first.window, last.window, round(since), goes_on(since, gap))

    async def examples(self, key: Key) -> list[Record]:
        """The latest, and one from when it began. A capped ledger may have let them go."""
        sighting, found = self.found[key], list[Record]()
        for window in dict.fromkeys((sighting.last, sighting.first)):
            enough = _MAX_EXAMPLES - (window != sighting.first)
            async for record in self._records(key, window, key[KEY.index("cause")]):
                found += [record] if _shows(record, key) else []
                if len(found) == enough:
                    break
        return found

    async def _clean_at_end(self, key: Key, window: Window) -> float:
        """A fix that is tried by hand is over within the minute, which the sums cannot tell."""
        clean = 0.0
        async for record in self._records(key, window):
            if _shows(record, key):
                break
            clean += answered(traffic(record))
        return clean

    async def _records(
        self, key: Key, window: Window, cause: str | None = None
    ) -> AsyncIterator[Record]:
        selection = Selection(*window, {**self._selection.labels, "app": key[KEY.index("app")]})
        cursor = None
        for limit in _PAGES:
            # An application's findings often end in the same minute.
            asked = (selection.labels["app"], window, cause, cursor)
            if (page := self._pages.get(asked)) is None:
                page = await self._ledger.records(selection, Paging(limit, cursor), cause)
                self._pages[asked] = page
            for record in filter(None, map(_decoded, page.items)):
                yield record
            if not (cursor := page.next):
                return

    def _queries(self, window: Window, step: int) -> tuple[SumQuery, SumQuery]:
        selection = Selection(*window, self._selection.labels)
        return (
            SumQuery(CAUSES, selection, ("requests",), KEY, step),
            SumQuery(TRAFFIC, selection, OUTCOMES, ("app",), step),
        )


def _decoded(line: bytes) -> Record | None:
    """A later version may have words that this one lacks, and a label may be no valid text."""
    try:
        return msgspec.json.decode(line, type=Record)
    except msgspec.DecodeError:
        return None


def _shows(record: Record, key: Key) -> bool:
    kind, cause, _, section = key
    return any(details[:3] == (kind, cause, section) for details, _ in CAUSES.shares(record))
