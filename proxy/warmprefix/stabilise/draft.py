"""A prompt under edit, and what the edits may consult."""

from dataclasses import dataclass, field

from warmprefix.cache.chain import LAST_BLOCK, Chain, Point
from warmprefix.prompt.elements import Element
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Mode


@dataclass(slots=True)
class Draft:
    prompt: Prompt
    mode: Mode
    rules: CacheRules
    # Edits that this provider refused lately, or that the configuration turns off.
    disabled: frozenset[str] = frozenset()
    # The spelling and order to go back to: the predecessor's, else the application's.
    first_seen: Sketch | None = None
    # Keys of sections seen to change, and whether each holds still within a turn.
    learned: dict[int, bool] = field(default_factory=dict)
    cache_key: str = ""

    edits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Each element that moved text now follows, as it was before.
    ahead_of_moved: list[tuple[int, Element]] = field(default_factory=list)

    def stable_ends(self, chain: Chain) -> list[Point]:
        """The points just ahead of moved text, which the next request will have too."""
        ends = []
        for index, element in self.ahead_of_moved:
            blocks = len(element.block_ends)
            has_own_block = len(chain.prompt.elements[index].block_ends) > blocks
            block = blocks - 1 if has_own_block else LAST_BLOCK
            ends.append(chain.within(index, element.digest, element.weight, block))
        return ends
