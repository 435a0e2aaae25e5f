"""Reads a reply as it passes, without delaying or disturbing it."""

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

    def feed(self, chunk: bytes) -> bytes:
        """Return what to forward now: the very same chunk, unless usage is being hidden."""
        if not self._begun and (opening := chunk.lstrip()):
            self._begun = True
            # Some servers answer a request for a stream with a plain body, and label it a stream.
            if self._streamed and opening.startswith(_JSON_OPENINGS):
                self._streamed = False
                chunk = self._events.close() + chunk
        if self._streamed:
            return self._events.feed(chunk)
        if not self.reply.oversize:
            self._body += chunk
            if len(self._body) > self._max_event_bytes:
                self.reply.oversize = True
                self._body.clear()
        return chunk

    def close(self) -> bytes:
        """Finish `reply`, however the body ended, and return any bytes still held."""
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
