"""Chooses what covers the pause after a request: which lifetime, and how many pings."""

from collections.abc import Mapping
from math import inf

import msgspec
from msgspec.structs import replace

from warmprefix.cache.chain import Chain, Point
from warmprefix.cache.keys import APPLICATION_TTL_S, Count, Write
from warmprefix.cache.predict.breakpoints import find_breakpoints, has_markers
from warmprefix.cache.predict.checkpoints import KnownPrefixes
from warmprefix.cache.predict.habit import Habit, learned
from warmprefix.cache.predict.lifetime import (
    Arrival,
    Cover,
    Reach,
    covered_s,
    lifetime_of,
    reach_of,
)
from warmprefix.dialects import DIALECTS
from warmprefix.pipeline.pingable import why_never_pinged
from warmprefix.pipeline.read import Request
from warmprefix.pipeline.recall import Recalled, Values
from warmprefix.pipeline.recognise import Recognised
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Lifetime
from warmprefix.stabilise.draft import Edited
from warmprefix.stabilise.markers import SHARE_OF_MINIMUM, may_ask_for_long


class Covered(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    arrival: Arrival
    # The tokens at its end that no cache will hold.
    tail_tokens: int
    # Its application's, with this request in it, and the writes that make it so.
    habit: Habit
    lessons: list[Write | Count]
    cover: Cover
    # With pings off, the cover that they would give.
    wished: Cover | None
    # With pings on, they have taken the place of the long lifetime.
    displaces_long: bool
    # Whose lifetime it has, where there are two.
    lifetime: Lifetime | None
    # The client's own markers are to ask for the long lifetime.
    lengthens: bool
    notes: tuple[str, ...]


def choose_cover(
    request: Request,
    recalled: Recalled,
    recognised: Recognised,
    edited: Edited,
    prefixes: KnownPrefixes,
    values: Values,
) -> Covered | None:
    """None if nothing of it can be cached, or if the provider leaves nothing to choose."""
    scope, policy, chain, now = recognised.scope, request.policy, prefixes.chain, request.call.now
    rules = scope.rules
    has_two_lifetimes = bool(rules.marker) and may_ask_for_long(
        DIALECTS[request.call.dialect], rules
    )
    could_be_cached = (
        prefixes.ratio.tokens_in(chain.weight) >= SHARE_OF_MINIMUM * rules.minimum_tokens
    )
    if not (has_two_lifetimes or (rules.read_renews and could_be_cached)):
        return None
    is_marked = rules.matching == "breakpoint" and has_markers(request.prompt)
    own = find_breakpoints(chain, chain.prompt, rules) if is_marked else {}
    if (end := _cached_end(recognised, edited, chain, own)) is None:
        return None
    is_ours = scope.may_mark and not own
    # A long marker may not follow a short one.
    has_short = min(own.values(), default=inf) < rules.long_lifetime_s
    assured = {at: its_s for at, its_s in own.items() if has_short and its_s > rules.lifetime_s}
    total = prefixes.tokens_at(end)
    reach = reach_of(total, prefixes, rules, now, written=not is_ours, assured=assured)
    arrival = _arrival(reach, recognised, now)
    habit, lessons = recalled.habit, list[Write | Count]()
    is_cached = reach.total >= max(rules.minimum_tokens, 1)
    if is_cached:
        habit, lessons = _taught(request, habit, arrival, recognised, values)

    may_choose = has_two_lifetimes and (
        _may_lengthen(request, recognised) if has_short else scope.may_mark
    )
    is_long: bool | None = (
        has_two_lifetimes and bool(own) and own[max(own)] >= rules.long_lifetime_s
    )
    if may_choose:
        is_long = {"auto": None, "short": False, "long": True}[policy.lifetime]

    def best(kept: bool | None, *, pings: bool) -> Cover:
        """While a conversation is cached it keeps its lifetime, since a change may rewrite it."""
        return habit.cover(
            reach.total,
            rules,
            is_long=kept if is_long is None else is_long,
            pings=pings and is_cached and rules.read_renews,
            is_optional=is_ours and not rules.implicit_breakpoint,
        )

    kept = _long_if_cached(recognised, prefixes, now) if may_choose else None
    cover, wished, why_not = best(kept, pings=False), None, None
    if policy.keeps_warm:
        if not (why_not := _why_not_pinged(request, recognised)):
            cover = best(kept, pings=True)
    elif habit.rows:
        wished = best(_long_if_pinged(arrival, rules, kept), pings=True)
        if not any(wished.pings) or why_never_pinged(request.call, request.prompt, rules):
            wished = None
    if may_choose and kept is None and cover.is_long != habit.is_long:
        habit = replace(habit, is_long=cover.is_long)
    if habit is not recalled.habit:
        lessons.append(
            Write(request.keys.habit.habit, msgspec.msgpack.encode(habit), APPLICATION_TTL_S)
        )
    lifetime = (
        _whose_lifetime(cover, own, rules, may_choose=may_choose) if has_two_lifetimes else None
    )
    return Covered(
        arrival=arrival,
        tail_tokens=prefixes.ratio.tokens_in(chain.weight - end.weight),
        habit=habit,
        lessons=lessons,
        cover=cover,
        wished=wished,
        displaces_long=any(cover.pings) and not cover.is_long and best(None, pings=False).is_long,
        lifetime=lifetime,
        lengthens=lifetime == "long" and has_short,
        notes=(f"not kept warm: {why_not}",) if why_not else (),
    )


def _cached_end(
    recognised: Recognised, edited: Edited, chain: Chain, own: Mapping[Point, float]
) -> Point | None:
    """Where what will be cached ends. `own` are the client's breakpoints."""
    scope, rules = recognised.scope, recognised.scope.rules
    if scope.may_mark or rules.matching != "breakpoint" or rules.implicit_breakpoint:
        return min(edited.stable_ends(chain), default=chain.end)
    return max(own, default=None)


def _arrival(reach: Reach, recognised: Recognised, now: float) -> Arrival:
    predecessor, last = recognised.predecessor, recognised.predecessors_end
    if predecessor and predecessor.is_latest and last:
        return Arrival(reach, last.pause, now - predecessor.turn.time)
    return Arrival(reach)


def _may_lengthen(request: Request, recognised: Recognised) -> bool:
    scope = recognised.scope
    return (
        request.policy.lengthens_markers
        and request.model is not None
        and scope.mode != "observe"
        and not (scope.rules.implicit_breakpoint or request.prompt.in_thread)
        and "marker_lifetime" not in scope.disabled
    )


def _whose_lifetime(
    cover: Cover, own: Mapping[Point, float], rules: CacheRules, *, may_choose: bool
) -> Lifetime | None:
    if may_choose and cover.is_long:
        return "long"
    if own and max(own.values()) < rules.long_lifetime_s:
        return "client"
    return "short" if may_choose else None


def _taught(
    request: Request, habit: Habit, arrival: Arrival, recognised: Recognised, values: Values
) -> tuple[Habit, list[Write | Count]]:
    keys, rules, now = request.keys.habit, recognised.scope.rules, request.call.now
    counts = keys.counts(values) if habit.is_stale(request.model_rules, now) else None
    habit, more = learned(habit, arrival, counts, rules, now)
    if habit.is_long and habit.was_in_time != (arrival.reach.within(rules.lifetime_s) > 0):
        habit = replace(habit, was_in_time=not habit.was_in_time)
    return habit, [*keys.adding(more)]


def _long_if_cached(recognised: Recognised, prefixes: KnownPrefixes, now: float) -> bool | None:
    """The lifetime of what its predecessor left, if that is still there to be read."""
    if predecessor := recognised.predecessor:
        digest = predecessor.turn.stable[0]
        left = prefixes.known.get(digest)
        if left and left.is_warm(now) and any(it.digest == digest for it in prefixes.points):
            return left.lifetime > recognised.scope.rules.lifetime_s
    return None


def _long_if_pinged(arrival: Arrival, rules: CacheRules, kept: bool | None) -> bool | None:
    """What `kept` would be, had the pings that were wished for this pause been sent."""
    if not (pause := arrival.pause) or not pause.pings:
        return kept
    is_in_time = arrival.pause_s <= covered_s(lifetime_of(rules, pause.is_long), pause.pings)
    return pause.is_long if is_in_time else None


def _why_not_pinged(request: Request, recognised: Recognised) -> str | None:
    call, prompt = request.call, request.prompt
    if recognised.trial and recognised.trial.arm == "holdout":
        return "its conversation is held out"
    if call.why_not_held is None:
        return "nothing here sends pings"
    if request.model is None:
        return "no reply has named its model yet"
    rules, deployment = recognised.scope.rules, request.alias.name if request.alias else None
    return why_never_pinged(call, prompt, rules) or call.why_not_held(request.model, deployment)
