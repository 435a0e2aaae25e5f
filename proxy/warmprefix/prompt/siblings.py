"""A digest of a text that ignores the order of siblings, and nothing else.

Siblings are the lines of one block under one label, or whole sections with their bodies. A line
that passes from one label to another says something new, and changes the digest.
"""

import re
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from xxhash import xxh3_128_digest

from warmprefix.prompt import lines as forms

# A fragment may be a title or a value, so nothing passes it unless a label makes it an entry.
_Kind = Literal["label", "item", "block", "line", "fragment", "heading"]
_NO_GAP, _BLANK, _RULE = range(3)
_RULE_LINE = re.compile(rb"[-=*_]{3,}\Z")
_CLOSING_BRACKET = re.compile(rb"[\]})]{1,4},?\Z")
# Text nested deeper than this counts in the order that it has.
_MAX_DEPTH = 12


@dataclass(slots=True)
class _Node:
    kind: _Kind
    digest: bytes
    indent: int
    gap: int
    # The name of a field, which comes again in each record of a list.
    key: bytes = b""


@dataclass(slots=True)
class _Scope:
    """A tag, fence or heading that is still open."""

    head: _Node
    nodes: list[_Node]
    closer: bytes = b""
    level: int = 0


def _join(digests: list[bytes]) -> bytes:
    return xxh3_128_digest(b"".join(digests))


def _line(line: bytes, gap: int) -> _Node:
    text, opening = line.strip(), forms.OPENING_TAG.match(line)
    key = opening[1] if opening else forms.label_of(line)
    kind: _Kind = "fragment"
    if forms.is_label(text):
        kind = "label"
    elif text.startswith((b"- ", b"* ", b"+ ", b"|", "•".encode())):
        kind = "item"
    elif opening:
        kind = "block"
    elif key or forms.is_nested(text) or not forms.is_fragment(text):
        kind = "line"
    return _Node(kind, xxh3_128_digest(line), len(line) - len(line.lstrip()), gap, key)


def _parent(head: _Node, children: list[_Node], depth: int) -> _Node:
    body = _body(children, depth + 1, is_labelled=True)
    kind: _Kind = "line" if head.kind in ("label", "fragment") else head.kind
    return replace(head, kind=kind, digest=_join([head.digest, body]))


def _is_under(head: _Node, first: _Node, node: _Node) -> bool:
    """Whether `node` belongs to `head`, as `first` and all between them do."""
    is_list = first.kind in ("item", "block")
    if node.kind in ("label", "heading"):
        return False
    if head.kind == "label":
        return not (node.gap and is_list and node.kind != first.kind and not first.gap)
    # Any line introduces the list that follows it.
    introduces = head.kind in ("line", "fragment") and (first.kind == "item" or not first.gap)
    return introduces and is_list and node.kind == first.kind


def _nested(nodes: list[_Node], depth: int, *, by_indent: bool) -> list[_Node]:
    result, start = [], 0
    while start < len(nodes):
        head, end = nodes[start], start + 1
        while end < len(nodes) and (
            nodes[end].indent > head.indent
            if by_indent
            else _is_under(head, nodes[start + 1], nodes[end])
        ):
            end += 1
        result.append(_parent(head, nodes[start + 1 : end], depth) if end > start + 1 else head)
        start = end
    return result


def _split(nodes: list[_Node], gap: int) -> list[list[_Node]]:
    groups: list[list[_Node]] = []
    for node in nodes:
        if not groups or node.gap >= gap or (node.kind == "heading" and gap == _BLANK):
            groups.append([])
        groups[-1].append(node)
    return groups


def _records(nodes: list[_Node]) -> list[bytes]:
    """Where a field's name comes again, it opens a record that holds the lines up to the next."""
    seen: dict[bytes, int] = {}
    again = [
        seen[node.key]
        for place, node in enumerate(nodes)
        if node.key and node.kind != "heading" and seen.setdefault(node.key, place) != place
    ]
    if not again:
        return [node.digest for node in nodes]
    first = min(again)
    records = [[node.digest] for node in nodes[:first]]
    for node in nodes[first:]:
        if node.key == nodes[first].key or node.kind == "heading":
            records.append([])
        records[-1].append(node.digest)
    return [_join(sorted(record)) for record in records]


def _unordered(nodes: list[_Node]) -> bytes:
    digests = []
    for is_fixed, group in groupby(nodes, lambda node: node.kind in ("fragment", "label")):
        run = list(group)
        digests += [node.digest for node in run] if is_fixed else sorted(_records(run))
    return _join(digests)


def _body(nodes: list[_Node], depth: int, *, is_labelled: bool) -> bytes:
    if depth > _MAX_DEPTH:
        return _join([node.digest for node in nodes])
    if len(parts := _split(nodes, _RULE)) > 1:
        return _join(sorted(_body(part, depth + 1, is_labelled=False) for part in parts))
    nodes = _nested(_nested(nodes, depth, by_indent=True), depth, by_indent=False)
    paragraphs = _split(nodes, _BLANK)
    entries = paragraphs[0] if is_labelled and paragraphs else []
    if len(entries) > 1 and all(node.kind == "fragment" for node in entries):
        for node in entries:
            node.kind = "line"
    return _unordered(
        [
            replace(first, kind="line", digest=_unordered([first, *rest])) if rest else first
            for first, *rest in paragraphs
        ]
    )


def _close(scopes: list[_Scope]) -> None:
    scope = scopes.pop()
    body = _body(scope.nodes, 0, is_labelled=scope.closer not in forms.FENCES)
    scopes[-1].nodes.append(replace(scope.head, digest=_join([scope.head.digest, body])))


def orderless(lines: list[bytes]) -> bytes:
    scopes, gap = [_Scope(_line(b"", _NO_GAP), [])], _NO_GAP
    for line in lines:
        text = line.strip()
        if not text or _RULE_LINE.match(text):
            gap = max(gap, _RULE if text else _BLANK)
            continue
        node, gap = _line(line, gap), _NO_GAP
        closes = [n for n, s in enumerate(scopes) if s.closer and text.endswith(s.closer)]
        tag = forms.OPENING_TAG.match(line)
        has_room = len(scopes) < 4 * _MAX_DEPTH
        if closes:
            if text != scopes[closes[-1]].closer:
                scopes[-1].nodes.append(node)
            while len(scopes) > closes[-1]:
                _close(scopes)
        elif has_room and text.startswith(forms.FENCES) and text.count(text[:3]) == 1:
            scopes.append(_Scope(replace(node, kind="block"), [], text[:3]))
        elif has_room and tag and (closer := b"</%b>" % tag[1]) not in text:
            scopes.append(_Scope(replace(node, kind="block"), [], closer))
        elif heading := forms.HEADING.match(line):
            while scopes[-1].level >= len(heading[1]):
                _close(scopes)
            scopes.append(_Scope(replace(node, kind="heading", key=b""), [], level=len(heading[1])))
        elif not _CLOSING_BRACKET.match(text):
            scopes[-1].nodes.append(node)
    while len(scopes) > 1:
        _close(scopes)
    return _body(scopes[0].nodes, 0, is_labelled=False)


def _swaps_values(old: list[bytes], new: list[bytes]) -> bool:
    """Every line that differs follows a fragment that does not, as a value follows its title."""
    pairs = [(a, b) for a, b in zip(old, new, strict=True) if a.strip() or b.strip()]
    above = [pairs[n - 1] if n else (b"", b"-") for n, (a, b) in enumerate(pairs) if a != b]
    return all(
        a == b and _line(a, _NO_GAP).kind == "fragment" and not a.startswith(b"#") for a, b in above
    )


def are_siblings_shuffled(old: list[bytes], new: list[bytes]) -> bool:
    """Whether two orders of the same lines say the same."""
    if old == new or _swaps_values(old, new):
        return False
    if orderless(old) == orderless(new):
        return True
    # Closing paragraphs that stay behind the last section were never part of it.
    last = max(n for n, (a, b) in enumerate(zip(old, new, strict=True)) if a != b)
    end = next((n for n in range(last + 1, len(new)) if not new[n].strip()), None)
    return end is not None and orderless(old[:end]) == orderless(new[:end])
