"""Calls an upstream's replicas in turn, until one takes the request."""

import asyncio
import errno
import ipaddress
import os
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from warmprefix.dialects import DIALECTS
from warmprefix.gateway.auth import aws, held_key
from warmprefix.gateway.auth.access import Access
from warmprefix.gateway.exchange import Exchange
from warmprefix.gateway.faults import Fault
from warmprefix.gateway.http import intake
from warmprefix.gateway.routes import Route, dialect_of
from warmprefix.gateway.upstreams.answer import Answer, MalformedReply
from warmprefix.gateway.upstreams.connection import Body, UpstreamConnection
from warmprefix.gateway.upstreams.connection_pool import ConnectionPool
from warmprefix.gateway.upstreams.connector import Connector, probing_socket
from warmprefix.gateway.upstreams.health import watch_health
from warmprefix.gateway.upstreams.replica import Replica
from warmprefix.gateway.upstreams.roster import Roster
from warmprefix.pipeline.dispatch import Dispatch
from warmprefix.settings import Upstream
from warmprefix.settings.limits import Limits

UNREACHABLE = "upstream_unreachable"
# Only these prove that the request never left.
_NOTHING_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


class Caller:
    def __init__(self, upstreams: Iterable[Upstream], limits: Limits, access: Access) -> None:
        self._access, self._limits = access, limits
        self._rosters = {upstream.name: Roster(upstream, outbound_proxy) for upstream in upstreams}
        connector = Connector(
            limit=0, keepalive_timeout=limits.keepalive_s, socket_factory=probing_socket
        )
        self._connections = ConnectionPool(connector, limits)
        # For health checks.
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=limits.max_header_bytes,
            max_field_size=limits.max_header_bytes,
        )
        self._watchers = [
            asyncio.create_task(watch)
            for roster in self._rosters.values()
            if roster.upstream.has_replicas
            for watch in (
                roster.watch_names(limits),
                watch_health(roster, self._session, access, limits.health_interval_s),
            )
        ]
        self._watchers.append(asyncio.create_task(self._connections.close_stale()))

    def swap(self, upstreams: Iterable[Upstream]) -> None:
        """They have the addresses that they had, but perhaps another profile."""
        for upstream in upstreams:
            self._rosters[upstream.name].upstream = upstream

    def problem(self) -> str | None:
        return "; ".join(filter(None, (r.problem() for r in self._rosters.values()))) or None

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)
        await self._session.close()

    async def dispatch(self, exchange: Exchange, route: Route, pinned: int | None) -> None:
        roster = self._rosters[route.upstream.name]
        await roster.looked_up.wait()
        in_turn = route.upstream.routing == "round_robin"
        exchange.dispatch = Dispatch(
            roster.fleet, exchange.id, exchange.plan, pinned, in_turn=in_turn
        )
        exchange.dispatch.advance(exchange.clock())

    async def send(
        self,
        exchange: Exchange,
        route: Route,
        headers: CIMultiDict[str],
        body: Body,
    ) -> Answer:
        """Call the chosen replica, and the next only while nothing has been sent."""
        is_signed = route.upstream.aws_sign
        if is_signed and not isinstance(body, bytes):
            # A signature covers the whole body, so this one cannot be passed on as it comes.
            body = await intake.read_body(exchange, self._limits.max_body_bytes)
            headers.popall("content-length", None)
        if exchange.key is not None and not is_signed:
            held_key.sign(headers, exchange.key, dialect_of(exchange.request, route), route)
        failures, roster = [], self._rosters[route.upstream.name]
        for replica in _attempts(exchange, roster):
            exchange.replica = replica.label
            exchange.wait_on("upstream")
            if is_signed and isinstance(body, bytes):
                exchange.key = await self._sign(replica, route, headers, body)
            try:
                connection = await self._connect(replica, route, headers)
                answer = connection.send(
                    exchange.request.method, replica.target(route), headers, body
                )
                await answer.wait_for_head()
            except _NOTHING_SENT as error:
                if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                    message = "the proxy has too many open files; raise its hard limit (ulimit -n)."
                    raise Fault(503, "overloaded", message) from None
                failures.append(f"{replica.label} ({_reason(error)})")
                roster.failed(replica, _reason(error))
            except aiohttp.ClientError as error:
                message = (
                    f"{replica.label} gave no valid reply ({_reason(error)}). "
                    "It may have acted on the request, which was not sent again."
                )
                raise Fault(502, "upstream_failed", message) from None
            else:
                replica.closes_after_streams = answer.headers.get("server") == "llama.cpp"
                if answer.status < 500:
                    roster.answered(replica)
                return answer
        why = ", ".join(failures) or roster.problem()
        raise Fault(502, UNREACHABLE, f"cannot reach {why}.")

    async def repeat(
        self,
        route: Route,
        label: str | None,
        headers: CIMultiDict[str],
        body: bytes,
        is_wanted: Callable[[], bool],
    ) -> Answer | None:
        """Call that replica or none, without a say in its load or its health."""
        replica = self._rosters[route.upstream.name].replicas.get(label or "")
        if replica is None or route.dialect is None:
            return None
        try:
            if route.upstream.aws_sign:
                await self._sign(replica, route, headers, body)
            elif key := self._access.key(route.upstream):
                held_key.sign(headers, key, DIALECTS[route.dialect], route)
            connection = await self._connect(replica, route, headers)
        except (aiohttp.ClientError, Fault):
            raise Fault(502, UNREACHABLE, f"cannot reach {label}.") from None
        if not is_wanted():
            connection.close()
            return None
        answer = connection.send("POST", replica.target(route), headers, body)
        await answer.wait_for_head()
        return answer

    async def _sign(
        self, replica: Replica, route: Route, headers: CIMultiDict[str], body: bytes
    ) -> str | None:
        """For this replica and this body alone. Returns what to mask in the reply."""
        assert self._access.signer is not None
        url = replica.target(route)
        headers["host"] = host = replica.host_header or url.host_port_subcomponent or ""
        scope = aws.scope_of(f"//{host}", route.upstream)
        # That service requires a workspace, and the role's policy says which may be named.
        needed = "anthropic-workspace-id" if scope[0] == "aws-external-anthropic" else ""
        held_key.withhold(headers, but=needed)
        return await self._access.signer.sign(headers, url, body, scope)

    async def _connect(
        self, replica: Replica, route: Route, headers: CIMultiDict[str]
    ) -> UpstreamConnection:
        """Also adds the headers that this replica needs."""
        if replica.host_header:
            headers["host"] = replica.host_header
        if replica.closes_after_streams or route.upstream.profile == "llamacpp":
            # Else the next request could be written to it just as it closes, and be lost.
            headers["connection"] = "close"
        tls = self._access.tls(route.upstream)
        return self._connections.take(replica, tls) or await self._connections.connect(replica, tls)


def _attempts(exchange: Exchange, roster: Roster) -> Iterator[Replica]:
    dispatch = exchange.dispatch
    if dispatch is None:
        yield from roster.replicas.values()
        return
    while dispatch.member is not None:
        # It may have left DNS since it was chosen.
        if replica := roster.replicas.get(dispatch.member.name):
            yield replica
        dispatch.advance(exchange.clock())


def outbound_proxy(url: URL) -> URL | None:
    """The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose."""
    variables, host = getproxies_environment(), url.host or ""
    proxy = variables.get(url.scheme)
    # Plain HTTP to this machine is a local engine, which no outbound proxy could reach.
    if not proxy or (url.scheme == "http" and _is_loopback(host)):
        return None
    if proxy_bypass(f"{host}:{url.port}") or _in_networks(host, variables.get("no", "")):
        return None
    try:
        return URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        raise OSError(f"{url.scheme.upper()}_PROXY is not a valid URL") from None


def _in_networks(host: str, no_proxy: str) -> bool:
    """curl takes address ranges in NO_PROXY, and Python does not."""
    for entry in no_proxy.replace(",", " ").split():
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _reason(error: aiohttp.ClientError) -> str:
    """Why a call failed. aiohttp's own text can hold the URL's query, and so a key."""
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "no connection within limits.connect_timeout_s"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the outbound proxy answered {error.status}"
    if isinstance(error, MalformedReply | aiohttp.ClientResponseError):
        return "malformed HTTP, or a header over limits.max_header_bytes"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name did not resolve"
    if isinstance(error.__cause__, ssl.SSLError):
        return f"TLS failed: {error.__cause__}"
    leg = "the outbound proxy: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
    if isinstance(error, OSError) and error.errno:
        return leg + os.strerror(error.errno)
    return leg + "the connection failed"
