"""Chooses which captured requests to send, each with what `reorder` makes of it."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from warmprefix.dialects import DIALECTS
from warmprefix.dialects.decoding import loads
from warmprefix.dry_run.runner import Answered, DryRun, Lane
from warmprefix.logs import Entry, Problem, RequestFiles, in_time_order
from warmprefix.probes.rows import Output
from warmprefix.probes.runner import Json
from warmprefix.probes.target import Target
from warmprefix.prompt import splice

_LANE = Lane("reorder")
# These edits leave what the model reads as it was, telemetry apart.
_UNSEEN_EDITS = {"stream_usage", "cache_key", "cache_markers", "split_system", "nonce"}
_MAX_LISTED_PROBLEMS = 5


@dataclass
class Sample:
    number: int
    entry: Entry
    reordered: bytes
    # Empty if reorder changed nothing that the model reads.
    edits: list[str]
    conversation: str


class Sampler:
    """Runs the whole file through the pipeline, so that it learns what `serve` would learn."""

    def __init__(self, target: Target, output: Output, size: int) -> None:
        self._target, self._output, self._size = target, output, size
        # Seeded, so that two runs send the same requests.
        self._random = random.Random(0)
        self._kept: dict[bool, list[Sample]] = {True: [], False: []}
        # By whether reorder changed them.
        self.seen: Counter[bool] = Counter()

    async def choose(self, files: RequestFiles, *, skip_unchanged: bool) -> list[Sample]:
        """An even draw from the changed requests, then from the others if there is room."""
        dry_run = DryRun(self._target.settings, [_LANE])
        async for request in dry_run.answers(in_time_order(self._usable(files))):
            self._offer(request)
            # Lets Ctrl-C in.
            await asyncio.sleep(0)
        chosen = self._kept[True] + ([] if skip_unchanged else self._kept[False])
        return sorted(chosen[: self._size], key=lambda sample: sample.number)

    def _offer(self, request: Answered) -> None:
        plan, entry = request.plans[_LANE], request.entry
        edits = [edit for edit in plan.record.edits if edit not in _UNSEEN_EDITS]
        conversation = plan.record.conversation or str(request.number)
        sample = Sample(request.number, entry, plan.body or entry.body, edits, conversation)
        kept = self._kept[bool(edits)]
        self.seen[bool(edits)] += 1
        if len(kept) < self._size:
            kept.append(sample)
        elif (place := self._random.randrange(self.seen[bool(edits)])) < self._size:
            kept[place] = sample

    def _usable(self, files: RequestFiles) -> Iterator[Entry]:
        skipped = 0
        for item in files:
            reason = item.reason if isinstance(item, Problem) else None
            if isinstance(item, Entry) and not (
                reason := _obstacle(item, body := loads(item.body))
            ):
                yield self._for_our_model(item, body)
            elif reason and (skipped := skipped + 1) <= _MAX_LISTED_PROBLEMS:
                self._output.note(f"{item.origin} is skipped: {reason}")
        if skipped > _MAX_LISTED_PROBLEMS:
            self._output.note(f"{skipped - _MAX_LISTED_PROBLEMS:,} more were skipped")

    def _for_our_model(self, entry: Entry, body: Json) -> Entry:
        if body.get("model") != (model := self._target.model):
            self._output.note(f"requests captured for another model are sent to {model}")
            entry.body = splice.set_members(entry.body, {"model": json.dumps(model).encode()})
        return entry


def _obstacle(entry: Entry, body: object) -> str | None:
    if DIALECTS[entry.dialect].path is None:
        return f"a probe cannot send the dialect {entry.dialect}"
    if not isinstance(body, dict):
        return "it is not a JSON object"
    if body.get("conversation"):
        return "sending it would add to a conversation that the provider stores"
    return "a background request has no answer to compare" if body.get("background") else None
