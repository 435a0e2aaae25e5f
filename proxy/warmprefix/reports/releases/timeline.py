"""The order of one application's releases. Names say nothing of it, so the traffic does."""

from dataclasses import replace

from warmprefix.reports.figures import goes_on, grouped
from warmprefix.store.ledger.protocol import Row, Selection
from warmprefix.store.ledger.values import OTHER

# What is this many times as frequent counts as new. While a deploy rolls, conversations cross
# between releases, and so the old one shows a little of the new one's fault.
_MUCH_MORE = 10


def of_all_releases(selection: Selection) -> Selection:
    return replace(selection, labels={k: v for k, v in selection.labels.items() if k != "release"})


def is_much_more(seen: float, among: float, seen_before: float, among_before: float) -> bool:
    return seen * among_before >= _MUCH_MORE * seen_before * among


def in_order(rows: list[Row]) -> dict[str, list[Row]]:
    """Each release's rows, by when it first appeared."""
    groups = grouped((row for row in rows if row["requests"]), "release")

    def start(key: tuple[str, ...]) -> tuple[int, float]:
        first = min(row["time"] for row in groups[key])
        its = [row for row in groups[key] if row["time"] == first]
        return first, sum(row["time_s"] for row in its) / requests_in(its)

    return {key[0]: groups[key] for key in sorted(groups, key=start) if key[0] not in ("", OTHER)}


def requests_in(rows: list[Row]) -> float:
    return float(sum(row["requests"] or 0 for row in rows))


class Timeline:
    def __init__(self, rows: list[Row], earlier: list[Row]) -> None:
        """`earlier` are from before the period, and only put its releases in order."""
        self._rows = rows
        self._of = in_order(rows)
        known = list(in_order(earlier))
        fresh = [name for name in self._of if name not in known]
        # Those of the period, oldest first.
        self.names = [name for name in known if name in self._of] + fresh
        # An application's first release replaced nothing.
        self.new = fresh if known else fresh[1:]

    def first(self, name: str) -> int:
        return int(min(row["time"] for row in self._of[name]))

    def last(self, name: str) -> int:
        return int(max(row["time"] for row in self._of[name]))

    def current(self) -> str:
        """The newest that still runs, though an older one may have more of the traffic yet."""
        return next(filter(self._runs, reversed(self.names)), self.names[-1])

    def is_rolled_back_to(self, name: str) -> bool:
        return name != self.names[-1] and name == self.current()

    def replaced_by(self, name: str) -> str | None:
        """The one that had the most traffic when this one came, or that was withdrawn for it."""
        if self.is_rolled_back_to(name):
            return self.names[-1]
        start, older = self.first(name), self.names[: self.names.index(name)]
        before = [
            (row["time"], row["requests"], place)
            for place, its in enumerate(older)
            for row in self._of[its]
            if row["time"] <= start
        ]
        if not before:
            return older[-1] if older else None
        # Within one bucket, a release that had no traffic before it came after those that had.
        time, _, place = max(before)
        between = [its for its in older[place:] if time == start == self.first(its)]
        return between[-1] if between else older[place]

    def _runs(self, name: str) -> bool:
        first, last = self.first(name), self.last(name)
        meanwhile = requests_in([row for row in self._rows if first <= row["time"] <= last])
        since = requests_in([row for row in self._rows if row["time"] > last])
        return goes_on(since, meanwhile / requests_in(self._of[name]))
