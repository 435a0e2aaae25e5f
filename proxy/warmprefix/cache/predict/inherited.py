"""What a prompt shares with its predecessor where no checkpoint marks the place."""

from msgspec.structs import replace

from warmprefix.cache.chain import Chain
from warmprefix.cache.compare import changed_settings, shared_weight
from warmprefix.cache.predict.checkpoints import Known
from warmprefix.cache.predict.prediction import Match
from warmprefix.cache.predict.token_ratio import TokenRatio
from warmprefix.cache.recognise.predecessor import Predecessor
from warmprefix.prompt.segment import total_weight
from warmprefix.prompt.sketch import sketch_of
from warmprefix.providers.rules import CacheRules


def inherited_match(
    chain: Chain, predecessor: Predecessor, known: Known, rules: CacheRules, ratio: TokenRatio
) -> list[Match]:
    """One match, or none if the predecessor's end is a checkpoint of this prompt anyway."""
    end = known.get(predecessor.turn.points[0][0])
    if end is None or (predecessor.is_latest and chain.find(*predecessor.turn.points[0])):
        return []
    old, new = predecessor.sent, sketch_of(chain.prompt)
    if old is None or predecessor.snapshot is None:
        return []
    weight = shared_weight(old, new, chain.prompt.grammar)
    if chain.prompt.continues_upstream:
        has_other_head = old.head_end != new.head_end or weight < chain.head.weight
        has_parted = has_other_head or changed_settings(old, new)
        if (has_parted and not chain.prompt.inherits_head) or old.model != new.model:
            weight = min(weight, chain.head.weight)
            return [Match(ratio.tokens_in(weight), weight, end, None)] if weight else []
        # The stored prompt and its reply stand between this head and this input.
        tokens = end.tokens + (end.reply_tokens if rules.keeps_reply else 0)
        point = replace(chain.head, weight=chain.head.weight + 1, element=chain.head_end)
        return [Match(tokens, point.weight, end, point)]
    total = end.tokens
    if not predecessor.is_latest:
        # The snapshot is a successor's, which kept all this warm but was never counted here.
        length = old.head_end + predecessor.turn.length
        total += ratio.tokens_in(total_weight(old.segments[length:]))
        end = replace(end, warm_at=end.warm_at and max(end.warm_at, predecessor.snapshot.time))
    return [Match(ratio.position(weight, old.weight, total), weight, end, None)] if weight else []
