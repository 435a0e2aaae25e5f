"""Makes the edits that the model will read, and hashes the result."""

from itertools import starmap

import msgspec
from msgspec.structs import replace

from warmprefix.cache.chain import Chain, Point
from warmprefix.cache.keys import Kind
from warmprefix.cache.predict.breakpoints import find_breakpoints
from warmprefix.cache.predict.checkpoints import choose_points
from warmprefix.cache.recognise.turn import Turn
from warmprefix.pipeline.read import Request
from warmprefix.pipeline.recall import Recalled
from warmprefix.pipeline.recognise import Recognised
from warmprefix.providers.rules import CacheRules
from warmprefix.stabilise import edits
from warmprefix.stabilise.draft import Draft, Edited

_SEARCHED_ELEMENTS = 16


class Rewrite(msgspec.Struct, frozen=True, gc=False):
    # Without our markers, which are no part of its text.
    edited: Edited
    chain: Chain
    # The prefixes that are worth looking up and remembering.
    points: list[Point]
    # It starts with all that its predecessor left to share.
    extends: bool = False
    # The client's own prompt, if this one or its predecessor was edited.
    own: "Rewrite | None" = None


def rewrite(request: Request, recognised: Recognised, earlier: Rewrite | None = None) -> Rewrite:
    """`earlier` was made from all the same but `first_seen`, and stands unless that is restored."""
    scope, predecessor = recognised.scope, recognised.predecessor
    if recognised.withheld:
        scope = replace(scope, disabled=scope.disabled.union(recognised.withheld))
    draft = Draft(Edited(request.prompt), scope, recognised.precedent)
    # Such an edit could not be repeated after lost state, and the next turn would be refused.
    allowed = () if scope.rules.binds_thinking else edits.PROMPT_EDITS
    edited = edits.apply_edits(draft, allowed, earlier.edited if earlier else None)
    if earlier and edited.edits == earlier.edited.edits:
        return earlier
    turn = predecessor.turn if predecessor else None
    if not (edited.edits or (turn and turn.own_points)):
        return _hashed(request, edited, scope.rules, turn)
    own = _hashed(request, Edited(request.prompt), scope.rules, turn and turn.as_it_came())
    if not own.extends:
        # A client that goes back and forth may match an older request of its own.
        own = replace(own, points=sorted({*own.points, *_ends_of_requests(own.chain)}))
    return replace(_hashed(request, edited, scope.rules, turn), own=own)


def _ends_of_requests(chain: Chain) -> list[Point]:
    elements = chain.prompt.elements
    recent = range(chain.head_end + 1, len(elements))[-_SEARCHED_ELEMENTS:]
    replies = (n for n in recent if elements[n].role == "assistant" != elements[n - 1].role)
    return [chain.at(index - 1) for index in replies]


def _hashed(request: Request, edited: Edited, rules: CacheRules, turn: Turn | None) -> Rewrite:
    chain = Chain(edited.prompt, request.workspace.upstream_seed)
    required: list[Point | None] = [*find_breakpoints(chain, edited.prompt, rules)]
    if turn:
        required += starmap(chain.find, turn.points)
    if edited.edits:
        required += edited.stable_ends(chain) + edited.split(chain)
    extends = bool(turn and chain.find(*turn.stable))
    points = choose_points(chain, filter(None, required), thorough=not extends)
    return Rewrite(edited, chain, points, extends)


def wanted(request: Request, recalled: Recalled, likely: Rewrite) -> list[bytes]:
    """For the second read: the candidates' snapshots, and what concerns the likely body."""
    keys, made = request.workspace.keys, likely.edited.edits
    points = likely.points + likely.own.points if likely.own else likely.points
    needed = {keys.checkpoints + point.digest for point in points}
    for each in recalled.candidates:
        turn = each.turn
        needed.add(keys.of(Kind.SNAPSHOT, turn.slot))
        needed.update([keys.checkpoints + it[0] for it in (*turn.points, *turn.own_points)])
        made += turn.edits
    if recalled.habit.is_stale(request.model_rules, request.call.now):
        needed.update(request.keys.habit.counters)
    return [*needed, *map(request.keys.balances.of, {*made})]


def revised(
    request: Request, presumed: Recognised, recognised: Recognised, likely: Rewrite
) -> Rewrite:
    """The likely rewrite, as far as the second read has left standing what it went by."""
    before, after, precedent = presumed.predecessor, recognised.predecessor, recognised.precedent
    is_same_turn = (before and before.turn) is (after and after.turn)
    if is_same_turn and presumed.scope.mode == recognised.scope.mode:
        if presumed.precedent == precedent:
            return likely
        # Only a snapshot says what to go back to, and that comes with the second read.
        if presumed.precedent == replace(precedent, first_seen=None, kept_until=0):
            return rewrite(request, recognised, likely)
    return rewrite(request, recognised)
