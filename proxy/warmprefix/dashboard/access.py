"""Who may use the page and the API."""

import base64
import hmac
import ipaddress
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from warmprefix.settings import Settings

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics"})
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="warmprefix", charset="UTF-8"'}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; object-src 'none'; base-uri 'none';"
    " form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() in ("localhost", "localhost.")


def require_token_off_loopback(settings: Settings) -> None:
    if settings.admin_token is None and not is_loopback(settings.admin_host):
        raise PermissionError(
            f"the dashboard on {settings.admin_host} (--admin-host) would be open to the network;"
            " set WARMPREFIX_ADMIN_TOKEN, or keep it on 127.0.0.1"
        )


def guard(settings: Settings) -> Middleware:
    secret = settings.admin_token
    token = _bytes(secret.get_secret_value().strip()) if secret else None
    # A site that points its own name at 127.0.0.1 could otherwise read the API from a browser.
    checks_host = token is None or is_loopback(settings.admin_host)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in OPEN_PATHS:
            if checks_host and not _names_loopback(request.headers.get("Host", "")):
                error = "Host must be localhost or a loopback address"
                return web.json_response({"error": error}, status=403)
            if token is not None and not _has_token(request, token):
                error = "send the admin token as a bearer token, or as the password"
                return web.json_response({"error": error}, status=401, headers=_CHALLENGE)
        return await handler(request)

    return check


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _names_loopback(header: str) -> bool:
    found = _HOST.fullmatch(header)
    return found is not None and is_loopback(found[1] or found[2])


def _has_token(request: web.Request, token: bytes) -> bool:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    offered = _bytes(value.strip())
    if scheme.lower() == "basic":
        try:
            offered = base64.b64decode(offered, validate=True).partition(b":")[2]
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    return bool(offered) and hmac.compare_digest(offered, token)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
