"""One tool or message once it has been analysed, and the same fields of many side by side."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw

from warmprefix.prompt.blocks import Role
from warmprefix.prompt.outline import Outline
from warmprefix.prompt.segment import Segment


class Element(msgspec.Struct, gc=False):
    """A segment, with its commonest fields at hand and its details worked out on demand."""

    segment: Segment
    role: Role
    weight: int
    digest: bytes
    core: bytes
    # The digest, and whether the content was a string or parts, and which members were empty.
    spelled: bytes
    packed: Raw
    block_ends: tuple[tuple[bytes, int], ...]
    markers: tuple[tuple[int, str], ...]
    # About what it takes in memory.
    size: int
    # Of a reply: the digest of its text, by which it is known when it is sent back.
    echo: bytes = b""
    # A tool that is loaded on demand, or a message that is cleared after its turn.
    is_outside_prefix: bool = False
    # Why a request that has it is never pinged.
    unrepeatable: str = ""
    # How many lines an outline of it would have.
    outline_lines: int = 0
    outline: Outline | None = None
    packed_outline: Raw | None = None
    cuts: list[tuple[bytes, int]] | None = None
    titled_parts: list[tuple[str, int]] | None = None
    quoted: list[bytes] | None = None
    openings: tuple[bytes, bytes, bytes] | None = None


class Columns(msgspec.Struct, frozen=True, gc=False):
    """Those of a known run are joined on whole, so a long history costs no step a message."""

    # Eight bytes an element.
    digests: bytes
    spelled: bytes
    cores: list[bytes]
    weights: list[int]
    packed: list[Raw]

    def __add__(self, later: "Columns") -> "Columns":
        return Columns(
            self.digests + later.digests,
            self.spelled + later.spelled,
            self.cores + later.cores,
            self.weights + later.weights,
            self.packed + later.packed,
        )


def columns_of(elements: Sequence[Element]) -> Columns:
    digests, spelled, cores, weights, packed = [], [], [], [], []
    for element in elements:
        digests.append(element.digest)
        spelled.append(element.spelled)
        cores.append(element.core)
        weights.append(element.weight)
        packed.append(element.packed)
    return Columns(b"".join(digests), b"".join(spelled), cores, weights, packed)
