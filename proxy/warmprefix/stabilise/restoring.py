"""What the edits that restore an earlier order have in common. They never sort."""

from collections.abc import Sequence

import msgspec

from warmprefix.prompt import spelling, splice
from warmprefix.prompt.blocks import MARKER_KEYS
from warmprefix.prompt.model import Prompt


def rearrange(prompt: Prompt, start: int, order: Sequence[int]) -> bool:
    """Reorder the elements from `start`. A marker means "up to here", so it keeps its place.

    Where it cannot, nothing is done: markers in another order, or on a deferred tool, are refused.
    """
    raws = [prompt.raw(start + place) for place in range(len(order))]
    is_marked = [bool(prompt.elements[start + place].markers) for place in range(len(order))]
    markers: dict[int, dict[str, bytes]] = {}
    for place, raw in enumerate(raws):
        if not is_marked[place] or order[place] == place:
            continue
        value = spelling.decode(raw)
        lifted = {key: msgspec.json.encode(value.pop(key)) for key in MARKER_KEYS if key in value}
        raws[place] = msgspec.json.encode(value)
        if prompt.analyser.elements([raws[place]], prompt.place(start + place))[0].markers:
            return False
        home = place
        while b"defer_loading" in raws[order[home]] and start < prompt.tools_end:
            home -= 1
            if home < 0 or is_marked[home] or home in markers:
                return False
        markers[home] = lifted
    for place, source in enumerate(order):
        if source != place or place in markers:
            prompt.put(start + place, splice.set_members(raws[source], markers.get(place, {})))
    return True
