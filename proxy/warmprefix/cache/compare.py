"""How much two prompts have in common, from their sketches."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, count
from operator import attrgetter, ne

from warmprefix.cache.settings import DOUBTFUL
from warmprefix.prompt.blocks import Grammar
from warmprefix.prompt.outline import Outline, table
from warmprefix.prompt.segment import Segment, total_weight
from warmprefix.prompt.sketch import Sketch

# Times and ids change at their end, and mostly end their line.
_SHARE_OF_RESTAMPED_LINE = 0.8
_digest = attrgetter("digest")


def common_length(old: Sequence[object], new: Sequence[object]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def common_segments(old: Sequence[Segment], new: Sequence[Segment]) -> int:
    """How many at the start are the same to the model."""
    differ = map(ne, map(_digest, old), map(_digest, new))
    return next(compress(count(), differ), min(len(old), len(new)))


def changed_settings(old: Sketch, new: Sketch) -> list[str]:
    """The surest first. What an earlier version digested in its own way cannot be compared."""
    before, after = old.settings, new.settings
    if before == after or old.edition != new.edition:
        return []
    names = [name for name in after | before if before.get(name) != after.get(name)]
    if "safety_identifier" in names and all(segment.core for segment in new.history):
        # It costs only the reasoning that is sent back, and there is none.
        names.remove("safety_identifier")
    return sorted(names, key=DOUBTFUL.__contains__)


def _shared_opening(old: Outline, new: Outline) -> int:
    line = common_length(table(old.lines), table(new.lines))
    weight = new.weight_of(0, line)
    if table(old.shapes)[line : line + 1] == table(new.shapes)[line : line + 1]:
        weight += int(new.weight_of(line, line + 1) * _SHARE_OF_RESTAMPED_LINE)
    return weight


def shared_weight(old: Sketch, new: Sketch, grammar: Grammar) -> int:
    """The weight of the longest common prefix, to the line where there are outlines."""
    settings = changed_settings(old, new)
    if old.model != new.model or any(map(grammar.splits_head, settings)):
        return 0
    index = common_segments(old.segments, new.segments)
    if index >= new.head_end and settings:
        return total_weight(new.segments[: new.head_end])
    weight = total_weight(new.segments[:index])
    before, after = old.outlines.get(index), new.outlines.get(index)
    if before and after and old.segments[index].role == new.segments[index].role:
        segment = new.segments[index]
        header = max(0, segment.weight - after.weight_of(0, len(after.lines)))
        weight += min(min(header, 16) + _shared_opening(before, after), segment.weight)
    return weight


def _system_lines(sketch: Sketch) -> Counter[int]:
    weights: Counter[int] = Counter()
    for index in range(sketch.tools_end, sketch.head_end):
        if outline := sketch.outlines.get(index):
            for shape, weight in zip(table(outline.shapes), table(outline.weights), strict=True):
                weights[shape] += weight
        else:
            weights[hash(sketch.segments[index].digest)] += sketch.segments[index].weight
    return weights


def system_likeness(old: Sketch, new: Sketch) -> float:
    """The share of the longer system text that is in both, whatever its times and ids."""
    before, after = _system_lines(old), _system_lines(new)
    longer = max(before.total(), after.total())
    return (before & after).total() / longer if longer else 1.0
