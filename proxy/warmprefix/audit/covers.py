"""What the longer lifetime and pings would have saved, where a log has only counts and times.

The policy is the proxy's own, and sees only the past.
"""

import msgspec

from warmprefix.cache.predict.checkpoints import Pause
from warmprefix.cache.predict.habit import Counts, Habit, begun, learned
from warmprefix.cache.predict.lifetime import (
    Arrival,
    Reach,
    can_lengthen,
    lifetime_of,
    ping_price_of,
)
from warmprefix.providers.rules import CacheRules


class Pauses(msgspec.Struct, frozen=True, gc=False):
    """The pause after one request, under each feature."""

    longer: Pause
    pinged: Pause


class Turn(msgspec.Struct, frozen=True, gc=False):
    """One request, as far as its counts show it."""

    reach: Reach
    time: float
    cached: int
    # Its client asked for the long lifetime.
    is_long: bool
    # Its reply called a tool.
    after_tool: bool
    # The pause that it ends, if any, and how long that lasted.
    before: Pauses | None
    pause_s: float


class Application:
    def __init__(self, rules: CacheRules) -> None:
        self._rules, self._habit, self._counts = rules, Habit(), Counts()

    def after(self, turn: Turn) -> tuple[Pauses, float, float]:
        """The pause that begins, and what the longer lifetime and pings each saved on this
        request, in tokens at the plain price.
        """
        rules, before = self._rules, turn.before
        arrival = Arrival(turn.reach, before.pinged if before else None, turn.pause_s)
        # Only a late request changes what is best, so the counters can wait for one.
        counts = self._counts if arrival.is_late(rules) or before is None else None
        self._habit, arrived = learned(self._habit, arrival, counts, rules, turn.time)

        price, is_long = ping_price_of(rules, turn.reach.total), self._choose_lifetime(turn)
        longer = Pause(price, turn.after_tool, is_long)
        pinged = Pause(price, turn.after_tool, turn.is_long, self._choose_pings(turn))
        began = begun(pinged, *self._lapse(turn))
        self._counts = Counts(*map(sum, zip(self._counts, arrived, began, strict=True)))

        unused = Pause(0, turn.after_tool, turn.is_long)
        ended = before or Pauses(unused, unused)
        by_lifetime = arrival.saving(rules, turn.cached, turn.is_long, ended.longer, longer)
        by_pings = arrival.saving(rules, turn.cached, turn.is_long, ended.pinged, pinged)
        return Pauses(longer, pinged), by_lifetime, by_pings

    def _choose_lifetime(self, turn: Turn) -> bool:
        """Whether it is the long one. A conversation keeps its choice while its cache is warm."""
        rules, before = self._rules, turn.before
        if not can_lengthen(rules, turn.is_long):
            return turn.is_long
        if before and turn.pause_s <= lifetime_of(rules, before.longer.is_long):
            return before.longer.is_long
        habit, total = self._habit, turn.reach.total
        is_long = habit.cover(total, rules, is_long=None, pings=False, is_optional=False).is_long
        self._habit = msgspec.structs.replace(habit, is_long=is_long)
        return is_long

    def _choose_pings(self, turn: Turn) -> int:
        rules, total = self._rules, turn.reach.total
        cover = self._habit.cover(
            total, rules, is_long=turn.is_long, pings=rules.read_renews, is_optional=False
        )
        return cover.pings[turn.after_tool]

    def _lapse(self, turn: Turn) -> tuple[int, int]:
        """The tokens that should have expired, and those of them that were read all the same."""
        if not turn.before or turn.pause_s <= lifetime_of(self._rules, turn.before.pinged.is_long):
            return 0, 0
        lapsed = turn.reach.within(turn.pause_s)
        # An opening that others kept warm is no sign of a cache that outlasts its time.
        return lapsed, lapsed if turn.cached >= lapsed else 0
