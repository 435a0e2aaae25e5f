"""Predict: how much the provider will read from its cache, and how much it would have unaided."""

from xxhash import xxh32_intdigest

from warmprefix.cache.predict import prediction
from warmprefix.cache.predict.breakpoints import find_breakpoints, rules_in_force
from warmprefix.cache.predict.checkpoints import Known
from warmprefix.cache.predict.inherited import inherited_match
from warmprefix.cache.predict.sent_prefixes import SentPrefixes
from warmprefix.cache.predict.token_ratio import TokenRatio
from warmprefix.cache.predict.unaided import Unaided, as_unaided
from warmprefix.cache.recognise.predecessor import Predecessor
from warmprefix.dialects import DIALECTS
from warmprefix.pipeline.read import Request
from warmprefix.pipeline.recognise import Recognised
from warmprefix.pipeline.rewrite import Rewrite
from warmprefix.pipeline.stabilise import Stabilised
from warmprefix.prompt.model import Prompt
from warmprefix.stabilise.edits import MARKER_EDITS


def predict(
    request: Request, recognised: Recognised, stabilised: Stabilised, ratio: TokenRatio
) -> SentPrefixes:
    sent, past = stabilised.final.prompt, (recognised.known, recognised.predecessor)
    return _predict(request, recognised.conversation, stabilised.rewrite, sent, *past, ratio)


def predict_unaided(
    request: Request, recognised: Recognised, stabilised: Stabilised, sent: SentPrefixes
) -> Unaided | None:
    """The same for the client's own body. None if no edit, now or earlier, makes a difference."""
    rewrite, stored, predecessor = stabilised.rewrite, recognised.stored, recognised.predecessor
    if not (
        rewrite.own
        or not MARKER_EDITS.isdisjoint(stabilised.final.edits)
        or sent.prediction.obstacle == "proxy_edit"
        or any(checkpoint.unaided for checkpoint in stored.values())
    ):
        return None
    if predecessor and predecessor.turn.own_points:
        predecessor = predecessor.as_it_came()
    own, past = rewrite.own or rewrite, (as_unaided(stored), predecessor)
    prefixes = _predict(request, sent.conversation, own, request.prompt, *past, sent.ratio)
    added = sent.ratio.tokens_in(rewrite.chain.weight - own.chain.weight)
    may_lead = DIALECTS[request.call.dialect].system_may_lead
    return Unaided(prefixes, sent.prediction, added, _leading(prefixes, sent) if may_lead else 0)


def _leading(own: SentPrefixes, sent: SentPrefixes) -> int:
    """The system text and the shared tools, if the edits have mended the tools alone."""
    chain, shared = own.chain, own.prediction.shared
    tools_end, head_end = chain.prompt.tools_end, chain.head_end
    system, edited = (
        [element.digest for element in it.prompt.elements[tools_end : it.head_end]]
        for it in (chain, sent.chain)
    )
    if system != edited or (shared and shared.weight >= chain.start_of(tools_end)):
        return 0
    weight = chain.start_of(head_end) - chain.start_of(tools_end)
    return own.prediction.shared_tokens + own.ratio.tokens_in(weight)


def _predict(
    request: Request,
    name: str,
    rewrite: Rewrite,
    marked: Prompt,
    known: Known,
    predecessor: Predecessor | None,
    ratio: TokenRatio,
) -> SentPrefixes:
    chain, points, now = rewrite.chain, rewrite.points, request.call.now
    rules = rules_in_force(request.model_rules, marked)
    if breakpoints := find_breakpoints(chain, marked, rules):
        points = sorted({*points, *breakpoints})
    matches = prediction.find_matches(chain, points, known, rules)
    if predecessor:
        matches += inherited_match(chain, predecessor, known, rules, ratio)
    key = marked.new_fields.get("prompt_cache_key")
    shard = xxh32_intdigest(key) if key else None
    expected = prediction.predict(chain, matches, breakpoints, rules, ratio, now, shard=shard)
    return SentPrefixes(
        chain, points, breakpoints, known, rules, ratio, matches, expected, name, now, shard=shard
    )
