"""Caches that need no markers: common prefixes in whole blocks, and DeepSeek's stored units."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

from warmprefix.simulator.bill import Usage
from warmprefix.simulator.models import Model
from warmprefix.simulator.tokens import count_tokens

# Whole prompts are kept, so memory is bounded in bytes. The oldest goes first.
MAX_STORED_BYTES = 64 * 2**20
ENTRY_OVERHEAD_BYTES = 400
# DeepSeek says that it also saves at fixed intervals, but not how long they are.
UNIT_INTERVAL_TOKENS = 8192


@dataclass(slots=True)
class _Entry:
    ready_at: float
    expires_at: float
    # The lengths in bytes at which a stored unit ends.
    units: set[int]


@dataclass(slots=True)
class Match:
    usage: Usage
    text: bytes
    units: set[int]


class PrefixCache:
    """Prompts are kept sorted, so those that share most with a new one are its neighbours."""

    def __init__(self, max_bytes: int = MAX_STORED_BYTES) -> None:
        self._sorted: list[bytes] = []
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._free_bytes = max_bytes

    def read(self, scope: bytes, prompt: bytes, model: Model, now: float) -> Match:
        text = scope + prompt
        common = unit = len(scope)
        for side in (-1, 1):
            for length, entry in self._neighbours(text, side, len(scope), now):
                common = max(common, length)
                if model.cache != "units" or length <= unit:
                    break
                unit = max([unit, *(end for end in entry.units if end <= length)])
        total, cached = count_tokens(prompt), count_tokens(text[len(scope) : common])
        if model.cache == "units":
            whole_intervals = cached - cached % UNIT_INTERVAL_TOKENS
            cached = max(count_tokens(text[len(scope) : unit]), whole_intervals)
        # The last token is always computed, to have something to sample from.
        cached = min(cached, total - 1) // model.step_tokens * model.step_tokens
        usage = Usage(total, cached if cached >= model.minimum_tokens else 0)
        return Match(usage, text, {unit, common, len(text)})

    def write(self, match: Match, reply: bytes, ready_at: float, expires_at: float) -> None:
        text = match.text + reply
        entry = _Entry(ready_at, expires_at, match.units | {len(text)})
        if earlier := self._entries.get(text):
            if earlier.expires_at > ready_at:
                entry.ready_at = min(earlier.ready_at, ready_at)
                entry.units |= earlier.units
            self._remove(text)
        insort(self._sorted, text)
        self._entries[text] = entry
        self._free_bytes -= len(text) + ENTRY_OVERHEAD_BYTES
        while self._free_bytes < 0:
            self._remove(next(iter(self._entries)))

    def _neighbours(
        self, text: bytes, side: int, scope_bytes: int, now: float
    ) -> Iterator[tuple[int, _Entry]]:
        """The readable entries on one side, nearest first, with the bytes that they share."""
        index = bisect_left(self._sorted, text) - (side < 0)
        while 0 <= index < len(self._sorted):
            other = self._sorted[index]
            if not other.startswith(text[:scope_bytes]):
                return
            entry = self._entries[other]
            if entry.ready_at <= now < entry.expires_at:
                yield _common_length(text, other), entry
            index += side

    def _remove(self, text: bytes) -> None:
        del self._entries[text]
        del self._sorted[bisect_left(self._sorted, text)]
        self._free_bytes += len(text) + ENTRY_OVERHEAD_BYTES


def _common_length(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
