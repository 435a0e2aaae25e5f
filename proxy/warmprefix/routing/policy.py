"""Which replica gets a request: a pure function of what each holds and how busy it is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from warmprefix.record import Routing
from warmprefix.routing.fleet import Member

# A replica is overloaded with this many times the others' open requests, and a few more.
_OVERLOAD_FACTOR = 2
_OVERLOAD_MARGIN = 8
# How much busier a replica may be, in requests, for holding the tools and system text, which
# every replica comes to hold anyway, and for holding messages. Then a share of the mean besides.
_HEAD_SLACK = 1.0
_HISTORY_SLACK = 8.0
_SLACK_SHARE = 0.2
# A prefix of this length earns all its slack, however much follows it.
_LONG_PREFIX_TOKENS = 2048


class Demand(NamedTuple):
    """What is known of a request. Replicas are named by `Member.id`."""

    # Breaks ties, so that idle proxies do not all start with one replica.
    name: str
    tokens: int = 0
    # How many of them are tools and system text.
    head_tokens: int = 0
    # The longest prefix that each replica has been sent.
    held: Mapping[int, int] = {}
    # Where its conversation was last served.
    home: int | None = None


def choose(members: Sequence[Member], demand: Demand) -> tuple[Member, Routing]:
    held = {member: demand.held.get(member.id, 0) for member in members}
    most = max(held.values())
    all_open, others = sum(member.open for member in members), max(len(members) - 1, 1)
    able = [
        m
        for m in members
        if m.open < _OVERLOAD_FACTOR * (all_open - m.open) / others + _OVERLOAD_MARGIN
    ] or list(members)
    home = next((member for member in members if member.id == demand.home), None)
    if home is not None and held[home] <= demand.head_tokens:
        # A session that began afresh, or an id that a whole application sends.
        home = None
    if home is not None and home in able and most - held[home] < _LONG_PREFIX_TOKENS:
        return home, "prefix"

    loads = _loads(members)
    spare = _SLACK_SHARE * sum(loads.values()) / len(loads)
    name = demand.name.encode(errors="replace")

    def cost(member: Member) -> tuple[float, int]:
        slack = _slack(held[member], demand, spare)
        return loads[member] - slack, xxh3_64_intdigest(name, member.id)

    best = min(able, key=cost)
    if held[best] == most:
        return best, "prefix" if most > min(held.values()) else "balance"
    is_common = most <= demand.head_tokens and home is None
    return best, "balance" if is_common else "overload"


def _loads(members: Sequence[Member]) -> dict[Member, float]:
    """In requests: the open ones, and the recent ones half by number and half by size."""
    tokens = sum(member.tokens for member in members)
    per_token = sum(member.requests for member in members) / tokens if tokens >= 1 else 0
    return {m: m.open + (m.requests + m.tokens * per_token) / 2 for m in members}


def _slack(held: int, demand: Demand, spare: float) -> float:
    if not held:
        return 0
    head = min(held, demand.head_tokens)
    history_share = min(1, (held - head) / max(min(demand.tokens, _LONG_PREFIX_TOKENS), 1))
    head_share = head / max(demand.tokens, held)
    return head_share * (_HEAD_SLACK + spare) + history_share * (_HISTORY_SLACK + spare)
