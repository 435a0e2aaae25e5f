"""Measures each application's prompts apart from when, how fast and with whose key they went."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field, replace

from warmprefix.cache.diagnose.finding import TOOL_CAUSES
from warmprefix.dry_run.gate.baseline import Application, Clock, Part
from warmprefix.dry_run.gate.matching import TraitCounts, questions_of
from warmprefix.dry_run.runner import DryRun, Lane
from warmprefix.logs import Entry, Origin
from warmprefix.measures import changes_of, stakes
from warmprefix.pipeline.stages import Stages
from warmprefix.prompt.masks import without_clock
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.segment import text_of
from warmprefix.providers.reply import Reply
from warmprefix.record import Cause, Change, Record
from warmprefix.settings import Settings

_LANE = Lane("observe")
# Each request is answered before the next, and no cache expires within 100,000 of them.
_GAP_S = 0.002
_NUMBER = re.compile(rb"\d+")


@dataclass(slots=True)
class Place:
    """The changes with one cause in one part of an application's prompts."""

    # The foremost of them.
    change: Change
    origin: Origin
    ahead: float | None
    changes: int = 0
    tokens: int = 0


@dataclass(slots=True)
class Measured:
    """One application."""

    origin: Origin
    requests: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    clock_tokens: int = 0
    clock_numbers: int = 0
    places: dict[tuple[Cause, Part], Place] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)
    counts: TraitCounts = field(default_factory=TraitCounts)

    def add(self, origin: Origin, stages: Stages, record: Record, earlier_tokens: int) -> None:
        prompt, prediction = stages.request.prompt, stages.predicted.prediction
        total = prediction.total_tokens
        cached = min(prediction.cached_tokens, total)
        self.requests += 1
        self.prompt_tokens += total
        self.cached_tokens += cached
        self.models.add(f"{record.model or 'no model'} on {record.profile}")
        self.counts.add(prompt)
        if any(change.cause == "clock" for change in changes_of(record)):
            self.clock_tokens += max(0, min(total, earlier_tokens) - cached)
            self.clock_numbers = max(self.clock_numbers, _clock_numbers(prompt))
        for change, tokens in stakes(record):
            part, ahead = _locate(change, prompt)
            place = self.places.setdefault((change.cause, part), Place(change, origin, ahead))
            if (ahead or 0) < (place.ahead or 0):
                place.change, place.origin, place.ahead = change, origin, ahead
            place.changes += 1
            place.tokens += tokens

    def kept(self) -> Application:
        causes: dict[Cause, dict[Part, float | None]] = {}
        for (cause, part), place in self.places.items():
            causes.setdefault(cause, {})[part] = place.ahead
        total = self.prompt_tokens or 1
        clock = Clock(round(self.clock_tokens / total, 3), self.clock_numbers)
        return Application(
            requests=self.requests,
            reuse=round(self.cached_tokens / total, 3),
            causes=causes,
            models=sorted(self.models),
            traits=self.counts.traits(),
            clock=clock if "clock" in causes else None,
        )


def _clock_numbers(prompt: Prompt) -> int:
    text = b"\n".join(text_of(prompt.item(at)) for at in range(prompt.tools_end, prompt.head_end))
    return len(_NUMBER.findall(text)) - len(_NUMBER.findall(without_clock(text)))


def _locate(change: Change, prompt: Prompt) -> tuple[Part, float | None]:
    name, weights = change.where.partition("[")[0], prompt.columns.weights
    if change.cause in TOOL_CAUSES:
        return "tools", None
    for at in range(prompt.tools_end, prompt.head_end):
        if prompt.where(at) == change.where:
            outline = prompt.outline(at)
            within = outline.weight_of(0, change.line - 1) if outline and change.line else 0
            share = (sum(weights[:at]) + within) / (sum(weights[: prompt.head_end]) or 1)
            return "system", round(min(share, 1), 2)
    parts: dict[str, Part] = {
        prompt.where(prompt.tools_end, "system").partition("[")[0]: "system",
        prompt.grammar.history_field: "history",
    }
    return parts.get(name, "settings"), None


async def measure(settings: Settings, entries: Sequence[Entry]) -> dict[str, Measured]:
    """Takes the conversations one by one, in an order that only their questions decide."""
    settings = settings.but(secret=None)
    conversations: defaultdict[str, list[Entry]] = defaultdict(list)
    ranks: dict[str, tuple[list[bytes], bytes]] = {}
    async for entry, stages, _ in _replay(settings, entries):
        conversations[name := stages.recognised.conversation].append(entry)
        if name not in ranks:
            ranks[name] = questions_of(stages.request.prompt), entry.body
    ordered = (it for name in sorted(ranks, key=ranks.__getitem__) for it in conversations[name])
    applications: dict[str, Measured] = {}
    sizes: dict[str | None, int] = {}
    async for entry, stages, record in _replay(settings, ordered):
        measured = applications.setdefault(record.app or stages.app, Measured(entry.origin))
        measured.add(entry.origin, stages, record, sizes.get(record.predecessor, 0))
        sizes[record.id] = stages.predicted.prediction.total_tokens
    return dict(sorted(applications.items()))


async def _replay(
    settings: Settings, entries: Iterable[Entry]
) -> AsyncIterator[tuple[Entry, Stages, Record]]:
    steady = (_steadied(entry, number * _GAP_S) for number, entry in enumerate(entries, 1))
    async for request in DryRun(settings, [_LANE]).answers(steady):
        if stages := request.plans[_LANE].stages:
            yield request.entry, stages, request.record(_LANE)


def _steadied(entry: Entry, time: float) -> Entry:
    """Without its counts too, since a mock's are made up."""
    said = entry.reply or Reply()
    reply = Reply(text=said.text, finish_reason=said.finish_reason, tool_calls=said.tool_calls)
    return replace(
        entry, id=None, time=time, tenant="gate", reply=reply, first_delta_ms=None, elapsed_ms=None
    )
