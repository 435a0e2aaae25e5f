"""Derives from the secret all that keeps one tenant's digests apart from another's."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from urllib.parse import urlsplit

from warmprefix.cache.keys import Keys
from warmprefix.cache.recognise.application import Applications
from warmprefix.dialects import DIALECTS
from warmprefix.pipeline.policy import Policy
from warmprefix.prompt.analyser import Analyser
from warmprefix.prompt.memo import Memo
from warmprefix.record import DialectName

_ANTHROPIC_HOST = "api.anthropic.com"
_REMEMBERED_TENANTS = 4096


@dataclass(frozen=True, slots=True)
class Workspace:
    """One tenant's view of one upstream."""

    keys: Keys
    analyser: Analyser
    # Starts the prefix chains.
    upstream_seed: int
    # For the cache key. A credential may be renewed, so only a named tenant has its own.
    routing_keys: Keys
    applications: Applications
    # What each alias was last heard to stand for, by its key in the store.
    aliases: dict[bytes, str]


class Tenants:
    def __init__(self, secret: bytes, memo: Memo) -> None:
        self._key, self._memo = blake2b(secret, digest_size=32).digest(), memo
        self._applications = Applications()
        self._aliases: dict[bytes, str] = {}
        self.workspace = lru_cache(_REMEMBERED_TENANTS)(self._workspace)
        # The same object after a reload, since a cache is keyed by it.
        self.keys = lru_cache(_REMEMBERED_TENANTS)(self._keys)

    def name(self, credential: str) -> str:
        return self._digest(credential, b"tenant").hex()

    def _keys(self, tenant: str) -> Keys:
        return Keys(self._digest(tenant, b"keys"), int.from_bytes(self._digest(tenant, b"seed")))

    def _digest(self, text: str, purpose: bytes) -> bytes:
        data = text.encode(errors="surrogatepass")
        return blake2b(data, key=self._key, person=purpose, digest_size=8).digest()

    def _workspace(self, tenant: str, policy: Policy, dialect: DialectName) -> Workspace:
        keys, upstream = self.keys(tenant), policy.upstream
        strips_billing = urlsplit(upstream.urls[0]).hostname == _ANTHROPIC_HOST
        reading = upstream.sections, policy.nonces, strips_billing, policy.keeps_labels
        memo_seed = keys.salt(upstream.name, dialect, repr(reading))
        analyser = Analyser(DIALECTS[dialect].grammar, keys.seed, memo_seed, self._memo, *reading)
        seed = keys.salt(upstream.name, upstream.profile)
        routing_keys = keys if policy.names_tenants else self.keys("")
        return Workspace(keys, analyser, seed, routing_keys, self._applications, self._aliases)
