"""What the longer lifetime and pings would have saved, where a log has only counts and times.

The policy is the proxy's own, and sees only the past.
"""

from operator import add

import msgspec

from warmprefix.cache.predict.checkpoints import Pause
from warmprefix.cache.predict.habit import Counts, Habit, begun, learned
from warmprefix.cache.predict.lifetime import (
    Arrival,
    Reach,
    can_lengthen,
    covered_s,
    lifetime_of,
    ping_price_of,
)
from warmprefix.providers.rules import CacheRules


class Pauses(msgspec.Struct, frozen=True, gc=False):
    """The pause after one request, under each feature."""

    longer: Pause
    pinged: Pause


class Application:
    def __init__(self, rules: CacheRules) -> None:
        self._rules, self._habit, self._counts = rules, Habit(), Counts()

    def after(
        self,
        reach: Reach,
        before: Pauses | None,
        pause_s: float,
        now: float,
        cached: int,
        *,
        is_long: bool,
        after_tool: bool,
    ) -> tuple[Pauses, float, float]:
        """Also what each feature saved on this request, in tokens at the plain price."""
        rules, total = self._rules, reach.total
        arrival = Arrival(reach, before.pinged if before else None, pause_s)
        # Only a late request changes what is best, so the counters can wait for one.
        counts = self._counts if arrival.is_late(rules) or before is None else None
        habit, more = learned(self._habit, arrival, counts, rules, now)

        # A client that asks for the long lifetime already, or cannot, has nothing to gain from it.
        kept: bool | None = is_long
        if can_lengthen(rules, is_long):
            is_warm = before and pause_s <= covered_s(lifetime_of(rules, before.longer.is_long), 0)
            kept = before.longer.is_long if before and is_warm else None
        longer = habit.cover(total, rules, is_long=kept, pings=False, is_optional=False)
        if kept is None and longer.is_long != habit.is_long:
            habit = msgspec.structs.replace(habit, is_long=longer.is_long)
        pinged = habit.cover(
            total, rules, is_long=is_long, pings=rules.read_renews, is_optional=False
        )
        price = ping_price_of(rules, total)
        pauses = Pauses(
            Pause(price, after_tool, longer.is_long),
            Pause(price, after_tool, is_long, pinged.pings[after_tool]),
        )
        lapsed = 0
        if before and pause_s > lifetime_of(rules, before.pinged.is_long):
            lapsed = reach.within(pause_s)
        # An opening that others kept warm is no sign of a cache that outlasts its time.
        outlasted = lapsed if cached >= lapsed else 0
        more = Counts(*map(add, more, begun(pauses.pinged, lapsed, outlasted)))
        self._habit, self._counts = habit, Counts(*map(add, self._counts, more))

        unused = Pause(0, after_tool, is_long)
        by_lifetime = arrival.saving(
            rules, cached, is_long, before.longer if before else unused, pauses.longer
        )
        by_pings = arrival.saving(
            rules, cached, is_long, before.pinged if before else unused, pauses.pinged
        )
        return pauses, by_lifetime, by_pings
