"""The dashboard alone, on an audit's ledger."""

import asyncio
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from warmprefix.cli.signals import on_stop_signals
from warmprefix.cli.terminal import Terminal
from warmprefix.dashboard.routes import mount
from warmprefix.settings import Settings
from warmprefix.settings.model import LOOPBACK
from warmprefix.store.ledger import Ledger


@web.middleware
async def _open_on_everything(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The page's own default is the last day, in which an old log has nothing."""
    if request.path == "/" and not request.query_string:
        raise web.HTTPFound("/?since=all")
    return await handler(request)


async def serve_dashboard(
    settings: Settings, ledger: Ledger, latest: float, terminal: Terminal
) -> None:
    """Until it is told to stop. `latest` is the time of the newest request."""
    app, stop = web.Application(), asyncio.Event()
    settings = settings.but(admin_host=LOOPBACK)
    mount(app, settings, ledger, lambda: "", clock=lambda: max(time.time(), latest))
    app.middlewares.append(_open_on_everything)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        port = settings.admin_port if "admin_port" in settings.model_fields_set else 0
        await web.TCPSite(runner, LOOPBACK, port).start()
        on_stop_signals(stop.set)
        address = f"http://{LOOPBACK}:{runner.addresses[0][1]}/?since=all"
        terminal.warn(f"the dashboard is at {address} until Ctrl-C")
        await stop.wait()
    finally:
        await runner.cleanup()
