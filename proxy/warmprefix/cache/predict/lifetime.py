"""The ways to keep an idle prefix cached, and how much of a prompt each of them would hold."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from warmprefix.cache.chain import INSIDE_TEXT, Point
from warmprefix.cache.predict.checkpoints import KnownPrefixes, Pause
from warmprefix.providers.rules import CacheRules

# A ping goes when this much of the lifetime has passed, which leaves 21 s of five minutes.
PING_AT = 0.93


class Cover(NamedTuple):
    """A lifetime, and the most pings to send after the end of a turn and after a tool call."""

    is_long: bool = False
    pings: tuple[int, int] = (0, 0)


def lifetime_of(rules: CacheRules, is_long: bool) -> float:
    """A conversation that had the long one may have gone on to a model that has none."""
    return rules.long_lifetime_s if is_long and rules.long_lifetime_s else rules.lifetime_s


def write_price_of(rules: CacheRules, is_long: bool) -> float:
    return rules.long_write_price if is_long else rules.write_price


def can_lengthen(rules: CacheRules, is_long: bool) -> bool:
    """Whether a client's own markers could ask for a longer lifetime than they do."""
    return rules.marker == "cache_control" and bool(rules.long_lifetime_s) and not is_long


def ping_price_of(rules: CacheRules, total: int, tail: int = 0) -> int:
    """In tokens at the plain price. The prompt's last `tail` tokens are not cached."""
    read = rules.readable(total - tail, total)
    return round(read * rules.read_price + total - read)


def covered_s(lifetime_s: float, pings: int) -> float:
    return lifetime_s * (1 + PING_AT * pings)


def pings_sent(lifetime_s: float, pings: int, pause_s: float) -> int:
    return min(pings, int(pause_s / (PING_AT * lifetime_s)))


class Reach(msgspec.Struct, frozen=True, gc=False):
    """A prompt's tokens, and for each prefix that was sent before, its tokens and its idle time."""

    total: int
    prefixes: list[tuple[int, float]]
    # Those of them that a ping would have renewed, if that is not all.
    renewable: list[tuple[int, float]] | None = None

    def within(self, idle_s: float) -> int:
        return max([tokens for tokens, its_s in self.prefixes if its_s <= idle_s], default=0)

    def held(self, lifetime_s: float, pings: int) -> int:
        pinged = self if self.renewable is None else Reach(self.total, self.renewable)
        return max(self.within(lifetime_s), pinged.within(covered_s(lifetime_s, pings)))

    def price(self, rules: CacheRules, is_long: bool) -> float:
        """In tokens at the plain price."""
        read = self.within(lifetime_of(rules, is_long))
        return read * rules.read_price + (self.total - read) * write_price_of(rules, is_long)


class Arrival(msgspec.Struct, frozen=True, gc=False):
    """A request, and the pause that it ends, if any."""

    reach: Reach
    pause: Pause | None = None
    pause_s: float = 0

    def is_late(self, rules: CacheRules) -> bool:
        """Whether the choice of cover could have made a difference to it."""
        longest = max(self.reach.prefixes, default=(0, 0))
        if longest[1] > rules.lifetime_s and self.reach.within(rules.lifetime_s) < longest[0]:
            return True
        return self.pause_s >= PING_AT * rules.lifetime_s

    def saving(
        self, rules: CacheRules, cached: int, had_long: bool | None, before: Pause, begins: Pause
    ) -> float:
        """Its price less the one under another cover, in tokens at the plain price.

        `had_long` is None if it went unmarked. It is charged for all the pings of the pause that
        `begins`, and refunded those of the one `before` that were not needed.
        """
        reach, lifetime_s = self.reach, lifetime_of(rules, before.is_long)
        cached, held = min(cached, reach.total), reach.held(lifetime_s, before.pings)
        anyway = 0 if had_long is None else reach.within(lifetime_of(rules, had_long))
        # A miss that was no expiry stays a miss, and what was read anyway needed no cover.
        read = max(cached + min(held - anyway, max(held - cached, 0)), 0)
        paid = 1 if had_long is None else write_price_of(rules, had_long)
        unsent = before.pings - pings_sent(lifetime_s, before.pings, self.pause_s)
        return (
            (reach.total - cached) * paid
            - (reach.total - read) * write_price_of(rules, begins.is_long)
            - (read - cached) * rules.read_price
            + unsent * before.ping_price
            - begins.pings * begins.ping_price
        )


def reach_of(
    total: int,
    prefixes: KnownPrefixes,
    rules: CacheRules,
    now: float,
    *,
    written: bool,
    only_long: bool = False,
    assured: Mapping[Point, float] = {},
) -> Reach:
    """With `written`, only prefixes that were really cached count; else any that was sent.

    With `only_long`, what was written for the short lifetime does not count once that has passed.
    `assured` has the lifetimes that some prefixes get under any cover.
    """
    found, renewable = [], []
    for point in prefixes.points:
        it = prefixes.known.get(point.digest)
        if it and point.block != INSIDE_TEXT and it.tokens >= rules.minimum_tokens:
            was_read = written or it.seen_at - it.used_at <= rules.lifetime_s
            idle_s = now - (it.used_at if was_read else it.seen_at)
            if idle_s <= min(assured.get(point, 0), it.lifetime):
                idle_s = 0
            if not only_long or idle_s <= rules.lifetime_s or it.lifetime > rules.lifetime_s:
                found.append((rules.readable(it.tokens, it.tokens + 1), idle_s))
                if not (written and it.is_passed_over):
                    renewable.append(found[-1])
                total = max(total, it.tokens)
    return Reach(total, found, renewable)
