"""Compares a new conversation's head with those of its application's recent ones."""

import msgspec
from xxhash import xxh3_64_digest

from warmprefix.cache.compare import system_likeness
from warmprefix.cache.diagnose.finding import Finding
from warmprefix.cache.diagnose.first_difference import head_finding
from warmprefix.cache.diagnose.retrieval import retrieved_lines
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.segment import total_weight
from warmprefix.prompt.sketch import Sketch
from warmprefix.providers.rules import CacheRules

_RECENT_HEADS = 6
# After this many openings in a row with one spelling, it is the client's choice and no accident.
_SETTLED_STREAK = 8
# Less alike than this, two system texts are different prompts.
_ALIKE = 0.5
# Less than about 50 tokens behind a changing line are not worth a report.
_MIN_LOST_WEIGHT = 240
_LONG_WEIGHT = 4800
_SELF_EVIDENT = ("clock", "volatile_id")
_ORDERS = ("tool_order", "tool_schema_order", "section_order")


class RecentSystemPrompts(msgspec.Struct, array_like=True):
    # Of the latest new conversation: its request, its time and its packed sketches.
    request: str
    time: float
    client: bytes
    sent: bytes
    # Digests of the latest different heads, the newest first, and how often that came in a row.
    recent: list[bytes]
    streak: int = 1
    was_ever_steady: bool = False
    # What differed between the last two heads.
    drift: str = ""
    # The digest of the latest one's whole prompt, if its messages were long.
    whole: bytes = b""

    def is_settled_on(self, digest: bytes) -> bool:
        return self.recent[0] == digest and self.streak >= _SETTLED_STREAK

    def after(
        self, request: str, time: float, digest: bytes, whole: bytes, drift: str
    ) -> "RecentSystemPrompts":
        same = self.recent[0] == digest
        recent = [digest, *(each for each in self.recent if each != digest)][:_RECENT_HEADS]
        streak = self.streak + 1 if same else 1
        steady = self.was_ever_steady or streak > 2
        return RecentSystemPrompts(
            request, time, self.client, self.sent, recent, streak, steady, drift, whole
        )


unpack_recent_system_prompts = msgspec.msgpack.Decoder(RecentSystemPrompts).decode


def head_digest(prompt: Prompt) -> bytes:
    return xxh3_64_digest(b"".join([e.spelled for e in prompt.elements[: prompt.head_end]]))


def long_prompt_digest(prompt: Prompt) -> bytes:
    """Strangers say "Hi" alike, but the same long text is one job."""
    is_long = sum(prompt.columns.weights[prompt.head_end :]) >= _LONG_WEIGHT
    return xxh3_64_digest(prompt.columns.digests) if is_long else b""


def _weight_behind(sketch: Sketch, finding: Finding) -> int:
    """The head's weight behind the difference."""
    assert isinstance(finding.at, int)
    outline = sketch.outlines.get(finding.at) if finding.at < sketch.head_end else None
    if outline is None or finding.line is None:
        return total_weight(sketch.segments[finding.at : sketch.head_end])
    later = total_weight(sketch.segments[finding.at + 1 : sketch.head_end])
    if finding.cause in _SELF_EVIDENT:
        later += outline.tails.get(finding.line, 0)
    return later + outline.weight_of(finding.line + 1, len(outline.lines))


def drift_of(
    earlier: RecentSystemPrompts, old: Sketch, new: Sketch, prompt: Prompt, digest: bytes
) -> Finding | None:
    """How this head differs from the last, unless it is one of a few that take turns."""
    finding = head_finding(old, new, prompt)
    if finding is None or system_likeness(old, new) < _ALIKE:
        return None
    return finding if finding.cause in _ORDERS or digest not in earlier.recent else None


def differs_every_time(earlier: RecentSystemPrompts, finding: Finding) -> bool:
    return earlier.drift == finding.cause or (
        finding.cause in _SELF_EVIDENT and not earlier.was_ever_steady
    )


def _weight_from_marker(prompt: Prompt, finding: Finding) -> int:
    """What is written for nothing ahead of a change: all from the client's last marker on."""
    assert isinstance(finding.at, int)
    marked = [index for index, element in enumerate(prompt.elements) if element.markers]
    outline = (
        prompt.outline(finding.at) if prompt.tools_end <= finding.at < prompt.head_end else None
    )
    if not (outline and finding.line and marked and marked[-1] >= finding.at):
        return 0
    element = prompt.elements[finding.at]
    if any(block < len(element.block_ends) - 1 for block, _ in element.markers):
        return 0
    start = max((index + 1 for index in marked if index < finding.at), default=0)
    return sum(prompt.columns.weights[start : finding.at]) + outline.weight_of(0, finding.line)


def weight_lost(
    old: Sketch, new: Sketch, finding: Finding, prompt: Prompt, rules: CacheRules
) -> int:
    """The head's weight that the difference forfeits, unless little of that is in both heads."""
    lost = _weight_behind(new, finding)
    outline = new.outlines.get(finding.at) if isinstance(finding.at, int) else None
    if outline and finding.cause == "retrieved_context":
        # Documents that happen to come back are no fixed text.
        lines = retrieved_lines(outline, [*filter(None, old.outlines.values())])
        kept = outline.weight_of((finding.line or 0) + 1, max(lines, default=-1) + 1)
        if lost - kept < _MIN_LOST_WEIGHT and rules.matching != "breakpoint":
            return 0
    if rules.matching == "breakpoint":
        lost += _weight_from_marker(prompt, finding)
    unshared = (1 - system_likeness(old, new)) * total_weight(new.system)
    return lost if lost - unshared >= _MIN_LOST_WEIGHT else 0
