"""The least that a proxy in another process can relay to."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


class _EchoPath(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.before_reply()
        usage = {"prompt_tokens": 9, "completion_tokens": 1}
        body = json.dumps({"path": self.path, "choices": [], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def echoing_upstream(before_reply=lambda: None):
    """Yield the origin of a server that answers each POST with the path that was asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _EchoPath) as server:
        server.before_reply = before_reply
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
