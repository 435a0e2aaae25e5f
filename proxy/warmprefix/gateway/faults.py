"""The proxy's own errors, in the shape that the caller's SDK reads."""

import json

from aiohttp import web

from warmprefix.record import Dialect

CLIENT_LEFT = "client_left"
STREAM_CUT = "stream_cut"

_MESSAGES_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    504: "timeout_error",
}


class Fault(Exception):
    """Ends a request. `code` goes in the record, and the message to the client alone."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code)
        self.status = status
        self.code = code
        self.message = f"warmprefix: {message}"

    def response(self, dialect: Dialect | None) -> web.Response:
        kind = "invalid_request_error" if self.status < 500 else "api_error"
        body: dict[str, object]
        if dialect == "messages":
            kind = _MESSAGES_TYPES.get(self.status, kind)
            body = {"type": "error", "error": {"type": kind, "message": self.message}}
        else:
            error = {"message": self.message, "type": kind, "param": None, "code": self.code}
            body = {"error": error}
        response = web.Response(
            status=self.status, body=json.dumps(body).encode(), content_type="application/json"
        )
        response.headers["x-warmprefix-error"] = self.code
        if self.status == 401:
            response.headers["www-authenticate"] = 'Bearer realm="warmprefix"'
        if self.status == 503:
            response.headers["retry-after"] = "1"
        return response
