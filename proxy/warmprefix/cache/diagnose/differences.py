"""Finds every difference: it names the first, mends that in the older sketch, and looks again."""

from collections.abc import Iterator

from msgspec.structs import replace

from warmprefix.cache.compare import shared_weight
from warmprefix.cache.diagnose.finding import TEXT_CAUSES, TOOL_CAUSES, Finding, line_findings
from warmprefix.cache.diagnose.first_difference import first_finding
from warmprefix.cache.recognise.predecessor import Predecessor
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.segment import total_weight
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules

# The model, the tools, the system text, the settings, a memory, a spelling and the history.
_MAX_ROUNDS = 7


def _with_elements(old: Sketch, new: Sketch, gone: range, come: range) -> Sketch:
    """The older sketch, with some of the newer one's elements in place of some of its own."""
    shift = len(come) - len(gone)
    outlines = {i: it for i, it in old.outlines.items() if i < gone.start}
    outlines |= {i: it for i, it in new.outlines.items() if i in come}
    outlines |= {i + shift: it for i, it in old.outlines.items() if i >= gone.stop}
    segments = old.segments[:]
    segments[gone.start : gone.stop] = new.segments[come.start : come.stop]
    return replace(old, segments=segments, outlines=outlines)


def _mended(old: Sketch, new: Sketch, finding: Finding) -> Sketch | None:
    """None where the rest of the two can no longer be laid side by side."""
    if finding.cause == "model_changed":
        return replace(old, model=new.model)
    if isinstance(finding.at, str):
        return replace(old, settings=new.settings)
    if finding.cause in TOOL_CAUSES:
        mended = _with_elements(old, new, range(old.tools_end), range(new.tools_end))
        return replace(mended, tools_end=new.tools_end, head_end=new.tools_end + len(old.system))
    if finding.cause not in (*TEXT_CAUSES, "section_order", "reserialized"):
        return None
    if finding.at < max(old.head_end, new.head_end):
        system = (range(each.tools_end, each.head_end) for each in (old, new))
        return replace(_with_elements(old, new, *system), head_end=new.head_end)
    if finding.cause == "reserialized":
        pairs = zip(old.segments, new.segments, strict=False)
        alike = [now if was.is_spelling_of(now) else was for was, now in pairs]
        return replace(old, segments=alike + old.segments[len(alike) :])
    # What stands ahead of the first question, such as a memory.
    staged = [range(each.head_end, max(each.outlines, default=0)) for each in (old, new)]
    return _with_elements(old, new, *staged) if any(finding.at in it for it in staged) else None


def further_in_system(old: Sketch, new: Sketch, first: Finding) -> Iterator[Finding]:
    """The first change of each cause in the system text behind the first."""
    if not isinstance(first.at, int) or first.cause not in TEXT_CAUSES or first.line is None:
        return
    earlier = [it for index, it in old.outlines.items() if it and index < old.head_end]
    named: set[str] = set()
    for index in range(first.at, new.head_end):
        before, after = old.outlines.get(index), new.outlines.get(index)
        start = first.line + 1 if index == first.at else 0
        if after and not (before and before.lines[4 * start :] == after.lines[4 * start :]):
            for finding in line_findings(index, earlier, after, start):
                if finding.cause not in named:
                    named.add(finding.cause)
                    yield finding


def _weight_behind(old: Sketch, new: Sketch, finding: Finding) -> int:
    assert isinstance(finding.at, int)
    outline = new.outlines[finding.at]
    rest = outline.weight_of(finding.line or 0, len(outline.lines)) if outline else 0
    later = (*new.segments[finding.at + 1 : new.head_end], *old.history)
    return rest + total_weight(later)


def differences(
    predecessor: Predecessor, new: Sketch, prompt: Prompt, rules: CacheRules
) -> Iterator[tuple[Finding, Sketch, int]]:
    """Each finding, the older sketch that it was made on, and that one's weight behind it."""
    old = predecessor.client
    for _ in range(_MAX_ROUNDS):
        if old is None or not (finding := first_finding(predecessor, old, new, prompt, rules)):
            return
        lost = old.weight - shared_weight(old, new, prompt.grammar)
        if finding.cause == "reserialized" and isinstance(finding.at, int):
            lost = total_weight(old.segments[finding.at :])
        yield finding, old, lost
        for further in further_in_system(old, new, finding):
            yield further, old, min(lost, _weight_behind(old, new, further))
        old = _mended(old, new, finding)
