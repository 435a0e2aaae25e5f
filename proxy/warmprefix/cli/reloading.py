"""Gives a running `serve` its settings again, on SIGHUP and when their file has changed."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from warmprefix.cli.service import Service
from warmprefix.settings import ConfigError
from warmprefix.settings.changes import differences
from warmprefix.settings.source import SettingsSource

log = structlog.get_logger()

# A changed file is read once it has stood still for this long, since it may be half written.
POLL_S = 1.0


class Reloader:
    def __init__(self, source: SettingsSource, service: Service) -> None:
        self._source, self._service = source, service
        self._asked = asyncio.Event()
        self._reloads, self._has_failed, self._waiting = 0, False, list[str]()
        track = service.metrics.track
        track("config_reloads", "Reloads of a good file.", lambda: self._reloads, "counter")
        track("config_invalid", "1 while the settings file is refused.", lambda: self._has_failed)
        track("config_needs_restart", "Settings that await a restart.", lambda: len(self._waiting))

    @contextmanager
    def watching(self) -> Iterator[None]:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(self._watch())
        # Windows has no SIGHUP. The loop's own `add_signal_handler` is no use: when the loop
        # closes it restores the default, and a SIGHUP would then kill the process.
        hangup = getattr(signal, "SIGHUP", None)
        if hangup:
            signal.signal(hangup, lambda *_: loop.call_soon_threadsafe(self._asked.set))
        try:
            yield
        finally:
            task.cancel()
            if hangup:
                signal.signal(hangup, signal.SIG_IGN)

    async def _watch(self) -> None:
        source = self._source
        stamp = source.read_stamp
        # A pipe can be read only once.
        if stamp is None or not stamp.is_regular:
            while await self._is_asked_within(None):
                log.warning("there is nothing to reload, since no --config names a plain file")
        while True:
            is_asked = await self._is_asked_within(POLL_S)
            # In a thread, since a mount can hang.
            before, stamp = stamp, await asyncio.to_thread(source.stamp)
            is_changed, stands_still = stamp != source.read_stamp, stamp == before
            if is_asked or (is_changed and stands_still):
                await self._reload()

    async def _is_asked_within(self, seconds: float | None) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._asked.wait(), seconds)
        is_asked = self._asked.is_set()
        self._asked.clear()
        return is_asked

    async def _reload(self) -> None:
        service, before = self._service, self._service.settings
        try:
            if (wanted := await asyncio.to_thread(self._source.reload)) is None:
                return  # It is still being written, and a later poll finds it.
            service.swap(wanted)
        except ConfigError as error:
            self._has_failed = True
            log.error("the settings were not reloaded; the last good ones stay", why=str(error))
        except Exception:
            self._has_failed = True
            log.exception("a reload failed inside the proxy")
        else:
            self._reloads, self._has_failed = self._reloads + 1, False
            self._waiting = [*differences(service.settings, wanted)]
            log.info("the settings were reloaded", changed=[*differences(before, service.settings)])
            if self._waiting:
                log.warning("these settings need a restart", settings=self._waiting)
