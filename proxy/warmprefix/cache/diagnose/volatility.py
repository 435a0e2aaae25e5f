"""Finds the smallest labelled sections that hold all of a change, so that they can be moved."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from warmprefix.cache.diagnose.retrieval import Region, is_pinned, retrieved_regions
from warmprefix.prompt.outline import MAX_LABELLED_LINES, Outline, Section, table
from warmprefix.prompt.segment import total_weight
from warmprefix.prompt.sketch import Sketch

# A section this light moves whole, for the sake of its label. A heavier one must be mostly change.
_SMALL_WEIGHT = 800
_MAX_WEIGHT_PER_CHANGE = 4
# A system text this short may be nothing but a clock.
_ONE_LINE_WEIGHT = 130
# No more than this many are learned, so it is no use to look for more.
MAX_SECTIONS = 32


@dataclass(frozen=True, slots=True)
class Volatile:
    key: int
    weight: int
    # The weight of the system text behind it.
    system_behind: int
    # A digest of what it holds now.
    value: int
    # Only its times or ids changed.
    is_restamp: bool
    is_memory: bool
    # Only a date changed, which it does once a day at most.
    is_daily: bool
    # Its key holds in one conversation alone.
    is_private: bool
    # Of documents: what they lose of themselves by changing in place, which is all their weight.
    changed_weight: int = 0
    # Text that cannot move changes behind it, so the history is lost all the same.
    is_blocked: bool = False
    # Of documents: the key of their label, and how often their extent must be seen.
    label: int = 0
    looks: int = 1
    # Digests of their lines that may be fixed text.
    suspects: frozenset[int] = frozenset()
    # Its label stands more than once, as it does in a list of records.
    has_namesakes: bool = False

    def blocked(self, beyond: int) -> "Volatile":
        """As it is when the last `beyond` of the system text's weight is lost all the same."""
        return replace(self, system_behind=max(0, self.system_behind - beyond), is_blocked=True)


class Volatility(NamedTuple):
    units: list[Volatile]
    # Moving them would keep the text ahead of the history still.
    is_enough: bool
    # Not every change was looked at.
    is_partial: bool


@dataclass(slots=True)
class _Text:
    """One outlined element, against the other prompt."""

    outline: Outline
    changed: set[int]
    restamped: set[int]
    redated: set[int]
    other_keys: set[int]
    # No section may take more than this, or the instructions themselves would move.
    max_weight: int
    is_question: bool
    retrieved: list[Region]

    def weigh(self, section: Section) -> int:
        return self.outline.weight_of(section.start, section.end)

    def is_movable(self, section: Section) -> bool:
        weights, weight = table(self.outline.weights), self.weigh(section)
        changed = self.changed.intersection(range(section.start, section.end))
        changed_weight = sum(map(weights.__getitem__, changed))
        is_restamp = changed <= self.restamped
        on_both_sides = section.key in self.other_keys
        if any(section.start < region.end <= section.end for region in self.retrieved):
            # A heading above documents runs on over the fixed text behind them.
            return False
        if section.has_namesakes and section.kind == "line" and not is_restamp:
            # One field of a record means nothing apart from the rest.
            return False
        if self.is_question:
            is_context = section.kind == "tag" or (section.kind == "line" and is_restamp)
            return is_context and on_both_sides and weight < self.max_weight
        came_whole = changed_weight == weight and (
            section.is_memory or section.kind in ("heading", "tag")
        )
        is_stamp = is_restamp and section.kind in ("line", "fence")
        if not ((on_both_sides and (section.is_named or is_stamp)) or came_whole):
            return False
        is_mostly_change = weight <= _MAX_WEIGHT_PER_CHANGE * changed_weight
        if section.is_memory:
            return weight <= self.max_weight or is_mostly_change
        return weight <= self.max_weight and (weight <= _SMALL_WEIGHT or is_mostly_change)

    def unit_for(self, line: int) -> Section | None:
        """The section that moves for a line: the innermost, widened to keep it with its label."""
        unit = None
        for section in self.outline.around(line):
            if (unit is None or self._needs(unit, section)) and self.is_movable(section):
                unit = section
        return None if unit and unit.is_dependent and not unit.is_stamp else unit

    def _needs(self, inner: Section, outer: Section) -> bool:
        if outer.kind in ("tag", "fence"):
            return True
        if outer.start == inner.start and inner.kind == "paragraph":
            return False
        if outer.is_memory and not inner.is_stamp:
            return True
        body = self.outline.weight_of(outer.start + 1, outer.end)
        holds_nothing_else = outer.start < inner.start and body == self.weigh(inner)
        needs_label = inner.is_dependent or holds_nothing_else
        return outer.is_named and outer.kind != "message" and needs_label

    def describe(self, unit: Section, system_behind: int) -> Volatile:
        outline, lines = self.outline, table(self.outline.lines)
        changed = self.changed.intersection(range(unit.start, unit.end))
        is_daily = changed <= self.redated
        key = outline.own_key(unit) if self.is_question else unit.key
        telling = sorted(changed) if is_daily else range(unit.start, unit.end)
        return Volatile(
            key,
            self.weigh(unit),
            system_behind + outline.weight_of(unit.end, len(outline.lines)),
            xxh3_64_intdigest(array("I", [lines[number] for number in telling])),
            is_restamp=changed <= self.restamped,
            is_memory=unit.is_memory,
            is_daily=is_daily,
            is_private=key != unit.key,
            has_namesakes=unit.has_namesakes,
        )

    def describe_documents(self, region: Region, system_behind: int) -> Volatile:
        lines = region.lines
        whole = Section("paragraph", lines.start, lines.stop, region.key)
        return replace(
            self.describe(whole, system_behind),
            changed_weight=self.weigh(whole),
            label=region.documents.key,
            looks=region.looks,
            suspects=region.suspects,
        )


def _preamble_holds_still(old: Sketch, new: Sketch) -> bool:
    """Whether the opening messages are the same ones, as they are not once a window slides."""
    old_end, new_end = (max(sketch.outlines, default=0) + 1 for sketch in (old, new))
    if old_end >= len(old.segments):
        return True
    return new_end < len(new.segments) and old.segments[old_end].core == new.segments[new_end].core


def _texts(own: Sketch, other: Sketch, *, with_preamble: bool) -> list[tuple[int, _Text]]:
    def outlines(sketch: Sketch) -> dict[int, Outline]:
        pairs = sketch.outlines.items()
        return {i: o for i, o in pairs if o and (with_preamble or i < sketch.head_end)}

    theirs = outlines(other).values()
    unmatched = Counter(line for outline in theirs for line in table(outline.lines))
    shapes = {shape for outline in theirs for shape in table(outline.shapes)}
    clockless = {shape for outline in theirs for shape in table(outline.clockless)}
    keys = {section.key for outline in theirs for section in outline.sections}
    system_weight = total_weight(own.system)
    question = max((i for i in own.outlines if own.segments[i].role == "user"), default=None)
    texts = []
    for index, outline in outlines(own).items():
        changed, weights = set(), table(outline.weights)
        for number, line in enumerate(table(outline.lines)):
            if unmatched.get(line):
                unmatched[line] -= 1
            elif weights[number]:
                changed.add(number)
        its_shapes, its_clockless = table(outline.shapes), table(outline.clockless)
        restamped = {number for number in changed if its_shapes[number] in shapes}
        redated = {number for number in restamped if its_clockless[number] in clockless}
        redated.difference_update(outline.timed)
        limit = outline.weight_of(0, len(outline.lines))
        if index < own.head_end:
            limit = max(system_weight // 2, _ONE_LINE_WEIGHT)
        regions = [] if index == question else retrieved_regions(outline, [*theirs])
        # Documents that only changed places have changed too.
        changed.update(region.lines.start for region in regions if region.lines)
        facts = changed, restamped, redated, keys, limit, index == question, regions
        texts.append((index, _Text(outline, *facts)))
    return texts


def _unit_at(text: _Text, line: int, later: int) -> tuple[Volatile, int] | None:
    """What moves for a changed line, and where that ends."""
    declared = [it for it in text.outline.around(line) if it.tier]
    if region := next((it for it in text.retrieved if line in it.lines), None):
        is_free = region.looks and not declared and not is_pinned(text.outline, region.lines)
        return (text.describe_documents(region, later), region.end) if is_free else None
    unit = text.unit_for(line)
    if (
        unit is None
        or any(it.pinned for it in declared)
        or (declared and line not in text.restamped)
    ):
        return None
    return text.describe(unit, later), unit.end


def _declared_to_move(outline: Outline) -> set[int]:
    """A pin wins, then the innermost section."""
    moving, pinned = set[int](), set[int]()
    for section in reversed(outline.sections):
        if section.tier:
            lines = range(section.start, section.end)
            (moving.update if section.moves else moving.difference_update)(lines)
            pinned.update(lines if section.pinned else ())
    return moving - pinned


def _units(sketch: Sketch, texts: list[tuple[int, _Text]]) -> Volatility:
    """The sections to move, up to the first change that none holds."""
    found: dict[int, Volatile] = {}
    looks = 0
    for index, text in texts:
        outline, covered_to = text.outline, 0
        later = total_weight(sketch.segments[index + 1 : sketch.head_end])
        lines = sorted(text.changed.difference(outline.nonces, _declared_to_move(outline)))
        for line in lines:
            if line < covered_to:
                continue
            looks += 1
            if looks > MAX_SECTIONS or (taken := _unit_at(text, line, later)) is None:
                beyond = later + outline.weight_of(line, len(outline.lines))
                is_partial = looks > MAX_SECTIONS or len(lines) > MAX_LABELLED_LINES
                return Volatility(_up_to_a_change(found.values(), beyond), False, is_partial)
            unit, covered_to = taken
            found[unit.key] = unit
    return Volatility(list(found.values()), True, False)


def _up_to_a_change(units: Iterable[Volatile], beyond: int) -> list[Volatile]:
    """A move then wins only the fixed text between, and documents and records stay."""
    kept = [unit for unit in units if not (unit.label or unit.has_namesakes)]
    beyond += sum(unit.weight for unit in kept[1:])
    return [unit.blocked(beyond) for unit in kept]


def _without_outline(sketch: Sketch) -> list[bytes]:
    system = enumerate(sketch.system, sketch.tools_end)
    return [segment.digest for index, segment in system if not sketch.outlines.get(index)]


def volatile_sections(old: Sketch, new: Sketch, *, same_conversation: bool) -> Volatility:
    """What to move to keep the text ahead of the history still."""
    if _without_outline(old) != _without_outline(new):
        return Volatility([], False, True)
    with_preamble = same_conversation and _preamble_holds_still(old, new)
    current = _texts(new, old, with_preamble=with_preamble)
    earlier = _texts(old, new, with_preamble=with_preamble)
    now, gone = _units(new, current), _units(old, earlier)
    # No move helps lines that only changed places.
    is_seen = any(text.changed for _, text in (*current, *earlier))
    units = list({unit.key: unit for unit in (*gone.units, *now.units)}.values())
    if not (is_covered := now.is_enough and gone.is_enough):
        units = [unit for unit in units if unit.is_blocked]
    is_sure = not any(unit.suspects for unit in units)
    is_partial = now.is_partial or gone.is_partial
    return Volatility(units, is_seen and is_sure and is_covered, is_partial)
