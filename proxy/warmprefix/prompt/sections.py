"""Finds the labelled parts of a text: headings, tags, fences, paragraphs and single lines."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["message", "heading", "tag", "fence", "paragraph", "line"]

MAX_SENTENCE_LINES = 6

_HEADING = re.compile(rb" {0,3}(#{1,6})[ \t]+(\S.{0,200})")
_OPENING_TAG = re.compile(rb"\s{0,40}<([A-Za-z][\w.:-]{0,60})(?:\s[^<>]{0,300})?(?<!/)>")
_CLOSING_TAG = re.compile(rb"</([A-Za-z][\w.:-]{0,60})>\s{0,8}\Z")
_LABEL = re.compile(
    rb"\s{0,40}(?:[-*] )?([^\s:][^:.!?]{0,60}(?:\.\w[^:.!? ]{0,60}){0,3}):\**(?:\s|\Z)"
)
_BRACKETED = re.compile(rb"\[([^\]]{1,60})\]\s*\Z|={2,10} ?([^=]{1,60}?) ?={2,10}\s*\Z")
_BULLET = re.compile(rb"\s|[-*+] |\d{1,3}[.)] ")
_BARE_VALUE = re.compile(rb"\$?\d|[A-Z][a-z]{2,5}day\b")
_FENCES = (b"```", b"~~~")


@dataclass(slots=True)
class Span:
    """Lines `start` up to `end`, without blank lines at the end."""

    kind: Kind
    start: int
    end: int
    label: bytes
    level: int = 0


def label_of(line: bytes) -> bytes:
    """The "Key" of a "Key: value", "[Key]" or "== Key ==" line, else nothing."""
    match = _LABEL.match(line) or _BRACKETED.match(line)
    return match[match.lastindex or 0] if match else b""


def is_nested(line: bytes) -> bool:
    """An indented line or a list item, which may mean little away from its list."""
    return _BULLET.match(line) is not None


def _is_markup(line: bytes) -> bool:
    return line.lstrip()[:1] in (b"", b"#", b"<", b"`", b"~")


def _runs_on(line: bytes, following: bytes) -> bool:
    """Whether a sentence goes on from one line into the next."""
    line = line.rstrip()
    if _is_markup(line) or _is_markup(following) or line.endswith((b".", b"!", b"?", b":")):
        return False
    first = following.lstrip()
    if is_nested(first) or label_of(following):
        return False
    if label_of(line) or is_nested(line):
        return len(line) >= 50 and first[:1].islower()
    return line[-1:].islower() or line.endswith(b",") or first[:1].islower()


def sentence_around(lines: list[bytes], number: int) -> tuple[int, int]:
    """The lines that a line's sentence is wrapped over. The search stops just past the limit."""
    start, end = number, number + 1
    while start and end - start <= MAX_SENTENCE_LINES and _runs_on(lines[start - 1], lines[start]):
        start -= 1
    while (
        end < len(lines)
        and end - start <= MAX_SENTENCE_LINES
        and _runs_on(lines[end - 1], lines[end])
    ):
        end += 1
    return start, end


def _trimmed(span: Span, end: int, lines: list[bytes]) -> Span:
    while end > span.start + 1 and not lines[end - 1].strip():
        end -= 1
    span.end = end
    return span


def _fences_and_tags(lines: list[bytes]) -> tuple[list[Span], set[int]]:
    """Closed fences and tags, and the lines inside fences, where markup is only quoted."""
    spans: list[Span] = []
    fenced: set[int] = set()
    open_tags: dict[bytes, list[int]] = {}
    fence: int | None = None
    for number, line in enumerate(lines):
        stripped = line.lstrip()
        if stripped.startswith(_FENCES) and stripped.count(stripped[:3]) == 1:
            if fence is None:
                fence = number
            else:
                spans.append(Span("fence", fence, number + 1, lines[fence].strip()))
                fenced.update(range(fence, number + 1))
                fence = None
        elif fence is None and b"<" in line:
            if opening := _OPENING_TAG.match(line):
                open_tags.setdefault(opening[1], []).append(number)
            closing = _CLOSING_TAG.search(line[-80:])
            if closing and (starts := open_tags.get(closing[1])):
                spans.append(Span("tag", starts.pop(), number + 1, closing[1]))
    # Some prompts close a tag by repeating it.
    for name, starts in open_tags.items():
        if len(starts) == 2 and all(lines[n].strip() == b"<%b>" % name for n in starts):
            spans.append(Span("tag", starts[0], starts[1] + 1, name))
    return spans, fenced


def _headings(lines: list[bytes], tags: list[Span], fenced: set[int]) -> list[Span]:
    """A heading runs to the next of its rank, but neither out of a tag nor halfway into one."""
    starts = {tag.start: tag for tag in tags if tag.end - tag.start > 1}
    spans = []
    scopes: list[tuple[int, list[Span]]] = [(len(lines), [])]
    for number, line in enumerate([*lines, b""]):
        while scopes and number >= scopes[-1][0]:
            spans += [_trimmed(span, number, lines) for span in scopes.pop()[1]]
        if number in starts:
            scopes.append((starts[number].end - 1, []))
        elif b"#" in line[:4] and number not in fenced and (match := _HEADING.match(line)):
            unclosed = scopes[-1][1]
            while unclosed and unclosed[-1].level >= len(match[1]):
                spans.append(_trimmed(unclosed.pop(), number, lines))
            unclosed.append(Span("heading", number, number + 1, match[2].strip(), len(match[1])))
    return spans


def _paragraphs(lines: list[bytes], markup: list[Span], fenced: set[int]) -> list[Span]:
    breaks = {span.start for span in markup if span.kind != "fence"}
    breaks |= {span.end - 1 for span in markup if span.kind == "tag"}
    spans = []
    start = 0
    for number, line in enumerate([*lines, b""]):
        if number not in fenced and (number in breaks or not line.strip()):
            if number - start > 1:
                spans.append(Span("paragraph", start, number, label_of(lines[start])))
            start = number + 1
    return spans


def find_spans(lines: list[bytes]) -> tuple[list[Span], set[int]]:
    """Every span of several lines that a text's markup gives, and its fenced lines."""
    spans, fenced = _fences_and_tags(lines)
    headings = _headings(lines, [span for span in spans if span.kind == "tag"], fenced)
    # A bare value under a heading needs that heading, even if other text follows them.
    values = [
        Span("paragraph", span.start, span.start + 2, span.label)
        for span in headings
        if span.end - span.start > 2
        and _BARE_VALUE.match(lines[span.start + 1])
        and not lines[span.start + 2].strip()
    ]
    spans += headings
    return spans + values + _paragraphs(lines, spans, fenced), fenced
