"""Where Redis is, as a URL says it."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import parse_qsl, unquote

Topology = Literal["detect", "sentinel", "cluster"]

_URL = re.compile(
    r"(?i:(?:redis|valkey)(?P<tls>s?)(?:\+(?P<topology>sentinel|cluster))?)://"
    r"(?:(?P<login>.*)@)?(?P<hosts>[^/?@]+)(?P<path>/[^?]*)?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?")
_FILE_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_OPTIONS = (*_FILE_OPTIONS, "sentinel_password")


@dataclass(frozen=True)
class RedisAddress:
    topology: Topology
    nodes: tuple[tuple[str, int], ...]
    tls: bool
    # The name that Sentinel knows the master by.
    service: str
    db: int
    username: str | None
    password: str | None = field(repr=False)
    sentinel_password: str | None = field(repr=False)
    tls_files: dict[str, str]

    @property
    def label(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.nodes)


def parse_redis_url(typed: str) -> RedisAddress:
    """Raises a ValueError that never quotes the URL, which may hold a password."""
    url = _URL.fullmatch(typed.strip())
    if url is None:
        raise ValueError("give a URL such as redis://HOST:6379, or rediss:// for TLS")
    named = (url["topology"] or "").lower()
    topology: Topology = "sentinel" if named == "sentinel" else "cluster" if named else "detect"
    nodes = tuple(_node(host, topology) for host in url["hosts"].split(","))
    if len(nodes) > 1 and topology == "detect":
        raise ValueError("several hosts need redis+sentinel:// or redis+cluster://")
    path = [unquote(part) for part in (url["path"] or "").split("/") if part]
    if topology == "sentinel" and not path:
        raise ValueError("name the master, as in redis+sentinel://HOST:26379/mymaster")
    service = path.pop(0) if topology == "sentinel" else ""
    if len(path) > 1 or not all(part.isascii() and part.isdigit() for part in path):
        raise ValueError("the path must be a database's number, as in redis://HOST:6379/0")
    options = dict(parse_qsl(url["query"] or "", keep_blank_values=True))
    if not set(options) <= set(_OPTIONS):
        raise ValueError(f"the query may hold only {', '.join(_OPTIONS)}")
    tls_files = {name: options[name] for name in _FILE_OPTIONS if name in options}
    if tls_files and not url["tls"]:
        raise ValueError("TLS files need the scheme rediss")
    username, _, password = (url["login"] or "").partition(":")
    return RedisAddress(
        topology,
        nodes,
        bool(url["tls"]),
        service,
        int(path[0]) if path else 0,
        unquote(username) or None,
        unquote(password) or None,
        options.get("sentinel_password"),
        tls_files,
    )


def checked_redis_url(typed: str) -> str:
    parse_redis_url(typed)
    return typed.strip()


def _node(typed: str, topology: Topology) -> tuple[str, int]:
    match = _HOST.fullmatch(typed.strip())
    port = int(match[3]) if match and match[3] else 26379 if topology == "sentinel" else 6379
    if match is None or not 0 < port < 2**16:
        raise ValueError("a host must be HOST or HOST:PORT; percent-encode a password's symbols")
    return match[1] or match[2], port
