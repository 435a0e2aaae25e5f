"""What it costs to send the history as one text that grows."""

from itertools import accumulate

from warmprefix.cache.compare import common_length, common_segments
from warmprefix.cache.diagnose.finding import Finding
from warmprefix.cache.recognise.transcript import quoted_in
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.outline import table
from warmprefix.prompt.segment import total_weight
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules

# Less than about 50 tokens are not worth a report.
_MIN_LOST_WEIGHT = 240


def growth_finding(old: Sketch, new: Sketch, prompt: Prompt, rules: CacheRules) -> Finding | None:
    """If the first difference is that a transcript grew. It is sound where nothing is lost."""
    index = common_segments(old.segments, new.segments)
    before, after = old.outlines.get(index), new.outlines.get(index)
    if not (before and after and quoted_in(prompt, index)):
        return None
    was, now = table(before.lines), table(after.lines)
    line = common_length(was, now)
    is_restamped = line < common_length(table(before.shapes), table(after.shapes))
    if is_restamped or new.segments[index].weight <= old.segments[index].weight:
        return None
    kept = common_length(was[line:][::-1], now[line:][::-1])
    lost = before.weight_of(len(was) - kept, len(was))
    lost += total_weight(old.segments[index + 1 : old.head_end])
    texts = (block.data for block in prompt.item(index).blocks if block.kind == "text")
    adds_blocks = line + kept == len(was) and line in accumulate(x.count(b"\n") + 1 for x in texts)
    # A breakpoint cache matches whole blocks, so one that grows is written and never read.
    if rules.matching == "breakpoint" and not adds_blocks:
        lost += old.segments[index].weight
    return Finding("history_edited", index, line, is_sound=lost < _MIN_LOST_WEIGHT)
