"""Digests of one tool or message: all that is ever remembered of it."""

import string
from array import array
from collections.abc import Iterable
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from xxhash import xxh3_64, xxh3_64_digest, xxh32_intdigest

from warmprefix.prompt import likeness, masks, phrases, spelling
from warmprefix.prompt.blocks import MARKER_KEYS, Block, Grammar, Item, Role, Unreadable, marker_of
from warmprefix.prompt.copying import STEP_BYTES, steps
from warmprefix.prompt.large import first_lines

# Size is measured in weight: bytes, with digits and punctuation counted more, since tokenizers
# cut those finer. English prose comes to about this much weight a token.
WEIGHT_PER_TOKEN = 4.8
# A role's header and the end of its turn take about four tokens.
_TURN_WEIGHT = 20
# An image or file costs about a thousand tokens, whatever the length of its encoding.
_MEDIA_WEIGHT = 4800
_CHEAP_BYTES = (string.ascii_letters + " ").encode() + bytes(range(128, 256))
# A change further down a history message is reported without its line.
MAX_HISTORY_LINES = 128
# Longer JSON and text in the history are hashed as they are, and not looked into.
MAX_INSPECTED_BYTES = 32 * 1024
_weight = attrgetter("weight")


class Segment(msgspec.Struct, array_like=True, frozen=True, gc=False, omit_defaults=True):
    """Each digest ignores more than the one before it."""

    role: Role
    weight: int
    # Content was a bare string, not a list of parts.
    is_string: bool
    # What the model sees.
    digest: bytes
    # The same, whatever the key order and spacing of embedded JSON.
    loose: bytes
    # The same without reasoning, or empty if there is nothing else. For a tool: the same
    # whatever the order of its description's lines.
    core: bytes
    # The text without its dates and times, if it has any.
    clockless: bytes
    # Four bytes for each line of text.
    lines: bytes
    # The digest and key order of each embedded JSON value.
    spellings: tuple[tuple[bytes, bytes], ...]
    # A tool's name.
    name: str = ""
    # The provider runs the tool itself, such as its web search.
    is_hosted: bool = False
    # A reply's members that hold an empty string. None if an earlier version stored it.
    blanks: tuple[str, ...] | None = None
    # Of a question or result: its ends, without a count that the client keeps up there.
    gist: bytes = b""
    # Of a user's message: the lines that may be the user's own words.
    questions: tuple[bytes, ...] = ()
    # `core` without the ids of calls, if it has any, and a digest of each result.
    idless: bytes = b""
    results: tuple[bytes, ...] = ()
    # `loose` without the white space around its texts, if there is any, and a reply's white space.
    trimmed: bytes = b""
    padding: likeness.Padding = ()

    def is_spelling_of(self, other: "Segment") -> bool:
        return bool({self.loose, self.trimmed} & {other.loose, other.trimmed} - {b""})

    def is_like(self, other: "Segment") -> bool:
        """The same but for its spelling, its reasoning, its calls' ids, or a count at one end."""
        marks = ((self.core, other.core), (self.idless, other.idless), (self.gist, other.gist))
        return self.is_spelling_of(other) or any(own and own == its for own, its in marks)


class Hashed(msgspec.Struct, gc=False):
    segment: Segment
    # The digest and weight of the message up to the end of each block.
    block_ends: tuple[tuple[bytes, int], ...]
    # The block and lifetime of each cache marker.
    markers: tuple[tuple[int, str], ...]
    echo: bytes = b""


def echo_digest(text: bytes, seed: int) -> bytes:
    text = text.strip()
    return xxh3_64_digest(text, seed) if text else b""


def weigh(text: bytes) -> int:
    if len(text) <= STEP_BYTES:
        return len(text) + len(text.translate(None, _CHEAP_BYTES)) * 3 // 2
    return len(text) + sum(len(step.translate(None, _CHEAP_BYTES)) for step in steps(text)) * 3 // 2


def total_weight(segments: Iterable[Segment]) -> int:
    return sum(map(_weight, segments))


def hash_lines(lines: Iterable[bytes | memoryview], seed: int) -> bytes:
    return array("I", map(xxh32_intdigest, lines, repeat(seed & 0xFFFFFFFF))).tobytes()


def bare_lines(text: bytes) -> list[bytes]:
    """A text's lines, whichever way they end."""
    return text.replace(b"\r\n", b"\n").split(b"\n")


def text_of(item: Item) -> bytes:
    return b"\n".join(block.data for block in item.blocks if block.kind == "text")


def embedded_json(block: Block) -> Any:
    """The object or array that a block's data spells, else None."""
    if block.kind == "call" and not block.data:
        return {}
    if (
        block.kind in ("call", "result", "text")
        and block.path is not None
        and block.data[:1] in (b"{", b"[")
        and len(block.data) <= MAX_INSPECTED_BYTES
    ):
        try:
            return spelling.decode(block.data)
        except (msgspec.DecodeError, RecursionError):
            return None
    return None


def _opening(item: Item, seed: int) -> xxh3_64:
    return xxh3_64(item.label.encode(), seed)


def _header(block: Block) -> bytes:
    return f"\0{block.kind} {block.label}\0".encode()


def _block_weight(block: Block) -> int:
    if block.kind == "media":
        return _MEDIA_WEIGHT
    # Signatures and encrypted reasoning are mostly padding to a tokenizer's eye.
    size = len(block.data) // 2 if block.kind == "reasoning" else weigh(block.data)
    return size + len(block.label)


def _canonical(value: Any, order: bytearray) -> bytes:
    canonical = msgspec.json.encode(spelling.sorted_form(value, order))
    return spelling.without_zero_fractions(canonical) if b".0" in canonical else canonical


def hash_item(item: Item, seed: int) -> Hashed:
    label, is_reply = item.label.encode(), item.role == "assistant"
    exact, loose, core = xxh3_64(label, seed), [label], [label]
    weight, is_plain, is_padded, has_ids = _TURN_WEIGHT, True, False, False
    ends, markers, spelled, visible, contents = [], [*item.markers], [], [], []
    for index, block in enumerate(item.blocks):
        header, data, kind = _header(block), block.data, block.kind
        canonical = data
        if data[:1] in b"{[" and (value := embedded_json(block)) is not None:
            canonical = _canonical(value, order := bytearray())
            spelled.append((xxh3_64_digest(data, seed), bytes(order)))
        exact.update(header)
        exact.update(data)
        loose += (header, canonical)
        has_padding = likeness.is_padded(block)
        contents.append(canonical.strip() if has_padding else canonical)
        is_padded, has_ids = is_padded or has_padding, has_ids or kind != "text"
        if is_reply and canonical.startswith(b"<think>"):
            _, closing, answer = canonical.partition(b"</think>")
            canonical = answer.lstrip() if closing else canonical
        if kind != "reasoning" and (canonical or not data):
            core += (header, canonical)
        is_plain = is_plain and canonical is data and kind != "reasoning"
        if kind in ("text", "result"):
            visible.append(data)
        weight += _block_weight(block)
        ends.append((exact.digest(), weight))
        if block.marker is not None:
            markers.append((index, block.marker))

    text, digest = b"\n".join(visible), exact.digest()
    loose_digest = core_digest = digest
    if not is_plain:
        loose_digest = xxh3_64_digest(b"".join(loose), seed)
        only_reasoning = all(block.kind == "reasoning" for block in item.blocks)
        core_digest = b"" if only_reasoning else xxh3_64_digest(b"".join(core), seed)
    echo = clockless = b""
    if item.role == "assistant":
        echo = echo_digest(text, seed)
    elif len(text) <= MAX_INSPECTED_BYTES and masks.looks_timed(text):
        clockless = xxh3_64_digest(_without_clocks(text), seed)
    lines = hash_lines(first_lines(text, MAX_HISTORY_LINES), seed)
    is_string = item.is_string and bool(item.blocks)
    said = phrases.ends_of(text) if text and item.role in ("user", "tool") else None
    segment = Segment(
        *(item.role, weight, is_string, digest, loose_digest, core_digest),
        *(clockless, lines, (*spelled,)),
        blanks=item.blanks,
        gist=phrases.gist(*said, seed) if said else b"",
        questions=phrases.likely_questions(*said, seed) if said and item.role == "user" else (),
        idless=likeness.without_ids(item, contents, seed) if has_ids else b"",
        results=likeness.results_of(item, contents, seed) if item.role == "tool" else (),
        trimmed=_trimmed(item, contents, seed) if is_padded else b"",
        padding=likeness.padding_of(item) if is_padded and is_reply else (),
    )
    return Hashed(segment, tuple(ends) or ((digest, weight),), tuple(markers), echo)


def _trimmed(item: Item, contents: list[bytes], seed: int) -> bytes:
    """The `loose` digest that it would have. A text of white space alone is then none."""
    pairs = zip(item.blocks, contents, strict=True)
    kept = (_header(block) + data for block, data in pairs if data or block.kind != "text")
    return xxh3_64_digest(b"".join((item.label.encode(), *kept)), seed)


def _without_clocks(text: bytes) -> bytes:
    lines = text.split(b"\n")
    return b"\n".join(masks.without_clock(x) if masks.looks_timed(x) else x for x in lines)


def text_cuts(item: Item, seed: int) -> list[tuple[bytes, int]]:
    """Digests and weights at points inside long text, so that a shared opening counts.

    The points lie on a grid of powers of two, so that texts of different lengths agree on
    some, and closer together near the end, where a question differs.
    """
    hasher, weight = _opening(item, seed), _TURN_WEIGHT
    longest = max((block.data for block in item.blocks), key=len, default=b"")
    cuts = []
    for block in item.blocks:
        hasher.update(_header(block))
        size, position = len(block.data), 0
        if block.data is longest and block.kind == "text":
            step = max(128, 1 << (size // 16).bit_length())
            fine = max(64, step // 4)
            for cut in sorted({*range(step, size, step), *range(fine, size, fine)[-4:]}):
                hasher.update(piece := block.data[position:cut])
                cuts.append((hasher.digest(), weight := weight + weigh(piece)))
                position = cut
            break
        hasher.update(block.data)
        weight += _block_weight(block)
    return cuts


def split_tool(tool: Any, grammar: Grammar) -> tuple[dict[str, Any], dict[str, Any]]:
    """A tool without its marker, and the object in it that holds the name and description."""
    if not isinstance(tool, dict):
        raise Unreadable("unknown_shape")
    bare = {key: value for key, value in tool.items() if key not in MARKER_KEYS}
    for key in grammar.tool_wrappers:
        if isinstance(bare.get(key), dict):
            return bare, bare[key]
    return bare, bare


def hash_tool(tool: Any, seed: int, grammar: Grammar) -> Hashed:
    bare, named = split_tool(tool, grammar)
    text, order = msgspec.json.encode(bare), bytearray()
    canonical = spelling.sorted_form(bare, order, schema=True)
    loose = xxh3_64_digest(msgspec.json.encode(canonical), seed)
    lines = []
    if isinstance(description := named.get("description"), str):
        lines = bare_lines(description.encode())
        holder = canonical if named is bare else split_tool(canonical, grammar)[1]
        holder["description"] = sorted(line.decode() for line in lines)
    digest = xxh3_64_digest(text, seed)
    segment = Segment(
        role="definition",
        # Providers render a schema in a form that is terser than its JSON.
        weight=len(text),
        is_string=False,
        digest=digest,
        loose=loose,
        core=xxh3_64_digest(msgspec.json.encode(canonical), seed),
        clockless=b"",
        lines=hash_lines(lines, seed),
        spellings=((digest, bytes(order)),),
        name=str(named.get("name") or named.get("server_label") or bare.get("type"))[:128],
        is_hosted=grammar.is_hosted(bare),
    )
    marker = marker_of(tool) if marker_of(tool) is not None else marker_of(named)
    return Hashed(segment, ((digest, len(text)),), () if marker is None else ((0, marker),))
