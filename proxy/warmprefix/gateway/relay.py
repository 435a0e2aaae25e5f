"""Passing the upstream's reply to the client as it arrives."""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress

import aiohttp
import structlog
from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from warmprefix.gateway import headers, held_key
from warmprefix.gateway.exchange import Exchange
from warmprefix.gateway.faults import STREAM_CUT, Fault
from warmprefix.gateway.response_cache import Keeper
from warmprefix.gateway.tap import Tap
from warmprefix.store.state import State

log = structlog.get_logger()

_UPSTREAM_DIED = (aiohttp.ClientError, HttpProcessingError, OSError)
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Relay:
    """One reply. Every write is awaited, so a slow client slows the upstream."""

    def __init__(
        self,
        exchange: Exchange,
        upstream: aiohttp.ClientResponse,
        state: State,
        keeper: Keeper | None,
    ) -> None:
        self._keeper = keeper
        self._exchange = exchange
        self._upstream = upstream
        self._state = state
        self._began = False
        self._awaits_delta = True
        self._key = held_key.worth_masking(exchange.key)

    async def run(self, keep_alive: bool) -> web.StreamResponse:
        exchange, content, tap = self._exchange, self._upstream.content, self._exchange.tap
        # A reply that is already here goes out with its head, in one write.
        chunk = await self._read() if content.is_eof() else b""
        if chunk and content.at_eof() and not self._ends_by_closing():
            if tap is not None:
                chunk = await self._inspect(tap, chunk)
            response = await self._open(web.Response(body=chunk), keep_alive)
            await response.write_eof()
            return response

        response = await self._open(web.StreamResponse(), keep_alive)
        while True:
            chunk = chunk or await self._read()
            ended = content.at_eof()
            if tap is not None:
                chunk = await self._inspect(tap, chunk)
            exchange.wait_on("client")
            if ended:
                break
            if chunk:
                await response.write(chunk)
                chunk = b""
            if tap is not None and self._keeper is None and (defer := tap.shortcut()):
                chunk = await self._pass_while(defer, response)
        if tap is not None and tap.cut and self._ends_by_closing():
            # Our own framing would vouch for an end that the upstream's could not.
            await response.write(chunk)
            raise self._died()
        await response.write_eof(chunk)
        return response

    async def _pass_while(
        self, defer: Callable[[bytes], bool], response: web.StreamResponse
    ) -> bytes:
        """The middle of a stream, at the least cost. Returns the first chunk that needs more."""
        exchange, content = self._exchange, self._upstream.content
        while True:
            exchange.wait_on("upstream")
            try:
                chunk = await content.readany()
            except _UPSTREAM_DIED:
                raise self._died() from None
            if content.is_eof() or not defer(chunk):
                return chunk
            exchange.wait_on("client")
            await response.write(chunk)

    async def _read(self) -> bytes:
        self._exchange.wait_on("upstream")
        try:
            if self._key and self._upstream.status >= 300:
                return await self._read_masked(self._key.encode())
            return await self._upstream.content.readany()
        except _UPSTREAM_DIED:
            raise self._died() from None

    async def _read_masked(self, key: bytes) -> bytes:
        """An error may quote the key that it refused. The mask keeps the reply's length."""
        content, chunk = self._upstream.content, b""
        while True:
            chunk = (chunk + await content.readany()).replace(key, b"*" * len(key))
            if content.at_eof() or not held_key.ends_within(chunk, key):
                return chunk

    async def _open(self, response: web.StreamResponse, keep_alive: bool) -> web.StreamResponse:
        exchange, upstream = self._exchange, self._upstream
        response.set_status(upstream.status, upstream.reason)
        relayed = headers.for_client(upstream.headers)
        if key := self._key:
            response.headers.extend([(k, v.replace(key, "***")) for k, v in relayed.items()])
        else:
            response.headers.extend(relayed)
        if exchange.tap is None:
            response.headers["x-warmprefix-request-id"] = exchange.id
        else:
            headers.announce(response.headers, exchange.tap.plan.record)
            if exchange.tap.rewrites:
                headers.forget_original_bytes(response.headers)
        if not keep_alive:
            response.force_close()
        exchange.wait_on("client")
        await response.prepare(exchange.request)
        exchange.response = response
        return response

    async def _inspect(self, tap: Tap, chunk: bytes) -> bytes:
        """Read a chunk, and if it is the last, store the counts before the client can have it."""
        exchange = self._exchange
        ended = self._upstream.content.at_eof()
        chunk = tap.feed(chunk)
        if ended:
            chunk += tap.close()
        if exchange.pins is not None:
            exchange.pin_response()
        if self._awaits_delta and tap.streamed and tap.succeeded:
            self._time_opening(tap)
        has_writes = (ended or tap.reply.complete) and not exchange.settled
        if has_writes:
            if tap.cut:
                exchange.error = STREAM_CUT
            exchange.settle(tap.plan, tap.reply)
        if self._keeper is not None:
            has_writes |= self._keep(self._keeper, tap, chunk, ended=ended)
        if has_writes:
            exchange.wait_on(None)
            try:
                await self._state.flush()
            except Exception:
                log.exception("the state could not be flushed", id=exchange.id)
        return chunk

    def _keep(self, keeper: Keeper, tap: Tap, chunk: bytes, *, ended: bool) -> bool:
        keeper.feed(chunk)
        if not self._exchange.settled:
            return False
        sent = {name.lower(): value for name, value in self._upstream.headers.items()}
        if tap.rewrites:
            sent.pop("content-encoding", None)
        return keeper.offer(tap.plan.record, tap.reply, sent, self._exchange.clock(), ended=ended)

    def _time_opening(self, tap: Tap) -> None:
        reply = tap.reply
        # A first chunk may be only a keep-alive, sent before the prompt was read.
        is_processed = reply.has_delta or reply.tool_calls or reply.input_tokens
        if not self._began and is_processed and not reply.error:
            self._began = True
            tap.plan.began(self._exchange.clock())
        if reply.has_delta:
            self._awaits_delta = False
            tap.plan.record.first_delta_ms = self._exchange.elapsed_ms()

    def _ends_by_closing(self) -> bool:
        framing = self._upstream.headers
        return "content-length" not in framing and "transfer-encoding" not in framing

    def _died(self) -> Fault:
        return Fault(502, STREAM_CUT, f"{self._exchange.replica} broke off its reply.")


def break_off(request: web.BaseRequest) -> None:
    """Drop the client's connection, so that half a reply cannot pass for a whole one."""
    transport = request.transport
    if transport is None:
        return
    if request.version < HttpVersion11:
        # In HTTP/1.0 an orderly close is how a reply ends, so only a reset shows a break.
        with suppress(OSError):
            client = transport.get_extra_info("socket")
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
    transport.abort()
