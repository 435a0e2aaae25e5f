"""The open requests: how many there may be, and how long each may be silent.

One sweep over all of them stands in for a timer on every read and write.
"""

import asyncio

from warmprefix.gateway.body_budget import BodyBudget
from warmprefix.gateway.exchange import Exchange
from warmprefix.gateway.faults import Fault
from warmprefix.gateway.http.sockets import delivery_mark
from warmprefix.settings.limits import Limits

# A timeout fires late by at most one sweep: a quarter of the shortest, and never over a second.
_SWEEPS_PER_TIMEOUT = 4
_LONGEST_SWEEP_S = 1.0
# How often a shutdown looks at what it waits for, and how long a cut request has to unwind.
POLL_S = 0.01
_CUT_S = 1.0


class Watchdog:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._open: set[Exchange] = set()
        self.bodies = BodyBudget(limits.max_in_flight_bytes)
        self.draining = False

    def __len__(self) -> int:
        return len(self._open)

    def admit(self, exchange: Exchange) -> None:
        limit = self._limits.max_open_requests
        if len(self._open) >= limit:
            message = f"{limit} requests are already open (limits.max_open_requests)."
            raise Fault(503, "overloaded", message)
        self._open.add(exchange)

    def release(self, exchange: Exchange) -> None:
        self._open.discard(exchange)
        exchange.hold_body(0)

    async def run(self) -> None:
        shortest_s = min(self._limits.client_stall_s, self._limits.read_timeout_s)
        period_s = min(shortest_s / _SWEEPS_PER_TIMEOUT, _LONGEST_SWEEP_S)
        while True:
            await asyncio.sleep(period_s)
            self._sweep(period_s)

    def _sweep(self, period_s: float) -> None:
        """In `run`, the loop's variable would keep the last request alive after its end."""
        for exchange in self._open:
            self._check(exchange)
            exchange.quiet_s += period_s

    async def cut(self) -> None:
        """End the open requests, and wait until each has handed in its record."""
        for _ in range(round(_CUT_S / POLL_S)):
            if not self._open:
                return
            for exchange in self._open:
                exchange.interrupt(Fault(503, "shutdown", "the proxy is shutting down."))
            await asyncio.sleep(POLL_S)

    def _check(self, exchange: Exchange) -> None:
        stall_s, read_s = self._limits.client_stall_s, self._limits.read_timeout_s
        if exchange.waiting_on == "client":
            mark = delivery_mark(exchange.request.transport)
            if mark != exchange.delivery_mark:
                exchange.delivery_mark, exchange.quiet_s = mark, 0.0
        if exchange.waiting_on == "client" and exchange.quiet_s >= stall_s:
            message = f"the request stalled for {stall_s:g} s (limits.client_stall_s)."
            exchange.interrupt(Fault(408, "client_stalled", message))
        elif exchange.waiting_on == "upstream" and exchange.quiet_s >= read_s:
            message = f"{exchange.replica} was silent for {read_s:g} s (limits.read_timeout_s)."
            exchange.interrupt(Fault(504, "upstream_timeout", message))
