"""An upstream's replicas, with the load and health that this process has seen of each."""

import time
from collections.abc import Callable, Collection, Iterable
from math import exp

from xxhash import xxh32_intdigest

# Recent traffic fades by a factor of e in this time.
_MEMORY_S = 120.0
_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 30.0


class Member:
    __slots__ = ("down_until", "id", "is_away", "name", "open", "pause_s", "requests", "tokens")

    def __init__(self, name: str) -> None:
        self.name = name
        # The same in every process, and short enough to keep beside each prefix.
        self.id = xxh32_intdigest(name.encode())
        self.open = 0
        self.requests = 0.0
        self.tokens = 0.0
        self.down_until = 0.0
        self.pause_s = 0.0
        # It has not been on offer, so its recent load says nothing.
        self.is_away = True


class Fleet:
    def __init__(
        self, names: Iterable[str], monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._monotonic = monotonic
        self._faded_at = 0.0
        self.members: dict[str, Member] = {}
        # How many requests have been given out.
        self.turns = 0
        self.set_members(names)

    def set_members(self, names: Iterable[str]) -> None:
        self.members = {name: self.members.get(name) or Member(name) for name in names}

    def candidates(self, now: float, tried: Collection[Member] = ()) -> list[Member]:
        """Those that are up and untried. If all look down, they are worth a try anyway."""
        self._fade(now)
        moment = self._monotonic()
        up = []
        for member in self.members.values():
            if member.down_until <= moment:
                up.append(member)
            else:
                member.is_away = True
        _level_newcomers(up)
        return [m for m in up if m not in tried] or [
            m for m in self.members.values() if m not in tried
        ]

    def take(self, member: Member, tokens: int) -> None:
        self.turns += 1
        member.open += 1
        member.requests += 1
        member.tokens += tokens

    def release(self, member: Member) -> None:
        member.open -= 1

    def failed(self, member: Member, at_least_s: float = 0) -> bool:
        """Rest it, for longer each time. True if it was taken for healthy until now."""
        moment, was_well = self._monotonic(), not member.pause_s
        # Requests that fail together count once.
        if member.down_until <= moment:
            member.pause_s = min(max(2 * member.pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        member.down_until = max(member.down_until, moment + max(member.pause_s, at_least_s))
        return was_well

    def recovered(self, member: Member) -> bool:
        """True if it had been failing."""
        was_failing = member.pause_s > 0
        member.down_until = member.pause_s = 0
        return was_failing

    def _fade(self, now: float) -> None:
        elapsed = now - self._faded_at
        if abs(elapsed) >= 1:
            self._faded_at, kept = now, exp(-max(elapsed, 0) / _MEMORY_S)
            for member in self.members.values():
                member.requests *= kept
                member.tokens *= kept


def _level_newcomers(up: list[Member]) -> None:
    """Start them at the others' mean, or they would get everything until they had caught up."""
    newcomers = [member for member in up if member.is_away]
    if not newcomers:
        return
    settled = [member for member in up if not member.is_away]
    for member in newcomers:
        member.is_away = False
        if settled:
            member.requests = sum(m.requests for m in settled) / len(settled)
            member.tokens = sum(m.tokens for m in settled) / len(settled)
