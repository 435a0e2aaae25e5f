"""Spells a message that was parsed and written again as it was first spelled."""

from itertools import repeat

import msgspec
from xxhash import xxh3_64_digest

from warmprefix.cache.diagnose.respelling import changed_blanks, is_reshaped, needed_blanks
from warmprefix.cache.diagnose.shuffle import pair_up
from warmprefix.prompt import rewrite, spelling, splice
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.segment import Segment, embedded_json
from warmprefix.providers.rules import CacheRules
from warmprefix.stabilise.draft import Draft


def _restore_json(prompt: Prompt, index: int, old: Segment) -> bool:
    """Only a key order is remembered. Each style is tried until one has the remembered digest."""
    raw, seed = prompt.raw(index), prompt.analyser.seed
    values = ((block, embedded_json(block)) for block in prompt.item(index).blocks)
    slots = [(block, value) for block, value in values if value is not None]
    texts: dict[splice.Path, bytes] = {}
    for (block, value), (digest, order) in zip(slots, old.spellings, strict=True):
        # What a user typed is theirs, down to its spacing.
        is_typed = block.kind == "text" and old.role != "assistant"
        if xxh3_64_digest(block.data, seed) == digest or block.path is None:
            continue
        spellings = () if is_typed else spelling.spellings(spelling.restored(value, iter(order)))
        text = next((each for each in spellings if xxh3_64_digest(each, seed) == digest), None)
        if text is None:
            return False
        texts[block.path] = text
    for path, current in zip(texts, splice.get_all(raw, texts), strict=True):
        if current.startswith(b'"'):
            texts[path] = msgspec.json.encode(texts[path].decode())
    return _put_if_same(prompt, index, splice.replace_all(raw, texts), old)


def _put_if_same(prompt: Prompt, index: int, raw: bytes, old: Segment) -> bool:
    is_same = prompt.analyser.elements([raw], prompt.place(index))[0].segment.loose == old.loose
    if is_new := is_same and raw != prompt.raw(index):
        prompt.put(index, raw)
    return is_new


def _restore_padding(prompt: Prompt, index: int, old: Segment) -> bool:
    """Only a reply's: what a user typed or a tool returned is theirs, down to its spacing."""
    item, raw = prompt.item(index), prompt.raw(index)
    texts = [block for block in item.blocks if block.kind == "text"]
    # Providers refuse an empty part, and some refuse a blank one.
    if not item.content or not (item.is_string or all(block.data.strip() for block in texts)):
        return False
    if old.is_string and old.padding and not texts:
        content = msgspec.json.encode(b"".join(old.padding[0]).decode())
        raw = splice.set_members(raw, {str(item.content[0]): content})
    padded = {
        block.path or (): msgspec.json.encode((ahead + block.data.strip() + behind).decode())
        for block, (ahead, behind) in zip(texts, old.padding or repeat((b"", b"")), strict=False)
    }
    return _put_if_same(prompt, index, splice.replace_all(raw, padded), old)


def _restore_blanks(prompt: Prompt, index: int, old: Segment, rules: CacheRules) -> bool:
    new, raw = prompt.elements[index].segment, prompt.raw(index)
    for name in sorted(changed_blanks(old, new, rules) - needed_blanks(new, rules)):
        if name in (old.blanks or ()):
            raw = splice.set_members(raw, {name: b'""'})
        elif name == "content":
            raw = splice.set_members(raw, {name: b"null"})
        else:
            members = splice.split_object(raw)
            raw = msgspec.json.encode({key: members[key] for key in members if key != name})
    return _put_if_same(prompt, index, raw, old)


def restore_spelling(draft: Draft) -> bool:
    if (first_seen := draft.precedent.first_seen) is None:
        return False
    prompt, edited = draft.prompt, False
    start, earlier = prompt.tools_end, first_seen.segments[first_seen.tools_end :]
    current = [element.segment for element in prompt.elements[start : draft.precedent.kept_until]]
    # A segment that an earlier version stored does not know its own digest without padding.
    trimmed = {s.loose: s.trimmed for s in (*earlier, *current) if s.trimmed}
    keys = ([trimmed.get(s.loose, s.loose) for s in each] for each in (earlier, current))
    for was, now in pair_up(*keys):
        old, new, index = earlier[was], current[now], start + now
        if old.digest != new.digest and not prompt.item(index).is_signed:
            if new.role == "assistant" and old.padding != new.padding:
                edited |= _restore_padding(prompt, index, old)
            if old.loose == prompt.elements[index].segment.loose:
                edited |= _restore_json(prompt, index, old)
            new = prompt.elements[index].segment
        if old.blanks != new.blanks and changed_blanks(old, new, draft.rules):
            edited |= _restore_blanks(prompt, index, old, draft.rules)
        if old.is_string != new.is_string and (
            index < prompt.history_field_start or is_reshaped(old, new, prompt.grammar)
        ):
            reshape = rewrite.as_string if old.is_string else rewrite.as_parts
            edited |= reshape(prompt, index)
    return edited
