"""Checks that an edited prompt still says what the client said. It knows nothing of the edits.

Two prompts say the same if they differ in nothing but these:

1. Added markers, `prompt_cache_key` and the request for a stream's usage. The model sees none.
   Nor does it see the lifetime of the client's own markers, which may grow if that was asked for.
2. The order of an object's keys, of the tools, and of a schema's `required`. JSON gives the first
   no meaning, and the others are sets.
3. Content as a string or as one text part, and a system text cut into blocks. The text is the same.
4. A nonce that a rule names. It was never meant for the model.
5. The spacing, escapes and key order of the JSON in an earlier call, result or reply. The model has
   acted on those already. It has not yet read the newest results, so they count to the letter.
6. The white space around an earlier reply, and whether its empty members are "", null or absent.
   They say nothing. A reply that the client began for the model counts to the letter.
7. The order of the earlier results of one round of calls, if each has an id of its own. The id says
   which call a result answers. Without one, only its place does.

A turn with a signed part counts to the letter, and so does all of a prompt with an opaque opening.

Under `reorder`, also:

8. The order of the lines ahead of the first reply, and of those in a tool's description. A line may
   go to the start or end of a user turn, in a wrapper that names the role which wrote it.
"""

import re
import secrets
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import takewhile

import msgspec
from msgspec import Raw

from warmprefix.cache.predict.breakpoints import automatic_marker, seconds
from warmprefix.prompt import surrogates
from warmprefix.prompt.copying import joined
from warmprefix.prompt.likeness import have_own_ids
from warmprefix.prompt.model import Prompt
from warmprefix.prompt.splice import Path, replace, split_array, split_object
from warmprefix.record import Mode
from warmprefix.stabilise.meaning import Meaning, Standpoint, meaning_of

# Takes the history's place while the rest of a body is parsed. No client can guess it.
_STAND_IN = b'"%b"' % secrets.token_hex(16).encode()
_COMMA = re.compile(rb"[ \t\r\n]*+,[ \t\r\n]*+")
_SEARCHED_BYTES = 64


class Harm(Exception):
    """An edit would change what the client said. The argument names the part."""


def check(
    client: Prompt, edited: Prompt, body: bytes, mode: Mode, *, may_lengthen: bool = False
) -> None:
    """Raises `Harm`, unless `body` spells the edited prompt, which says what the client said."""
    if client.is_opaque and body != client.render():
        raise Harm("body")
    _check_meaning(client, edited, mode)
    _check_markers(client, edited, may_lengthen)
    if edited.surrogate:
        body = surrogates.hidden(body, edited.surrogate)
    try:
        is_faithful = _spells(body, edited, client)
    except (msgspec.DecodeError, UnicodeError, KeyError):
        is_faithful = False
    if not is_faithful:
        raise Harm("body")


def _spells(body: bytes, edited: Prompt, client: Prompt) -> bool:
    """Whether it has the prompt's elements and new fields, and otherwise the original's members."""
    added = {name: Raw(value) for name, value in edited.new_fields.items()}
    original, places = client.body, edited.edited_places
    end = original.rindex(b"}")
    if not places and body.startswith(memoryview(original)[:end]):
        return split_object(b"{" + body[end:].removeprefix(b",")) == added
    if (sent := _besides_history(body, edited)) and (own := _besides_history(original, client)):
        places -= {"history"}
    else:
        sent, own = split_object(body), split_object(original)
    expected = own | added
    hollow: list[tuple[Path, int]] = []
    for place in places:
        name, raws = edited.field_of(place)
        if (lists := edited.lists_of(place)) and (find := edited.grammar.find_head):
            found = find(sent)[place]
            if [*map(Raw, found.items)] != [*map(Raw, raws)]:
                return False
            _empty(expected, lists.lists)
            # A list that has lost its last item is found no more, and needs no emptying.
            hollow += found.lists
            continue
        expected[name] = member = sent[name]
        items = [member] if memoryview(member)[0] == ord('"') else split_array(member)
        if items != [*map(Raw, raws)]:
            return False
    _empty(sent, hollow)
    return sent == expected


def _besides_history(body: bytes, prompt: Prompt) -> dict[str, Raw] | None:
    """The other members, if the history is seen to be the prompt's items, all joined alike.

    That spares parsing it. Each item is one value: the client's, or one decoded for its meaning.
    """
    name, raws = prompt.field_of("history")
    if not raws or (start := body.find(memoryview(raws[0])[:_SEARCHED_BYTES])) < 0:
        return None
    comma = _COMMA.match(body, start + len(raws[0]))
    history, view = joined(raws, comma[0] if comma else b","), memoryview(body)
    if body.startswith(history, start):
        with suppress(msgspec.DecodeError, KeyError):
            members = split_object(joined((view[:start], _STAND_IN, view[start + len(history) :])))
            if split_array(members.pop(name)) == [Raw(_STAND_IN)]:
                return members
    return None


def _empty(members: dict[str, Raw], lists: list[tuple[Path, int]]) -> None:
    """Leaves what stands around these lists."""
    for (name, *path), _ in lists:
        members[str(name)] = Raw(replace(bytes(members[str(name)]), (*path,), b"[]"))


def _check_meaning(client: Prompt, edited: Prompt, mode: Mode) -> None:
    if not all(_is_unseen(client, edited, name) for name in edited.new_fields):
        raise Harm("fields")
    if edited.raws == client.raws:
        return
    before, after = (prompt.raws[: prompt.tools_end] for prompt in (client, edited))
    if before != after and _tools(client, mode) != _tools(edited, mode):
        raise Harm("tools")
    # What no edit has touched is still the very same object, and is not read again.
    untouched = {*map(id, client.raws)} & {*map(id, edited.raws)}
    if _messages(client, untouched, mode) != _messages(edited, untouched, mode):
        raise Harm("messages")


def _check_markers(client: Prompt, edited: Prompt, may_lengthen: bool) -> None:
    if edited.raws == client.raws and "cache_control" not in edited.new_fields:
        return
    before, after = _markers(client), _markers(edited)
    lost, gained = before - after, after - before
    if lost and may_lengthen and gained.total() >= lost.total():
        shortest = min(seconds(ttl, 0) for ttl in gained)
        lost = Counter(ttl for ttl in lost if seconds(ttl, 0) >= shortest)
    if lost:
        raise Harm("markers")


def _is_unseen(client: Prompt, edited: Prompt, name: str) -> bool:
    if name == "stream_options":
        return bool(edited.value(name) == (client.value(name) or {}) | {"include_usage": True})
    if name == "prompt_cache_key":
        # The client's own may only give way to a digest, where the provider would find it too long.
        return client.value(name) is None or len(client.value(name)) > len(edited.value(name))
    if name != "cache_control":
        return False
    own = client.value(name)
    return not own or bool(own | {"ttl": None} == edited.value(name) | {"ttl": None})


def _markers(prompt: Prompt) -> Counter[str]:
    """How many ask for each lifetime."""
    ttls = [ttl for it in prompt.elements if it.markers for _, ttl in it.markers]
    return Counter(ttls if (last := automatic_marker(prompt)) is None else [*ttls, last])


def _tools(prompt: Prompt, mode: Mode) -> list[Meaning]:
    standpoint = Standpoint(may_move=mode == "reorder")
    return sorted(meaning_of(prompt, range(n, n + 1), standpoint) for n in range(prompt.tools_end))


def _messages(prompt: Prompt, untouched: set[int], mode: Mode) -> tuple[list[int], int]:
    """What must keep its order, and a sum over what may move."""
    may_move, preamble_end, newest = mode == "reorder", prompt.preamble_end, _newest_turn(prompt)
    system = range(prompt.tools_end, prompt.history_field_start)
    # One for each element, and zero where it has nothing that must stay.
    in_order, anywhere = [0] * system.stop + [*map(id, prompt.raws[system.stop :])], 0
    if system:
        in_order[0], anywhere = meaning_of(prompt, system, Standpoint(may_move, is_preamble=True))
    touched = [n for n in range(preamble_end, len(in_order)) if in_order[n] not in untouched]
    for index in (*range(system.stop, preamble_end), *touched):
        standpoint = Standpoint(may_move, index < preamble_end, index >= newest)
        in_order[index], movable = meaning_of(prompt, range(index, index + 1), standpoint)
        anywhere += movable
    results = [n for n in touched if n < newest and prompt.elements[n].role == "tool"]
    _sort_results(prompt, results, in_order)
    return [*filter(None, in_order)], anywhere


def _sort_results(prompt: Prompt, results: list[int], in_order: list[int]) -> None:
    """`results` are the earlier ones that an edit has touched."""
    elements, rounds = prompt.elements, defaultdict(list)
    start = previous = 0
    for index in results:
        back = range(index, previous, -1)
        start, previous = next((n for n in back if elements[n - 1].role != "tool"), start), index
        rounds[start].append(index)
    for start, touched in rounds.items():
        run = takewhile(lambda n: elements[n].role == "tool", range(start, len(elements)))
        if len(touched) > 1 and have_own_ids([b for n in run for b in prompt.item(n).blocks]):
            for index, meaning in zip(touched, sorted(in_order[n] for n in touched), strict=True):
                in_order[index] = meaning


def _newest_turn(prompt: Prompt) -> int:
    """Where the last run of questions and results starts."""
    index = len(prompt.elements)
    for is_reply in (True, False):
        while index and (prompt.elements[index - 1].role == "assistant") == is_reply:
            index -= 1
    return index
