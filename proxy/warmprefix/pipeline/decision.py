"""What was decided for one request, and what it leaves in the store when it is sent."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from warmprefix.cache.anchors import Anchors, Turn
from warmprefix.cache.breakpoints import find_breakpoints, rules_in_force
from warmprefix.cache.chain import INSIDE_TEXT, Chain, Point
from warmprefix.cache.checkpoints import Known, choose_points
from warmprefix.cache.inherited import inherited_match
from warmprefix.cache.keys import CONVERSATION_TTL_S, Count, Kind, Write
from warmprefix.cache.predict import find_matches, predict
from warmprefix.cache.recognise import Recognition
from warmprefix.cache.remember import Footprint
from warmprefix.cache.scale import Scale
from warmprefix.cache.snapshot import Snapshot
from warmprefix.pipeline.call import Call
from warmprefix.pipeline.tenants import Workspace
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.sketch import pack_sketch
from warmprefix.stabilise.draft import Draft

_pack = msgspec.msgpack.encode


class Conversation(NamedTuple):
    name: str
    session: str
    cache_key: str


@dataclass(slots=True, kw_only=True)
class Decision:
    call: Call
    workspace: Workspace
    app: str
    client: Prompt
    draft: Draft
    # None if the original goes.
    body: bytes | None
    chain: Chain
    points: list[Point]
    anchors: Anchors
    recognition: Recognition
    conversation: Conversation
    known: Known
    scale: Scale
    scale_key: bytes
    refused_key: bytes
    counts: list[Count]
    footprint: Footprint = field(init=False)
    turn: bytes = field(init=False, default=b"")

    def __post_init__(self) -> None:
        chain, now = self.chain, self.call.now
        rules = rules_in_force(self.draft.rules, chain.prompt)
        breakpoints = find_breakpoints(chain, rules)
        if breakpoints:
            self.points = sorted({*self.points, *breakpoints})
        matches = find_matches(chain, self.points, self.known, rules)
        if predecessor := self.recognition.predecessor:
            matches += inherited_match(chain, predecessor, self.known, rules, self.scale)
        prediction = predict(chain, matches, breakpoints, rules, self.scale, now)
        self.footprint = Footprint(
            chain,
            self.points,
            breakpoints,
            self.known,
            rules,
            self.scale,
            prediction,
            self.conversation.name,
            now,
        )

    def unedited(self) -> "Decision":
        """The same request, with the client's own body."""
        chain = Chain(self.client, self.workspace.upstream_seed)
        inherited = [chain.find(p.digest, p.element, p.block) for p in self.points]
        return replace(
            self,
            draft=Draft(self.client, self.draft.mode, self.draft.rules),
            body=None,
            chain=chain,
            points=choose_points(chain, filter(None, inherited), thorough=True),
            counts=[],
        )

    def conversation_writes(self) -> list[Write]:
        """The anchors and the snapshot, by which the next request finds this one."""
        chain, footprint, anchors = self.chain, self.footprint, self.anchors
        predecessor = self.recognition.predecessor
        stable_ends = self.draft.stable_ends(chain)
        read = footprint.prediction.read
        kept = {*stable_ends, *footprint.breakpoints, chain.head, read and read.point}
        points = [chain.end, *sorted(p for p in kept if p and p != chain.end and p.element >= 0)]
        edited = bool(chain.prompt.edited_places)
        slot = self._slot()
        turn = Turn(
            tip=anchors.tip,
            slot=slot,
            conversation=self.conversation.name,
            session=self.conversation.session,
            cache_key=self.conversation.cache_key,
            time=self.call.now,
            depth=predecessor.turn.depth + (not self.recognition.is_repeat) if predecessor else 0,
            length=anchors.end - anchors.start,
            edited=edited,
            moved=self.draft.learned,
            points=[(p.digest, p.element, p.block) for p in points if p.block != INSIDE_TEXT],
        )
        self.turn = _pack(turn)
        snapshot = Snapshot(
            tip=anchors.tip,
            time=self.call.now,
            client=pack_sketch(self.client),
            sent=pack_sketch(chain.prompt) if edited else b"",
            stable_weight=min(stable_ends, default=chain.end).weight,
        )
        return [
            Write(self.workspace.keys.of(Kind.SNAPSHOT, slot), _pack(snapshot), CONVERSATION_TTL_S),
            *anchors.writes(self.turn, is_side_call=self.recognition.is_side_call),
        ]

    def _slot(self) -> bytes:
        """A branch keeps its slot. A fork takes a new one, and leaves its sibling's alone."""
        predecessor, twin = self.recognition.predecessor, self.recognition.twin
        if predecessor and predecessor.snapshot:
            if predecessor.is_latest:
                return predecessor.turn.slot
            twin = predecessor.snapshot.tip
        return self.workspace.keys.digest(self.anchors.tip.hex(), twin.hex())
