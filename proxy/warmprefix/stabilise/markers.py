"""Places cache markers, where a read is likely to pay for the write."""

import msgspec

from warmprefix.cache.chain import INSIDE_TEXT, LAST_BLOCK, Point
from warmprefix.cache.predict.breakpoints import (
    free_markers,
    is_found_unmarked,
    last_cached,
    markers_in,
)
from warmprefix.dialects.interface import Dialect
from warmprefix.prompt import rewrite, splice
from warmprefix.providers.rules import CacheRules
from warmprefix.stabilise.draft import Draft, Outlook

_MARKERS = {
    "cache_control": {"type": "ephemeral"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}
# Estimates err, and a marker under the provider's minimum is ignored at no cost.
SHARE_OF_MINIMUM = 0.7
# How far back from the end to look for a block that can carry a marker.
_TAIL_ELEMENTS = 3


def _spelling(dialect: Dialect, rules: CacheRules) -> str:
    """OpenRouter converts between the two, but a dialect may take only its own."""
    return dialect.marker or rules.marker or "cache_control"


def may_ask_for_long(dialect: Dialect, rules: CacheRules) -> bool:
    """A marker loses its lifetime when OpenRouter converts it to the other spelling."""
    spelling = _spelling(dialect, rules)
    is_sold = bool(rules.long_lifetime_s) and spelling in dialect.long_markers
    return is_sold and spelling == rules.marker


def marker_member(draft: Draft, ttl: str, spelling: str | None = None) -> dict[str, bytes]:
    """`ttl` is empty for the default lifetime."""
    spelling = spelling or _spelling(draft.dialect, draft.rules)
    marker = (draft.dialect.marker_value or _MARKERS[spelling]) | ({"ttl": ttl} if ttl else {})
    return {spelling: msgspec.json.encode(marker)}


def spelled_ttl(lifetime_s: float) -> str:
    unit, its_s = next(
        it for it in (("h", 3600), ("m", 60), ("s", 1)) if not int(lifetime_s) % it[1]
    )
    return f"{int(lifetime_s) // its_s}{unit}"


def _ttl(draft: Draft) -> str:
    is_long = draft.outlook and draft.outlook.asks_for_long
    return spelled_ttl(draft.rules.lifetime_s) if is_long else ""


def can_mark(draft: Draft, point: Point) -> bool:
    prompt, index = draft.prompt, point.element
    if point.block == INSIDE_TEXT or index < 0 or prompt.elements[index].is_outside_prefix:
        return False
    if index < prompt.tools_end:
        return _spelling(draft.dialect, draft.rules) == "cache_control" and draft.rules.marks_tools
    item = prompt.item(index)
    # Only calls and results have labels.
    if not draft.rules.marks_tools and any(block.label for block in item.blocks):
        return False
    if not item.blocks or not item.blocks[point.block].data.strip():
        return False
    if not draft.dialect.takes_marker(item, prompt.place(index) == "system"):
        return False
    if item.is_string:
        # A string would have to become a list of parts, and calls may follow it.
        return len(item.blocks) == 1 and item.has_bare_text and not draft.rules.binds_thinking
    return item.blocks[point.block].holder is not None


def _can_mark_request(draft: Draft, outlook: Outlook, point: Point) -> bool:
    """Bound thinking allows no new block, but Anthropic takes a marker on the request itself."""
    is_needed = draft.rules.binds_thinking and draft.rules.marker == "cache_control"
    is_taken = draft.dialect.takes_request_marker(draft.prompt.fields, draft.rules)
    return is_needed and is_taken and point == last_cached(outlook.prefixes.chain)


def _mark(draft: Draft, point: Point) -> None:
    prompt, index, member = draft.prompt, point.element, marker_member(draft, _ttl(draft))
    item = prompt.item(index) if index >= prompt.tools_end else None
    holder = (item and item.blocks[point.block].holder) or ()

    def marked(part: bytes) -> bytes:
        if (name := prompt.grammar.marker_block) and item and (holder or item.content):
            return part + b"," + splice.add_member(b"{}", name, *member.values())
        return splice.set_members(part, member)

    if item and item.is_string:
        rewrite.as_parts(prompt, index, marked, item)
    else:
        prompt.put(index, splice.update(prompt.raw(index), holder, marked))


def _tail(draft: Draft, outlook: Outlook) -> list[Point]:
    """Where the next request of the conversation will stop matching this one."""
    ends, prefixes = outlook.stable_ends, outlook.prefixes
    if not ends:
        return _end(draft, outlook)
    # An implicit breakpoint writes the prompt anyway, so there the marker is free.
    if not (outlook.will_continue or outlook.may_continue or draft.rules.implicit_breakpoint):
        return []
    # While text that stayed with the question holds still, the steps behind it are read too.
    behind = (point for point in prefixes.points if point.block == LAST_BLOCK and point > ends[-1])
    holds_still = any(point.digest in prefixes.known for point in behind)
    return ends + _end(draft, outlook) if holds_still else ends


def _end(draft: Draft, outlook: Outlook) -> list[Point]:
    chain = outlook.prefixes.chain
    if not outlook.will_continue or (draft.rules.implicit_breakpoint and not outlook.asks_for_long):
        return []
    indexes = range(len(chain.prompt.elements))[: -_TAIL_ELEMENTS - 1 : -1]
    ends = [chain.at(index) for index in indexes]
    return [p for p in ends if can_mark(draft, p) or _can_mark_request(draft, outlook, p)][:1]


def _choose(draft: Draft, outlook: Outlook) -> list[Point]:
    """The points to mark, the most valuable first."""
    chain, known = outlook.prefixes.chain, outlook.prefixes.known
    now, rules = outlook.now, draft.rules
    seen = [(p, known[p.digest]) for p in reversed(outlook.prefixes.points) if p.digest in known]
    read = next((p for p, c in seen if c.is_warm(now) and can_mark(draft, p)), None)
    chosen = [read] if read and not is_found_unmarked(chain, read, rules) else []
    if outlook.is_losing:
        return chosen
    chosen += _tail(draft, outlook)

    if read is None or not outlook.will_continue:
        recent = (
            point
            for point, checkpoint in seen
            if now - checkpoint.seen_at <= outlook.covered_s
            and not checkpoint.is_pending
            and (
                checkpoint.owner != outlook.conversation or outlook.trusts_own or point == chain.end
            )
        )
        shared = next((point for point in recent if can_mark(draft, point)), None)
        if shared and (read is None or shared > read):
            chosen.append(shared)
    split = outlook.split
    if outlook.opening_was_shared:
        chosen += split
    # Ahead of what is read or written anyway, a marker is free, and serves other conversations.
    head = split[0] if split else chain.head
    if chosen and head < max(chosen):
        chosen.append(head)
    return chosen


def place_markers(draft: Draft) -> bool:
    outlook, rules = draft.outlook, draft.rules
    if outlook is None:
        return False

    def is_long_enough(point: Point) -> bool:
        checkpoint = outlook.prefixes.known.get(point.digest)
        estimate = outlook.prefixes.tokens_at(point)
        tokens = max(checkpoint.tokens if checkpoint else 0, estimate)
        return tokens >= rules.minimum_tokens * SHARE_OF_MINIMUM

    chosen, room, placed = _choose(draft, outlook), rules.max_markers, 0
    if chosen and (own := markers_in(draft.prompt)):
        # The client has seen to all that stands ahead of its last one.
        last = outlook.prefixes.chain.at(*own[-1][:2])
        chosen = [point for point in chosen if point.weight > last.weight]
        room = free_markers(draft.prompt, rules)
    for point in filter(is_long_enough, dict.fromkeys(chosen)):
        if placed == room:
            break
        if can_mark(draft, point):
            _mark(draft, point)
            placed += 1
        elif _can_mark_request(draft, outlook, point):
            draft.prompt.new_fields |= marker_member(draft, _ttl(draft), "cache_control")
            placed += 1
    if outlook.is_losing:
        draft.notes += ("no new cache markers: lately they cost more than they saved",)
    return placed > 0
