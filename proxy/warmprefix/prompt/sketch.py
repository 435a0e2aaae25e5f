"""A prompt without its text: what a later request is compared with."""

import msgspec

from warmprefix.prompt.model import Prompt
from warmprefix.prompt.outline import Outline
from warmprefix.prompt.segment import Segment, total_weight

# Raised whenever the same request comes to have other settings or other elements.
EDITION = 1


class Sketch(msgspec.Struct, array_like=True):
    model: str
    settings: dict[str, bytes]
    tools_end: int
    head_end: int
    segments: list[Segment]
    outlines: dict[int, Outline | None]
    edition: int = 0

    @property
    def tools(self) -> list[Segment]:
        return self.segments[: self.tools_end]

    @property
    def system(self) -> list[Segment]:
        return self.segments[self.tools_end : self.head_end]

    @property
    def history(self) -> list[Segment]:
        return self.segments[self.head_end :]

    @property
    def weight(self) -> int:
        return total_weight(self.segments)


unpack_sketch = msgspec.msgpack.Decoder(Sketch).decode


def sketch_of(prompt: Prompt) -> Sketch:
    segments = [element.segment for element in prompt.elements]
    outlines = {index: prompt.outline(index) for index in prompt.outlined}
    head = prompt.model, prompt.settings, prompt.tools_end, prompt.head_end
    return Sketch(*head, segments, outlines, EDITION)


def pack_sketch(prompt: Prompt, end: int | None = None) -> bytes:
    """The sketch of the elements up to `end`, joined from pieces that are packed already."""
    elements, packed = prompt.elements, prompt.columns.packed[:end]
    outlines = {}
    for index in prompt.outlined:
        if index < len(packed) and (elements[index].outline or prompt.outline(index)):
            outlines[index] = elements[index].packed_outline
    head = prompt.model, prompt.settings, prompt.tools_end, prompt.head_end
    return msgspec.msgpack.encode((*head, packed, outlines, EDITION))
