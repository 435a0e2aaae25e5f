"""Chooses what covers the pause after a request: which lifetime, and how many pings."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from warmprefix.cache.chain import Point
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
from warmprefix.stabilise.draft import Edited, Scope
from warmprefix.stabilise.markers import SHARE_OF_MINIMUM, may_ask_for_long

# By the setting `lifetime`. None leaves it to the application's habit.
_IS_LONG = {"auto": None, "short": False, "long": True}
_pack = msgspec.msgpack.encode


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


class _Cached(msgspec.Struct, frozen=True, gc=False):
    """What a request leaves in the provider's cache."""

    end: Point
    # The client's own breakpoints, and whether one of them has the short lifetime.
    own: Mapping[Point, float]
    has_short: bool
    # It gets markers from the proxy, or none.
    is_ours: bool
    reach: Reach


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
    rules, tokens = scope.rules, prefixes.ratio.tokens_in(chain.weight)
    has_two = bool(rules.marker) and may_ask_for_long(DIALECTS[request.call.dialect], rules)
    may_be_pinged = rules.read_renews and tokens >= SHARE_OF_MINIMUM * rules.minimum_tokens
    if not (has_two or may_be_pinged) or not (cached := _cached(request, scope, edited, prefixes)):
        return None
    arrival, habit = _arrival(cached.reach, recognised, now), recalled.habit
    lessons: list[Write | Count] = []
    if is_long_enough := cached.reach.total >= max(rules.minimum_tokens, 1):
        habit, lessons = _taught(request, habit, arrival, recognised, values)

    may_choose = has_two and (_may_lengthen(request, scope) if cached.has_short else scope.may_mark)
    is_long = _IS_LONG[policy.lifetime] if may_choose else has_two and _asks_for_long(cached, rules)

    def best(kept: bool | None, *, pings: bool) -> Cover:
        """While a conversation is cached it keeps its lifetime, since a change may rewrite it."""
        return habit.cover(
            cached.reach.total,
            rules,
            is_long=kept if is_long is None else is_long,
            pings=pings and is_long_enough and rules.read_renews,
            is_optional=cached.is_ours and not rules.implicit_breakpoint,
        )

    kept = _long_if_cached(recognised, prefixes, now) if may_choose else None
    why_not = _why_not_pinged(request, recognised) if policy.keeps_warm else None
    cover, wished = best(kept, pings=policy.keeps_warm and not why_not), None
    if habit.rows and not policy.keeps_warm:
        wished = best(_long_if_pinged(arrival, rules, kept), pings=True)
        if not any(wished.pings) or why_never_pinged(request.call, request.prompt, rules):
            wished = None
    if may_choose and kept is None and cover.is_long != habit.is_long:
        habit = replace(habit, is_long=cover.is_long)
    if habit is not recalled.habit:
        lessons.append(Write(request.keys.habit.habit, _pack(habit), APPLICATION_TTL_S))
    lifetime = _whose_lifetime(cover, cached.own, rules, may_choose=may_choose) if has_two else None
    return Covered(
        arrival=arrival,
        tail_tokens=prefixes.ratio.tokens_in(chain.weight - cached.end.weight),
        habit=habit,
        lessons=lessons,
        cover=cover,
        wished=wished,
        displaces_long=any(cover.pings) and not cover.is_long and best(None, pings=False).is_long,
        lifetime=lifetime,
        lengthens=lifetime == "long" and cached.has_short,
        notes=(f"not kept warm: {why_not}",) if why_not else (),
    )


def _cached(
    request: Request, scope: Scope, edited: Edited, prefixes: KnownPrefixes
) -> _Cached | None:
    rules, chain = scope.rules, prefixes.chain
    is_marked = rules.matching == "breakpoint" and has_markers(request.prompt)
    own = find_breakpoints(chain, chain.prompt, rules) if is_marked else {}
    if scope.may_mark or rules.matching != "breakpoint" or rules.implicit_breakpoint:
        end = min(edited.stable_ends(chain), default=chain.end)
    elif own:
        end = max(own)
    else:
        return None
    # A long marker may not follow a short one.
    has_short = bool(own) and min(own.values()) < rules.long_lifetime_s
    assured = {at: s for at, s in own.items() if s > rules.lifetime_s} if has_short else {}
    is_ours, total, now = scope.may_mark and not own, prefixes.tokens_at(end), request.call.now
    reach = reach_of(total, prefixes, rules, now, written=not is_ours, assured=assured)
    return _Cached(end, own, has_short, is_ours, reach)


def _asks_for_long(cached: _Cached, rules: CacheRules) -> bool:
    return bool(cached.own) and cached.own[max(cached.own)] >= rules.long_lifetime_s


def _arrival(reach: Reach, recognised: Recognised, now: float) -> Arrival:
    predecessor, last = recognised.predecessor, recognised.predecessors_end
    if predecessor and predecessor.is_latest and last:
        return Arrival(reach, last.pause, now - predecessor.turn.time)
    return Arrival(reach)


def _may_lengthen(request: Request, scope: Scope) -> bool:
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
