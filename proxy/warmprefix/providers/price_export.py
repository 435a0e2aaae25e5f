"""Run as a module, this prints the prices bundled with genai-prices as a `PriceList`.

The proxy never imports it: see `price_loader`.
"""

import sys
from dataclasses import fields
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from warmprefix.providers.price_list import Clause, Period, PriceList, Rates, Seller, Tariff

_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


def export() -> PriceList:
    return PriceList(
        {
            provider.id: Seller(
                provider.api_pattern,
                tuple(_tariff(model) for model in provider.models),
                tuple(provider.fallback_model_providers or ()),
            )
            for provider in get_snapshot().providers
        }
    )


def _tariff(model: types.ModelInfo) -> Tariff:
    prices = model.prices
    listed = prices if isinstance(prices, list) else [types.ConditionalPrice(prices=prices)]
    periods = [_period(price) for price in listed]
    by_token = all(period.tiers for period in periods)
    return Tariff(tuple(periods) if by_token else (), _clause(model.match))


def _period(price: types.ConditionalPrice) -> Period:
    tiers, when = _tiers(price.prices), price.constraint
    if isinstance(when, types.TimeOfDateConstraint):
        return Period(tiers, hours=(_utc(when.start_time), _utc(when.end_time)))
    return Period(tiers, since=when.start_date.isoformat() if when else "")


def _utc(clock: time) -> str:
    moment = datetime.combine(date(2000, 1, 1), clock, clock.tzinfo or UTC)
    return moment.astimezone(UTC).strftime("%H:%M:%S")


def _tiers(price: types.ModelPrice) -> tuple[Rates, ...]:
    if not any(vars(price).values()):
        # This is how a free model is listed.
        return (Rates(0, 0, 0, 0),)
    if price.input_mtok is None:
        return ()
    values = [getattr(price, key) for key in _KEYS]
    starts = {t.start for it in values if isinstance(it, types.TieredPrices) for t in it.tiers}
    per_request = (_above(price.requests_kcount, 0) or 0) / 1000
    tiers = []
    for start in sorted({0, *starts}):
        plain, output, read, write, write_1h = (_above(value, start) for value in values)
        tiers.append(Rates(plain or 0, output, read, write, write_1h, per_request, start))
    return tuple(tiers)


def _above(price: Decimal | types.TieredPrices | None, tokens: int) -> float | None:
    if isinstance(price, types.TieredPrices):
        reached = [tier.price for tier in price.tiers if tier.start <= tokens]
        return float(reached[-1] if reached else price.base)
    return None if price is None else float(price)


def _clause(logic: Any) -> Clause:
    """Each of the library's clauses has one field, which is named after its test."""
    name = fields(logic)[0].name
    test: Any = name.rstrip("_")
    value = getattr(logic, name)
    if isinstance(value, list):
        return Clause(test, parts=tuple(_clause(part) for part in value))
    return Clause(test, value if test == "regex" else value.lower())


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.msgpack.encode(export()))
