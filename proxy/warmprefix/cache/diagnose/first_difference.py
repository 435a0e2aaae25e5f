"""Finds the first difference between a request and its predecessor, from digests alone."""

from collections import Counter

from warmprefix.cache.compare import common_length, common_segments
from warmprefix.cache.diagnose.finding import (
    Finding,
    first_changed_line,
    text_finding,
)
from warmprefix.cache.diagnose.history_changes import history_finding, history_in_head, spelled
from warmprefix.cache.diagnose.respelling import is_reshaped
from warmprefix.cache.diagnose.setting_changes import settings_finding
from warmprefix.cache.diagnose.shuffle import description_order, is_shuffled, permutation
from warmprefix.cache.keys import Kind
from warmprefix.cache.recognise.predecessor import Predecessor
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.outline import Outline
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules


def _tools_finding(old: Sketch, new: Sketch, prompt: Prompt) -> Finding | None:
    before, after = old.tools, new.tools
    index = common_segments(before, after)
    if index == len(before) == len(after):
        return None
    if index == min(len(before), len(after)):
        return Finding("tools_changed", index)
    if before[index].loose == after[index].loose:
        return Finding("tool_schema_order", index, fixed_by="repair")
    if Counter(tool.loose for tool in before) == Counter(tool.loose for tool in after):
        return Finding("tool_order", index, fixed_by="repair")
    finding = Finding("tools_changed", index)
    if before[index].name == after[index].name:
        finding.line = first_changed_line(before[index], after[index])
    if Counter(tool.core for tool in before) == Counter(tool.core for tool in after):
        earlier = next(tool for tool in before if tool.core == after[index].core)
        if earlier.lines == after[index].lines or description_order(prompt, index, earlier):
            finding.fixed_by = "reorder"
    return finding


def _system_outlines(sketch: Sketch) -> list[Outline | None]:
    return [sketch.outlines.get(index) for index in range(sketch.tools_end, sketch.head_end)]


def _system_finding(old: Sketch, new: Sketch, prompt: Prompt) -> Finding | None:
    before, after = old.system, new.system
    place = common_segments(before, after)
    reshaped = (n for n in range(place) if is_reshaped(before[n], after[n], prompt.grammar))
    place = next(reshaped, place)
    if place == len(before) == len(after):
        return None
    index = new.tools_end + place
    if place < min(len(before), len(after)) and before[place].loose == after[place].loose:
        return Finding("reserialized", index, fixed_by="repair")
    old_outlines, new_outlines = _system_outlines(old), _system_outlines(new)
    old_outline = old_outlines[place] if place < len(before) else None
    new_outline = new_outlines[place] if place < len(after) else None
    shuffled = bool(
        permutation([s.digest for s in before], [s.digest for s in after])
        or permutation(*([o and o.shapes for o in each] for each in (old_outlines, new_outlines)))
        or (new_outline and is_shuffled(prompt, index, old_outline))
    )
    finding = text_finding(index, old_outline, new_outline, shuffled=shuffled)
    finding.is_removal = place == len(after)
    if (place < len(before) and not old_outline) or (place < len(after) and not new_outline):
        # The text is too long to have an outline.
        finding.line, finding.is_partial = None, True
    return finding


def head_finding(old: Sketch, new: Sketch, prompt: Prompt) -> Finding | None:
    if prompt.inherits_head:
        return None
    return _tools_finding(old, new, prompt) or _system_finding(old, new, prompt)


def first_finding(
    predecessor: Predecessor, old: Sketch, new: Sketch, prompt: Prompt, rules: CacheRules
) -> Finding | None:
    # An earlier version took for elements what is no part of the prefix.
    if old.edition != new.edition and (prompt.deferred or prompt.trailing_weight):
        return None
    if old.model != new.model:
        return Finding("model_changed", "model")
    was_summarised = predecessor.kind is Kind.CLIENT_ANCHOR and not prompt.continues_upstream
    if finding := history_in_head(predecessor, old, new, prompt, rules):
        # A transcript that is read back has no cost to speak of.
        return None if finding.is_sound and predecessor.kind is Kind.TRANSCRIPT_ANCHOR else finding
    if finding := head_finding(old, new, prompt):
        outline = new.outlines.get(finding.at) if isinstance(finding.at, int) else None
        shrank = predecessor.position - new.head_end < len(old.history) - 1
        if finding.cause == "section_changed" and shrank and outline and outline.mentions_summary:
            finding.cause = "compaction"
        return finding
    if finding := settings_finding(old, new, prompt):
        return finding
    if prompt.continues_upstream:
        return None
    if was_summarised:
        return Finding("compaction", common_length(spelled(old.segments), spelled(new.segments)))
    return history_finding(old, new, prompt, predecessor.position, rules)
