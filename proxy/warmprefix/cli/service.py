"""The whole proxy, wired together. `serve` and `demo` both run it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from pydantic import SecretStr

from warmprefix.alerts.watcher import Watcher
from warmprefix.dashboard.access import require_token_off_loopback
from warmprefix.dashboard.routes import mount
from warmprefix.gateway import Gateway
from warmprefix.pipeline import Pipeline
from warmprefix.record import Record
from warmprefix.settings import Settings
from warmprefix.settings.changes import taken_on
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.sqlite import FILE_NAME, SqliteLedger
from warmprefix.store.saved import SavedState
from warmprefix.store.secret import load_secret
from warmprefix.store.state import CountingState
from warmprefix.telemetry.metrics import Metrics
from warmprefix.telemetry.spans import Spans, open_spans
from warmprefix.warming.warmer import Warmer

if TYPE_CHECKING:
    from warmprefix.store.redis_state import RedisState

# A listener on every address is reached on loopback.
_REACHABLE_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def origin(host: str, port: int, scheme: str = "http") -> str:
    host = _REACHABLE_AT.get(host, host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _secret_of(settings: Settings) -> SecretStr:
    if settings.redis and not settings.secret:
        raise OSError("--redis needs WARMPREFIX_SECRET, set to one value on every replica")
    return settings.secret or SecretStr(load_secret(settings.data_folder))


class Service:
    """An async context manager. Entering raises OSError if a port or file cannot be had."""

    def __init__(
        self,
        settings: Settings,
        *,
        emit: Callable[[Record], None] | None = None,
        keeps: Callable[[Record], bool] = lambda _: True,
        simulated: Callable[[Record], Record] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`keeps` chooses the records for the ledger.

        On simulated traffic, `simulated` gives each record as it would be in real time.
        """
        self.settings, self._clock = settings, clock
        self._keeps, self._simulated = keeps, simulated
        self.metrics = Metrics(settings.limits.max_metric_labels)
        self._sinks = [emit, self.metrics.observe] if emit else [self.metrics.observe]
        self._running = AsyncExitStack()
        # Once set, a shutdown waits for no request. The stores are still flushed.
        self.hurry = asyncio.Event()
        self.port, self.admin_port = settings.port, settings.admin_port

    @property
    def warmer(self) -> Warmer | None:
        """Once it has started, while `keep_warm` is on."""
        return self._gateway.warmer

    def swap(self, wanted: Settings) -> None:
        """While serving: take on all of these settings that need no restart."""
        self.settings = taken_on(self.settings, wanted)
        self._gateway.swap(self.settings)
        self._swap_dashboard(self.settings)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def _start(self, stack: AsyncExitStack) -> None:
        """Parts stop in the reverse order, so the stores take the last request's writes."""
        require_token_off_loopback(self.settings)
        # `self.settings` stays as it was loaded, since a reload is compared with it.
        settings = self.settings.but(secret=_secret_of(self.settings))
        state = self._make_state()
        await state.start()
        stack.push_async_callback(state.stop)

        pipeline, spans = Pipeline(settings, state), self._start_spans(stack)
        gateway = self._gateway = Gateway(settings, pipeline, state, self._emit, self._clock, spans)
        ledger = self.ledger = self._make_ledger()
        await ledger.start()
        stack.push_async_callback(ledger.stop)
        self._sinks.append(lambda record: ledger.add(record) if self._keeps(record) else None)

        gateway.problems.append(lambda: state.problem)
        gateway.problems.append(lambda: ledger.message and f"ledger: {ledger.message}")
        self._mount_metrics(state)
        self._mount_dashboard()
        await gateway.start()
        stack.push_async_callback(gateway.stop, self.hurry)
        self.port, self.admin_port = gateway.port, gateway.admin_port
        if not self._simulated:
            self._start_watcher(stack, state)

    def _start_watcher(self, stack: AsyncExitStack, state: CountingState) -> None:
        address = origin(self.settings.admin_host, self.admin_port, self.settings.scheme)
        it = self.watcher = Watcher(lambda: self.settings, address, self.ledger, state, self._clock)
        it.start()
        stack.push_async_callback(it.stop)
        track = self.metrics.track
        track("webhook_messages", "Messages that the webhook took.", lambda: it.sent, "counter")
        track("webhook_failures", "Posts that failed.", lambda: it.failures, "counter")

    def _mount_metrics(self, state: "SavedState | RedisState") -> None:
        def of_warmer(read: Callable[[Warmer], float | None]) -> Callable[[], float | None]:
            return lambda: read(self.warmer) if self.warmer else None

        track, gateway, ledger = self.metrics.track, self._gateway, self.ledger
        track("state_bytes", "What the process remembers.", lambda: state.used_bytes)
        track("degraded", "1 while Redis is away.", lambda: state.problem is not None)
        track("tasks", "Tasks on the event loop.", lambda: len(asyncio.all_tasks()))
        track("open_requests", "Requests under way.", lambda: gateway.open_requests)
        track("in_flight_bytes", "Bodies in memory.", lambda: gateway.in_flight_bytes)
        track(
            "unauthorized",
            "Requests with no token.",
            lambda: gateway.unauthorized_requests,
            "counter",
        )
        track("ledger_pending", "Records yet to be kept.", lambda: ledger.pending)
        track("ledger_dropped", "Records not kept.", lambda: ledger.dropped, "counter")
        left, count = of_warmer(lambda it: it.budget_left), of_warmer(lambda it: len(it.shelf))
        track("keep_warm_left_usd", "What pings may still spend today.", left)
        track("idle_prompts", "Prompts that are held for pings.", count)
        track("idle_bytes", "The memory held for pings.", of_warmer(lambda it: it.shelf.used_bytes))
        gateway.admin_app.router.add_get("/metrics", self.metrics.handle)

    def _mount_dashboard(self) -> None:
        def base_url() -> str:
            return f"{origin(self.settings.host, self._gateway.port, self.settings.scheme)}/v1"

        async def budget_left() -> float | None:
            return await self.warmer.budget.left() if self.warmer else None

        app, is_simulated = self._gateway.admin_app, bool(self._simulated)
        self._swap_dashboard = mount(
            app, self.settings, self.ledger, base_url, is_simulated, self._clock, budget_left
        )

    def _make_state(self) -> "SavedState | RedisState":
        settings, limits = self.settings, self.settings.limits
        if not settings.redis:
            path = settings.data_folder / "state.sqlite3"
            return SavedState(path, limits.max_state_bytes, self._clock)
        # The client library takes a tenth of a second to import.
        from warmprefix.store.redis_link import RedisLink
        from warmprefix.store.redis_state import RedisState

        state = RedisState(RedisLink(settings), limits, self._clock)
        self.metrics.track(
            "local_reads", "Reads made without Redis.", lambda: state.local_reads, "counter"
        )
        return state

    def _make_ledger(self) -> Ledger:
        settings = self.settings
        if not settings.redis:
            path = settings.data_folder / FILE_NAME
            return SqliteLedger(path, settings.retention_days, self._clock)
        from warmprefix.store.ledger.redis import RedisLedger

        return RedisLedger(settings, self._clock)

    def _start_spans(self, stack: AsyncExitStack) -> Spans | None:
        # Simulated traffic stays out of the user's traces.
        spans = None if self._simulated else open_spans()
        if spans is not None:
            stack.push_async_callback(spans.close)
            self._sinks.append(spans.end)
        return spans

    def _emit(self, record: Record) -> None:
        record = self._simulated(record) if self._simulated else record
        for sink in self._sinks:
            sink(record)
