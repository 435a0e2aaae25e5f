"""Public prices in a compact form, and the search for a model's entry."""

import re
from functools import cached_property
from typing import Literal

from msgspec import Struct

_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?=-|:|$)")


class Rates(Struct, array_like=True, frozen=True, gc=False):
    """US dollars per million tokens. A price that is not listed is None."""

    input: float
    output: float | None = None
    read: float | None = None
    write: float | None = None
    write_1h: float | None = None
    per_request_usd: float = 0
    # A context tier: these rates hold for all of a prompt that is longer than this.
    above_tokens: int = 0


class Period(Struct, array_like=True, frozen=True, gc=False):
    """Rates, by rising context tier, from a UTC date or between two UTC times of day."""

    tiers: tuple[Rates, ...]
    since: str = ""
    hours: tuple[str, str] | None = None

    def covers(self, iso_time: str) -> bool:
        if self.hours is None:
            return iso_time >= self.since
        (start, end), clock = self.hours, iso_time[11:19]
        return start <= clock < end if start <= end else not end <= clock < start


class Clause(Struct, array_like=True, frozen=True, gc=False):
    """A test of a model's name in lower case."""

    test: Literal["equals", "starts_with", "ends_with", "contains", "regex", "or", "and"]
    text: str = ""
    parts: tuple["Clause", ...] = ()

    def matches(self, name: str) -> bool:
        match self.test:
            case "equals":
                return name == self.text
            case "or":
                return any(part.matches(name) for part in self.parts)
            case "starts_with":
                return name.startswith(self.text)
            case "ends_with":
                return name.endswith(self.text)
            case "contains":
                return self.text in name
            case "regex":
                return re.search(self.text, name) is not None
            case "and":
                return all(part.matches(name) for part in self.parts)


class Tariff(Struct, array_like=True, frozen=True, gc=False):
    """One model's prices. It has no periods if it is not billed by the token."""

    periods: tuple[Period, ...]
    match: Clause | None = None

    def rates(self, iso_time: str, input_tokens: int) -> Rates:
        """The last period that covers the time, else the first, at the prompt's tier."""
        period = self.periods[0]
        for later in self.periods[1:]:
            if later.covers(iso_time):
                period = later
        rates = period.tiers[0]
        for tier in period.tiers[1:]:
            if input_tokens > tier.above_tokens:
                rates = tier
        return rates


class Seller(Struct, array_like=True, frozen=True, gc=False):
    url_pattern: str
    tariffs: tuple[Tariff, ...]
    # Whose prices it charges for models that it does not list.
    resells: tuple[str, ...] = ()


class PriceList(Struct, dict=True):
    sellers: dict[str, Seller] = {}

    @cached_property
    def _url_patterns(self) -> list[tuple[str, re.Pattern[str]]]:
        return [(name, re.compile(it.url_pattern)) for name, it in self.sellers.items()]

    def seller_at(self, url: str) -> str | None:
        return next((name for name, pattern in self._url_patterns if pattern.match(url)), None)

    def find(self, seller: str, model: str) -> Tariff | None:
        if seller not in self.sellers:
            return None
        names = (seller, *self.sellers[seller].resells)
        sellers = [self.sellers[name] for name in names if name in self.sellers]
        for spelling in dict.fromkeys((model, _COMPACT_DATE.sub(r"-\1-\2-\3", model))):
            for each in sellers:
                for tariff in each.tariffs:
                    if tariff.match and tariff.match.matches(spelling):
                        return tariff if tariff.periods else None
        return None
