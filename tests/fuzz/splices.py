"""The splicer, against the standard library's reading of the same text."""

import json

import pytest

from tests.fuzz import inputs
from warmprefix.prompt import splice


def splicer_changes_only_its_target(rng):
    document = inputs.members(rng, 3) | {rng.choice(inputs.TEXTS): [inputs.value(rng)]}
    text, new = b" " + inputs.spelled(rng, document) + b"\n", inputs.value(rng)
    node, key, path = rng.choice(list(inputs.places(document)))
    start, end = splice.locate(text, path)
    assert json.loads(text[start:end]) == node[key]

    node[key] = new
    edited = splice.replace(text, path, inputs.spelled(rng, new))
    assert json.loads(edited) == document
    assert edited.startswith(text[:start]) and edited.endswith(text[end:])

    values = inputs.members(rng) | {rng.choice(list(document)): new}
    result = splice.set_members(edited, {k: inputs.spelled(rng, v) for k, v in values.items()})
    assert list(json.loads(result).items()) == list((document | values).items())
    for name in document.keys() - values.keys():
        assert splice.get(result, (name,)) == splice.get(edited, (name,))


def splicer_sets_items(rng):
    old, new = ([inputs.value(rng) for _ in range(rng.randrange(5))] for _ in range(2))
    text = inputs.spelled(rng, old)
    assert json.loads(splice.set_items(text, [inputs.spelled(rng, it) for it in new])) == new
    assert not old or splice.set_items(text, splice.split_array(text)) == text


def splicer_refuses_a_repeated_key(rng):
    pairs = [(b'"%c"' % key, rng.choice((b"1", b"12", b'"}"', b"{}"))) for key in b"abc"]
    again = rng.choice((b'"a"', b'"\\u0061"')), rng.choice(pairs)[1]
    pairs.insert(rng.randint(0, 3), again)
    text = b"{%b}" % rng.choice((b",", b" , ")).join(map(b":".join, pairs))
    with pytest.raises(splice.SpliceError):
        splice.set_members(text, {rng.choice("abc"): b"0"})
