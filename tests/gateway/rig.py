"""The proxy on a loop of the test's choosing, between peers that use plain blocking sockets."""

import asyncio
import http.client
import json
import logging
import socket
import ssl
import struct
import threading
import time
from contextlib import ExitStack, suppress

import pytest
import trustme
import uvloop

from tests.support.proxy import CHAT, PATIENCE_S, QUESTION, Proxy

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"transfer-encoding: chunked\r\n\r\n"


def sized(body, *lines):
    return OK + b"".join(lines) + b"content-length: %d\r\n\r\n%b" % (len(body), body)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Peer:
    """Either end of a connection."""

    def __init__(self, sock):
        self.sock, self.file = sock, sock.makefile("rb")
        sock.settimeout(PATIENCE_S)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = sock.sendall

    def ask(self, start="GET /v1/models HTTP/1.1", *lines, body=b""):
        length = [f"content-length: {len(body)}"] if body else []
        self.send("\r\n".join([start, "host: p", *lines, *length, "", ""]).encode("latin-1") + body)
        return self

    def chat(self, question=QUESTION):
        return self.ask(f"POST {CHAT} HTTP/1.1", body=json.dumps(question).encode())

    def head(self):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            line = self.file.readline()
            assert line, head
            head += line
        return head

    def request(self):
        head = self.head()
        length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
        return head + self.file.read(int(length or 0))

    def reply(self, method="GET"):
        reply = http.client.HTTPResponse(self.sock, method=method)
        reply.fp.close()
        reply.fp = _Borrowed(self.file)
        reply.begin()
        return reply

    def rest(self):
        """What comes until the other end closes. Raises TimeoutError if it does not."""
        with suppress(ConnectionError, ssl.SSLError):
            return self.file.read()
        return b""

    def sees_close(self):
        return self.rest() == b""

    def close(self):
        self.file.close()
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class _Borrowed:
    """Outlives one reply, since the next may be in its buffer."""

    def __init__(self, file):
        self.read, self.read1, self.readline = file.read, file.read1, file.readline
        self.close = self.flush = lambda: None


class Rig(ExitStack):
    """`troubles` holds whatever the loop would have logged."""

    def __init__(self, loop, scheme, folder):
        super().__init__()
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(PATIENCE_S)
        self.authority = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.url, self.tls, self.ca_file = f"{scheme}://{self.authority}/v1", None, None
        if scheme == "https":
            ca, self.tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            ca.issue_cert("127.0.0.1").configure_cert(self.tls)
            ca.cert_pem.write_to_path(folder / "ca.pem")
            self.ca_file = str(folder / "ca.pem")
        self.troubles, self.proxy = [], None
        self.loop = LOOPS[loop]()
        self.loop.set_exception_handler(lambda _, context: self.troubles.append(context))
        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        self.callback(self.loop.close)
        self.callback(thread.join)
        self.callback(self.loop.call_soon_threadsafe, self.loop.stop)

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(PATIENCE_S)

    def start(self, mode="observe", **limits):
        self.proxy = Proxy(
            upstream=[self.url],
            ca_file=self.ca_file,
            mode=mode,
            limits={"shutdown_s": 0.05} | limits,
        )
        self.run(self.proxy.gateway.start())
        self.callback(self.stop)
        return self

    def stop(self):
        self.run(self.proxy.gateway.stop())

    def client(self):
        sock = socket.create_connection(("127.0.0.1", self.proxy.gateway.port))
        return self._kept(Peer(sock))

    def accept(self):
        sock = self.listener.accept()[0]
        sock.settimeout(PATIENCE_S)
        return self._kept(Peer(self.tls.wrap_socket(sock, server_side=True) if self.tls else sock))

    def called(self):
        """The next new connection, once its request has been read."""
        server = self.accept()
        server.seen = server.request()
        return server

    def narrow_client(self):
        """One for which the kernel holds next to nothing, so that the proxy soon has to wait."""
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
        # A small segment keeps the proxy's send buffer small as well.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        sock.connect(("127.0.0.1", self.proxy.gateway.port))
        return self._kept(Peer(sock))

    def _kept(self, peer):
        self.callback(peer.close)
        return peer


@pytest.fixture(params=[f"{loop}-{scheme}" for loop in LOOPS for scheme in ("http", "https")])
def rig(request, tmp_path, caplog, monkeypatch):
    """Not yet started. Fails the test if a warning or a traceback was logged."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Rig(*request.param.split("-"), tmp_path) as rig:
        yield rig
    assert not rig.troubles
    assert not [entry for entry in caplog.get_records("call") if entry.levelno >= logging.WARNING]
