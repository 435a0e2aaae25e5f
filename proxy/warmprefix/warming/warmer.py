"""Takes in idle prompts, and starts each one's ping when its time has come."""

import asyncio
from collections.abc import Callable, Sized
from math import inf

import structlog

from warmprefix.pipeline import Plan
from warmprefix.pipeline.policy import Policies, Policy
from warmprefix.providers.prices import Prices, Terms
from warmprefix.providers.reply import Reply
from warmprefix.record import DialectName, Record, iso_time
from warmprefix.settings import Settings
from warmprefix.store.state import State
from warmprefix.warming.budget import Budget
from warmprefix.warming.held import Held, Repeater
from warmprefix.warming.pinger import Pinger
from warmprefix.warming.quote import Quote
from warmprefix.warming.shelf import Shelf
from warmprefix.warming.stops import Stops

log = structlog.get_logger()

MAX_OPEN_PINGS = 8
# The clock need not be the real one, so it is looked at and not slept on.
_POLL_S = 0.05
# How old the budget and the stops may be when a request is planned.
_REFRESH_S = 1.0
# Few, since a budget ends just short of one worst case, and that must be seen to be too little.
_BYTES_PER_TOKEN = 2
_NO_ROOM = "there is no room for it in limits.max_idle_bytes"
_NO_PRICE = "its model has no price"


class Warmer:
    def __init__(
        self,
        settings: Settings,
        state: State,
        prices: Prices,
        emit: Callable[[Record], None],
        clock: Callable[[], float],
    ) -> None:
        self._prices, self._clock = prices, clock
        self.shelf = Shelf(settings.limits.max_idle_bytes)
        self.budget = Budget(state, settings.keep_warm, clock)
        self._stops = Stops(state, clock)
        self._pinger = Pinger(self.shelf, self.budget, self._stops, state, emit, clock)
        self._refreshed_at = -inf
        self._is_draining = self._has_read_budget = False
        self._timer: asyncio.Task[None] | None = None
        self._open_pings: set[asyncio.Task[None]] = set()
        # Whether the latest reload, if any, still lets a prompt be pinged.
        self._is_covered: Callable[[Held], bool] = lambda _: True

    @property
    def budget_left(self) -> float | None:
        """As it was a moment ago."""
        return self.budget.last_left if self._has_read_budget else None

    async def start(self) -> None:
        if self.budget.dollars_a_day:
            await self._refresh()
        self._start_timer()

    def swap(self, settings: Settings, prices: Prices, policies: Policies) -> None:
        """What was spent today still counts. Prompts that may no longer be pinged are let go."""
        self._prices, self.budget.dollars_a_day = prices, settings.keep_warm
        upstreams = {upstream.name: upstream for upstream in settings.routes.values()}

        def is_covered(held: Held) -> bool:
            labels = held.quote.labels
            return policies.of(upstreams[labels.upstream], "observe", labels.app).keeps_warm

        self._is_covered = is_covered
        self.shelf.clear(keeps=is_covered)
        self._start_timer()

    def _start_timer(self) -> None:
        if self.budget.dollars_a_day and not (self._timer or self._is_draining):
            self._timer = asyncio.create_task(self._run())

    def drain(self) -> Sized:
        """From now on nothing is held, and no ping is sent. Returns those still under way."""
        self._is_draining = True
        self.shelf.clear()
        return self._open_pings

    async def stop(self) -> None:
        self.drain()
        tasks = [*self._open_pings, *filter(None, [self._timer])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def catch_up(self) -> None:
        """For a clock that jumps: send what is due by now, and wait for the replies."""
        await self._refresh()
        self._start_due()
        while self._open_pings:
            await asyncio.wait(self._open_pings)

    def why_not_held(
        self,
        account: bytes,
        policy: Policy,
        dialect: DialectName,
        size: int,
        model: str,
        deployment: str | None,
    ) -> str | None:
        """For a request of this size that has yet to be sent."""
        if self._is_draining:
            return "the proxy is shutting down"
        if why := self._stops.why_stopped(account):
            return why
        if not self.shelf.has_room(size):
            return _NO_ROOM
        upstream, left = policy.upstream, self.budget_left
        labels = Record(
            id="",
            time=iso_time(self._clock()),
            upstream=upstream.name,
            model=model,
            deployment=deployment,
            dialect=dialect,
            tenant="",
            profile=upstream.profile,
            mode=policy.mode,
        )
        rules = policy.profiles.rules(upstream.profile, model, dialect)
        tokens = size // _BYTES_PER_TOKEN
        worst = Quote(self._prices, labels, rules, upstream.urls[0], Terms(), tokens).worst_usd()
        if worst is None:
            return _NO_PRICE
        if left is None:
            return "the budget cannot be read"
        return "too little is left of today's budget" if left < worst else None

    def hold(self, plan: Plan, repeater: Repeater) -> bool:
        """While its reply is under way. If this is true, `keep` must follow."""
        if not self.shelf.has_room(repeater.size):
            plan.record.notes.append(f"not kept warm: {_NO_ROOM}")
            return False
        self.shelf.count_open(repeater.size)
        return True

    def keep(self, plan: Plan, repeater: Repeater, reply: Reply) -> None:
        """Its reply has ended, and the plan says whether pings are worth sending."""
        self.shelf.count_open(-repeater.size)
        idle = plan.idle
        if idle is None or not idle.odds or not reply.input_tokens or self._is_draining:
            return
        quote = Quote.of(self._prices, plan.call, plan.record, idle.rules, reply)
        usual, worst = quote.usual_usd(), quote.worst_usd()
        if usual is None or worst is None:
            plan.record.notes.append(f"not kept warm: {_NO_PRICE}")
        elif self._is_covered(held := Held(idle, repeater, quote, usual, worst, idle.since)):
            self.shelf.put(held)
        else:
            plan.record.notes.append("not kept warm: a reload has turned its pings off")

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            try:
                self._start_due()
                if abs(self._clock() - self._refreshed_at) >= _REFRESH_S:
                    await self._refresh()
            except Exception:
                log.exception("pings could not be scheduled")

    async def _refresh(self) -> None:
        self._refreshed_at = self._clock()
        self._has_read_budget = await self.budget.left() is not None
        await self._stops.refresh()

    def _start_due(self, ended: asyncio.Task[None] | None = None) -> None:
        if ended is not None:
            self._open_pings.remove(ended)
        now = self._clock()
        while len(self._open_pings) < MAX_OPEN_PINGS and (held := self.shelf.best_due(now)):
            task = asyncio.create_task(self._pinger.ping(held))
            self._open_pings.add(task)
            task.add_done_callback(self._start_due)
