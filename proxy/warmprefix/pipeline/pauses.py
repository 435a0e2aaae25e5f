"""The pause that a request ends, and the one that begins with its reply."""

from typing import NamedTuple

from msgspec.structs import replace

from warmprefix.cache.keys import Count, Kind, Write
from warmprefix.cache.predict.checkpoints import Pause
from warmprefix.cache.predict.habit import begun
from warmprefix.cache.predict.lifetime import PING_AT, covered_s, lifetime_of, ping_price_of
from warmprefix.pipeline.covering import Covered
from warmprefix.pipeline.idle import Idle
from warmprefix.pipeline.stages import Stages
from warmprefix.providers.reply import Reply


class Begun(NamedTuple):
    pause: Pause | None = None
    writes: tuple[Write | Count, ...] = ()
    idle: Idle | None = None
    # With pings off, in tokens at the plain price.
    would_save: float | None = None
    # With pings on, what the long lifetime would have saved in their place. In the same unit.
    forgone: float | None = None


def _idle_key(stages: Stages, end: bytes, replica: int | None) -> bytes:
    return stages.request.workspace.keys.of(Kind.IDLE_PROMPT, end + str(replica).encode())


def ended(stages: Stages) -> Write | None:
    """What tells every process that its predecessor needs no more pings."""
    predecessor, end = stages.recognised.predecessor, stages.recognised.predecessors_end
    if not (predecessor and end and end.pause and end.pause.is_pinged):
        return None
    key = _idle_key(stages, predecessor.turn.points[0][0], predecessor.turn.replica)
    lifetime_s = lifetime_of(stages.recognised.scope.rules, end.pause.is_long)
    # It must outlast the pings, since a process falls back on its own copy of a key that is gone.
    return Write(key, b"continued", covered_s(lifetime_s, end.pause.pings))


def after(stages: Stages, reply: Reply, *, is_whole: bool) -> Begun:
    covered, sent = stages.stabilised.covered, stages.predicted
    rules = stages.recognised.scope.rules
    if covered is None or covered.arrival.reach.total < rules.minimum_tokens:
        return Begun()
    total = (reply.last_pass or reply).input_tokens or sent.prediction.total_tokens
    after_tool = reply.tool_calls > 0
    cover = covered.wished or covered.cover
    is_cached = bool(sent.breakpoints) or rules.matching != "breakpoint"
    is_pinged = bool(covered.cover.pings[after_tool] and is_cached and reply.input_tokens)
    pause = Pause(
        ping_price_of(rules, total, covered.tail_tokens),
        after_tool,
        cover.is_long,
        cover.pings[after_tool],
        is_pinged and is_whole,
    )
    counts = begun(pause, *_lapsed(stages, reply))
    writes: tuple[Write | Count, ...] = (*stages.request.keys.habit.adding(counts),)
    if not stages.request.policy.keeps_warm:
        return Begun(pause, writes, would_save=_would_save(stages, covered, reply, pause))
    forgone = None
    if covered.displaces_long:
        cached, long = reply.cached_tokens or 0, Pause(0, after_tool, is_long=True)
        unpinged = cached - (sent.gained_by_pings(cached) or 0)
        forgone = covered.arrival.saving(rules, unpinged, False, long, long)
    if not pause.is_pinged:
        return Begun(pause, writes, forgone=forgone)
    idle = _idle(stages, covered, after_tool)
    owner = Write(idle.key, idle.request.encode(), covered_s(idle.lifetime_s, pause.pings))
    return Begun(pause, (*writes, owner), idle, forgone=forgone)


def _lapsed(stages: Stages, reply: Reply) -> tuple[int, int]:
    """What should have expired, and how much of that was read all the same."""
    expected = stages.predicted.prediction
    if expected.obstacle != "expired" or reply.cached_tokens is None:
        return 0, 0
    lapsed = max(expected.shared_tokens - expected.readable_tokens, 0)
    return lapsed, min(max(reply.cached_tokens - expected.readable_tokens, 0), lapsed)


def _idle(stages: Stages, covered: Covered, after_tool: bool) -> Idle:
    sent, rules = stages.predicted, stages.recognised.scope.rules
    lifetime_s, stem = (
        lifetime_of(rules, covered.cover.is_long),
        stages.request.workspace.keys.checkpoints,
    )
    return Idle(
        key=_idle_key(stages, sent.chain.end.digest, sent.replica),
        request=stages.request.call.id,
        since=sent.sent_at,
        interval_s=PING_AT * lifetime_s,
        lifetime_s=lifetime_s,
        odds=covered.habit.odds(covered.cover, rules, after_tool),
        rules=sent.rules,
        replica=sent.replica,
        checkpoints=tuple(stem + point.digest for point in sent.breakpoints or sent.points),
        holder=sent.holder,
    )


def _would_save(stages: Stages, covered: Covered, reply: Reply, begins: Pause) -> float | None:
    arrival, rules, wished = covered.arrival, stages.recognised.scope.rules, covered.wished
    before = arrival.pause
    if before is None and wished:
        # Another conversation's pings may have kept their opening warm.
        before = Pause(0, False, wished.is_long, wished.pings[False])
    if before is None or before.is_pinged or not (wished or before.pings):
        return None
    is_unmarked = rules.matching == "breakpoint" and not stages.predicted.breakpoints
    had_long = None if is_unmarked else covered.cover.is_long
    if wished is None:
        begins = replace(begins, is_long=covered.cover.is_long)
    return arrival.saving(rules, reply.cached_tokens or 0, had_long, before, begins)
