"""`warmprefix serve`: wires the proxy together and runs it until it is told to stop."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, closing

import click

from warmprefix.cli.options import FLAGS, pass_settings
from warmprefix.cli.reloading import Reloader
from warmprefix.cli.service import Service, origin
from warmprefix.cli.signals import on_stop_signals
from warmprefix.cli.tuning import keep_giving_memory_back, tune_allocator, tune_interpreter
from warmprefix.dialects.endpoints import is_cloud_origin
from warmprefix.settings import Settings
from warmprefix.settings.redis import parse_redis_url
from warmprefix.settings.source import SettingsSource
from warmprefix.telemetry.log import RecordLog, configure_logging

_CLOUD_SDKS = {
    "azure": "AzureOpenAI; for the OpenAI SDK: {root}/openai/v1",
    "gemini": "google-genai",
    "vertex": "google-genai; for AnthropicVertex: {root}/v1",
    "bedrock": "boto3 and AnthropicBedrock",
}


@click.command()
@pass_settings(*FLAGS)
def serve(settings: Settings) -> None:
    """Run the proxy, and print one record for each analysed request.

    A setting comes from its flag, else from WARMPREFIX_<NAME>, else from the --config file.
    The file is reloaded when it changes, and on SIGHUP.
    """
    tune_allocator()
    configure_logging()
    with closing(RecordLog()) as log, asyncio.Runner(loop_factory=_loop_factory()) as runner:
        runner.run(_run(settings, click.get_current_context().obj, log))


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    return uvloop.new_event_loop


async def _run(settings: Settings, source: SettingsSource, log: RecordLog) -> None:
    service, stop = Service(settings, emit=log.emit), asyncio.Event()
    # The first signal lets open requests finish, and the second does not.
    on_stop_signals(lambda: (service.hurry if stop.is_set() else stop).set())
    service.metrics.track("log_dropped", "Records not logged.", lambda: log.dropped, "counter")
    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(service)
        except OSError as error:
            raise click.UsageError(str(error)) from None
        stack.enter_context(Reloader(source, service).watching())
        click.echo(_banner(settings, service.port, service.admin_port), err=True)
        tune_interpreter()
        keep_giving_memory_back()
        await stop.wait()


def _banner(settings: Settings, port: int, admin_port: int) -> str:
    lines = [f"warmprefix is listening on {settings.host}, port {port}"]
    for segment, upstream in settings.routes.items():
        root = f"{origin(settings.host, port, settings.scheme)}/{segment}".rstrip("/")
        if not is_cloud_origin(upstream.urls[0], upstream.profile):
            lines.append(f"  base_url  {root}/v1  for the Anthropic SDK: {root}")
        if sdks := _CLOUD_SDKS.get(upstream.profile):
            lines.append(f"  endpoint  {root}  for {sdks.format(root=root)}")
        urls = ", ".join(upstream.urls)
        lines.append(f"  upstream  {urls}  (profile {upstream.profile}, mode {upstream.mode})")
    if settings.redis:
        lines.append(f"  redis     {parse_redis_url(settings.redis).label}")
    else:
        lines.append(f"  data      {settings.data_folder}")
    if settings.capture:
        lines.append(
            f"  capture   {settings.capture} holds prompts and replies in plain text;"
            " delete it when you are done"
        )
    if settings.keep_warm:
        lines.append(
            f"  keep-warm on, with ${settings.keep_warm:,g} a day for pings;"
            " idle prompts and their keys are held in memory"
        )
    if settings.excerpts:
        lines.append("  excerpts  the ledger and the log store prompt text, with its values masked")
    lines.append(f"  admin     {origin(settings.admin_host, admin_port, settings.scheme)}")
    return "\n".join(lines)
