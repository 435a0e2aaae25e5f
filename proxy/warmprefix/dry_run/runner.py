"""Runs recorded requests through the real pipeline, once for each mode, on the file's clock."""

import heapq
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, get_args

import msgspec
from multidict import CIMultiDict, CIMultiDictProxy
from pydantic import SecretStr

from warmprefix.cache.recognise.application import app_label, printable
from warmprefix.dry_run.upstreams import Upstreams
from warmprefix.gateway.http.headers import credential_of
from warmprefix.logs import Entry
from warmprefix.pipeline import Call, Outcome, Pipeline, Plan
from warmprefix.pipeline.policy import Policies
from warmprefix.providers.prices import Prices
from warmprefix.providers.reply import Reply
from warmprefix.record import Mode, Record
from warmprefix.settings import Settings
from warmprefix.store.memory import MemoryState

# Between requests that have no time: too soon for a cache to expire, too late to race its write.
UNTIMED_GAP_S = 5.0
# For each mode, unless limits.max_state_bytes is set. Holds some thousand conversations.
STATE_BYTES = 16 * 2**20
# Beyond this much of unanswered requests, the next to be answered is answered early.
_MAX_OPEN_BYTES = 16 * 2**20
_OPEN_OVERHEAD_BYTES = 32 * 1024
# Nothing is stored, and a fixed key makes two runs print the same.
_SECRET = SecretStr("warmprefix check")


class Lane(NamedTuple):
    """One run of the file, with a memory of its own."""

    # None is the mode in which each request was really sent.
    mode: Mode | None
    # Recorded cached counts correct later predictions. They exist for one mode only, so lanes
    # that are to be compared go without.
    takes_cached_counts: bool = False
    lengthens_markers: bool = False
    # Its mode gives way to an application's own.
    follows_apps: bool = False


# Gives the reply that a lane's request gets, from the plans of all lanes.
Answer = Callable[[Entry, Lane, Mapping[Lane, Plan]], Reply]


def logged_mode(entry: Entry) -> Mode:
    return next((mode for mode in get_args(Mode) if mode == entry.mode), "observe")


def as_logged(entry: Entry, lane: Lane, plans: Mapping[Lane, Plan]) -> Reply:
    reply = replace(entry.reply or Reply())
    # What the cache did is evidence only for the mode in which the request was really sent.
    if not lane.takes_cached_counts or lane.mode not in (None, logged_mode(entry)):
        reply.cached_tokens = reply.cache_write_tokens = None
        reply.cost_usd = reply.served_by = reply.diagnostics = None
    return reply


class _StatePerLane:
    """Lets one pipeline serve every lane, so that a message is analysed once, not three times."""

    def __init__(self, states: dict[Lane, MemoryState]) -> None:
        self._states = states
        self.lane = next(iter(states))

    problem: str | None = None

    async def get(self, keys: Sequence[bytes], waited_s: float = 0) -> list[bytes | None]:
        return await self._states[self.lane].get(keys)

    def put(self, key: bytes, value: bytes, ttl: float, if_absent: bool = False) -> None:
        self._states[self.lane].put(key, value, ttl, if_absent)

    def add(self, key: bytes, amount: int, ttl: float) -> None:
        self._states[self.lane].add(key, amount, ttl)

    async def flush(self) -> None:
        """Writes are visible at once."""


@dataclass(order=True, slots=True)
class Answered:
    """One request, and what each mode made of it. Ordered by what happens to it next."""

    due: float
    number: int
    ends: float = field(compare=False)
    entry: Entry = field(compare=False)
    plans: dict[Lane, Plan] = field(compare=False)

    def record(self, lane: Lane) -> Record:
        """With the file's own status and output count, which the pipeline may not have had."""
        status, output = self.entry.status, (self.entry.reply or Reply()).output_tokens
        return msgspec.structs.replace(self.plans[lane].record, status=status, output_tokens=output)


class DryRun:
    def __init__(
        self,
        settings: Settings,
        lanes: Sequence[Lane],
        prices: Prices | None = None,
        answer: Answer = as_logged,
    ) -> None:
        self._prices, self._answer = prices, answer
        limits = settings.limits
        is_set = "max_state_bytes" in limits.model_fields_set
        size = limits.max_state_bytes if is_set else STATE_BYTES
        self._lanes = lanes
        self._now = 0.0
        self._state = _StatePerLane({lane: MemoryState(size, lambda: self._now) for lane in lanes})
        settings = settings.everywhere(on_change="log")
        settings = settings.but(secret=settings.secret or _SECRET, keep_warm=0)
        self._pipeline = Pipeline(settings, self._state)
        self._lengthening = Policies(settings.everywhere(lengthen_markers=True))
        self._upstreams = Upstreams(settings)
        self._open: list[Answered] = []
        self._open_bytes = 0
        self._sent = 0
        self._latest_time = 0.0
        self.untimed = 0
        self.out_of_order = 0

    async def answers(self, entries: Iterable[Entry]) -> AsyncIterator[Answered]:
        """Sends the entries in the order given, and yields each once its reply has ended."""
        for entry in entries:
            for request in self.advance(entry):
                yield request
            await self.send(entry)
        for request in self.finish():
            yield request

    def advance(self, entry: Entry) -> Iterator[Answered]:
        """Move the clock on to an entry, and yield the requests that are answered by then."""
        if entry.time is None:
            self.untimed += 1
            now = self._now + UNTIMED_GAP_S
        else:
            self.out_of_order += entry.time < self._latest_time
            self._latest_time = max(self._latest_time, entry.time)
            # A checkpoint takes a time of zero to mean never.
            now = max(self._now, entry.time, 0.001)
        yield from self._answer_until(now)
        self._now = now

    def finish(self) -> Iterator[Answered]:
        return self._answer_until(float("inf"))

    async def send(self, entry: Entry) -> None:
        self._sent += 1
        endpoint = entry.endpoint
        call = Call(
            id=entry.id or f"request-{self._sent}",
            dialect=entry.dialect,
            body=entry.body,
            model=endpoint.model if endpoint else None,
            streams=endpoint.streams if endpoint else None,
            endpoint=endpoint,
            headers=entry.headers,
            upstream=self._upstreams.of(entry),
            tenant=self._tenant(entry),
            mode="off",
            now=self._now,
        )
        plans, app = {}, app_label(entry.headers) or entry.derived_app
        for lane in self._lanes:
            self._state.lane = lane
            mode = lane.mode or logged_mode(entry)
            policies = self._lengthening if lane.lengthens_markers else self._pipeline.policies
            policy = policies.of(call.upstream, mode, app, is_asked=not lane.follows_apps)
            plan = await self._pipeline.prepare(replace(call, mode=policy.mode, policy=policy))
            plans[lane] = plan
            # The proxy that captured a rejected request never sent it.
            if entry.error != "rejected":
                plan.sent()
        ends = self._now + (entry.elapsed_ms or 0) / 1000
        begins = self._now + entry.first_delta_ms / 1000 if entry.first_delta_ms else ends
        heapq.heappush(self._open, Answered(min(begins, ends), self._sent, ends, entry, plans))
        self._open_bytes += len(entry.body) + _OPEN_OVERHEAD_BYTES

    def _tenant(self, entry: Entry) -> str:
        if entry.tenant:
            return printable(entry.tenant)
        credential = credential_of(CIMultiDictProxy(CIMultiDict(entry.headers)))
        return self._pipeline.tenant_of(credential, self._upstreams.of(entry))

    def _answer_until(self, now: float) -> Iterator[Answered]:
        while self._open and (self._open[0].due <= now or self._open_bytes > _MAX_OPEN_BYTES):
            request = heapq.heappop(self._open)
            self._now = max(self._now, min(request.due, now))
            if request.due == request.ends:
                self._end_reply(request)
                yield request
            else:
                self._begin_reply(request)

    def _begin_reply(self, request: Answered) -> None:
        for lane, plan in request.plans.items():
            self._state.lane = lane
            plan.began(self._now)
        heapq.heappush(self._open, replace(request, due=request.ends))

    def _end_reply(self, request: Answered) -> None:
        entry = request.entry
        for lane, plan in request.plans.items():
            self._state.lane = lane
            reply = self._answer(entry, lane, request.plans)
            plan.finish(self._outcome(entry, reply), self._prices)
        self._open_bytes -= len(entry.body) + _OPEN_OVERHEAD_BYTES

    def _outcome(self, entry: Entry, reply: Reply) -> Outcome:
        # A count without its text would be remembered as an empty reply.
        if not (reply.text or reply.finish_reason):
            reply.billed_output_tokens = reply.billed_output_tokens or reply.output_tokens
            reply.output_tokens = None
        times = entry.first_delta_ms, entry.elapsed_ms
        return Outcome(reply, self._now, entry.status or 200, entry.error, *times)
