"""The lines and sections of a text ahead of the history, as digests."""

import re
from array import array
from collections.abc import Sequence

import msgspec
from xxhash import xxh3_64_intdigest

from warmprefix.prompt import masks
from warmprefix.prompt.blocks import Item
from warmprefix.prompt.documents import MAX_PLACES, Documents, find_documents
from warmprefix.prompt.labels import is_plain_title, quoted_lines
from warmprefix.prompt.lines import (
    MAX_SENTENCE_LINES,
    is_label,
    label_of,
    leans_on_neighbours,
    sentence_around,
)
from warmprefix.prompt.nonces import nonce_lines
from warmprefix.prompt.sections import Kind, Span, find_spans
from warmprefix.prompt.segment import bare_lines, hash_lines, text_of, weigh
from warmprefix.prompt.summaries import mentions_summary
from warmprefix.settings.sections import NonceRule, SectionRule, Tier, compile_pattern

# Longer text is still hashed and compared, but not cut into sections.
MAX_OUTLINE_LINES = 5000
MAX_OUTLINE_BYTES = 512 * 1024
# Nor is text whose sections, one within another, have more lines than this in all.
_MAX_NESTED_LINES = 12 * MAX_OUTLINE_LINES
# More lines with a label are a table, in which only a stamp is a section by itself.
MAX_LABELLED_LINES = 500
_LONG_LINE_BYTES = 400

_MEMORY = re.compile(
    rb"(?i)memor(?:y|ies)(?![_ -]metadata)|recall| remember|remembered"
    rb"|(?:user|known)[_ ](?:facts|prefer)|(?:know|known|facts) about th(?:e|is) user"
)
_GENERATED = re.compile(rb"(?i)reminder|context|env|info")


class Section(msgspec.Struct, array_like=True, gc=False):
    kind: Kind
    start: int
    end: int
    # Names the section whatever it holds: its label, and which of that label it is.
    key: int
    # It opens with a label, not with prose.
    is_named: bool = False
    is_memory: bool = False
    # Its label says that a program wrote it.
    is_generated: bool = False
    # A list item, a bare value or the like, which needs the lines around it.
    is_dependent: bool = False
    # A line that says by itself what the time is, or which request this is.
    is_stamp: bool = False
    # A heading or tag of system text that may be stored. No other text is kept.
    title: str = ""
    # From the rule that names it, if any.
    tier: Tier | None = None
    moves: bool = False
    pinned: bool = False
    frozen: bool = False
    has_namesakes: bool = False


class Outline(msgspec.Struct, array_like=True):
    """Four bytes a line in each table."""

    lines: bytes
    weights: bytes
    # Each line without its dates and times, and without its ids as well.
    clockless: bytes
    shapes: bytes
    # Lines that give a time of day.
    timed: list[int]
    # Lines that a nonce rule names.
    nonces: list[int]
    # Smallest first, so the first that holds a line is its innermost.
    sections: list[Section]
    mentions_summary: bool
    # For each long line with a time or id, the weight of the text behind the last of them.
    tails: dict[int, int]
    documents: list[Documents] = []

    def around(self, line: int) -> list[Section]:
        return [section for section in self.sections if section.start <= line < section.end]

    def own_key(self, section: Section) -> int:
        """A key that holds in this text alone, unless a program plainly wrote the section."""
        if section.kind == "tag" or section.is_stamp:
            return section.key
        return section.key ^ xxh3_64_intdigest(self.shapes)

    def weight_of(self, start: int, end: int) -> int:
        return sum(table(self.weights)[start:end])


def table(packed: bytes) -> Sequence[int]:
    return memoryview(packed).cast("I")


def _names(rule: SectionRule, span: Span, first_line: bytes) -> bool:
    if rule.tag and span.kind == "tag":
        return span.label.decode().lower() == rule.tag.strip("</> ").lower()
    if rule.heading and span.kind == "heading":
        level = len(rule.heading) - len(rule.heading.lstrip("#"))
        wanted = rule.heading.lstrip("# ").rstrip(": ").lower()
        title = span.label.decode(errors="replace").rstrip("# ").lower()
        return level in (0, span.level) and wanted in (title, title.partition(":")[0].strip())
    if rule.opening and span.kind == "message":
        return first_line.lstrip().lower().startswith(rule.opening.strip().encode().lower())
    return False


def _line_spans(
    lines: list[bytes], shapes: list[bytes], skipped: set[int], rules: Sequence[SectionRule]
) -> list[tuple[Span, SectionRule | None]]:
    """Lines that a rule names, and those with a label, time or id, as whole sentences."""
    patterns = [(compile_pattern(rule.line), rule) for rule in rules if rule.line]
    spans: list[tuple[Span, SectionRule | None]] = []
    labelled = [n for n, shape in enumerate(shapes) if shape != lines[n] or label_of(shape)]
    if len(labelled) > MAX_LABELLED_LINES:
        labelled = [number for number in labelled if masks.is_stamp(lines[number])]
    labels = {number: label_of(shapes[number]) or shapes[number] for number in labelled}
    for number in range(len(lines)) if patterns else labels:
        line, label = lines[number], labels.get(number, b"")
        if not (label or line.strip()):
            continue
        rule = next((rule for pattern, rule in patterns if pattern.search(line)), None)
        if rule:
            spans.append((Span("line", number, number + 1, label), rule))
        elif label and number not in skipped and not is_label(line):
            start, end = sentence_around(lines, number)
            if end - start <= MAX_SENTENCE_LINES:
                spans.append((Span("line", start, end, label), None))
    return spans


def _message_span(lines: list[bytes], shapes: list[bytes]) -> Span:
    filled = [number for number, line in enumerate(lines) if line.strip()] or [0]
    first = shapes[filled[0]]
    return Span("message", filled[0], filled[-1] + 1, label_of(first) or first)


def _block_spans(
    lines: list[bytes], shapes: list[bytes], rules: Sequence[SectionRule]
) -> list[tuple[Span, SectionRule | None]]:
    spans, fenced = find_spans(lines)
    skipped = fenced | {span.start for span in spans if span.kind in ("heading", "tag")}
    for span in spans:
        if span.kind == "paragraph" and not span.label:
            span.label = shapes[span.start]
    named = [
        (span, next((rule for rule in rules if _names(rule, span, lines[span.start])), None))
        for span in (*spans, _message_span(lines, shapes))
    ]
    return _line_spans(lines, shapes, skipped, rules) + named


def _title(span: Span, rule: SectionRule | None, line: bytes, *, is_quoted: bool) -> str:
    if span.kind not in ("heading", "tag"):
        return ""
    title = span.label.partition(b":")[0].decode(errors="ignore")
    is_comment = is_quoted or (span.kind == "heading" and not line.startswith(b"#"))
    return title[:60] if rule or (is_plain_title(title) and not is_comment) else ""


def _section(
    span: Span, rule: SectionRule | None, lines: list[bytes], key: int, item: Item
) -> Section:
    line = lines[span.start]
    # A paragraph or message with no label is keyed by its first line, which is no name.
    is_named = span.kind in ("heading", "tag") or span.is_labelled
    is_named |= span.kind != "paragraph" and bool(label_of(line))
    # Markup that opens a message names only its own section, unless the message is staged whole.
    is_named |= span.kind == "message" and item.role == "user" and line[:1] in b"#<"
    name = span.label[:100] if is_named else b""
    is_stamp = span.kind == "line" and span.end - span.start == 1 and masks.is_stamp(line)
    return Section(
        span.kind,
        span.start,
        span.end,
        key,
        is_named=is_named,
        is_memory=rule.tier == "memory" if rule else bool(_MEMORY.search(name)),
        is_generated=span.kind == "tag" and bool(_GENERATED.search(name)),
        is_dependent=span.kind == "line" and leans_on_neighbours(lines, span.start, span.end),
        is_stamp=is_stamp,
        tier=rule.tier if rule else None,
        moves=bool(rule and rule.moves),
        pinned=bool(rule and rule.move is False),
        frozen=bool(rule and rule.frozen),
    )


def _labels(spans: list[Span], shapes: list[bytes], item: Item) -> list[tuple[bytes, bool]]:
    """Each span's label with which of that label it is, and whether there are others."""
    names = [
        b"%b %b %b"
        % (
            item.role.encode(),
            span.kind.encode(),
            (
                shapes[span.start].partition(b":")[0] if span.kind == "heading" else span.label
            ).strip(),
        )
        for span in spans
    ]
    totals, seen = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    for name in names:
        totals[name] += 1
    labels = []
    for span, name in zip(spans, names, strict=True):
        seen[name] += 1
        # Once a namesake comes or goes, a line's place among them no longer says which it is.
        total = totals[name] if span.kind in ("line", "paragraph") else 0
        labels.append((b"%b %d %d" % (name, seen[name], total), totals[name] > 1))
    return labels


def _tails(lines: list[bytes], shapes: list[bytes]) -> dict[int, int]:
    return {
        number: weigh(shape[max(shape.rfind(masks.CLOCK), shape.rfind(masks.ID)) + 1 :])
        for number, shape in enumerate(shapes)
        if len(shape) > _LONG_LINE_BYTES and shape != lines[number]
    }


def lines_to_outline(item: Item) -> int:
    """Zero if its text is too long for an outline."""
    texts = [block.data for block in item.blocks if block.kind == "text"]
    if sum(map(len, texts)) > MAX_OUTLINE_BYTES:
        return 0
    lines = sum(text.count(b"\n") + 1 for text in texts)
    return lines if lines <= MAX_OUTLINE_LINES else 0


def build_outline(
    item: Item,
    rules: Sequence[SectionRule],
    nonces: Sequence[NonceRule],
    seed: int,
    *,
    keeps_labels: bool,
) -> Outline | None:
    text = text_of(item)
    if item.is_signed or len(text) > MAX_OUTLINE_BYTES or text.count(b"\n") >= MAX_OUTLINE_LINES:
        return None
    lines = bare_lines(text)
    clockless = [masks.without_clock(line) for line in lines]
    shapes = [masks.without_ids(line) for line in clockless]

    found, documents = [], []
    start = 0
    for block in item.blocks:
        if block.kind != "text":
            continue
        end = start + block.data.count(b"\n") + 1
        its_lines, its_shapes = lines[start:end], shapes[start:end]
        spans = _block_spans(its_lines, its_shapes, rules)
        documents += find_documents(its_lines, its_shapes, [it for it, _ in spans], start, seed)
        for span, rule in spans:
            span.start += start
            span.end += start
            found.append((span, rule))
        start = end
    if sum(span.end - span.start for span, _ in found) > _MAX_NESTED_LINES:
        return None
    labels = _labels([span for span, _ in found], shapes, item)
    sections = [
        _section(span, rule, lines, xxh3_64_intdigest(label, seed), item)
        for (span, rule), (label, _) in zip(found, labels, strict=True)
    ]
    for section, (_, has_namesakes) in zip(sections, labels, strict=True):
        section.has_namesakes = has_namesakes
    has_titles = any(section.kind in ("heading", "tag") for section in sections)
    if has_titles and keeps_labels and item.role == "system":
        quoted = quoted_lines(lines)
        for section, (span, rule) in zip(sections, found, strict=True):
            section.title = _title(span, rule, lines[span.start], is_quoted=span.start in quoted)
    sections.sort(key=lambda section: section.end - section.start)

    return Outline(
        lines=hash_lines(lines, seed),
        weights=array("I", [weigh(line) + 2 if line.strip() else 0 for line in lines]).tobytes(),
        clockless=hash_lines(clockless, seed),
        shapes=hash_lines(shapes, seed),
        timed=[n for n, x in enumerate(lines) if x != clockless[n] and masks.has_time_of_day(x)],
        nonces=nonce_lines(text, nonces) if item.role == "system" else [],
        sections=sections,
        mentions_summary=mentions_summary(text),
        tails=_tails(lines, shapes),
        documents=documents[:MAX_PLACES],
    )
