"""Tells telemetry that an analysed request has arrived. Its record tells that it has ended."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar

# Takes the request's id and headers, and gives the headers to send upstream with it.
OnArrival = Callable[[str, Mapping[str, str]], Mapping[str, str]]

# A gateway takes the listener that is set when it starts.
on_arrival: ContextVar[OnArrival | None] = ContextVar("on_arrival", default=None)
