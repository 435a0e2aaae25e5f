"""What the edits that restore an earlier order have in common. They never sort."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import TypeVar

import msgspec

from warmprefix.prompt import spelling, splice
from warmprefix.prompt.blocks import MARKER_KEYS
from warmprefix.prompt.model import Prompt

Key = TypeVar("Key", bound=Hashable)


def pair_up(old: Sequence[Key], new: Sequence[Key]) -> list[tuple[int, int]]:
    """The old and new place of each key that both have, in the old order."""
    places: defaultdict[Key, deque[int]] = defaultdict(deque)
    for place, key in enumerate(new):
        places[key].append(place)
    return [(place, places[key].popleft()) for place, key in enumerate(old) if places[key]]


def permutation(old: Sequence[Key], new: Sequence[Key]) -> list[int] | None:
    """The new places in the old order, if `new` is nothing but `old` shuffled."""
    order = [place for _, place in pair_up(old, new)]
    return order if len(order) == len(old) == len(new) and order != sorted(order) else None


def rearrange(prompt: Prompt, start: int, order: Sequence[int]) -> None:
    """Reorder the elements from `start`. A marker means "up to here", so it keeps its place."""
    raws = [prompt.raw(start + place) for place in range(len(order))]
    markers = {}
    for place, raw in enumerate(raws):
        if prompt.elements[start + place].markers and order[place] != place:
            value = spelling.decode(raw)
            markers[place] = {
                k: msgspec.json.encode(value.pop(k)) for k in MARKER_KEYS if k in value
            }
            raws[place] = msgspec.json.encode(value)
    for place, source in enumerate(order):
        if source != place:
            prompt.put(start + place, splice.set_members(raws[source], markers.get(place, {})))
