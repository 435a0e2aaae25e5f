"""What a request cost, what the cache saved, and what its shortfall lost."""

import asyncio
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

import structlog

from warmprefix.providers.price_list import Period, PriceList, Rates, Tariff
from warmprefix.providers.price_loader import start_loading
from warmprefix.providers.profiles import MAX_MODEL_CHARS, MAX_REMEMBERED_MODELS
from warmprefix.providers.reply import Reply
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Record
from warmprefix.settings.prices import ModelPrice
from warmprefix.settings.profiles import SELF_HOSTED

log = structlog.get_logger()

MILLION = 1_000_000
HOUR_S = 3600
# Providers round their costs.
_SAME_PRICE = 0.99

# Other profiles have the same name in genai-prices.
_SELLER_OF_PROFILE = {"gemini": "google", "xai": "x-ai", "moonshot": "moonshotai"}
# Nobody hosts these models for themselves, so behind any gateway the maker's price is the guide.
_CLOSED_MODELS = {
    "openai": re.compile(r"gpt-[3-9]|chatgpt-|o[1-9](-(mini|pro|preview|deep|20)|$)"),
    "anthropic": re.compile(r"claude-"),
    "google": re.compile(r"gemini-"),
    "x-ai": re.compile(r"grok-([3-9]|code)"),
}
# OpenRouter's suffixes that choose among endpoints. Others, such as `:free`, change the price.
_ROUTING_SUFFIX = re.compile(r":(nitro|floor|exacto)$")
_NO_RULES = CacheRules()


class Prices:
    """Prices records. Public prices load in the background: see `is_ready` and `ready`."""

    def __init__(self, table: Mapping[str, ModelPrice] | None = None) -> None:
        self._table = [(glob.strip().lower(), price) for glob, price in (table or {}).items()]
        self._loading = start_loading()
        self._public: PriceList | None = None
        self._tariff = lru_cache(MAX_REMEMBERED_MODELS)(self._resolve)

    @property
    def is_ready(self) -> bool:
        """Until then, only the provider's own cost and the user's table are used."""
        if self._public is None and self._loading.done():
            self._public = self._loading.result()
        return self._public is not None

    async def ready(self) -> None:
        if not self.is_ready:
            await asyncio.wrap_future(self._loading)

    def apply(self, record: Record, reply: Reply, rules: CacheRules | None, url: str) -> None:
        """Fill in the record's money. This never raises and never waits."""
        try:
            self._price(record, reply, rules or _NO_RULES, url)
        except Exception:
            log.exception("a request could not be priced", id=record.id)

    def _price(self, record: Record, reply: Reply, rules: CacheRules, url: str) -> None:
        if reply.cost_usd is not None and reply.cost_usd >= 0:
            record.cost_usd = reply.cost_usd
        total, model = reply.input_tokens, record.model
        if total is None or not model or not _adds_up(total, reply):
            return
        resolve = self._tariff if self.is_ready else self._resolve
        tariff = resolve(
            record.profile, model[:MAX_MODEL_CHARS], url, rules.read_price, rules.write_price
        )
        if tariff is None:
            return
        rates = tariff.rates(record.time, total)
        short, long = _write_rates(rates, rules)
        write = short + (long - short) * _long_share(record, reply, rules)
        listed = _cost(rates, write, total, _billed_output(record, reply), reply)
        if record.cost_usd is None:
            record.cost_usd = listed
        elif record.cost_usd == 0:
            # Nothing was charged, so nothing was saved or lost.
            rates, write, short, long = Rates(0, 0, 0), 0, 0, 0
        elif listed and record.cost_usd < listed * _SAME_PRICE:
            # A discount shrinks the savings too. A larger bill may be fees, so they never grow.
            share = record.cost_usd / listed
            read = None if rates.read is None else rates.read * share
            rates, write = Rates(rates.input * share, read=read), write * share
            short, long = short * share, long * share
        if reply.cached_tokens is not None:
            _weigh_cache(record, rates, write, total, reply.cached_tokens, reply.cache_write_tokens)
            _weigh_wait(record, rates, write)
            _weigh_lifetime(record, rates, short, long)

    def _resolve(
        self, profile: str | None, model: str, url: str, read_multiple: float, write_multiple: float
    ) -> Tariff | None:
        name = model.strip().lower()
        own = next(
            (price for glob, price in self._table if name == glob or fnmatchcase(name, glob)), None
        )
        may_be_listed = profile not in SELF_HOSTED and not (own and own.override)
        if may_be_listed and self._public and (listed := _listed(self._public, profile, name, url)):
            return listed
        if own is None:
            return None
        read = own.input * read_multiple if own.cache_read is None else own.cache_read
        write = own.input * write_multiple if own.cache_write is None else own.cache_write
        return Tariff((Period((Rates(own.input, own.output, read, write, own.cache_write_1h),)),))


def _listed(public: PriceList, profile: str | None, name: str, url: str) -> Tariff | None:
    seller = public.seller_at(url) or _SELLER_OF_PROFILE.get(profile or "", profile or "")
    name = _ROUTING_SUFFIX.sub("", name.removeprefix("models/"))
    if tariff := public.find(seller, name):
        return tariff
    bare = name.rpartition("/")[2]
    for maker, pattern in _CLOSED_MODELS.items():
        # After a colon comes a variant with a price of its own, or a local model's tag.
        if pattern.match(bare) and ":" not in bare:
            return public.find(maker, bare)
    return None


def _adds_up(total: int, reply: Reply) -> bool:
    read, written = reply.cached_tokens or 0, reply.cache_write_tokens or 0
    return min(read, written, reply.output_tokens or 0) >= 0 and read + written <= total


def _write_rates(rates: Rates, rules: CacheRules) -> tuple[float, float]:
    """The price of a write for the short lifetime, and for the long one."""
    short = rates.input if rates.write is None else rates.write
    if rates.write_1h is not None:
        return short, rates.write_1h
    is_sold = rules.marker and rules.long_lifetime_s
    return short, rates.input * rules.long_write_price if is_sold else short


def _long_share(record: Record, reply: Reply, rules: CacheRules) -> float:
    """How much of what this request wrote is kept for the long lifetime."""
    written, long = reply.cache_write_tokens, reply.cache_write_1h_tokens
    if long is None or not written:
        return record.lifetime == "long" or rules.lifetime_s >= HOUR_S
    return min(max(long, 0), written) / written


def _billed_output(record: Record, reply: Reply) -> int | None:
    """xAI's Chat Completions leave reasoning out of the output count, and charge for it."""
    output, reasoning = reply.output_tokens, reply.reasoning_tokens or 0
    is_apart = record.profile == "xai" and record.dialect == "chat"
    return output + reasoning if output is not None and (is_apart or reasoning > output) else output


def _cost(rates: Rates, write: float, total: int, output: int | None, reply: Reply) -> float | None:
    read = rates.input if rates.read is None else rates.read
    if output is None or (output and rates.output is None):
        return None
    if reply.cached_tokens is None and read != rates.input:
        return None
    cached, written = reply.cached_tokens or 0, reply.cache_write_tokens or 0
    prompt = (total - cached - written) * rates.input + cached * read + written * write
    return _usd(prompt + output * (rates.output or 0) + rates.per_request_usd * MILLION)


def _weigh_cache(
    record: Record, rates: Rates, write: float, total: int, cached: int, written: int | None
) -> None:
    written = written or 0
    discount = None if rates.read is None else max(rates.input - rates.read, 0)
    # A write listed below the plain price is a storage fee, and no saving.
    premium = max(write - rates.input, 0)
    record.saved_usd = _net(cached, discount, -written * premium)

    if record.unaided_cached_tokens is not None:
        read_anyway = min(max(record.unaided_cached_tokens, 0), total)
        written_anyway = min(max(record.unaided_write_tokens or 0, 0), total - read_anyway)
        extra_premium = (written - written_anyway) * premium
        record.proxy_saved_usd = _net(cached - read_anyway, discount, -extra_premium)

    missed = record.shortfall_tokens
    if missed is None and record.shortfall in (None, "cold") and not record.unanalysed:
        missed = 0
    if missed is not None:
        missed = min(max(missed, 0), total - cached)
        record.lost_usd = _net(missed, discount, min(missed, written) * premium)


def _weigh_wait(record: Record, rates: Rates, write: float) -> None:
    """Without the wait, these tokens would have been written again."""
    if record.burst_tokens is not None and rates.read is not None:
        record.burst_saved_usd = _usd(record.burst_tokens * (max(write, rates.input) - rates.read))


def _weigh_lifetime(record: Record, rates: Rates, short: float, long: float) -> None:
    if record.lifetime_tokens is None or rates.read is None:
        return
    written = record.cache_write_tokens or 0
    if record.lifetime == "long":
        kept = min(record.lifetime_tokens, record.cached_tokens or 0)
    else:
        kept = min(record.lifetime_tokens, written)
        written -= kept
    record.lifetime_saved_usd = _usd(kept * (short - rates.read) - written * (long - short))


def _net(tokens: int, discount: float | None, besides: float) -> float | None:
    if tokens and discount is None:
        return None
    return _usd(tokens * (discount or 0) + besides)


def _usd(millionths: float) -> float:
    """Rounded to a millionth of a millionth, which keeps float noise and -0.0 out of the log."""
    return round(millionths * MILLION) / (MILLION * MILLION)
