"""Analyses each tool and message once. History repeats on every call, so most are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from warmprefix.prompt import large, masks, spelling
from warmprefix.prompt.blocks import Grammar, Item, Place
from warmprefix.prompt.copying import STEP_BYTES
from warmprefix.prompt.element import Element
from warmprefix.prompt.memo import Memo
from warmprefix.prompt.outline import MAX_OUTLINE_BYTES, Outline, build_outline, lines_to_outline
from warmprefix.prompt.segment import Hashed, hash_item, hash_tool, text_cuts
from warmprefix.prompt.splice import Json
from warmprefix.settings.sections import NonceRule, SectionRule

# What CPython spends on an element besides twice its packed size.
_ELEMENT_OVERHEAD_BYTES = 800


@dataclass(frozen=True, slots=True)
class Analyser:
    """Analysis for one tenant, dialect and upstream."""

    grammar: Grammar
    # Secret and per tenant, so that stored digests can be neither guessed nor compared.
    seed: int
    # Keeps memo entries apart where equal bytes are analysed differently.
    memo_seed: int
    memo: Memo
    rules: Sequence[SectionRule]
    nonces: Sequence[NonceRule]
    # The provider takes Claude Code's billing line out before the model or the cache sees it.
    strips_billing: bool = False
    keeps_labels: bool = True

    def elements(self, raws: Sequence[Json], place: Place) -> list[Element]:
        salt = self.memo_seed ^ len(place)
        known = self.memo.recent.get
        return [
            known(key := xxh3_64_intdigest(raw, salt)) or self._recall(key, raw, place)
            for raw in raws
        ]

    def item(self, raw: Json, place: Place) -> Item:
        value = large.decode(raw)
        if place != "system":
            return self.grammar.read_item(value)
        item = self.grammar.read_system(value)
        data = item.blocks[0].data if item.blocks else b""
        if self.strips_billing and data.startswith(masks.BILLING_HEADER) and b"\n" not in data:
            item.blocks[0].data = masks.BILLING_HEADER
        return item

    def outline(self, element: Element, raw: Json, place: Place) -> Outline | None:
        if element.packed_outline is None:
            # No byte weighs more than three, so a heavier text is too long for an outline.
            if element.weight <= 3 * MAX_OUTLINE_BYTES:
                item = self.item(raw, place)
                element.outline = build_outline(
                    item, self.rules, self.nonces, self.seed, keeps_labels=self.keeps_labels
                )
            element.packed_outline = Raw(msgspec.msgpack.encode(element.outline))
            element.size += (size := 4 * len(element.packed_outline))
            self.memo.charge(size)
        return element.outline

    def cuts(self, element: Element, raw: Json, place: Place) -> list[tuple[bytes, int]]:
        if element.cuts is None:
            element.cuts = text_cuts(self.item(raw, place), self.seed)
            self.memo.charge(130 * len(element.cuts))
        return element.cuts

    def _recall(self, key: int, raw: Json, place: Place) -> Element:
        element = self.memo.revive(key) or self._analyse(raw, place)
        self.memo.keep(key, element)
        return element

    def _analyse(self, raw: Json, place: Place) -> Element:
        if place == "tools":
            tool = spelling.decode(raw)
            element = _element_of(hash_tool(tool, self.seed, self.grammar))
            element.is_outside_prefix = tool.get("defer_loading") is True
            element.unrepeatable = self.grammar.why_tool_is_unrepeatable(tool)
            return element
        item = self.item(raw, place)
        element = _element_of(hash_item(item, self.seed))
        element.is_outside_prefix, element.unrepeatable = item.is_cleared, item.unrepeatable
        if item.role in ("system", "user"):
            element.outline_lines = lines_to_outline(item)
        if len(raw) > STEP_BYTES:
            # Or it would be decoded a second time.
            element.cuts = text_cuts(item, self.seed)
        return element


def _element_of(hashed: Hashed) -> Element:
    segment = hashed.segment
    spelled = segment.digest[::-1] if segment.is_string else segment.digest
    if segment.blanks:
        spelled = xxh3_64_digest(spelled + " ".join(segment.blanks).encode())
    packed = msgspec.msgpack.encode(segment)
    return Element(
        segment,
        segment.role,
        segment.weight,
        segment.digest,
        segment.core,
        spelled,
        Raw(packed),
        hashed.block_ends,
        hashed.markers,
        _ELEMENT_OVERHEAD_BYTES + 2 * len(packed),
        hashed.echo,
    )
