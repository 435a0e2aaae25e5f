"""Text that a client sends in the newest turn alone, such as documents or a note.

That is the layout which we advise, so it is a fault only where it loses more than itself.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from warmprefix.cache.diagnose.finding import Finding, first_changed_line
from warmprefix.cache.predict.breakpoints import automatic_marker
from warmprefix.cache.recognise.questions import is_taken_from
from warmprefix.prompt import masks
from warmprefix.prompt.large import first_lines
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.outline import table
from warmprefix.prompt.segment import (
    MAX_HISTORY_LINES,
    Segment,
    hash_lines,
    text_of,
    total_weight,
    weigh,
)
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules

# The calls and results behind such text are lost with it. Beyond 1,000 tokens that is a fault.
_MAX_LOOP_WEIGHT = 4800
# About 100 tokens. Less, with nothing in its place, may be a line that the user deleted.
_DOCUMENT_WEIGHT = 480
# Less of the dropped text than this is only the template around the rest.
_CONSTANT_SHARE = 0.25
# Text under such a label may be the same twice, and still cannot stand in the head.
_FETCHED = re.compile(
    rb"(?i)\s*[^:.\n]{0,60}(?:context|document|source|passage|excerpt|retriev|search result|memor"
    rb"|screen|current|\bstat(?:e|us)\b)"
)


def _is_stripped(was: Segment, now: Segment, last: Segment) -> bool:
    """A question may stand anywhere in a line, and then only the weight shows that it is bare."""
    is_question = was is last and was.role == now.role == "user"
    return is_question and was.weight - now.weight >= max(_DOCUMENT_WEIGHT, now.weight)


def _passing(old: Sketch, prompt: Prompt, index: int, end: int) -> list[set[int]] | None:
    """The lines of each text that went from behind a question or stood alone, if that is all."""
    turn = list(takewhile(lambda segment: segment.role != "assistant", old.segments[index:]))
    loop = old.segments[index + len(turn) :]
    if any(each.role == "user" for each in loop) or total_weight(loop) > _MAX_LOOP_WEIGHT:
        return None
    texts, place, is_cut = [], index, False
    for was in turn:
        now = prompt.elements[place].segment if place < end else None
        if now and now.core == was.core and not is_cut:
            place += 1
        elif now and (is_taken_from(was, prompt, place) or _is_stripped(was, now, turn[-1])):
            lines, kept = list(table(was.lines)), table(now.lines)
            texts.append(set(lines[lines.index(kept[-1]) + 1 :] if kept[-1] in lines else ()))
            place, is_cut = place + 1, True
        elif was.role == "tool":
            return None
        else:
            texts.append(set(table(was.lines)))
    kept_loop = [element.core for element in prompt.elements[place:end]]
    is_asked = any(each.role in ("user", "tool") for each in prompt.elements[place - 1 : place])
    return texts if is_asked and kept_loop == [each.core for each in loop] else None


def _is_constant(old: set[int], prompt: Prompt, index: int, dropped: int) -> bool:
    """Whether a message has these lines again, and they are much of the weight that was dropped.

    A clock among them may differ, if it is the lesser part.
    """
    text = text_of(prompt.item(index))
    lines = [b"", *map(bytes, first_lines(text, MAX_HISTORY_LINES))]
    fresh = dict(zip(table(hash_lines(lines, prompt.analyser.seed)), lines, strict=True))
    again = b"\n".join(line for digest, line in fresh.items() if digest in old)
    clocks = [x for digest, x in fresh.items() if digest not in old and masks.looks_timed(x)]
    gone = len(old - fresh.keys())
    return (
        gone <= len(clocks)
        and weigh(again.strip()) > max(sum(map(weigh, clocks[:gone])), dropped * _CONSTANT_SHARE)
        and not _FETCHED.match(again)
    )


def _hides_the_history(prompt: Prompt, start: int, rules: CacheRules, *, is_behind: bool) -> bool:
    """Whether every breakpoint in the history falls on or behind passing text at `start`."""
    if rules.matching != "breakpoint":
        return False
    history = enumerate(prompt.elements[prompt.head_end :], prompt.head_end)
    marked = [(index, block) for index, element in history for block, _ in element.markers]
    if not marked:
        return rules.implicit_breakpoint or automatic_marker(prompt) is not None
    # Text that follows a question in its message is taken to be that message's last block.
    return marked[0] >= (start, len(prompt.elements[start].block_ends) - 1 if is_behind else 0)


def _newest_turn(segments: Sequence[Segment]) -> range:
    """The last run of messages that are no reply."""
    end = len(segments)
    while end and segments[end - 1].role == "assistant":
        end -= 1
    start = end
    while start and segments[start - 1].role != "assistant":
        start -= 1
    return range(start, end)


def passing_finding(
    old: Sketch, new: Sketch, prompt: Prompt, span: range, rules: CacheRules
) -> Finding | None:
    """`span` runs from the first difference to where the old history stops in the new prompt."""
    index, newest = span.start, _newest_turn(new.segments)
    if not (texts := _passing(old, prompt, index, span.stop)) or newest.start < span.stop:
        return None
    gone = old.weight - total_weight(new.segments[: span.stop])
    text = text_of(prompt.item(newest[-1]))
    is_plain = len(newest) == 1 and not any(mark in text for mark in (b"\n", b": ", b"<", b"["))
    before, after = old.segments[index], new.segments[index]
    if is_plain and gone < _DOCUMENT_WEIGHT and before.role == "user":
        return None
    # The new request is taken to have its own such text as far from its end.
    turn = _newest_turn(old.segments)
    start = max(newest.start, newest.stop - max(1, turn.stop - index))
    is_cut = index < span.stop and before.role == after.role
    is_behind = is_cut and before.lines[:4] == after.lines[:4]
    is_fault = _hides_the_history(prompt, start, rules, is_behind=is_behind) or any(
        _is_constant(lines, prompt, place, gone)
        for lines in texts
        for place in newest[-len(texts) - 1 :]
    )
    line = first_changed_line(before, after) if is_cut else None
    return Finding("history_edited", index, line, is_sound=not is_fault)
