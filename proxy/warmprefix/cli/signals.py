"""How a command that runs until it is told to stop hears of it."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress


def on_stop_signals(handle: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        # Windows has no such handlers. There Ctrl-C cancels the main task, which also ends it.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, handle)
