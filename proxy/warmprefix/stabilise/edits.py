"""Every edit, in the order that they are made."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warmprefix.record import Mode
from warmprefix.stabilise.cache_key import set_cache_key
from warmprefix.stabilise.draft import Draft, Edited
from warmprefix.stabilise.history_spelling import restore_spelling
from warmprefix.stabilise.line_order import restore_description_order, restore_section_order
from warmprefix.stabilise.marker_lifetime import lengthen_markers
from warmprefix.stabilise.markers import place_markers
from warmprefix.stabilise.move_sections import move_sections
from warmprefix.stabilise.nonces import fix_nonces
from warmprefix.stabilise.result_order import restore_result_order
from warmprefix.stabilise.schema_order import restore_schema_order
from warmprefix.stabilise.split_system import split_system
from warmprefix.stabilise.stream_usage import ask_for_stream_usage
from warmprefix.stabilise.tool_order import restore_tool_order


class Edit(NamedTuple):
    name: str
    modes: tuple[Mode, ...]
    # Returns whether it changed anything.
    apply: Callable[[Draft], bool]


_REPAIR: tuple[Mode, ...] = ("repair", "reorder")
_REORDER: tuple[Mode, ...] = ("reorder",)

# These change what the model reads.
PROMPT_EDITS = (
    Edit("nonce", _REPAIR, fix_nonces),
    Edit("tool_order", _REPAIR, restore_tool_order),
    Edit("description_order", _REORDER, restore_description_order),
    Edit("schema_order", _REPAIR, restore_schema_order),
    Edit("result_order", _REPAIR, restore_result_order),
    Edit("history_spelling", _REPAIR, restore_spelling),
    Edit("move_sections", _REORDER, move_sections),
    Edit("section_order", _REORDER, restore_section_order),
    Edit("split_system", _REPAIR, split_system),
)
# These do not, and come once the prompt is final.
ENVELOPE_EDITS = (
    Edit("marker_lifetime", _REPAIR, lengthen_markers),
    Edit("cache_markers", _REPAIR, place_markers),
    Edit("cache_key", _REPAIR, set_cache_key),
    Edit("stream_usage", _REPAIR, ask_for_stream_usage),
)
MARKER_EDITS = frozenset({"marker_lifetime", "cache_markers"})
# A held-out request is otherwise untouched, but its counts are needed for the comparison.
HOLDOUT_EDITS = (Edit("stream_usage", ("observe",), ask_for_stream_usage),)


def apply_edits(draft: Draft, edits: Sequence[Edit], earlier: Edited | None = None) -> Edited:
    """`earlier` is what these made of the same draft before it had a `first_seen` to go back to."""
    mode, disabled = draft.scope.mode, draft.scope.disabled
    for name, modes, apply in () if draft.prompt.is_opaque else edits:
        # Nothing has been restored so far, so this edit would only repeat itself.
        if earlier and earlier.edits == (*draft.edits, name) and not earlier.notes:
            draft.go_on_from(earlier)
        elif mode in modes and name not in disabled and apply(draft):
            draft.edits += (name,)
    return Edited(draft.prompt, draft.edits, draft.notes, draft.ahead_of_moved, draft.split_at)
