"""Every edit, in the order that they are made."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warmprefix.record import Mode
from warmprefix.stabilise.cache_key import set_cache_key
from warmprefix.stabilise.draft import Draft
from warmprefix.stabilise.move_sections import move_sections
from warmprefix.stabilise.stream_usage import ask_for_stream_usage


class Edit(NamedTuple):
    name: str
    modes: tuple[Mode, ...]
    # Returns whether it changed anything.
    apply: Callable[[Draft], bool]


_REPAIR: tuple[Mode, ...] = ("repair", "reorder")
_REORDER: tuple[Mode, ...] = ("reorder",)

# These change what the model reads.
PROMPT_EDITS = (Edit("move_sections", _REORDER, move_sections),)
# These do not, and come once the prompt is final.
ENVELOPE_EDITS = (
    Edit("cache_key", _REPAIR, set_cache_key),
    Edit("stream_usage", _REPAIR, ask_for_stream_usage),
)


def apply_edits(draft: Draft, edits: Sequence[Edit]) -> None:
    for edit in edits:
        if draft.mode in edit.modes and edit.name not in draft.disabled and edit.apply(draft):
            draft.edits.append(edit.name)
