"""Names the program that sent a request.

Requests of one kind have the same tools and opening. A new kind joins an application that it is
like, and otherwise founds one.
"""

from collections.abc import Mapping

import msgspec
from xxhash import xxh3_64_hexdigest

from warmprefix.cache.keys import APPLICATION_TTL_S, Keys, Kind, Write
from warmprefix.cache.recognise.signature import Signature, signature_of
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.openings import opening_of
from warmprefix.settings.policy import MAX_LABEL_CHARS

# A signature is filed under its first few phrases. A like one nearly always shares one of them.
_SHELVES, _SIGNATURES_A_SHELF = 8, 4
_ALIKE = 0.5
# Less alike than this it is filed too, so that an application is followed from release to release.
_THE_SAME = 0.8
_RENEWAL_S = 3600
_MAX_COPIES = 8192

_unpack_shelf = msgspec.msgpack.Decoder(list[Signature]).decode


def kind_of_app(prompt: Prompt, tools: bytes) -> str:
    """From the tenant, its `tool_names` and the opening of the system text."""
    return "app-" + xxh3_64_hexdigest(tools + opening_of(prompt), prompt.analyser.seed)[:12]


def tool_names(prompt: Prompt) -> bytes:
    names = sorted([element.segment.name for element in prompt.elements[: prompt.tools_end]])
    return "\0".join(names).encode()


def printable(label: str, limit: int = MAX_LABEL_CHARS) -> str:
    """A client's label, cut to size and without what no encoder accepts."""
    return label[:limit].encode(errors="replace").decode()


def app_label(headers: Mapping[str, str]) -> str | None:
    label = headers.get("x-warmprefix-app")
    return (label and printable(label.strip())) or None


class Enquiry(msgspec.Struct, frozen=True, gc=False):
    """What the store is asked about a kind that this process has not seen lately."""

    signature: Signature
    name_key: bytes
    shelf_keys: list[bytes]
    # What the kind has stored if it is an application already, as an earlier version made it.
    own_key: bytes

    @property
    def wanted(self) -> list[bytes]:
        return [self.name_key, self.own_key, *self.shelf_keys]

    def closest(self, values: Mapping[bytes, bytes]) -> tuple[float, str]:
        shelves = filter(None, map(values.get, self.shelf_keys))
        filed = {signature for shelf in shelves for signature in _unpack_shelf(shelf)}
        return max(((self.signature.likeness(it), it.app) for it in filed), default=(0, ""))

    def answer(self, values: Mapping[bytes, bytes]) -> str:
        if name := values.get(self.name_key):
            return name.decode()
        likeness, app = self.closest(values)
        return app if likeness >= _ALIKE and self.own_key not in values else self.signature.app


class Applications:
    """This process's copy of the store's names, so that one is known ahead of the first read."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._renewed_at: dict[bytes, float] = {}

    def name(self, prompt: Prompt, kind: str, keys: Keys, now: float) -> tuple[str, Enquiry | None]:
        """With an enquiry, the name is a guess that `settle` must confirm."""
        key = keys.of(Kind.APPLICATION_NAME, kind.encode())
        if self._is_fresh(key, now) and (name := self._values.get(key)):
            return name.decode(), None
        signature = signature_of(prompt, kind)
        places = range(0, min(4 * _SHELVES, len(signature.phrases)), 4)
        shelves = [keys.of(Kind.SIGNATURES, signature.phrases[at : at + 4]) for at in places]
        own = keys.named(Kind.RECENT_SYSTEM_PROMPTS, kind, prompt.grammar.dialect)
        enquiry = Enquiry(signature, key, shelves, own)
        return enquiry.answer(self._values), enquiry

    def settle(
        self, enquiry: Enquiry, stored: Mapping[bytes, bytes], now: float
    ) -> tuple[str, list[Write]]:
        keys = (enquiry.name_key, *enquiry.shelf_keys)
        values = {key: stored.get(key) or self._values.get(key, b"") for key in keys}
        app, (likeness, closest) = enquiry.answer({**stored, **values}), enquiry.closest(values)
        values[enquiry.name_key] = app.encode()
        if likeness < _THE_SAME or closest != app:
            signature = msgspec.structs.replace(enquiry.signature, app=app)
            for key in enquiry.shelf_keys:
                shelf = _unpack_shelf(values[key]) if values[key] else []
                values[key] = msgspec.msgpack.encode([*shelf[: _SIGNATURES_A_SHELF - 1], signature])
        due = [
            k
            for k, it in values.items()
            if it and not (it == stored.get(k) and self._is_fresh(k, now))
        ]
        if len(self._values) > _MAX_COPIES:
            self._values, self._renewed_at = {}, {}
        self._values.update(values)
        self._renewed_at.update(dict.fromkeys(due, now))
        return app, [Write(key, values[key], APPLICATION_TTL_S) for key in due]

    def _is_fresh(self, key: bytes, now: float) -> bool:
        return now - self._renewed_at.get(key, 0) < _RENEWAL_S
