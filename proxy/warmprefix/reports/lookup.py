"""Finds requests by an id, in whatever wrapping it was copied with."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, islice
from typing import get_args
from urllib.parse import unquote

from warmprefix.reports import listings
from warmprefix.reports.figures import Document
from warmprefix.reports.parameters import ParameterError, paging_of, selection_of
from warmprefix.store.ledger import Ledger
from warmprefix.store.ledger.names import Kind, Name
from warmprefix.store.ledger.protocol import ALL_TIME

_KINDS: dict[str, tuple[Kind, ...]] = {"id": get_args(Kind), "session": ("session", "conversation")}
_OWN_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{24}(?![0-9a-f])", re.IGNORECASE)
# A header, a field of JSON or of a log line, or a parameter of an address.
_LABELLED = re.compile(
    r"""(?:id|session|conversation)["']?\s*[:=]\s*("[^"]*"|'[^']*'|[^\s&,;]+)""", re.IGNORECASE
)
# Chat programs and documents add the last of these.
_WRAPPING = " \t\r\n\"'`<>()[]{},.;*\xa0\u200b\ufeff\u2018\u2019\u201c\u201d"
# Each costs up to three look-ups.
_MOST_READINGS = 12


async def requests(ledger: Ledger, given: Mapping[str, str], now: float) -> Document:
    paging, cause = paging_of(given), given.get("cause") or None
    asked = [key for key in _KINDS if given.get(key, "").strip()]
    selection = await selection_of(given, ledger, now, "all" if asked else "24h")
    if not asked:
        return listings.records(await ledger.records(selection, paging, cause))
    key, *others = asked
    if others:
        raise ParameterError("id: give it or `session`, not both")
    if key == "id":
        selection = replace(ALL_TIME, labels=selection.labels)
    # Asked first, so that a search which ran during the last of the indexing still says so.
    answer: Document = {"items": [], "next": None, "found": None, "indexing": ledger.indexing}
    if name := await _held(ledger, given[key], _KINDS[key]):
        answer |= listings.records(await ledger.records(selection, paging, cause, name))
        answer["found"] = {"kind": name.kind, "id": name.text}
    return answer


async def _held(ledger: Ledger, pasted: str, kinds: tuple[Kind, ...]) -> Name | None:
    readings = islice(dict.fromkeys(filter(None, _readings(pasted))), _MOST_READINGS)
    names = [Name(kind, text) for text in readings for kind in kinds]
    return next(compress(names, await ledger.positions_of(*names)), None)


def _readings(pasted: str) -> Iterator[str]:
    """The most literal first, since a client may call its session anything."""
    yield pasted.strip()
    # Only the first: a log line goes on to name its predecessor.
    if own := _OWN_ID.search(pasted):
        yield f"wp_{own[0].lower()}"
    for text in (*_LABELLED.findall(pasted), pasted):
        for bare in (text.strip().strip("\"'"), text.strip(_WRAPPING)):
            # The reply's header spells a session's spaces as %20.
            yield from (bare, unquote(bare), bare.lower())
