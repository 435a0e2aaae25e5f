"""Finds the earlier request that this one follows. Ambiguous means new."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile

import msgspec
from msgspec.structs import replace

from warmprefix.cache.compare import common_length, common_segments, system_likeness
from warmprefix.cache.keys import Kind
from warmprefix.cache.recognise.anchors import Anchors, Probe
from warmprefix.cache.recognise.echo import echo_at
from warmprefix.cache.recognise.questions import as_kept
from warmprefix.cache.recognise.result_runs import reordered_run
from warmprefix.cache.recognise.snapshot import Snapshot, unpack_snapshot
from warmprefix.cache.recognise.transcript import has_grown
from warmprefix.cache.recognise.turn import Turn, unpack_turn
from warmprefix.prompt.model import PREAMBLE_ROLES, Prompt
from warmprefix.prompt.segment import Segment, text_of, total_weight
from warmprefix.prompt.sketch import Sketch, sketch_of, unpack_sketch
from warmprefix.prompt.summaries import mentions_summary, summarises_a_conversation

# Each one costs a snapshot in the second read.
_MAX_CANDIDATES = 4
# Below this likeness, two system texts were written for different jobs.
_UNLIKE = 0.3
# A summary stands among the first messages of the history.
_SUMMARY_PLACES = 8
# A summary, its acknowledgement and the last question.
_SHORT_WINDOW = 3
# These anchors are shared by unrelated requests too, so the snapshot must bear them out.
_NEED_PROOF = (
    Kind.MESSAGE_ANCHOR,
    Kind.QUESTION_ANCHOR,
    Kind.TRANSCRIPT_ANCHOR,
    Kind.CLIENT_ANCHOR,
)


@dataclass
class Predecessor:
    turn: Turn
    kind: Kind
    # Where its history ends in the new prompt.
    position: int
    snapshot: Snapshot | None = None

    @property
    def is_exact(self) -> bool:
        """The new prompt starts with all of it, spelled the same."""
        return self.kind is Kind.EXACT_ANCHOR

    @property
    def is_latest(self) -> bool:
        """No other request has continued it yet."""
        return self.snapshot is None or self.snapshot.tip == self.turn.tip

    @cached_property
    def _stored(self) -> Sketch | None:
        return None if self.snapshot is None else unpack_sketch(self.snapshot.client)

    @cached_property
    def client(self) -> Sketch | None:
        """What the client sent. Of a continued request, only its successor's opening is left."""
        if (sketch := self._stored) is None:
            return None
        segments = sketch.segments[: sketch.head_end + self.turn.length]
        outlines = {i: o for i, o in sketch.outlines.items() if i < len(segments)}
        return replace(sketch, segments=segments, outlines=outlines)

    @cached_property
    def sent(self) -> Sketch | None:
        snapshot = self.snapshot
        return unpack_sketch(snapshot.sent) if snapshot and snapshot.sent else self._stored

    def as_it_came(self) -> "Predecessor":
        """Had it not been edited."""
        unedited = Predecessor(self.turn.as_it_came(), self.kind, self.position, self.snapshot)
        unedited.sent = self._stored
        return unedited

    def kept_until(self, prompt: Prompt) -> int:
        """The element up to which the prompt's messages are this request's, in their old places.

        Equal content proves nothing, since ids and results repeat, and so does a window's shape.
        """
        if self.is_exact and self.is_latest:
            return self.position
        start = prompt.preamble_end
        segments = self.client.history if self.client else []
        old = list(dropwhile(lambda segment: segment.role in PREAMBLE_ROLES, segments))
        new = [element.segment for element in prompt.elements[start : self.position]]
        if len(old) != len(new):
            return start
        if common_segments(old, new) == len(new):
            return start + len(new)
        spelled, reordered = {segment.digest for segment in old}, range(0)
        for place, (was, now) in enumerate(zip(old, new, strict=True)):
            if was.digest == now.digest or place in reordered:
                continue
            # A later message that looks the same may have slid into this place.
            may_have_slid = now.digest in spelled or not self.is_latest
            if not may_have_slid and was.is_spelling_of(now):
                continue
            # This reads the whole run, and so it must settle the whole run.
            if not (reordered := reordered_run(old, new, place)):
                return start + place
        return start + len(new)

    def drop_sketches(self) -> None:
        """Once the comparison is over. They are tens of kilobytes, and a stream may run long."""
        self.client = self.sent = self._stored = None
        if self.snapshot is not None:
            self.snapshot.client = self.snapshot.sent = b""


class Recognition(msgspec.Struct, frozen=True, gc=False):
    predecessor: Predecessor | None = None
    is_repeat: bool = False
    # It borrows a conversation's history for another job, such as writing its title.
    is_side_call: bool = False
    # Sets a new conversation apart from an earlier one with the same opening.
    twin: bytes = b""


def candidates(
    anchors: Anchors, probes: Iterable[Probe], values: Mapping[bytes, bytes]
) -> list[Predecessor]:
    """The anchors that were found, down to the first that needs no more proof."""
    found: dict[tuple[bytes, int], Predecessor] = {}
    for probe in probes:
        if (value := values.get(probe.key)) is None:
            continue
        turn = unpack_turn(value)
        if probe.kind is Kind.THREAD_ANCHOR:
            if (placed := anchors.place(turn)) is None:
                continue
            probe = placed
        candidate = Predecessor(turn, probe.kind, probe.position)
        if probe.kind not in _NEED_PROOF:
            return [*list(found.values())[: _MAX_CANDIDATES - 1], candidate]
        # A whole message in common is better evidence than a line of one.
        if (turn.tip, probe.position) not in found or probe.kind is Kind.MESSAGE_ANCHOR:
            found[turn.tip, probe.position] = candidate
    return list(found.values())[:_MAX_CANDIDATES]


def _is_opening(history: Sequence[Segment]) -> bool:
    """No reply follows a user message."""
    roles = [segment.role for segment in history]
    return "user" in roles and "assistant" not in roles[roles.index("user") :]


def _history_follows(old: Sequence[Segment], new: Sequence[Segment]) -> bool:
    """Whether `new` is `old` after an edit or a slide, given that they share an anchor."""
    before = [segment.core for segment in old if segment.core]
    after = [segment.core for segment in new if segment.core]
    run = common_length(before[::-1], after[::-1])
    if run >= 3 or (run == 2 and len(after) <= 4):
        return True
    if _is_opening(old) or _is_opening(new):
        # All that is shared is one question, which proves something only if it opens both.
        return _is_opening(old) and _is_opening(new)
    if min(len(old), len(new)) >= 3 and all(map(Segment.is_like, old[::-1], new[::-1])):
        return True
    shared = (Counter(before) & Counter(after)).total()
    return 2 * shared > len(before)


def _is_summary(prompt: Prompt, index: int) -> bool:
    item, following = prompt.item(index), prompt.elements[index + 1 : index + 2]
    if item.role == "user" and item.content is None:
        # The Responses API's own compaction item.
        return True
    # A new question may speak of a summary too, but nothing follows it.
    is_staged = bool(following) and item.role == "user"
    return (mentions_summary if is_staged else summarises_a_conversation)(text_of(item))


def _is_summary_of(old: Sketch, new: Sketch, prompt: Prompt) -> bool:
    if len(new.history) >= len(old.history) or _is_opening(old.history):
        return False
    known = {segment.core for segment in old.segments}
    # The main instructions may speak of summaries, and differ by no more than a clock.
    start = new.tools_end + bool(new.system and old.system)
    places = range(start, min(len(new.segments), new.head_end + _SUMMARY_PLACES))
    before, after = (sketch.outlines.get(sketch.tools_end) for sketch in (old, new))
    if new.system and before and after and after.mentions_summary > before.mentions_summary:
        return True
    return any(new.segments[i].core not in known and _is_summary(prompt, i) for i in places)


def _is_other_job(old: Sketch, new: Sketch) -> bool:
    if system_likeness(old, new) >= _UNLIKE or {t.name for t in old.tools} & {
        t.name for t in new.tools
    }:
        return False
    small, large = sorted(total_weight(x.segments[: x.head_end]) for x in (old, new))
    # A system message that comes or goes, such as a memory, is a change in the same job.
    return bool(old.tools) != bool(new.tools) or 0 < 2 * small < large


def _is_retold(last: Segment, new: Sketch) -> bool:
    """Whether a request's last message may be in the next, where results may be cut short."""
    return last.role != "user" or any(map(last.is_like, new.history))


def _follows(
    candidate: Predecessor, prompt: Prompt, anchors: Anchors, new: Sketch, reply: bytes | None
) -> bool:
    old = candidate.client
    if old is None:
        return False
    if candidate.kind is Kind.CLIENT_ANCHOR:
        return prompt.continues_upstream or _is_summary_of(old, new, prompt)
    if candidate.kind is Kind.TRANSCRIPT_ANCHOR:
        return _is_opening(old.history) and has_grown(old, new, prompt)
    history = new.segments[new.head_end : candidate.position]
    # Behind a longer history, it is a question that has been asked again.
    kept = len(history) <= len(old.history) and as_kept(old.history, prompt, candidate.position - 1)
    if not kept and candidate.kind is Kind.QUESTION_ANCHOR:
        return False
    # A branch: the old last question is gone, and what is shared may be a program's examples.
    if not kept and len(history) < len(old.history) and not _is_retold(old.history[-1], new):
        return False
    if _history_follows(old.history, history) or (kept and _history_follows(kept, history)):
        return True
    if anchors.has_client_id and [s.core for s in history] == [s.core for s in old.history[-1:]]:
        return True
    # A window too short to overlap by two messages still holds the reply that we saw.
    # Behind a longer history that agrees in nothing, it is a reply as common as "Yes".
    return (
        len(history) <= _SHORT_WINDOW
        and bool(reply)
        and reply == echo_at(prompt, candidate.position)
    )


def confirm(
    prompt: Prompt,
    anchors: Anchors,
    found: Sequence[Predecessor],
    snapshots: Sequence[bytes | None],
    replies: Sequence[bytes | None],
) -> Recognition:
    """`snapshots` and `replies` hold each candidate's snapshot and its reply's digest."""
    is_side_call = False
    for anchored, packed, reply in zip(found, snapshots, replies, strict=True):
        snapshot = unpack_snapshot(packed) if packed else None
        candidate = Predecessor(anchored.turn, anchored.kind, anchored.position, snapshot)
        if candidate.is_exact and candidate.position == anchors.end:
            if candidate.snapshot and not candidate.is_latest and not anchors.replies:
                return Recognition(twin=candidate.snapshot.tip)
            return Recognition(candidate, is_repeat=True)
        if candidate.kind not in _NEED_PROOF:
            return Recognition(candidate)
        new = sketch_of(prompt)
        if _follows(candidate, prompt, anchors, new, reply):
            if not (candidate.client and _is_other_job(candidate.client, new)):
                return Recognition(candidate)
            is_side_call = True
    return Recognition(is_side_call=is_side_call)
