"""A prompt under edit, what the edits may consult, and what they leave."""

import msgspec

from warmprefix.cache.chain import Chain, Point
from warmprefix.cache.predict.checkpoints import KnownPrefixes
from warmprefix.cache.recognise.turn import Opening
from warmprefix.dialects import DIALECTS
from warmprefix.dialects.interface import Dialect
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules
from warmprefix.record import Mode, Placement


class Scope(msgspec.Struct, frozen=True, gc=False):
    """What the edits may do to this request."""

    mode: Mode
    rules: CacheRules
    # Edits that this provider refused lately.
    disabled: frozenset[str] = frozenset()
    # The provider has markers, the configuration allows them, and the client's leave a gap.
    may_mark: bool = False
    placement: Placement = "before"
    # It opens a conversation of an application that goes on from the provider's stored copy.
    will_be_held: bool = False
    # The client's own markers are to ask for the lifetime of these rules.
    lengthens: bool = False


class Precedent(msgspec.Struct, frozen=True, gc=False):
    """What earlier requests have settled: the predecessor, else the application."""

    # The spelling and order to go back to.
    first_seen: Sketch | None = None
    # The elements before this one are the very messages that `first_seen` had.
    kept_until: int = 0
    # Keys of sections seen to change, and whether each holds still within a turn.
    learned: dict[int, bool] = {}
    opening: Opening | None = None


class Outlook(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """What is known of the final prompt's chances of being read again."""

    prefixes: KnownPrefixes
    # The points just ahead of moved text, and the end of a system text's stable opening.
    stable_ends: list[Point]
    split: list[Point]
    now: float
    conversation: str
    asks_for_long: bool
    # Its next request will probably come in time, and extend this one.
    will_continue: bool
    # Nothing speaks against that, if the text that broke its prefix has been moved.
    may_continue: bool
    # It has run long enough for what its own requests share to be worth writing.
    trusts_own: bool
    # A recent request had the same opening of the system text.
    opening_was_shared: bool
    is_losing: bool
    # For how long what is marked stays cached, with its pings.
    covered_s: float


class Seam(msgspec.Struct, frozen=True, gc=False):
    """Where the client's text ends and moved text begins."""

    # The element that moved text follows or joins, and the weight that the text adds.
    element: int
    moved_weight: int
    # If it joins: the digest and weight of the element up to there, and the block that ends there.
    inside: tuple[bytes, int, int] | None = None

    def point(self, chain: Chain) -> Point:
        return chain.within(self.element, *self.inside) if self.inside else chain.at(self.element)


class Edited(msgspec.Struct, frozen=True, gc=False):
    prompt: Prompt
    edits: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    ahead_of_moved: tuple[Seam, ...] = ()
    # The system element that was cut in two.
    split_at: int | None = None

    def stable_ends(self, chain: Chain) -> list[Point]:
        """The points just ahead of moved text, which the next request will have too."""
        return [seam.point(chain) for seam in self.ahead_of_moved]

    def split(self, chain: Chain) -> list[Point]:
        return [] if self.split_at is None else [chain.at(self.split_at, 0)]


class Draft:
    """The edits' working copy of a prompt. Nothing else holds one."""

    def __init__(
        self,
        start: Edited,
        scope: Scope,
        precedent: Precedent,
        cache_key: str = "",
        outlook: Outlook | None = None,
    ) -> None:
        self.rules, self.scope = scope.rules, scope
        self.precedent, self.cache_key, self.outlook = precedent, cache_key, outlook
        self.go_on_from(start)

    def go_on_from(self, start: Edited) -> None:
        self.prompt, self.edits, self.notes = start.prompt.copy(), start.edits, start.notes
        self.ahead_of_moved, self.split_at = start.ahead_of_moved, start.split_at

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.prompt.grammar.dialect]
