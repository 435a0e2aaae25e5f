"""Reads a reply as it passes, without delaying or disturbing it."""

import re
from collections.abc import Callable

from warmprefix.providers.readers.base import Reader
from warmprefix.providers.readers.chat import ChatReader
from warmprefix.providers.readers.messages import MessagesReader
from warmprefix.providers.readers.responses import ResponsesReader
from warmprefix.providers.sse import EventStream

# The most that is kept of one event or plain body. A Responses reply repeats the request's tools
# and may carry images, so its counts can lie megabytes in.
MAX_EVENT_BYTES = 16 * 1024 * 1024

_READERS: dict[str, Callable[[], Reader]] = {
    "chat": ChatReader,
    "responses": ResponsesReader,
    "messages": MessagesReader,
}
# No stream ends in an event that lacks this.
_SIGN_OF_END = {"chat": b"[DONE]", "responses": b'"response"', "messages": b"message_stop"}
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*[^n\s]')
# Events are read several times faster in a run than one by one between network waits.
_MAX_DEFERRED, _MAX_DEFERRED_BYTES = 64, 4096
_JSON_OPENINGS = (b"{", b"[")
_SSE_OPENINGS = (b"data:", b"event:", b":")


class ReplyScanner:
    """Fills `reply` from one reply's decompressed bytes. No bytes make it raise.

    `hide_usage` drops the usage-only chunk of a chat stream, for a client that did not ask for it.
    """

    def __init__(
        self,
        dialect: str,
        *,
        streamed: bool,
        hide_usage: bool = False,
        max_event_bytes: int = MAX_EVENT_BYTES,
    ) -> None:
        self._reader = _READERS[dialect]()
        self.reply = self._reader.reply
        self._max_event_bytes = max_event_bytes
        self._events = EventStream(
            self._reader.read_event,
            filtering=hide_usage and streamed and dialect == "chat",
            max_event_bytes=max_event_bytes,
        )
        self._streamed = streamed
        self._begun = False
        self._body = bytearray()
        self._sign_of_end, self._hides_usage = _SIGN_OF_END[dialect], hide_usage
        self._max_deferred_bytes = min(_MAX_DEFERRED_BYTES, max_event_bytes)
        self._deferred: list[bytes] = []

    def defer(self, chunk: bytes) -> bool:
        """Take a chunk to read later, if nothing waits on it. It is then to be forwarded as it is.

        Otherwise `feed` it.
        """
        deferred = self._deferred
        if not deferred and not (self.reply.has_delta and self._events.is_between_events()):
            return False
        if (
            chunk[-2:] != b"\n\n"
            or len(chunk) > self._max_deferred_bytes
            or self._sign_of_end in chunk
            or (self._hides_usage and _HAS_USAGE.search(chunk))
        ):
            return False
        deferred.append(chunk)
        if len(deferred) == _MAX_DEFERRED:
            self._catch_up()
        return True

    def _catch_up(self) -> None:
        # The last is often the one that finishes the reply, and would spoil the run.
        if len(self._deferred) > 1 and self._reader.read_run(b"".join(self._deferred[:-1])):
            del self._deferred[:-1]
        for chunk in self._deferred:
            self._events.feed(chunk)
        self._deferred.clear()

    def feed(self, chunk: bytes) -> bytes:
        """Return what to forward now: the very same chunk, unless usage is being hidden."""
        if not self._begun and (opening := chunk.lstrip()):
            self._begun = True
            # Some servers answer a request for a stream with a plain body, and label it a stream.
            if self._streamed and opening.startswith(_JSON_OPENINGS):
                self._streamed = False
                chunk = self._events.close() + chunk
        if self._streamed:
            self._catch_up()
            return self._events.feed(chunk)
        if not self.reply.oversize:
            self._body += chunk if self._body else chunk.lstrip()
            if len(self._body) > self._max_event_bytes:
                self.reply.oversize = True
                self._body.clear()
        return chunk

    def close(self) -> bytes:
        """Finish `reply`, however the body ended, and return any bytes still held."""
        self._catch_up()
        body = bytes(self._body).removeprefix(b"\xef\xbb\xbf").lstrip()
        self._body.clear()
        if body.startswith(_SSE_OPENINGS):
            self._events.feed(body)
        elif body:
            self._reader.read_body(body)
        rest = self._events.close()
        self.reply.oversize |= self._events.skipped_an_event
        self._reader.close()
        return rest
