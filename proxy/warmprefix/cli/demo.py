"""`warmprefix demo`: the real proxy between sample agents and a simulated provider."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import click

from warmprefix.cli.service import Service, origin
from warmprefix.cli.signals import on_stop_signals
from warmprefix.demo.agents import PINGED_UPSTREAM, PROFILES, REPLICAS
from warmprefix.demo.clock import FastForwardClock
from warmprefix.demo.provider import DemoProvider
from warmprefix.demo.traffic import Origins, Traffic
from warmprefix.settings import Settings
from warmprefix.settings.model import LOOPBACK

HISTORY_HOURS = 6
# Not serve's port, so that the demo can run beside a real proxy.
DEFAULT_ADMIN_PORT = 8486
# The past ends this long ago, so that its last reply is over before real time takes over.
_HANDOVER_S = 10
_KEEP_WARM_USD = 5
# These settings cover all of a proxy's traffic, so the agents that show them have their own.
_SIDE_PROXIES: dict[str, dict[str, object]] = {
    # With a fixed secret, every run draws the same arms.
    "holdout": {"holdout": 0.5, "secret": "the demo's own secret"},
    "evaluation": {"burst_wait": 10, "response_cache": 3600},
}


@click.command()
@click.option(
    "--admin-port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_ADMIN_PORT,
    show_default=True,
    metavar="PORT",
    help="Port of the dashboard; 0 takes a free one.",
)
def demo(admin_port: int) -> None:
    """Show the dashboard on sample traffic, with no key or network.

    The provider is simulated. Your settings and your ledger are left alone.
    """
    with suppress(asyncio.CancelledError):
        asyncio.run(_run(admin_port))


async def _run(admin_port: int) -> None:
    if task := asyncio.current_task():
        # Cancelling, unlike dying, removes the temporary folder.
        on_stop_signals(task.cancel)
    async with AsyncExitStack() as running:
        try:
            service, traffic = await running.enter_async_context(staged(admin_port))
        except OSError as error:
            raise click.UsageError(str(error)) from None
        click.echo("warmprefix demo: sample agents, the real proxy and a simulated provider")
        played = await play_history(traffic)
        click.echo(
            f"  dashboard  {origin(LOOPBACK, service.admin_port)}/?since={HISTORY_HOURS}h\n"
            f"  played     {played} requests over {HISTORY_HOURS} hours; more follow until Ctrl-C"
        )
        await traffic.trickle()


@asynccontextmanager
async def staged(
    admin_port: int = 0, hours: float = HISTORY_HOURS
) -> AsyncIterator[tuple[Service, Traffic]]:
    """The provider, the proxy and the agents, with the clock set back and nothing sent yet."""
    clock = FastForwardClock(time.time() - hours * 3600)
    provider = DemoProvider(clock)
    with TemporaryDirectory(prefix="warmprefix-demo-") as data_dir:
        async with provider.listening() as provider_url:
            settings = _settings(provider_url, data_dir, admin_port, keep_warm=_KEEP_WARM_USD)
            trial, evaluation = (
                _settings(provider_url, str(Path(data_dir) / name), 0, **its)
                for name, its in _SIDE_PROXIES.items()
            )
            proxy = partial(Service, simulated=provider.with_skipped_wait, clock=clock)
            async with (
                proxy(settings) as service,
                # Their records go to the main proxy's ledger.
                proxy(trial, emit=service.ledger.add) as second,
                proxy(evaluation, emit=service.ledger.add) as third,
                aiohttp.ClientSession() as client,
            ):
                ports = (service.port, second.port, third.port, service.admin_port)
                origins = Origins(*(origin(LOOPBACK, port) for port in ports))
                yield service, Traffic(client, origins, clock, service.warmer)


async def play_history(traffic: Traffic) -> int:
    return await traffic.catch_up(time.time() - _HANDOVER_S)


def _settings(provider: str, data_dir: str, admin_port: int, **more: object) -> Settings:
    """Built here and not loaded, so that no file or variable of the user's has a say."""
    upstreams: dict[str, dict[str, object]] = {
        name: {"url": f"{provider}/{name}/v1", "profile": profile, "pings": name == PINGED_UPSTREAM}
        for name, profile in PROFILES.items()
    }
    upstreams["openai"]["preset"] = "mantle"
    upstreams["openrouter"]["preset"] = "worksmith"
    upstreams["sglang"]["url"] = [f"{provider}/{name}/v1" for name in REPLICAS]
    return Settings.model_validate(
        {
            "upstream": f"{provider}/v1",
            "upstreams": upstreams,
            "port": 0,
            "admin_port": admin_port,
            "data_dir": data_dir,
            "excerpts": True,
            **more,
        }
    )
