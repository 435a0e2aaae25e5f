"""Makes the record of a request of which a log has only the counts."""

from itertools import count

from xxhash import xxh3_64_hexdigest

from warmprefix.advice import SHORTFALL_ADVICE
from warmprefix.audit.covers import Application, Turn
from warmprefix.audit.estimates import Estimates
from warmprefix.audit.inference import Earlier, Finding, Histories, explain, left_by
from warmprefix.cache.predict.lifetime import Reach, can_lengthen
from warmprefix.cache.recognise.application import printable
from warmprefix.dialects import DIALECTS
from warmprefix.dry_run.upstreams import Upstreams
from warmprefix.logs import Entry
from warmprefix.measures import failed
from warmprefix.pipeline.pricing import price
from warmprefix.providers.prices import Prices, Terms
from warmprefix.providers.profiles import Profiles
from warmprefix.providers.reply import Reply
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Record, iso_time
from warmprefix.settings import Settings, Upstream


class Counts:
    """Give it the requests in time order."""

    def __init__(self, settings: Settings, prices: Prices) -> None:
        self._prices, self._profiles = prices, Profiles(settings.profiles)
        self._upstreams, self._histories, self._numbers = Upstreams(settings), Histories(), count(1)
        self._apps: dict[tuple[object, ...], Application] = {}

    def record(self, request: Entry, time: float, estimates: Estimates) -> Record:
        upstream, reply = self._upstreams.of(request), request.reply or Reply()
        request.model = request.model or reply.model
        rules = self._profiles.rules(upstream.profile, request.model or "", request.dialect)
        if rules.omits_zero and reply.input_tokens and reply.cached_tokens is None:
            reply.cached_tokens = 0
        record = _record(request, reply, upstream, time, f"logged-{next(self._numbers)}")
        saved = self._diagnose(record, request, reply, rules) if reply.input_tokens else None
        terms = Terms(
            upstream.profile in DIALECTS[request.dialect].reasoning_apart_at,
            location=request.endpoint.place.get("location") if request.endpoint else None,
        )
        bill = price(record, reply, upstream.urls[0], rules, terms, self._prices)
        if bill.cost is not None and not failed(record):
            estimates.add_cost(record.time, upstream.profile, bill.cost)
        if saved:
            by_lifetime, by_pings = map(bill.of_tokens, saved)
            estimates.add("longer_lifetime", by_lifetime)
            estimates.add("keep_warm", by_pings)
            record.keep_warm_would_save_usd = by_pings or None
        return record

    def _diagnose(
        self, record: Record, request: Entry, reply: Reply, rules: CacheRules
    ) -> tuple[float, float] | None:
        """Returns what the longer lifetime and pings would have saved, if that can be told."""
        earlier = self._histories.take(request, reply.input_tokens or 0)
        finding = explain(request, reply, rules, earlier)
        left = left_by(request, record.id, reply, rules, earlier)
        self._histories.put(request, left)
        record.shortfall, record.shortfall_tokens = finding.shortfall, finding.tokens
        record.change = finding.change
        if finding.shortfall and finding.shortfall != "cold" and not finding.change:
            record.shortfall_advice = SHORTFALL_ADVICE[finding.shortfall]
        if not (request.conversation or request.session):
            return None
        record.conversation = xxh3_64_hexdigest(left.conversation.encode())
        record.predecessor, record.lifetime_s = earlier.id if earlier else None, rules.lifetime_s
        if request.time is None or reply.cached_tokens is None:
            return None
        record.pause_s = round(request.time - earlier.time, 3) if earlier else None
        # The least that an earlier request had too. The chart of pauses is weighed by it.
        unread = finding.tokens if finding.shortfall in ("expired", "unmarked") else 0
        record.shared_tokens = reply.cached_tokens + (unread or 0)
        if left.held < max(rules.minimum_tokens, 1):
            return 0, 0
        return self._cover(record, request, reply, rules, finding, earlier, left)

    def _cover(
        self,
        record: Record,
        request: Entry,
        reply: Reply,
        rules: CacheRules,
        finding: Finding,
        earlier: Earlier | None,
        left: Earlier,
    ) -> tuple[float, float]:
        cached, pause_s = reply.cached_tokens or 0, record.pause_s or 0
        # What was read despite an expiry, or with no predecessor, others had kept warm.
        prefixes = [(cached, pause_s if earlier and finding.shortfall != "expired" else 0)]
        if earlier and finding.shortfall == "expired":
            prefixes.append((rules.readable(min(earlier.held, left.held), left.total), pause_s))
        reach = Reach(max(left.held, cached), prefixes)
        if can_lengthen(rules, left.is_long):
            gained = reach.within(rules.long_lifetime_s) - reach.within(rules.lifetime_s)
            record.lifetime, record.lifetime_tokens = "client", gained
        key = record.upstream, request.tenant, request.app, request.model, request.dialect
        app = self._apps.get(key) or self._apps.setdefault(key, Application(rules))
        before = earlier.pauses if earlier else None
        turn = Turn(reach, left.time, cached, left.is_long, reply.tool_calls > 0, before, pause_s)
        left.pauses, by_lifetime, by_pings = app.after(turn)
        return by_lifetime, by_pings


def _record(request: Entry, reply: Reply, upstream: Upstream, time: float, name: str) -> Record:
    release = request.headers.get("x-warmprefix-release") or request.release
    return Record(
        id=printable(request.id or name),
        time=iso_time(time),
        upstream=upstream.name,
        model=request.model and printable(request.model),
        dialect=request.dialect,
        app=request.app and printable(request.app),
        release=release and printable(release),
        tenant=printable(request.tenant or ""),
        profile=upstream.profile,
        mode="off",
        status=request.status or 200,
        error=request.error,
        notes=[f"its prompt is {request.gap} in the log"],
        served_by=reply.served_by,
        input_tokens=reply.input_tokens,
        cached_tokens=reply.cached_tokens,
        counts_apart=reply.counts_apart,
        cache_write_tokens=reply.cache_write_tokens,
        output_tokens=reply.output_tokens,
        provider_diagnostics=reply.diagnostics,
        finish_reason=reply.finish_reason,
        first_delta_ms=request.first_delta_ms,
        elapsed_ms=request.elapsed_ms,
    )
