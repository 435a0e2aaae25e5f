"""What a request teaches about the provider's cache: when sent, once begun, and when answered."""

import msgspec
from msgspec.structs import replace

from warmprefix.cache.chain import Chain, Point
from warmprefix.cache.predict.checkpoints import Checkpoint, Known
from warmprefix.cache.predict.in_turn import WHOLE, held_in_turn
from warmprefix.cache.predict.prediction import Match, Prediction, predict
from warmprefix.cache.predict.token_positions import TokenPositions
from warmprefix.cache.predict.token_ratio import TokenRatio
from warmprefix.prompt.segment import echo_digest
from warmprefix.providers.reply import Reply
from warmprefix.providers.rules import CacheRules

# A prefix that every request shares is rewritten once in this share of its lifetime.
REFRESH_SHARE = 0.05


class SentPrefixes(msgspec.Struct, frozen=True, gc=False):
    """The prefixes of one prompt as it is sent, and how much of it will be read."""

    chain: Chain
    points: list[Point]
    breakpoints: dict[Point, float]
    known: Known
    rules: CacheRules
    ratio: TokenRatio
    matches: list[Match]
    prediction: Prediction
    conversation: str
    sent_at: float
    # Where the upstream has several.
    replica: int | None = None
    # Stands for the cache key, if the proxy sends one.
    shard: int | None = None
    # The replica whose turn it was.
    in_turn: int | None = None

    @property
    def holder(self) -> int | None:
        return self.shard if self.replica is None else self.replica

    def on_replica(self, replica: int, in_turn: int | None) -> "SentPrefixes":
        evidence = self.chain, self.matches, self.breakpoints, self.rules, self.ratio
        prediction = predict(*evidence, self.sent_at, replica)
        return replace(self, prediction=prediction, replica=replica, in_turn=in_turn)

    def gained_by_routing(self, cached: int | None) -> int | None:
        """The tokens read beyond those that the replica whose turn it was would have had."""
        if self.in_turn is None:
            return None
        expected = self.prediction.cached_tokens
        tokens, _ = held_in_turn(self.matches, self.sent_at).get(self.in_turn, (0, 0))
        anyway = self.rules.readable(tokens, self.prediction.total_tokens)
        # Neither a miss nor a hit that was not foreseen is routing's doing.
        least, most = sorted((expected, expected if cached is None else cached))
        return max(least - anyway, 0) + min(most - anyway, 0)

    def gained_by_pings(self, cached: int) -> int | None:
        """The tokens read beyond those that clients' own requests had left warm."""
        read, now = self.prediction.read, self.sent_at
        if read is None or not read.checkpoint.pinged_from:
            return None
        warm = (it for it in self.matches if now - it.checkpoint.used_at <= it.checkpoint.lifetime)
        tokens = max((it.tokens for it in warm), default=0)
        anyway = self.rules.readable(tokens, self.prediction.total_tokens)
        return max(min(cached, self.prediction.readable_tokens) - anyway, 0)

    def pending(self) -> Known:
        """Checkpoints for parallel requests to find: the deepest that no request has had."""
        fresh = [point for point in self.points if point.digest not in self.known]
        telling = {self.chain.head, self.chain.end, *self.breakpoints}
        if not self.prediction.read:
            telling.update(fresh[-6:])
        total = self.prediction.total_tokens
        return {
            point.digest: Checkpoint(
                self.ratio.position(point.weight, self.chain.weight, total),
                is_exact=False,
                owner=self.conversation,
                seen_at=self.sent_at,
                is_pending=self._lifetime(point, total) > 0,
                holders=None if self.replica is None else {self.replica: 0},
            )
            for point in fresh
            if point in telling
        }

    def answered(self, reply: Reply, now: float) -> tuple[Known, TokenRatio]:
        """The checkpoints to write after a reply, which may have reported nothing yet."""
        estimate = self.prediction.total_tokens
        positions = TokenPositions.of(
            self.chain, self.points, self.known, self.rules, self.ratio, reply, estimate
        )
        checkpoints, end = {}, self.chain.end
        held = {} if self.in_turn is None else held_in_turn(self.matches, self.sent_at)
        for point in self.points:
            old, is_end = self.known.get(point.digest), point == end
            if old is None:
                new = Checkpoint(0, False, self.conversation, now)
            elif not is_end and self._is_up_to_date(old, now):
                continue
            else:
                owner = old.owner if old.owner == self.conversation else ""
                new = replace(old, owner=owner, seen_at=now, is_pending=False)
            if not new.is_exact or (is_end and positions.is_exact):
                new.tokens, new.is_exact = positions.position(point), is_end and positions.is_exact
            if is_end:
                self._describe_reply(new, reply)
            elif reply.cache_write_tokens is not None and self.breakpoints:
                through = (reply.cached_tokens or 0) + reply.cache_write_tokens
                if 0 < through <= positions.total and point == max(self.breakpoints):
                    new.tokens, new.is_exact = through, True
            self._warm(new, point, reply, now, held)
            if is_end or old is None or self._is_worth_rewriting(old, new):
                checkpoints[point.digest] = new
        return checkpoints, self._judged(positions.ratio, reply)

    def _warm(
        self,
        new: Checkpoint,
        point: Point,
        reply: Reply,
        now: float,
        held: dict[int, tuple[int, float]],
    ) -> None:
        """Notes from when, for how long and where this request leaves it cached, if it does."""
        lifetime = self._lifetime(point, new.tokens)
        if self.rules.matching == "breakpoint" and reply.cached_tokens is not None:
            lifetime = self._corrected(point, new.tokens, lifetime, reply.cached_tokens)
        if not lifetime:
            return
        # Anthropic's clock starts with the request.
        new.warm_at = self.sent_at if self.rules.marker == "cache_control" else now
        new.lifetime, new.served_by, new.pinged_from = lifetime, reply.served_by, 0
        new.is_passed_over = bool(self.breakpoints) and point not in self.breakpoints
        if (holder := self.holder) is not None:
            new.holders = new.holders_with(holder, new.warm_at)
        if self.in_turn is not None:
            whole = {r: it for r, it in (new.in_turn or {}).items() if it[0] == WHOLE}
            new.in_turn = held | whole | {self.in_turn: (WHOLE, new.warm_at)}

    def _corrected(self, point: Point, tokens: int, lifetime: float, cached: int) -> float:
        """The reported read overrules the predicted one, at points without a marker."""
        if point in self.breakpoints:
            return lifetime
        if not cached:
            return 0
        # Traffic that we did not see has written somewhere up to here.
        is_surprise = not self.prediction.readable_tokens and point == self.chain.head
        return self.rules.lifetime_s if is_surprise and tokens <= cached else lifetime

    def _judged(self, ratio: TokenRatio, reply: Reply) -> TokenRatio:
        if reply.cached_tokens:
            return replace(ratio, misses=0) if ratio.misses else ratio
        if reply.cached_tokens == 0 and self.prediction.cached_tokens:
            return replace(ratio, misses=ratio.misses + 1)
        return ratio

    def _describe_reply(self, end: Checkpoint, reply: Reply) -> None:
        end.served_by = reply.served_by
        if reply.output_tokens is not None or reply.text:
            text = reply.text.encode(errors="replace")
            end.reply_digest = echo_digest(text, self.chain.prompt.analyser.seed)
            end.reply_tokens = reply.output_tokens or self.ratio.tokens_in(len(text))
            end.reasoning_tokens = reply.reasoning_tokens or int(reply.has_reasoning)

    def _lifetime(self, point: Point, tokens: int) -> float:
        """How long this request leaves a prefix warm, if at all."""
        rules = self.rules
        if rules.matching == "block":
            return rules.lifetime_s
        old, read = self.known.get(point.digest), self.prediction.read
        if rules.matching == "stored_unit":
            parted_here = old is not None and point == self._deepest_known()
            is_unit = point == self.chain.end or parted_here or (old and old.warm_at)
            return rules.lifetime_s if is_unit else 0
        if old and read and read.point == point:
            asked = self.breakpoints.get(point, 0)
            if rules.marker == "cache_control":
                return max(old.lifetime, asked)
            # On OpenAI a read does not restart a longer lifetime than it asks for itself.
            return max(old.warm_at + old.lifetime - self.sent_at, asked, rules.lifetime_s)
        return self.breakpoints.get(point, 0) if tokens >= rules.minimum_tokens else 0

    def _deepest_known(self) -> Point | None:
        return next((p for p in reversed(self.points) if p.digest in self.known), None)

    def _is_news_of_holder(self, old: Checkpoint, now: float) -> bool:
        if (holder := self.holder) is None:
            return False
        before = old.holders.get(holder, 0) if old.holders else 0
        if self.in_turn is not None:
            tokens, since = (old.in_turn or {}).get(self.in_turn, (0, 0))
            before = min(before, since if tokens == WHOLE else 0)
        return now - before > self.rules.lifetime_s * REFRESH_SHARE

    def _is_up_to_date(self, old: Checkpoint, now: float) -> bool:
        """Whether it is plain, without working the new one out, that it is not worth rewriting."""
        rules = self.rules
        return (
            (rules.matching, rules.lifetime_s) == ("block", old.lifetime)
            and now - old.seen_at <= rules.lifetime_s * REFRESH_SHARE
            and not old.is_pending
            and old.owner in (self.conversation, "")
            and not self._is_news_of_holder(old, now)
        )

    def _is_worth_rewriting(self, old: Checkpoint, new: Checkpoint) -> bool:
        return (
            new.seen_at - old.seen_at > self.rules.lifetime_s * REFRESH_SHARE
            or old.is_pending
            or old.is_passed_over != new.is_passed_over
            or self._is_news_of_holder(old, new.warm_at)
            or (old.owner, old.lifetime, old.is_exact) != (new.owner, new.lifetime, new.is_exact)
        )
