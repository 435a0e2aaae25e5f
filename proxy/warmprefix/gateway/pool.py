"""Connections to the upstreams, with each of aiohttp's client defaults set right for a proxy."""

import ipaddress
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from xxhash import xxh3_64_intdigest
from yarl import URL

from warmprefix.gateway import held_key
from warmprefix.gateway.access import Access
from warmprefix.gateway.exchange import Exchange
from warmprefix.gateway.faults import Fault
from warmprefix.gateway.routes import Route
from warmprefix.settings import Upstream
from warmprefix.settings.limits import Limits

# A stream is given as a function, since each replica tried needs a fresh one.
Body = bytes | Callable[[], AsyncIterator[bytes]] | None

# Only these prove that the request never left.
_NOTHING_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


class Replica:
    """One base URL, taken apart once."""

    def __init__(self, base_url: str) -> None:
        url = URL(base_url)
        base, _, self._query = str(url).partition("?")
        self._base = base.rstrip("/")
        # Shown to clients and logged, so without a password or a query.
        self.label = str(url.with_user(None).with_query(None)).rstrip("/")
        self.proxy = outbound_proxy(url)
        self._seed = xxh3_64_intdigest(self.label.encode())

    def target(self, route: Route) -> URL:
        query = "&".join(filter(None, (self._query, route.query)))
        return URL(self._base + route.path + (f"?{query}" if query else ""), encoded=True)

    def rank(self, session: bytes) -> int:
        """Rendezvous hashing: a replica that goes away moves only its own sessions."""
        return xxh3_64_intdigest(session, self._seed)


class Pool:
    def __init__(self, upstreams: Iterable[Upstream], limits: Limits, access: Access) -> None:
        self._access = access
        self._replicas = {
            upstream.urls: [Replica(url) for url in upstream.urls] for upstream in upstreams
        }
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=limits.keepalive_s),
            # The watchdog times silence. Nothing limits how long a healthy stream runs.
            timeout=aiohttp.ClientTimeout(total=None, connect=limits.connect_timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=limits.max_header_bytes,
            max_field_size=limits.max_header_bytes,
        )
        # aiohttp would repeat a PUT or DELETE whose connection broke, and has no public switch.
        self._session._retry_connection = False

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        exchange: Exchange,
        route: Route,
        headers: CIMultiDict[str],
        body: Body,
        session: str | None = None,
    ) -> aiohttp.ClientResponse:
        """Call the session's replica, and the next only while nothing has been sent."""
        if exchange.key is not None:
            held_key.sign(headers, exchange.key, exchange.request, route)
        failures = []
        for replica in self._in_order(route.upstream, session):
            exchange.replica = replica.label
            exchange.wait_on("upstream")
            try:
                return await self._session.request(
                    exchange.request.method,
                    replica.target(route),
                    headers=headers,
                    data=body() if callable(body) else body,
                    allow_redirects=False,
                    proxy=replica.proxy,
                    ssl=self._access.tls(route.upstream),
                )
            except _NOTHING_SENT as error:
                failures.append(f"{replica.label} ({_reason(error)})")
            except aiohttp.ClientError as error:
                if isinstance(error.__cause__, Fault):
                    raise error.__cause__ from None  # The client's upload broke, not the upstream.
                message = (
                    f"{replica.label} gave no valid reply ({_reason(error)}). "
                    "It may have acted on the request, which was not sent again."
                )
                raise Fault(502, "upstream_failed", message) from None
        raise Fault(502, "upstream_unreachable", f"cannot reach {', '.join(failures)}.")

    def _in_order(self, upstream: Upstream, session: str | None) -> Sequence[Replica]:
        replicas = self._replicas[upstream.urls]
        if len(replicas) == 1 or session is None:
            return replicas
        key = session.encode(errors="replace")
        return sorted(replicas, key=lambda replica: replica.rank(key))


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
    if isinstance(error, aiohttp.ClientResponseError):
        return "malformed HTTP, or a header over limits.max_header_bytes"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name did not resolve"
    if isinstance(error.__cause__, ssl.SSLError):
        return f"TLS failed: {error.__cause__}"
    leg = "the outbound proxy: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
    if isinstance(error, OSError) and error.errno:
        return leg + os.strerror(error.errno)
    return leg + "the connection failed"
