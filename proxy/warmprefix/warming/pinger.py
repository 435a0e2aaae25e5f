"""One ping: the last checks, its share of the budget, and what follows from its reply."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import structlog

from warmprefix.dialects import DIALECTS
from warmprefix.providers.reply import Reply
from warmprefix.record import Record
from warmprefix.store.state import State
from warmprefix.warming.budget import Budget, Reservation
from warmprefix.warming.held import Held, Result
from warmprefix.warming.shelf import Shelf
from warmprefix.warming.stops import Stops, why_to_stop

log = structlog.get_logger()


@dataclass(repr=False)
class Pinger:
    shelf: Shelf
    budget: Budget
    stops: Stops
    state: State
    emit: Callable[[Record], None]
    clock: Callable[[], float]
    # Pings ask for money in the order in which they were started, which is that of their odds.
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _unsettled: set[asyncio.Future[None]] = field(default_factory=set)

    async def ping(self, held: Held) -> None:
        """Afterwards the prompt waits for its next ping, or has been dropped."""
        renewed = None
        try:
            renewed = await self._ping(held)
        except Exception:
            log.exception("a ping failed inside the proxy", id=held.idle.request)
        if self.shelf.remove(held) and renewed is not None:
            held.renewed, held.pings = renewed, held.pings + 1
            self.shelf.put(held)

    async def _ping(self, held: Held) -> float | None:
        """When it was sent, if it read the prompt."""
        labels, settled = held.quote.labels, asyncio.get_running_loop().create_future()
        spell = DIALECTS[labels.dialect].ping
        async with self._turn:
            if not await self._is_worth_sending(held):
                return None
            # A long body would hold up the streams.
            ping = await asyncio.to_thread(
                spell, held.repeater.body, held.idle.rules, labels.profile or ""
            )
            reservation = await self._reserve(held, held.quote.worst_usd(ping.max_output_tokens))
            if reservation is None:
                return None
            self._unsettled.add(settled)
        try:
            return await self._send(held, ping.body, reservation)
        finally:
            self._unsettled.remove(settled)
            settled.set_result(None)

    def _is_wanted(self, held: Held) -> bool:
        return (
            held in self.shelf
            and self.clock() < held.too_late
            and self.stops.why_stopped(held.repeater.account()) is None
        )

    async def _is_worth_sending(self, held: Held) -> bool:
        if not (self._is_wanted(held) and await held.idle.is_waiting(self.state)):
            return False
        await self.stops.look_up([held.repeater.account()])
        return self._is_wanted(held)

    async def _reserve(self, held: Held, worst_usd: float | None) -> Reservation | None:
        while worst_usd is not None:
            others = set(self._unsettled)
            needed = self.shelf.needed_by_better(held)
            leaves_enough = not needed or (await self.budget.left() or 0) - held.usual_usd >= needed
            if leaves_enough and (reservation := await self.budget.reserve(worst_usd)):
                return reservation
            if not others:
                break
            # A ping under way gives back most of what it reserved.
            await asyncio.wait(others, return_when=asyncio.FIRST_COMPLETED)
            if not await self._is_worth_sending(held):
                break
        return None

    def _confirm(self, held: Held) -> bool:
        """Asked at the very moment of sending. After its last ping a prompt need not be held."""
        is_wanted = self._is_wanted(held)
        if held.is_on_last_ping:
            self.shelf.remove(held)
        return is_wanted

    async def _send(self, held: Held, body: bytes, reservation: Reservation) -> float | None:
        account, sent_at, started = held.repeater.account(), self.clock(), time.perf_counter()
        try:
            result = await held.repeater.send(body, partial(self._confirm, held))
        except asyncio.CancelledError:
            self.emit(_record(held, Result(Reply(), error="shutdown"), sent_at, started))
            raise
        if result is None:
            await self.budget.settle(reservation, 0)
            return None
        record = _record(held, result, sent_at, started)
        has_read = bool(record.cached_tokens) and record.error is None
        if why := why_to_stop(record, held.idle.rules):
            has_read, why = False, self.stops.stop(account, why)
            log.warning("pings are stopped", upstream=record.upstream, id=record.id, why=why)
        if not has_read:
            record.notes.append(f"not kept warm: {why or 'this ping failed, or read nothing'}")
        self.emit(record)
        if has_read:
            self.stops.worked(account)
            await held.idle.renewed(self.state, sent_at)
        if record.cost_usd is not None:
            await self.budget.settle(reservation, record.cost_usd)
        elif not result.has_left or 400 <= (result.status or 0) < 500:
            # No provider bills a refusal. Any other unknown cost stays at its worst.
            await self.budget.settle(reservation, 0)
        return sent_at if has_read else None


def _record(held: Held, result: Result, sent_at: float, started: float) -> Record:
    record, status = held.quote.record(result.reply, sent_at), result.status
    record.status, record.error = status, result.reply.error or result.error
    if record.error is None and status is not None and status >= 300:
        record.error = f"http_{status}"
    record.elapsed_ms = round((time.perf_counter() - started) * 1000, 2)
    return record
