"""The fields of a prompt's elements that every request needs of them all, side by side."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw

from warmprefix.prompt.elements import Element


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
