"""Reads what an application posts to `/api/outcomes`."""

import json

from aiohttp import web

from warmprefix.store.ledger.trials import Outcome, name_of

_MAX_BYTES = 8192
_EXAMPLE = '{"conversation": "...", "success": true}'


class RefusedError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


async def posted_outcome(request: web.Request, now: float) -> Outcome:
    _refuse_other_sites(request)
    fields = await _object(request)
    if unknown := fields.keys() - {"session", "conversation", "success"}:
        raise RefusedError(f"{min(unknown)[:40]!a} is not a field; send {_EXAMPLE}")
    success = fields.get("success")
    if not isinstance(success, bool):
        raise RefusedError("success: give true or false")
    if (fields.get("session") is None) == (fields.get("conversation") is None):
        raise RefusedError("give either session or conversation")
    by_session = fields.get("session") is not None
    text = fields["session" if by_session else "conversation"]
    if not isinstance(text, str) or not text.strip():
        kind = "session" if by_session else "conversation"
        raise RefusedError(f"{kind}: give the text of a reply's x-warmprefix-{kind} header")
    name = name_of("session" if by_session else "conversation", text)
    return Outcome(name, success, round(now * 1000))


def _refuse_other_sites(request: web.Request) -> None:
    """A browser lends its saved password, and its place on loopback, to any page's post."""
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != request.headers.get("Host"):
        raise RefusedError("a page of another site may not post outcomes", 403)
    # No form can send this type, and no script of another site without leave, which none gets.
    if request.content_type != "application/json":
        raise RefusedError("Content-Type must be application/json", 415)


async def _object(request: web.Request) -> dict[str, object]:
    try:
        fields = json.loads(await request.clone(client_max_size=_MAX_BYTES).read())
    except web.HTTPRequestEntityTooLarge:
        raise RefusedError(f"the body must be under {_MAX_BYTES} bytes", 413) from None
    except (ValueError, RecursionError, web.RequestPayloadError):
        fields = None
    if not isinstance(fields, dict):
        raise RefusedError(f"the body must be a JSON object, such as {_EXAMPLE}")
    return fields
