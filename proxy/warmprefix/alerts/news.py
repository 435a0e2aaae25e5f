"""The falls and recoveries that have yet to be told."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from warmprefix.alerts.told import Told
from warmprefix.alerts.trend import NO_TRAFFIC, Traffic, Trend, read_traffic, read_trends, usual_for
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.buckets import DAY, HOUR, QUARTER, floor
from warmprefix.store.ledger.protocol import Paging, Row, Selection

# A message describes this many applications, and counts the rest.
MAX_LISTED = 10
_SAMPLED_RECORDS = 15


@dataclass(frozen=True, kw_only=True)
class _Verdict:
    app: str
    reuse: float
    usual: float
    # Since when that reuse was measured.
    since: int
    release: str | None = None


@dataclass(frozen=True)
class Fall(_Verdict):
    # Its cause, place, line and the mode that mends it.
    finding: Row
    # Beyond what it usually loses. None if the model has no price.
    usd_a_day: float | None
    # Otherwise the present traffic is taken to go on all day.
    is_by_last_day: bool


@dataclass(frozen=True)
class Recovery(_Verdict):
    # The cause that the client still sends and the proxy mends.
    mended: str | None = None


News = Fall | Recovery


async def find_news(ledger: Ledger, told: Told, names: Mapping[str, str], until: int) -> list[News]:
    """The costliest fall comes first, and recoveries last."""
    for derived, name in names.items():
        await told.hand_over(derived, name, until)
    recoveries: list[News] = []
    suspects = {}
    async for app, trend in read_trends(ledger, names, until):
        standing = await told.standing(app)
        if standing.fell_from is None:
            if trend.may_have_fallen and standing.may_fall_at <= until:
                suspects[app] = trend
        elif trend.has_recovered_to(standing.fell_from):
            present, usual = trend.present, standing.fell_from
            recoveries.append(
                Recovery(app=app, reuse=present.reuse, usual=usual, since=present.since)
            )
    falls = await _falls(ledger, names, suspects, until) if suspects else []
    news = [*sorted(falls, key=lambda fall: -(fall.usd_a_day or 0)), *recoveries]
    return [await _described(ledger, it, until) for it in news[:MAX_LISTED]] + news[MAX_LISTED:]


async def _falls(
    ledger: Ledger, names: Mapping[str, str], suspects: Mapping[str, Trend], until: int
) -> list[Fall]:
    day_began = floor(until - DAY, QUARTER)
    days = await read_traffic(ledger, names, day_began, until - HOUR)
    weeks = await read_traffic(ledger, names, day_began - 6 * DAY, day_began)
    falls = []
    for app, trend in suspects.items():
        await asyncio.sleep(0)
        day, older = days.get(app, NO_TRAFFIC) + trend.earlier, weeks.get(app, NO_TRAFFIC)
        if fall := _fall(app, trend, day, older, until):
            falls.append(fall)
    return falls


def _fall(app: str, trend: Trend, day: Traffic, older: Traffic, until: int) -> Fall | None:
    """The usual is that of the last day, or of the week, which outlasts a weekend or a bad day."""
    past = next(filter(trend.has_fallen_from, (day, day + older)), None)
    if past is None:
        return None
    present, is_by_last_day = trend.present, day.is_telling and older.is_telling
    if is_by_last_day:
        tokens_a_day = sum(trend.stretches, day).tokens
    else:
        tokens_a_day = present.tokens * DAY / (until - present.since)
    if (usd := present.usd_per_token) is not None:
        usd = max(usd - (past.usd_per_token or 0), 0) * tokens_a_day
    usual, _ = usual_for(present, past)
    figures = trend.finding(past), usd, is_by_last_day
    return Fall(*figures, app=app, reuse=present.reuse, usual=usual, since=present.since)


async def _described(ledger: Ledger, news: News, until: int) -> News:
    """With what most of its latest requests show. Of a fall, only those with its cause count."""
    cause = news.finding["cause"] if isinstance(news, Fall) else None
    selection = Selection(news.since, until, {"app": news.app})
    page = await ledger.records(selection, Paging(_SAMPLED_RECORDS), cause)
    # Not as a `Record`, which refuses a later version's words and a label with half an emoji.
    records = [json.loads(item) for item in page.items]
    if isinstance(news, Recovery):
        changes = (it.get("change") or {} for it in records)
        healed = (it["cause"] if it.get("healed") else None for it in changes)
        news = replace(news, mended=_commonest(healed))
    return replace(news, release=_commonest(it.get("release") for it in records))


def _commonest(values: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(values).most_common(1)), None)
