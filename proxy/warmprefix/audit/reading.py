"""One audit: reads the logs, and leaves a record of each request in a ledger."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

from warmprefix.audit import prompts
from warmprefix.audit.counts import Counts
from warmprefix.audit.estimates import Estimates
from warmprefix.dry_run.runner import Answered
from warmprefix.logs import Entry, in_time_order
from warmprefix.logs.entries import Gap
from warmprefix.providers.prices import Prices
from warmprefix.record import Record, iso_time
from warmprefix.settings import Settings
from warmprefix.store.ledger import Ledger

# The ledger's queue is bounded, and would drop what does not fit.
_FLUSH_EVERY = 4000


@dataclass
class Seen:
    """What the logs could and could not show of the requests in the window."""

    with_prompt: int = 0
    gaps: Counter[Gap] = field(default_factory=Counter)
    # With no prompt and no conversation, so that a miss cannot be told from a cold start.
    unlinked: int = 0
    # The first and last of them, unless none has a time.
    first: str | None = None
    last: str | None = None
    untimed: int = 0
    out_of_order: int = 0
    before_window: int = 0


def _labelled(entry: Entry) -> Entry:
    """The log's names for its application and release stand in for the client's own."""
    named = {"x-warmprefix-app": entry.app, "x-warmprefix-release": entry.release}
    own = {header: value for header, value in named.items() if value}
    return replace(entry, headers=own | entry.headers)


class Audit:
    def __init__(
        self, settings: Settings, prices: Prices, ledger: Ledger, since: float, now: float
    ) -> None:
        """Earlier requests are read too, since later ones are compared with them."""
        self._settings, self._prices, self._ledger = settings, prices, ledger
        self._since, self._now = since, now
        self._counts = Counts(settings, prices)
        self.estimates, self.seen = Estimates(), Seen()
        # A log's clock may be ahead of this machine's.
        self.latest = now
        self.judged = 0

    async def run(self, entries: Iterable[Entry]) -> None:
        """Those with a gap must come after the others, in time order, as `LogFiles` gives them."""
        dry_run = prompts.dry_run(self._settings, self._prices)
        for has_prompts, group in groupby(entries, lambda entry: entry.gap is None):
            if has_prompts:
                async for answered in dry_run.answers(in_time_order(map(_labelled, group))):
                    await self._take(answered)
            else:
                for entry in group:
                    await self._take_counts(entry)
        self.seen.out_of_order = dry_run.out_of_order
        await self._ledger.flush()

    async def _take_counts(self, entry: Entry) -> None:
        is_wanted = self._note_time(entry.time)
        estimates = self.estimates if is_wanted else Estimates()
        record = self._counts.record(entry, entry.time or self._now, estimates)
        if is_wanted:
            self.seen.gaps[entry.gap or "partial"] += 1
            self.seen.unlinked += record.conversation is None
            await self._keep(record)

    async def _take(self, request: Answered) -> None:
        entry = request.entry
        if request.plans[prompts.AS_SENT].stages is None:
            await self._take_counts(replace(entry, gap="partial", conversation=None, session=None))
        elif self._note_time(entry.time):
            self.seen.with_prompt += 1
            record = request.record(prompts.AS_SENT)
            record.status = record.status or 200
            if entry.time is None:
                record.time = iso_time(self._now)
            prompts.estimate(request, self.estimates)
            await self._keep(record)

    def _note_time(self, time: float | None) -> bool:
        """Counts a request, and says whether it is in the window."""
        seen = self.seen
        self.judged += 1
        if time is None:
            seen.untimed += 1
        elif time < self._since:
            seen.before_window += 1
            return False
        else:
            self.latest, at = max(self.latest, time), iso_time(time)
            seen.first, seen.last = min(seen.first or at, at), max(seen.last or at, at)
        return True

    async def _keep(self, record: Record) -> None:
        self._ledger.add(record)
        if self._ledger.pending >= _FLUSH_EVERY:
            await self._ledger.flush()
