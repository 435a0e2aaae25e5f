"""The admin listener's routes: the page, its files, and the API of docs/api.md."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from warmprefix.dashboard import access
from warmprefix.dashboard.outcomes import RefusedError, posted_outcome
from warmprefix.dashboard.setup import setup
from warmprefix.reports import listings, lookup
from warmprefix.reports.calibration import calibration
from warmprefix.reports.causes import causes
from warmprefix.reports.conversation import conversation
from warmprefix.reports.figures import Document
from warmprefix.reports.holdout.comparison import holdout
from warmprefix.reports.parameters import ParameterError, paging_of, selection_of
from warmprefix.reports.releases.comparison import releases
from warmprefix.reports.spend import spend
from warmprefix.reports.summary import status, summary
from warmprefix.reports.won_back import won_back
from warmprefix.settings import Settings
from warmprefix.store.ledger import Ledger, LedgerError
from warmprefix.store.ledger.protocol import CursorError, Selection

STATIC = Path(__file__).parent / "static"
# Not left to the system's table, which on some machines calls a script plain text.
_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
# An answer waits this long for the requests that have just ended.
_FLUSH_WAIT_S = 0.25
# The dollars that pings may still spend today, or None if that cannot be read.
BudgetLeft = Callable[[], Awaitable[float | None]]


class _UnknownConversationError(Exception):
    pass


def mount(
    app: web.Application,
    settings: Settings,
    ledger: Ledger,
    base_url: Callable[[], str],
    simulated: bool = False,
    clock: Callable[[], float] = time.time,
    budget_left: BudgetLeft | None = None,
) -> Callable[[Settings], None]:
    """`base_url` is asked for late, since a port given as 0 is known only after the start.

    Returns what takes reloaded settings.
    """
    app.middlewares.append(access.guard(settings))
    app.on_response_prepare.append(access.add_security_headers)
    app.router.add_get("/", _file)
    app.router.add_get("/static/{name:.+}", _file)
    api = _Api(settings, ledger, base_url, simulated, clock, budget_left)
    for path, answer in {
        "summary": api.summary,
        "spend": api.spend,
        "releases": api.releases,
        "setup": api.setup,
        "causes": api.causes,
        "requests": api.requests,
        "conversations": api.conversations,
        "conversations/{id}": api.conversation,
        "calibration": api.calibration,
        "holdout": api.holdout,
        "won-back": api.won_back,
        "filters": api.filters,
    }.items():
        app.router.add_get(f"/api/{path}", _endpoint(answer, ledger))
    app.router.add_post("/api/outcomes", api.take_outcome)
    return api.swap


async def _file(request: web.Request) -> web.StreamResponse:
    name = request.match_info.get("name", "index.html")
    path = (await asyncio.to_thread(_static_files)).get(name)
    if path is None:
        raise web.HTTPNotFound
    headers = {"Cache-Control": "no-cache"}
    if path.suffix in _CONTENT_TYPES:
        headers["Content-Type"] = _CONTENT_TYPES[path.suffix]
    return web.FileResponse(path, headers=headers)


def _static_files() -> dict[str, Path]:
    """A name is looked up here and never joined to a path."""
    return {it.relative_to(STATIC).as_posix(): it for it in STATIC.rglob("*") if it.is_file()}


def _endpoint(answer: Callable[[web.Request], Awaitable[Document]], ledger: Ledger) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        if ledger.state == "ok":
            with suppress(TimeoutError):
                await asyncio.wait_for(ledger.flush(), _FLUSH_WAIT_S)
        try:
            return _json(await answer(request))
        except ParameterError as error:
            return _json({"error": str(error)}, 400)
        except CursorError:
            return _json({"error": "cursor: give the `next` of the page before"}, 400)
        except _UnknownConversationError:
            return _json({"error": "the ledger holds no such conversation"}, 404)
        except LedgerError as error:
            fault = status(ledger, empty=None)
            if ledger.state == "ok":
                fault |= {"state": error.state, "message": str(error)}
            return _json({"error": fault["message"], "ledger": fault}, 503)

    return handle


def _json(document: Document, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(document),
        status=status,
        content_type="application/json",
        headers={"Cache-Control": "no-store"},
    )


class _Api:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        base_url: Callable[[], str],
        simulated: bool,
        clock: Callable[[], float],
        budget_left: BudgetLeft | None,
    ) -> None:
        self._settings, self._ledger, self._base_url = settings, ledger, base_url
        self._simulated, self._clock, self._budget_left = simulated, clock, budget_left

    def swap(self, settings: Settings) -> None:
        self._settings = settings

    async def summary(self, request: web.Request) -> Document:
        now = self._clock()
        selection = await selection_of(request.query, self._ledger, now)
        document = await summary(self._ledger, selection, now)
        return document | {"base_url": self._base_url(), "simulated": self._simulated}

    async def spend(self, request: web.Request) -> Document:
        return await spend(self._ledger, await self._selection(request), self._clock())

    async def releases(self, request: web.Request) -> Document:
        selection, against = await self._selection(request), request.query.get("against")
        return await releases(self._ledger, selection, self._clock(), against)

    async def setup(self, _: web.Request) -> Document:
        return setup(self._settings, self._base_url())

    async def causes(self, request: web.Request) -> Document:
        return await causes(self._ledger, await self._selection(request), paging_of(request.query))

    async def requests(self, request: web.Request) -> Document:
        return await lookup.requests(self._ledger, request.query, self._clock())

    async def conversations(self, request: web.Request) -> Document:
        selection, paging = await self._selection(request), paging_of(request.query)
        return await listings.conversations(self._ledger, selection, paging)

    async def conversation(self, request: web.Request) -> Document:
        name, selection = request.match_info["id"], await self._selection(request, "all")
        document = await conversation(self._ledger, name, selection, request.query)
        if document is None:
            raise _UnknownConversationError
        return document

    async def calibration(self, request: web.Request) -> Document:
        return await calibration(self._ledger, await self._selection(request))

    async def holdout(self, request: web.Request) -> Document:
        return await holdout(self._ledger, await self._selection(request))

    async def won_back(self, request: web.Request) -> Document:
        left = await self._budget_left() if self._budget_left else None
        document = await won_back(self._ledger, await self._selection(request), left)
        shown = self._settings.model_dump(
            include={"lifetime", "lengthen_markers", "keep_warm", "burst_wait", "response_cache"}
        )
        upstreams = self._settings.routes.values()
        shown["routing"] = sorted({it.routing for it in upstreams if it.has_replicas})
        return document | {"settings": shown}

    async def take_outcome(self, request: web.Request) -> web.Response:
        try:
            outcome = await posted_outcome(request, self._clock())
            # A ledger known to be failing is not waited for, so posts do not pile up behind it.
            if self._ledger.state != "ok":
                raise LedgerError(self._ledger.state, self._ledger.message or self._ledger.state)
            await self._ledger.put_outcome(outcome)
        except RefusedError as error:
            return _json({"error": str(error)}, error.status)
        except LedgerError as error:
            return _json({"error": f"the outcome was not stored: {error}"}, 503)
        return _json({"stored": True})

    async def filters(self, request: web.Request) -> Document:
        return await listings.filters(self._ledger, await self._selection(request))

    async def _selection(self, request: web.Request, default_since: str = "24h") -> Selection:
        return await selection_of(request.query, self._ledger, self._clock(), default_since)
