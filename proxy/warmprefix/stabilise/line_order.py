"""Puts shuffled lines and sections back in the order first seen."""

from warmprefix.prompt import rewrite, splice
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.outline import table
from warmprefix.prompt.sketch import Sketch
from warmprefix.stabilise.draft import Draft
from warmprefix.stabilise.restoring import permutation, rearrange


def restore_description_order(draft: Draft) -> bool:
    if draft.first_seen is None:
        return False
    prompt, edited = draft.prompt, False
    first_seen = {tool.core: tool for tool in draft.first_seen.tools}
    for index, element in enumerate(prompt.elements[: prompt.tools_end]):
        old = first_seen.get(element.core)
        if old and (order := permutation(table(old.lines), table(element.segment.lines))):
            raw = prompt.raw(index)
            members = splice.split_object(raw)
            path = (*(key for key in ("function", "custom") if key in members), "description")
            lines = rewrite.split_lines(splice.get(raw, path))
            prompt.put(
                index, splice.replace(raw, path, rewrite.join_lines([lines[n] for n in order]))
            )
            edited = True
    return edited


def _restore_lines(prompt: Prompt, index: int, old: Sketch) -> bool:
    before, after = (
        old.outlines.get(index - prompt.tools_end + old.tools_end),
        prompt.outline(index),
    )
    order = permutation(table(before.lines), table(after.lines)) if before and after else None
    if order is None:
        return False
    raw, start = prompt.raw(index), 0
    for path, lines in rewrite.text_blocks(prompt, index):
        sources = [number - start for number in order[start : start + len(lines)]]
        # A line never crosses into another block.
        if sorted(sources) != list(range(len(lines))):
            return False
        raw = splice.replace(raw, path, rewrite.join_lines([lines[n] for n in sources]))
        start += len(lines)
    prompt.put(index, raw)
    return True


def restore_section_order(draft: Draft) -> bool:
    prompt, old = draft.prompt, draft.first_seen
    if old is None:
        return False
    system = prompt.elements[prompt.tools_end : prompt.head_end]
    in_one_field = prompt.history_field_start in (prompt.tools_end, prompt.head_end)
    order = permutation([segment.digest for segment in old.system], [e.digest for e in system])
    if order and in_one_field:
        rearrange(prompt, prompt.tools_end, order)
        return True
    # The newest message is the user's own, in whatever order it comes.
    indexes = [index for index in prompt.outlined if index < len(prompt.elements) - 1]
    return sum(_restore_lines(prompt, index, old) for index in indexes) > 0
