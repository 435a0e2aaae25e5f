"""Names what happened to the messages that two requests should have in common."""

from collections.abc import Sequence

from warmprefix.cache.compare import common_length, common_segments
from warmprefix.cache.diagnose.finding import (
    Finding,
    first_changed_line,
    text_finding,
)
from warmprefix.cache.diagnose.growing_text import growth_finding
from warmprefix.cache.diagnose.passing_text import passing_finding
from warmprefix.cache.diagnose.respelling import changed_blanks, is_spelled_alike, needed_blanks
from warmprefix.cache.diagnose.shuffle import is_shuffled
from warmprefix.cache.keys import Kind
from warmprefix.cache.recognise import transcript
from warmprefix.cache.recognise.predecessor import Predecessor
from warmprefix.cache.recognise.questions import as_kept, is_taken_from
from warmprefix.cache.recognise.result_runs import reordered_run
from warmprefix.prompt.likeness import have_own_ids
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.outline import Outline
from warmprefix.prompt.segment import Segment
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules

# "Noted." is about this heavy, with its turn. So is "[earlier messages removed]", twice over.
_ACKNOWLEDGEMENT_WEIGHT = 70
_NOTICE_WEIGHT = 140


def spelled(segments: Sequence[Segment]) -> list[tuple[bytes, bool]]:
    return [(segment.digest, segment.is_string) for segment in segments]


def _is_staged(sketch: Sketch, index: int) -> bool:
    """A message that a program put ahead of the real history, as opposed to the first question."""
    outline, following = sketch.outlines.get(index), sketch.segments[index + 1 : index + 2]
    if outline is None or not following:
        return False
    if following[0].role in ("user", "system"):
        return True
    is_acknowledged = following[0].weight <= _ACKNOWLEDGEMENT_WEIGHT and not following[0].spellings
    return is_acknowledged and len(outline.lines) > 8


def _is_generated(old: Outline, new: Outline, line: int) -> bool:
    keys = {section.key for section in old.sections}
    return any(section.is_generated and section.key in keys for section in new.around(line))


def _replaced(old: Sketch, new: Sketch, prompt: Prompt, index: int) -> Finding:
    """One message stands where another did."""
    before, after = old.segments[index], new.segments[index]
    if before.role != after.role:
        return Finding("history_edited", index)
    if is_taken_from(before, prompt, index) and not _is_staged(new, index):
        return Finding("history_edited", index, first_changed_line(before, after))
    old_outline, new_outline = old.outlines.get(index), new.outlines.get(index)
    if old_outline and new_outline:
        shuffled = is_shuffled(prompt, index, old_outline)
        finding = text_finding(index, old_outline, new_outline, shuffled=shuffled)
        if finding.cause == "section_changed" and not (
            _is_staged(new, index) or _is_generated(old_outline, new_outline, finding.line or 0)
        ):
            finding.cause = "history_edited"
        return finding
    is_clock = before.clockless and before.clockless == after.clockless
    return Finding(
        "clock" if is_clock else "history_edited", index, first_changed_line(before, after)
    )


def _preamble_came_or_went(sketch: Sketch, index: int) -> Finding | None:
    """A message that only `sketch` has, if it is a memory or a note ahead of the first question."""
    outline = sketch.outlines.get(index)
    if outline is None or index + 1 not in sketch.outlines:
        return None
    return text_finding(index, None, outline, shuffled=False)


def _is_passing_note(old: Sketch, new: Sketch, index: int, end: int) -> bool:
    """A message that the client keeps near the end, and takes out again on the next turn."""
    note = old.segments[index]
    if note.role not in ("user", "system"):
        return False
    return index == len(old.segments) - 1 or any(
        later.role == note.role
        and (
            later.core == note.core
            or (later.clockless and later.clockless == note.clockless)
            or (len(note.lines) > 4 and later.lines[:4] == note.lines[:4])
        )
        for later in new.segments[max(index, end - 1) :]
    )


def _is_memory_again(old: Outline | None, new: Outline | None) -> bool:
    if old is None or new is None:
        return False
    keys = {section.key for section in old.sections if section.is_memory}
    return any(section.key in keys for section in new.sections)


def history_finding(
    old: Sketch, new: Sketch, prompt: Prompt, end: int, rules: CacheRules
) -> Finding | None:
    """The heads are equal, and `end` is where the old history should stop in the new prompt."""
    pairs = enumerate(zip(old.segments, new.segments, strict=False))
    index = next((n for n, pair in pairs if not is_spelled_alike(*pair, prompt.grammar, rules)), -1)
    if index < 0:
        return None
    if end <= new.head_end and prompt.preamble_end == len(new.segments):
        return _transcript_finding(old, new, prompt, index, rules)
    return (
        _same_message_finding(old, new, prompt, index, rules)
        or passing_finding(old, new, prompt, range(index, end), rules)
        or _messages_finding(old, new, prompt, index, end)
    )


def history_in_head(
    predecessor: Predecessor, old: Sketch, new: Sketch, prompt: Prompt, rules: CacheRules
) -> Finding | None:
    """For heads that differ only in what belongs to the history. Then this is all there is to say.

    That is a transcript that grew, or a system message that stays with the newest turn.
    """
    index = common_segments(old.segments, new.segments)
    if index >= old.head_end:
        return None
    end = predecessor.position
    if predecessor.kind is Kind.TRANSCRIPT_ANCHOR:
        return growth_finding(old, new, prompt, rules)
    is_further_down = any(segment.role == "system" for segment in new.segments[end:])
    if index == new.head_end < end and is_further_down:
        return passing_finding(old, new, prompt, range(index, end), rules)
    return None


def _transcript_finding(
    old: Sketch, new: Sketch, prompt: Prompt, index: int, rules: CacheRules
) -> Finding | None:
    """There are no replies. Unless a message quotes them, it is just the next question."""
    if not transcript.is_in_message(prompt):
        return None
    finding = growth_finding(old, new, prompt, rules) or _replaced(old, new, prompt, index)
    return None if finding.is_sound else finding


def _same_message_finding(
    old: Sketch, new: Sketch, prompt: Prompt, index: int, rules: CacheRules
) -> Finding | None:
    """The message is still there, in another form."""
    before, after = old.segments[index], new.segments[index]
    if before.is_spelling_of(after):
        stays = changed_blanks(before, after, rules) & needed_blanks(after, rules)
        line = first_changed_line(before, after)
        return Finding("reserialized", index, line, fixed_by=None if stays else "repair")
    if run := reordered_run(old.segments, new.segments, index):
        is_paired = have_own_ids(b for n in run for b in prompt.item(n).blocks if b.label)
        return Finding("result_order", index, fixed_by="repair" if is_paired else None)
    lost_reasoning = before.core == after.core and after.weight < before.weight
    if lost_reasoning or (not before.core and after.core):
        return Finding("reasoning_dropped", index)
    # In a window, a later call to the same effect may have slid into this place.
    has_slid = any(segment.core == after.core for segment in old.segments[index:])
    if before.idless and before.idless == after.idless and not has_slid:
        return Finding("call_ids_changed", index)
    return None


def _messages_finding(old: Sketch, new: Sketch, prompt: Prompt, index: int, end: int) -> Finding:
    """Messages came, went or were replaced."""
    after, lasting = new.segments[index], old.segments[index:]
    # What stood around the last question comes and goes whatever else happens.
    if len(kept_before := as_kept(lasting, prompt, end - 1) or ()) > 1:
        lasting = list(kept_before)
    old_cores = [segment.core for segment in lasting if segment.core]
    new_cores = [segment.core for segment in new.segments[index:end] if segment.core]
    # Where the old history resumes: at the first new message that it also has.
    places = {core: place for place, core in reversed(list(enumerate(old_cores)))}
    kept = common_length(old_cores[::-1], new_cores[::-1])
    added, dropped = len(new_cores) - kept, len(old_cores) - kept
    for place, core in enumerate(new_cores[: min(added, 3)]):
        at = places.get(core)
        if at is not None and old_cores[at : at + 2] == new_cores[place : place + 2]:
            added, dropped = place, at
            break

    if (added, dropped) == (0, 1) and _is_passing_note(old, new, index, end):
        return Finding("history_edited", index)
    if (added, dropped) in ((0, 1), (1, 0)) and (
        finding := _preamble_came_or_went(new if added else old, index)
    ):
        return finding
    at_start = not any(
        segment.role == "assistant" for segment in old.segments[old.head_end : index]
    )
    if dropped and not added:
        has_moved = dropped == 1 and not at_start and old_cores[0] in new_cores
        is_window = at_start or dropped > 2 or (index <= old.head_end + 2 and not has_moved)
        return Finding("history_truncated" if is_window else "history_edited", index)
    outline = new.outlines.get(index)
    if dropped > added and added <= 2 and not _is_memory_again(old.outlines.get(index), outline):
        is_summary = (outline and outline.mentions_summary) or after.weight > _NOTICE_WEIGHT
        return Finding("compaction" if is_summary else "history_truncated", index)
    if added and not dropped:
        return Finding("history_edited", index)
    return _replaced(old, new, prompt, index)
